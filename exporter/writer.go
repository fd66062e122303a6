package exporter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/lakefeed/lakefeed/internal/monitor"
	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

// writer runs one session after another until its goal is met.
type writer struct {
	*Exporter
	RunOptions
	command string
	goal    goal
	// errand is the request that untilAnswered waits for.
	errand *errand
	// whileWaiting, if set, is called now and then while another writer has the lease. It can end the wait.
	whileWaiting func(context.Context) (done bool, err error)

	health *health
	// store retries through outages.
	store objstore.Store
	lease *lease
	state *stateFolder
	// opening is set while the writer has the lease.
	opening *opening
	// parting, if set, is a session's last write. It needs no lease, and goes out with its release.
	parting func(context.Context) error
	// latest is the last manifest that the writer has seen.
	latest *manifest.Manifest
}

func (e *Exporter) newWriter(command string, g goal, o RunOptions) *writer {
	return &writer{Exporter: e, RunOptions: o, command: command, goal: g, health: e.newHealth()}
}

func (w *writer) run(ctx context.Context) (*manifest.Manifest, error) {
	err := w.whileLeased(ctx, func(ctx context.Context) error {
		s := &session{writer: w}
		err := s.run(ctx)
		if errors.Is(err, errAnswered) {
			return nil
		}
		if problem.Is(err) && !errors.Is(err, errTornDown) && s.overtaken(ctx) {
			return manifest.ErrFenced
		}
		return err
	})
	return w.latest, err
}

// overtaken reports whether a rival has committed. What the session then takes for a break in the log or for foreign
// files is the rival's work.
func (s *session) overtaken(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, sourcePatience)
	defer cancel()
	stored, _, err := manifest.Load(ctx, s.store)
	return err == nil && s.m != nil && stored.Commit > s.m.Commit
}

// whileLeased runs work with the lease, and again after failures that may pass.
func (w *writer) whileLeased(ctx context.Context, work func(context.Context) error) error {
	store, err := w.openStore(ctx)
	if err != nil {
		return err
	}
	w.store = objstore.Intercept(store, w.retryRequest)
	w.lease = &lease{store: store, command: w.command, report: w.health.get}
	for failures := 0; ; failures++ {
		began := time.Now()
		leased, err := w.attempt(ctx, work)
		if errors.Is(err, errReviewDue) {
			failures--
			continue
		}
		// With no lake to keep going, a failure is more likely a mistake than an outage.
		hopeless := w.latest == nil && leased && !errors.Is(err, manifest.ErrFenced) || w.goal != untilStopped && (!leased || failures+1 >= maxAttempts)
		if err == nil || ctx.Err() != nil || problem.Is(err) || hopeless {
			return err
		}
		if time.Since(began) > time.Minute {
			failures = 0
		}
		w.health.note("export", err)
		if err := source.Sleep(ctx, retryPause(failures)); err != nil {
			return err
		}
	}
}

func (w *writer) attempt(ctx context.Context, work func(context.Context) error) (leased bool, err error) {
	defer func() {
		if w.state != nil {
			w.state.unlock()
			w.state = nil
		}
	}()
	leased, err = w.acquire(ctx)
	if !leased {
		return false, err
	}
	w.tracker.SetRole(monitor.Writer)

	// The lease outlives ctx for as long as the work takes to stop.
	workCtx, fence := context.WithCancelCause(ctx)
	defer fence(nil)
	keepCtx, stopKeeping := context.WithCancel(context.WithoutCancel(ctx))
	kept := make(chan struct{})
	go func() {
		defer close(kept)
		fence(w.lease.keep(keepCtx))
	}()
	if err = work(workCtx); err != nil && workCtx.Err() != nil {
		err = context.Cause(workCtx)
	}
	w.opening.close()
	stopKeeping()
	<-kept
	w.health.end(nil)
	if ctx.Err() == nil && w.goal == untilStopped {
		w.health.end(err)
	}
	var released sync.WaitGroup
	defer released.Wait()
	released.Go(func() { w.lease.release(ctx) })
	if parting := w.parting; parting != nil {
		w.parting, err = nil, cmp.Or(err, parting(ctx))
	}
	return true, err
}

// acquire waits for the state folder and the lease. It gives up without an error if the rival answers the request.
func (w *writer) acquire(ctx context.Context) (acquired bool, err error) {
	// A command that the lake is in no state for is refused early, and without a write.
	var stored storedManifest
	err = atOnce(
		func() (err error) { stored, err = w.loadManifest(ctx, w.lease.store, stored); return err },
		func() error { return w.lease.look(ctx) },
	)
	if err == nil {
		err = w.refusal(stored.m)
	}
	if err != nil {
		return false, err
	}
	began := time.Now()
	for announced := false; ; announced = true {
		if acquired, err = w.tryAcquire(ctx, stored); acquired || err != nil {
			return acquired, err
		}
		rival := "another process that uses " + w.config.State.Path
		if w.state != nil {
			rival = fmt.Sprintf("lakefeed %s on %s", w.lease.found.Command, w.lease.found.Host)
		}
		w.health.note("export", nil)
		if !announced {
			w.tracker.SetRole(monitor.Standby)
			w.log.Info("waiting for the lake's writer", "writer", rival)
		}
		if w.whileWaiting != nil {
			if done, err := w.whileWaiting(ctx); done || err != nil {
				return false, err
			}
		}
		if w.goal != untilStopped && w.goal != untilAnswered && time.Since(began) > leaseTTL+leaseRenewal {
			return false, problem.New("the lake already has a writer: %s", rival).WithTry("stop it, or let it finish")
		}
		if err := source.Sleep(ctx, standbyPoll/2); err != nil {
			return false, err
		}
		if err := w.lease.look(ctx); err != nil {
			return false, err
		}
	}
}

func (w *writer) tryAcquire(ctx context.Context, stored storedManifest) (acquired bool, err error) {
	if w.state == nil {
		w.state, err = lockStateFolder(filepath.Join(w.config.State.Path, w.lakeID()))
	}
	if w.state == nil || !w.lease.isFree(w.state.holder) {
		return false, err
	}
	w.opening = w.beginOpening(ctx, stored)
	if acquired, err = w.lease.take(ctx, w.state.holder); !acquired {
		w.opening.close()
	}
	return acquired, err
}

func (w *writer) refusal(m *manifest.Manifest) error {
	follows := w.goal == untilStopped || w.goal == untilCaughtUp
	switch {
	case w.goal == untilInitialised && m.Phase == manifest.Streaming && w.latest == nil:
		return problem.New("the lake is already initialised and streaming").
			WithTry("lakefeed start to follow changes, lakefeed resync --all to read every table again, or lakefeed teardown before another init")
	case w.goal == untilSnapshotted && (m.Phase == manifest.Streaming || m.Phase == manifest.Initialising && m.Source.Position != ""):
		return problem.New("the lake follows the source's log, which a snapshot would interrupt").
			WithTry("lakefeed start --once, or lakefeed teardown first")
	case follows && m.Phase == manifest.TornDown:
		return errTornDown
	case follows && m.Phase == manifest.SnapshotOnly:
		return problem.New("the lake was written by lakefeed snapshot, and follows no log").WithTry("lakefeed init, which keeps the files that have not changed")
	}
	return nil
}

var errTornDown = problem.New("the lake is torn down, and follows no source").WithTry("lakefeed init")

// retryRequest holds a request through an outage of the store, so that no work is lost to it.
func (w *writer) retryRequest(ctx context.Context, _ objstore.Op, _ string, call func() error) error {
	began := time.Now()
	for failures := 0; ; failures++ {
		if err := checkLease(ctx); err != nil {
			return err
		}
		err := call()
		if ctx.Err() != nil {
			return err
		}
		if !isOutage(err) {
			w.health.note("storage", nil)
			return err
		}
		if w.goal != untilStopped && time.Since(began) > storePatience {
			return problem.New("the store has been unavailable for %v: %w", storePatience, err).WithTry("run the command again once it is back; nothing is lost")
		}
		w.health.note("storage", err)
		if source.Sleep(ctx, min(retryPause(failures), leaseRenewal)) != nil {
			return err
		}
	}
}
