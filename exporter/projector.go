package exporter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/lakefeed/lakefeed/catalog"
	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

// projector brings the base and current folders and the catalog up to the latest commit. It skips commits when it
// falls behind, and never holds one up.
type projector struct {
	*writer
	mirror *mirror
	wake   signal
	// done is called after each attempt.
	done func()

	// registered is where the lake is registered, if anywhere. catalog is nil until that is opened.
	registered manifest.Catalog
	catalog    Catalog
	// mirrored is the last commit that the folders were given, and recorded the last one in the stored projection.
	mirrored, recorded *manifest.Manifest

	mu sync.Mutex
	// offered is the commit to reach, and reached the last one that everything has, but for lasting faults of tables.
	offered, reached projected
	asOf             time.Time
	// recheck has the folders to compare with the manifest though they should be right; true means copy anew.
	recheck map[string]bool
	// reopen asks for the catalog to be looked up again, and relist for a fresh look at its tables.
	reopen, relist bool
	// rounds counts the attempts begun, and settled is the last one that ended.
	rounds, settled int
	failures        int
	err             error
	changed         chan struct{}
}

// projected is a commit with the floor (see session.floor) that held when it was made.
type projected struct {
	m     *manifest.Manifest
	floor int64
	// behind has the tables that fault has kept from the commit. Their files have to stay.
	behind []string
	fault  error
}

func (s *session) newProjector(view lakeView) *projector {
	p := &projector{writer: s.writer, wake: newSignal(), done: s.wake.raise, recheck: map[string]bool{}, changed: make(chan struct{}), mirrored: s.m}
	p.mirror = &mirror{store: s.store, settings: s.config.Storage, lease: s.lease, lists: s.lists, damaged: s.postDamage}
	p.asOf, p.registered = view.projection.ConsistentAsOf, view.catalog
	if s.config.Catalog.Database != "" {
		p.registered = s.config.Catalog
	}
	s.tracker.SetProjection(view.projection)
	return p
}

// rememberCatalog makes the configured catalog the lake's, which every later writer keeps current.
func (e *Exporter) rememberCatalog(ctx context.Context, store objstore.Store, known manifest.Catalog) (changed bool, err error) {
	wanted := e.config.Catalog
	if wanted.Database == "" || wanted == known {
		return false, nil
	}
	if known.Database != "" && known.Database != wanted.Database {
		e.log.Warn("the lake moves to another Glue database; its tables in the old one are no longer kept current, and cannot be read once their files are collected", "old", known.Database, "new", wanted.Database)
	}
	return true, cmp.Or(writeControl(ctx, store, manifest.CatalogKey, wanted), store.Sync(ctx))
}

func (p *projector) ask(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.wake.raise()
}

// offer names the commit to reach, and the folders to copy anew because it replaces damaged files.
func (p *projector) offer(m *manifest.Manifest, floor int64, mended []string) {
	p.ask(func() {
		p.offered = projected{m: m, floor: floor}
		for _, path := range mended {
			p.recheck[path] = true
		}
	})
}

// check has a folder compared with the manifest.
func (p *projector) check(path string) {
	p.ask(func() {
		if _, known := p.recheck[path]; !known {
			p.recheck[path] = false
		}
	})
}

func (p *projector) consistentAsOf() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.asOf
}

func (p *projector) lastReached() projected {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.reached
}

// await returns once an attempt that began after the call has succeeded, or when there is little hope of that.
func (p *projector) await(ctx context.Context) error {
	var after int
	p.ask(func() { after = p.rounds })
	for {
		p.mu.Lock()
		settled, failures, err, changed := p.settled, p.failures, p.err, p.changed
		p.mu.Unlock()
		switch {
		case settled > after && (err == nil || problem.Is(err) || isDamage(err)):
			return err
		case settled > after && failures >= maxAttempts:
			return problem.New("the data is committed, but %w", err).WithTry("run the command again once that is mended")
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// run projects until ctx ends. It finishes the attempt under way if it can, so as to leave no guard file.
func (p *projector) run(ctx context.Context) {
	work, cancel := withGrace(ctx)
	defer cancel()
	for pause := time.Duration(0); p.wake.wait(ctx, pause) == nil; {
		err := p.attempt(work)
		if work.Err() == nil {
			p.health.note("projection", err)
		}
		p.mu.Lock()
		p.failures++
		if err == nil {
			p.failures = 0
		}
		p.settled, p.err, pause = p.rounds, err, maxAuditPause
		close(p.changed)
		p.changed = make(chan struct{})
		failures := p.failures
		p.mu.Unlock()
		p.done()
		if err != nil {
			// Commits that keep coming do not hasten the next try.
			_ = source.Sleep(ctx, min(retryPause(failures), leaseRenewal)) // the loop looks at ctx
			pause = 0
		}
	}
}

func (p *projector) attempt(ctx context.Context) error {
	p.mu.Lock()
	p.rounds++
	target, recheck, reopen, relist := p.offered, p.recheck, p.reopen, p.relist
	p.recheck, p.reopen, p.relist = map[string]bool{}, false, false
	p.mu.Unlock()

	var unfinished map[string]bool
	var mirrorErr, catalogErr error
	var mirroring sync.WaitGroup
	mirroring.Go(func() { unfinished, mirrorErr = p.mirror.sync(ctx, p.mirror.refreshes(p.mirrored, target.m, recheck)) })
	catalogErr = p.openCatalog(ctx, reopen)
	reopen = reopen && catalogErr != nil
	if catalogErr == nil && p.catalog != nil {
		// A Hive table is read from a folder, which therefore comes first.
		if p.registered.Format == manifest.HiveFormat {
			mirroring.Wait()
		}
		if relist {
			p.catalog.Forget()
		}
		if _, err := p.catalog.Sync(ctx, target.m); err != nil {
			catalogErr = fmt.Errorf("the catalog is not up to date: %w", err)
		}
	}
	mirroring.Wait()
	p.mirrored = target.m
	err := errors.Join(mirrorErr, catalogErr)
	projection := manifest.Projection{Commit: target.m.Commit, ConsistentAsOf: target.m.UpdatedAt}
	if err == nil && p.recorded != target.m {
		if err = p.lease.check(); err == nil {
			err = writeControl(ctx, p.store, manifest.ProjectionKey, projection)
		}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	for path, anew := range unfinished {
		p.recheck[path] = p.recheck[path] || anew
	}
	p.reopen = p.reopen || reopen
	if err == nil {
		p.reached, p.recorded, p.asOf = target, target.m, projection.ConsistentAsOf
		p.tracker.SetProjection(projection)
	} else if behind, only := tablesBehind(mirrorErr, catalogErr); only {
		target.behind, target.fault = behind, err
		p.reached = target
	}
	return err
}

// tablesBehind reports whether there are errors and all are faults of single tables, and names those that are behind.
func tablesBehind(errs ...error) (behind []string, only bool) {
	for _, err := range errs {
		if partial, ok := errors.AsType[*catalog.PartialError](err); ok {
			behind, only = append(behind, partial.Behind...), true
		} else if err != nil {
			return nil, false
		}
	}
	return behind, only
}

// openCatalog opens the lake's catalog unless it is open. With again set, it looks up which one that is.
func (p *projector) openCatalog(ctx context.Context, again bool) error {
	if again {
		known, _, err := readControl[manifest.Catalog](ctx, p.store, manifest.CatalogKey)
		if err != nil {
			return err
		}
		if known.Database != "" {
			p.registered, p.catalog = known, nil
		}
	}
	if p.catalog != nil || p.registered.Database == "" {
		return nil
	}
	opened, err := p.Exporter.openCatalog(ctx, p.registered, p.store)
	if err == nil {
		p.catalog = opened
	}
	return err
}
