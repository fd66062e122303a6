package exporter

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/staging"
)

const (
	// maxSnapshots lets a small table's reload pass a large one's.
	maxSnapshots = 2
	// maxLoadAttempts is how often a command that is meant to end tries to load a table.
	maxLoadAttempts = 10
	// usualDiscards is how often a load may be overtaken by changes that it cannot follow before that is a failure.
	usualDiscards = 2
	// stageInterval is how often an init commits the tables that it has finished.
	stageInterval = time.Second
)

// loadState is what a session remembers about loads, by table name.
type loadState struct {
	// wanted has the tables whose reload starts with the next step.
	wanted map[string]bool
	// damaged has the tables whose files cannot be trusted, until they are reloaded.
	damaged       map[string]error
	staleMetadata []string
	// misfits has the reason for each new column that has to be a string.
	misfits  map[string]map[string]string
	failures map[string]int
	retryAt  map[string]time.Time

	snapshots *semaphore.Weighted
}

func newLoadState() loadState {
	return loadState{
		wanted: map[string]bool{}, damaged: map[string]error{}, misfits: map[string]map[string]string{},
		failures: map[string]int{}, retryAt: map[string]time.Time{}, snapshots: semaphore.NewWeighted(maxSnapshots),
	}
}

// load makes a table's files anew, from a snapshot or from its old files, while the session holds back its changes.
// The table turns active when the load is done and the stream has passed its position.
type load struct {
	stamp    manifest.Stamp
	ancestry ancestry
	// reshapes is set if the rows come from the lake, with backfill in their new columns.
	reshapes bool
	backfill staging.Backfill
	// from is the position of the old files.
	from manifest.Position
	// distrusts is set if none of the old files may be used again.
	distrusts bool
	// resumable is set if the load gets all changes since init began, as it must to go on from an earlier try's rows.
	resumable bool

	held      []*staging.Batch
	inherited []staging.Action
	invalid   *invalidation
	// cancel is set once the load is launched.
	cancel context.CancelFunc
	// staged is set once the manifest records the result, and streamed once a stream has followed the table.
	staged, streamed bool

	// gate is nil unless the load has to wait for the stream before it reads.
	gate *gate
	// result and err are for the session once done is closed.
	done   chan struct{}
	result loadResult
	err    error
}

type loadResult struct {
	plan  *plan
	table *staging.Table
	// parts is the key of the stored list, for a table that an earlier session finished.
	parts string
	// The rows were read at positions from one to the other. Without from, all held changes apply.
	from, until manifest.Position
	time        time.Time
	outcome     manifest.LoadOutcome
	origin      manifest.Origin
}

func (s *session) newLoad(d *draft, name string, a ancestry) *load {
	return &load{
		stamp: d.m.Stamp(), from: s.stream.position, ancestry: a, distrusts: s.loads.damaged[name] != nil, done: make(chan struct{}),
		resumable: d.m.Phase == manifest.Initialising && s.stream.intake == nil && s.stream.position == d.m.Source.InitPosition,
	}
}

// keptLoad stands for a table that an earlier session finished.
func keptLoad(p *plan, staged *manifest.Staged, stamp manifest.Stamp) *load {
	l := &load{stamp: stamp, cancel: func() {}, staged: true, done: make(chan struct{})}
	l.result = loadResult{plan: p, parts: staged.Parts, from: staged.From, until: staged.Until, time: staged.Time, outcome: manifest.Kept}
	close(l.done)
	return l
}

func (l *load) launched() bool { return l.cancel != nil }

func (l *load) isGated() bool { return l.gate.awaits() != "" }

// awaits returns the position that the load needs the stream to reach next, if that is known.
func (l *load) awaits() manifest.Position {
	if closed(l.done) {
		return l.result.until
	}
	return l.gate.awaits()
}

func (l *load) close() {
	if l.launched() {
		l.cancel()
	}
	for _, batch := range l.held {
		batch.Close()
	}
	l.held = nil
}

// ready reports whether a table can turn active at the session's position.
func (s *session) ready(l *load) bool {
	return closed(l.done) && l.err == nil && (l.result.until == "" || s.reached(l.result.until))
}

// loadsUnderWay reports whether a table will turn active, or be dropped, only in a later step.
func (s *session) loadsUnderWay() bool {
	for _, f := range s.followed {
		if !f.leaving && (f.load != nil && !s.ready(f.load) || f.goneAt != "" && !s.reached(f.goneAt)) {
			return true
		}
	}
	return len(s.loads.wanted) > 0
}

// together is set while tables turn active only all at once.
func (s *session) together() bool { return s.m.Phase != manifest.Streaming }

// loadsDue returns when loads need a step, if that is before the given time.
func (s *session) loadsDue(due time.Time) time.Time {
	allReady, loading := true, false
	for name, f := range s.followed {
		l := f.load
		if l == nil {
			continue
		}
		loading, allReady = true, allReady && s.ready(l)
		switch {
		case s.due(l.gate), closed(l.done) && l.err != nil, s.ready(l) && !s.together():
			return time.Time{}
		case !l.launched():
			due = earliest(due, s.loads.retryAt[name])
		case closed(l.done) && !l.staged && s.m.Phase == manifest.Initialising:
			due = earliest(due, s.stream.steppedAt.Add(max(stageInterval, 5*s.stream.stepTook)))
		}
	}
	if loading && allReady {
		return time.Time{}
	}
	for name, at := range s.loads.retryAt {
		if s.followed[name] == nil && s.m.Tables[name].Status == manifest.Loading {
			due = earliest(due, at)
		}
	}
	return due
}

// launchLoads starts the loads that are waiting, those that read the source on one snapshot.
func (s *session) launchLoads(ctx context.Context) {
	var reads []tableRead
	for _, name := range sortedKeys(s.followed) {
		f := s.followed[name]
		l := f.load
		if l != nil && s.due(l.gate) {
			close(l.gate.passed)
		}
		if l == nil || l.launched() || time.Now().Before(s.loads.retryAt[name]) {
			continue
		}
		var loadCtx context.Context
		loadCtx, l.cancel = context.WithCancel(ctx)
		l.result.plan, l.result.time, l.result.outcome = f.plan, time.Now(), manifest.Loaded
		entry := s.m.Tables[name]
		if entry.HasData() {
			l.result.outcome = manifest.Reloaded
		}
		switch {
		case s.m.ChangesOnly:
			close(l.done)
		case l.reshapes:
			s.launchReshape(loadCtx, name, l)
		default:
			read := tableRead{ctx: loadCtx, load: l, entry: entry, bytes: s.census.settled[name].EstimatedBytes, rows: s.census.settled[name].EstimatedRows}
			if schema := s.m.Schemas[name]; schema != nil && entry.HasData() {
				read.lastID = schema.LastID
			}
			reads = append(reads, read)
		}
	}
	snapshot := s.census.snapshot
	s.census.snapshot = nil
	if len(reads) > 0 {
		s.launchReads(ctx, reads, snapshot)
	} else if snapshot != nil {
		snapshot.Close()
	}
}

func (s *session) launchReshape(ctx context.Context, name string, l *load) {
	open := s.opener(name)
	l.result.outcome = manifest.Reshaped
	s.helpers.Go(func() {
		defer s.wake.raise()
		defer close(l.done)
		var old *staging.Table
		if old, l.err = open(ctx); l.err == nil {
			l.result.table, l.err = s.background.Reshape(ctx, old, l.result.plan.schema, l.backfill, l.stamp)
		}
	})
}
