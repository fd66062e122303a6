package exporter

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

// streamState is how far a session has followed the source.
type streamState struct {
	// intake is nil while no stream runs.
	intake *intake
	// position is the last boundary that a step has dealt with. It is past the manifest's only by transactions
	// that changed no active table.
	position manifest.Position
	landmark manifest.Landmark
	asOf     time.Time
	// order numbers the changes across streams, since a load holds those of several.
	order uint64
	// steppedAt is when the last step began, and changedAt the last one that had changes.
	steppedAt, changedAt time.Time
	stepTook             time.Duration
	// failures counts the source's failures since failingSince; nothing is tried before retryAt.
	failures              int
	failingSince, retryAt time.Time
}

func (stream *streamState) moveTo(at manifest.Source) {
	stream.position, stream.landmark, stream.asOf = at.Position, at.Landmark, at.PositionTime
}

func (s *session) reached(target manifest.Position) bool {
	return !s.followsLog() || s.source.Reached(s.stream.position, target)
}

// wantsStream is false during init until the stream is needed to bring tables to one position.
func (s *session) wantsStream() bool {
	// A stream that began before the tables are known would pass their changes by.
	if !s.followsLog() || !s.census.reconciled || len(s.loads.wanted) > 0 {
		return false
	}
	if s.m.Phase == manifest.Streaming {
		return true
	}
	all := true
	for _, f := range s.followed {
		if f.load != nil && f.load.isGated() {
			return true
		}
		all = all && (f.load == nil || f.load.staged)
	}
	return all && len(s.awaitedPositions()) > 0
}

// startStream follows the source from the session's position, unless that is under way or not wanted now.
func (s *session) startStream(ctx context.Context) {
	if s.stream.intake == nil && s.wantsStream() && !time.Now().Before(s.stream.retryAt) {
		s.stream.intake = s.follow(ctx)
	}
	if in := s.stream.intake; in != nil {
		in.await(s.awaitedPositions())
	}
}

func (s *session) follow(ctx context.Context) *intake {
	ctx, cancel := context.WithCancel(ctx)
	in := &intake{
		stage: s.stage, log: s.source, maxRows: s.config.Flush.MaxRows, wake: s.wake, cancel: cancel, stopped: ctx.Done(),
		ended: make(chan struct{}), boundary: make(chan struct{}, 1), drained: newSignal(), open: newReceived(s.stream.position, s.stream.asOf),
	}
	in.order, in.changesOnly = s.stream.order, s.m.ChangesOnly
	in.boundary <- struct{}{}
	stream := source.Stream{
		Identity: s.m.Source.Identity, From: s.stream.position, Landmark: s.stream.landmark,
		Acknowledged: func() manifest.Position { return *s.acknowledged.Load() },
	}
	for _, name := range sortedKeys(s.followed) {
		f := s.followed[name]
		if f.load != nil {
			f.load.streamed = true
		}
		in.tables = append(in.tables, intakeTable{plan: f.plan, mask: s.mask(f.plan), ignoreBefore: f.ignoreBefore, describedAt: f.describedAt})
		stream.Tables = append(stream.Tables, source.Followed{Table: f.plan.read, Before: f.before, DescribedAt: f.describedAt})
	}
	go func() {
		in.err = s.source.Follow(ctx, stream, in)
		close(in.ended)
		in.wake.raise()
	}()
	return in
}

func (s *session) stopStream() {
	if s.stream.intake != nil {
		s.stream.intake.stop()
		s.stream.order, s.stream.intake = s.stream.intake.order, nil
	}
}

// releaseLog is for a writer that ends, on any goroutine. One that goes on frees the log with its next commits.
func (s *session) releaseLog(ctx context.Context) {
	patient, cancel := context.WithTimeout(ctx, sourcePatience)
	defer cancel()
	if err := s.source.ReleaseLog(patient); err != nil && ctx.Err() == nil {
		s.log.Warn("the source keeps the log that was read until the next run", "error", err)
	}
}

// awaitedPositions are those that loads and tasks wait for.
func (s *session) awaitedPositions() (positions []manifest.Position) {
	seen := map[manifest.Position]bool{"": true}
	add := func(position manifest.Position) {
		if !seen[position] && !s.reached(position) {
			positions = append(positions, position)
		}
		seen[position] = true
	}
	for _, f := range s.followed {
		add(f.goneAt)
		if f.load != nil {
			add(f.load.awaits())
		}
	}
	for _, t := range s.tasks {
		add(t.awaits())
	}
	return positions
}

// receive chooses the step's boundary. It returns the stream's failure, if it has ended, beside what came before.
func (s *session) receive() (got *received, failure error) {
	if in := s.stream.intake; in != nil {
		got = in.seal()
		if got != nil && got.halts() {
			<-in.ended
		}
		if closed(in.ended) {
			s.stopStream()
			if !errors.Is(in.err, errHalted) {
				failure = cmp.Or(in.err, errors.New("the source ended the stream"))
			}
		}
	}
	if got == nil {
		got = newReceived(s.stream.position, s.stream.asOf)
	}
	return got, failure
}

// sourceFailed arranges another try, or returns the error if that is pointless.
func (s *session) sourceFailed(ctx context.Context, err error) error {
	stream := &s.stream
	if stream.failures == 0 {
		stream.failingSince = time.Now()
	}
	switch {
	case ctx.Err() != nil, problem.Is(err):
		return err
	case s.goal != untilStopped && time.Since(stream.failingSince) > sourcePatience:
		return problem.New("the source has been unavailable for %v: %w", sourcePatience, err).WithTry("run the command again once it is back; nothing is lost")
	}
	s.stopStream()
	s.health.note("source", err)
	stream.retryAt = time.Now().Add(min(retryPause(stream.failures), leaseRenewal))
	stream.failures++
	s.census.identified = false
	return nil
}

// watchSource measures the source's log, and looks at its tables between steps. A table that has lost its replica
// identity fails the application's updates for as long as it is published, so that waits for no step.
func (s *session) watchSource(ctx context.Context) {
	var measuredAt, hastenedAt time.Time
	for pause := time.Duration(0); source.Sleep(ctx, pause) == nil; {
		began := time.Now()
		// The session meets any failure here on its own, and reports it.
		found, err := s.source.Discover(ctx)
		// A large catalog is looked at less often.
		pause = watchInterval
		if err == nil {
			pause = max(watchInterval, 20*time.Since(began))
		}
		// Some applications truncate or create tables all the time, and each step commits the changes of all others.
		// Only a feed without a snapshot loses rows of a new table by the wait.
		drifted := err == nil && s.census.withdrawUnfit(ctx, s.source, found)
		if drifted && (s.config.Changes.Only || time.Since(hastenedAt) >= s.config.Flush.Interval) {
			hastenedAt = time.Now()
			s.post(func(l *letters) { l.drifted = true })
		}
		if time.Since(measuredAt) < usageInterval {
			continue
		}
		measuredAt = time.Now()
		if usage, err := s.source.Usage(ctx, *s.acknowledged.Load()); err == nil {
			s.tracker.SetSlots(usage.Slots, usage.MaxSlots)
			s.health.update(func(h *manifest.Health) { h.SourcePosition, h.RetainedBytes = usage.End, usage.RetainedBytes })
		}
	}
}
