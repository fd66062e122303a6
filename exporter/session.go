package exporter

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/lakefeed/lakefeed/catalog"
	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/staging"
)

// session is a writer's work under one epoch. Its own goroutine owns its fields; others see only what is
// marked as shared.
type session struct {
	*writer
	*planner

	// m is the last commit, stored at version.
	m       *manifest.Manifest
	version objstore.Version

	stage, background *staging.Stage
	iceberg           *catalog.Iceberg
	metadata          *deferredPuts
	lists             *listCache
	// opened has the committed state of the tables that have been worked on.
	opened map[string]*staging.Table
	// followed has the tables that are active or loading.
	followed map[string]*followedTable

	stream    streamState
	census    census
	loads     loadState
	folds     foldState
	tasks     []*task
	projector *projector
	janitor   *janitor
	// erasingSince is the commit whose dropped files are to be erased.
	erasingSince int64
	// erasedInPart is the commit by which they were erased but for the tables that are behind.
	erasedInPart projected
	// mendings counts how often the goal was put off for damage.
	mendings int

	// Shared: wake asks the session to look around, and mail holds what other goroutines have for it.
	wake signal
	mail mailbox
	// acknowledged is the position of the last commit.
	acknowledged atomic.Pointer[manifest.Position]
	// helpers counts the goroutines that end with the session's context.
	helpers sync.WaitGroup
}

// followedTable is a table whose changes are received.
type followedTable struct {
	plan *plan
	// known is the latest description that has the plan's rows.
	known *manifest.SourceTable
	// ignoreBefore is a position that the table's snapshot is sure to include.
	ignoreBefore manifest.Position
	// describedAt is a position from after the plan was made, in a lake without current state.
	describedAt manifest.Position
	// goneAt is a position from after the source was seen to have lost the table.
	goneAt manifest.Position
	// leaving is set for the rest of a step once the table is no longer to be followed this way.
	leaving bool
	// before is the oldest shape that the stream may still have, while the table is being reshaped.
	before *manifest.SourceTable
	// load is nil for an active table.
	load *load
}

// hasSource reports whether the session has a source. Without one it only tends the lake's files.
func (s *session) hasSource() bool { return s.source != nil }

// followsLog reports whether the session follows a source's log.
func (s *session) followsLog() bool {
	return s.hasSource() && (s.m.Phase == manifest.Streaming || s.m.Phase == manifest.Initialising)
}

func (s *session) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer s.close(cancel)
	if err := s.open(ctx); err != nil {
		return err
	}
	for {
		if err := s.step(ctx); err != nil {
			return err
		}
		if done, err := s.finishTasks(ctx); done || err != nil {
			return err
		}
		// Work that has ended lets go of its files now, since an idle lake makes no commit.
		s.janitor.see(s.m, s.pins())
		if err := s.awaitStep(ctx); err != nil {
			return err
		}
	}
}

// open fences earlier writers, and starts the session's helpers.
func (s *session) open(ctx context.Context) (err error) {
	s.wake, s.opened, s.followed = newSignal(), map[string]*staging.Table{}, map[string]*followedTable{}
	s.planner, s.loads, s.census.settled = &planner{settings: s.config}, newLoadState(), map[string]*source.Table{}
	s.acknowledged.Store(new(manifest.Position))
	s.metadata, s.lists = newDeferredPuts(ctx, s.store), newListCache(s.store)
	if err := s.openStage(); err != nil {
		return err
	}
	view, err := s.opening.view.wait(ctx)
	if err != nil {
		return err
	}
	s.m, s.version, s.tasks = view.m, view.version, view.tasks
	if err := s.refusal(s.m); err != nil {
		return err
	}
	if s.version != objstore.Absent {
		s.latest = s.m
	}
	if err := s.yieldToTeardown(ctx); err != nil {
		return err
	}
	s.projector = s.newProjector(view)
	if err := checkHive(s.projector.registered, s.config.Storage.Current); err != nil {
		return err
	}
	s.janitor = s.newJanitor(view)
	audit := inBackground(ctx, func(ctx context.Context) (leftovers, error) {
		// verify reports what is wrong with the lake, so it does not mend it first.
		if s.command == "verify" {
			return leftovers{}, nil
		}
		return s.janitor.audit(ctx, view.m, true)
	})
	defer audit.abandon()
	if err := s.begin(ctx, view.catalog); err != nil {
		return err
	}
	left, err := audit.wait(ctx)
	if err == nil {
		err = s.removeLeftovers(ctx, left, view.m.Settings)
	}
	if err != nil {
		return err
	}
	s.health.note("export", nil)
	s.helpers.Go(func() { s.projector.run(ctx) })
	s.helpers.Go(func() { s.pollRequests(ctx, view.requests) })
	if s.goal == untilStopped {
		s.helpers.Go(func() { s.janitor.run(ctx) })
	}
	if s.followsLog() {
		s.helpers.Go(func() { s.watchSource(ctx) })
	}
	return nil
}

// removeLeftovers deletes files that no earlier writer can commit any more. Those of loads stay for a resumed one,
// unless they were written under other rules.
func (s *session) removeLeftovers(ctx context.Context, left leftovers, writtenUnder manifest.Settings) error {
	keys := left.ofFeeds
	if s.policy != nil && s.digestSettings().Digest != writtenUnder.Digest {
		keys = append(keys, left.ofLoads...)
	}
	if len(keys) == 0 {
		return nil
	}
	return s.lease.while(ctx, func(ctx context.Context) error { return s.store.Delete(ctx, keys...) })
}

func (s *session) openStage() (err error) {
	if err := s.state.clearScratch(); err != nil {
		return err
	}
	state := s.config.State
	options := staging.Options{
		Store: s.store, Lists: s.metadata, LoadList: s.lists.load,
		Dir: s.state.scratch(), Memory: s.scaled(state.Memory), Workers: staging.WorkersFor(state.Memory, runtime.GOMAXPROCS(0)),
		Compression: s.config.Storage.Compression, PartBytes: s.scaled(staging.DefaultPartBytes), GroupBytes: s.scaled(staging.DefaultGroupBytes),
	}
	if s.storeIsRemote() {
		options.Cache = state.Cache
	} else {
		options.Retry = func(ctx context.Context, write func() error) error {
			return s.retryRequest(ctx, objstore.OpPut, "", write)
		}
	}
	if s.stage, err = staging.New(options); err != nil {
		return err
	}
	s.background, s.iceberg = s.stage.Background(), catalog.NewIceberg(s.metadata)
	return nil
}

func (s *session) close(cancel context.CancelFunc) {
	s.stopStream()
	cancel()
	s.helpers.Wait()
	_ = s.metadata.flush() // what no commit has waited for is garbage
	for name := range s.followed {
		s.unfollow(name)
	}
	for _, t := range s.tasks {
		t.close()
	}
	if s.census.snapshot != nil {
		s.census.snapshot.Close()
	}
	if s.hasSource() {
		s.source.Close()
	}
	_ = s.state.clearScratch() // the next session clears it too
}

// opener returns a function, for any goroutine, that gives the committed state of a table which has parts.
func (s *session) opener(name string) func(context.Context) (*staging.Table, error) {
	known, entry, schema := s.opened[name], s.m.Tables[name], s.m.Schemas[name]
	return func(ctx context.Context) (*staging.Table, error) {
		if known != nil {
			return known, nil
		}
		return s.stage.Open(ctx, entry.Path, schema, entry.Parts, entry.Overlay)
	}
}

// unfollow stops following a table, and ends its load.
func (s *session) unfollow(name string) {
	if f := s.followed[name]; f != nil && f.load != nil {
		f.load.close()
	}
	delete(s.followed, name)
}
