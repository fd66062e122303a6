package exporter

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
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
}

// gate holds up the reader of a snapshot until the session has followed the log up to its position.
type gate struct {
	// position is set when known is closed.
	position      manifest.Position
	known, passed chan struct{}
}

func newGate() *gate { return &gate{known: make(chan struct{}), passed: make(chan struct{})} }

// awaits returns the position that the gate waits for, if that is known.
func (g *gate) awaits() manifest.Position {
	if g == nil || !closed(g.known) || closed(g.passed) {
		return ""
	}
	return g.position
}

func (g *gate) wait(ctx context.Context, position manifest.Position, wake signal) error {
	g.position = position
	close(g.known)
	wake.raise()
	select {
	case <-g.passed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// due reports whether the gate is waiting for a position that the session has reached.
func (s *session) due(g *gate) bool {
	return g != nil && closed(g.known) && !closed(g.passed) && s.reached(g.position)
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

// loadsUnderWay reports whether a table will turn active only in a later step.
func (s *session) loadsUnderWay() bool {
	for _, f := range s.followed {
		if f.load != nil && !f.leaving && !s.ready(f.load) {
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
	if s.census.snapshot = nil; len(reads) > 0 {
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

// reviewLoad deals with a load that has failed or that a later transaction has made useless.
func (s *session) reviewLoad(d *draft, name string, f *followedTable) error {
	l := f.load
	if closed(l.done) && l.err != nil {
		if s.handleCause(d, name, l.err) {
			return nil
		}
		if s.together() || l.reshapes || errors.Is(l.err, source.ErrChanged) {
			s.reload(d, name, d.m.Tables[name].Reason)
		} else {
			// The plan stands, so the stream goes on. A new one would have the source decode its retained log again.
			l.close()
			f.load = s.newLoad(d, name, l.ancestry)
		}
		return s.loadFailed(d, name, l.err)
	}
	if closed(l.done) && l.result.plan != f.plan {
		// The load made a column a string. A stream that has begun meanwhile was given the old plan.
		if f.plan = l.result.plan; l.streamed {
			s.loads.misfits[name] = misfitsOf(f.plan)
			s.reload(d, name, "a column becomes a string")
			return nil
		}
	}
	// A feed without a snapshot keeps the changes that did come, and is invalidated once it has them.
	if l.invalid == nil || !l.reshapes && !closed(l.done) || d.m.ChangesOnly {
		return nil
	}
	if from := l.result.from; l.reshapes || from == "" || !s.source.Includes(from, l.invalid.transaction) {
		return s.discardLoad(d, name, l.invalid.cause)
	}
	l.invalid = nil
	return nil
}

// discardLoad has a table read again whose load is out of date already. If that keeps happening it counts as a
// failure, so that the source is not read without pause and a command that is meant to end does.
func (s *session) discardLoad(d *draft, name string, cause error) error {
	if s.handleCause(d, name, cause) {
		return nil
	}
	if s.reload(d, name, cause.Error()); s.loads.failures[name] < usualDiscards {
		s.loads.failures[name]++
		return nil
	}
	return s.loadFailed(d, name, cause)
}

// invalidate reloads or fails a table whose changes cannot be followed.
func (s *session) invalidate(d *draft, name string, cause error) {
	if !s.handleCause(d, name, cause) {
		s.reload(d, name, cause.Error())
	}
}

// handleCause deals with an error that lies in a table's rows or files, and reports whether it was one.
func (s *session) handleCause(d *draft, name string, cause error) bool {
	if misfit, ok := errors.AsType[*source.MisfitError](cause); ok {
		s.handleMisfit(d, name, misfit)
		return true
	}
	switch {
	case errors.Is(cause, source.ErrRowTooLarge):
		s.fail(d, name, problem.New("%w", cause).WithTry("shorten the row, then run lakefeed resync %s; or add the table to tables.exclude", name))
	case isDamage(cause):
		s.loads.damaged[name] = cause
		s.reload(d, name, cause.Error())
	case errors.Is(cause, staging.ErrReload), errors.Is(cause, staging.ErrDuplicateKey):
		s.reload(d, name, cause.Error())
	default:
		return false
	}
	return true
}

func isDamage(err error) bool { return errors.Is(err, manifest.ErrDamaged) }

// handleMisfit makes a column a string if no reader has seen its type yet, and otherwise fails the table.
func (s *session) handleMisfit(d *draft, name string, misfit *source.MisfitError) {
	p, lastID := s.followed[name].plan, 0
	if d.m.Tables[name].HasData() {
		lastID = d.m.Schemas[name].LastID
	}
	if s.mayBecomeString(p, misfit.Column, lastID) {
		s.loads.misfits[name] = withMisfit(s.loads.misfits[name], misfit)
		s.reload(d, name, misfit.Error())
		return
	}
	wider := manifest.String
	if slices.ContainsFunc(p.read.Columns, func(c manifest.SourceColumn) bool { return c.Name == misfit.Column && c.Type == stringType }) {
		wider = manifest.Binary
	}
	s.fail(d, name, problem.New("%w", misfit).WithTry(
		"under tables: add  types: {%q: {%q: %s}}  and start again, which reloads it; or mend the value and run lakefeed resync %s",
		name, misfit.Column, manifest.Type{Kind: wider}, name))
}

func (p *planner) mayBecomeString(of *plan, column string, lastID int) bool {
	_, overridden := p.settings.Tables.Types[of.name][column]
	return !overridden && slices.ContainsFunc(of.schema.Columns, func(c manifest.Column) bool {
		return c.Name == column && c.ID > lastID && c.Type != stringType
	})
}

func misfitsOf(p *plan) map[string]string {
	misfits := map[string]string{}
	for _, column := range p.schema.Columns {
		misfits[column.Name] = column.Misfit
	}
	return misfits
}

func withMisfit(misfits map[string]string, misfit *source.MisfitError) map[string]string {
	misfits = maps.Collect(maps.All(misfits))
	misfits[misfit.Column] = misfit.Reason
	return misfits
}

// loadFailed arranges another try, or returns the error if the command should end with it.
func (s *session) loadFailed(d *draft, name string, cause error) error {
	failures := s.loads.failures[name]
	switch {
	case s.goal == untilSnapshotted, s.goal != untilStopped && problem.Is(cause):
		// A snapshot's tables are read at one position, so all start again.
		return fmt.Errorf("load %s: %w", name, cause)
	case s.goal != untilStopped && failures+1 >= maxLoadAttempts:
		return problem.New("could not load %s in %d attempts: %w", name, maxLoadAttempts, cause).WithTry("run the command again; it goes on from here")
	}
	s.health.note("load "+name, cause)
	s.loads.failures[name], s.loads.retryAt[name] = failures+1, time.Now().Add(retryPause(failures))
	check := problem.CheckOf(name, "", cause)
	d.setStatus(name, manifest.Loading, "trying again: "+check.Detail, check.Try)
	return nil
}
