package exporter

import (
	"context"
	"time"

	"github.com/lakefeed/lakefeed/internal/source"
)

// awaitStep returns when the next step is due.
func (s *session) awaitStep(ctx context.Context) error {
	for {
		began := time.Now()
		s.startStream(ctx)
		due := s.nextStep()
		took := time.Since(began)
		if !time.Now().Before(due) {
			return context.Cause(ctx)
		}
		// Each of thousands of loads wakes the session as it ends, and each look goes over all of them.
		if err := source.Sleep(ctx, min(10*took, 20*time.Millisecond, time.Until(due))); err != nil {
			return err
		}
		if err := s.wake.wait(ctx, time.Until(due)); err != nil {
			return err
		}
	}
}

// nextStep is when there will be something to do.
func (s *session) nextStep() time.Time {
	stream, in := &s.stream, s.stream.intake
	if time.Now().Before(stream.retryAt) {
		return stream.retryAt
	}
	if s.workIsWaiting() {
		return time.Time{}
	}
	due := stream.steppedAt.Add(s.config.Flush.Interval)
	if in != nil && s.goal == untilStopped {
		if first := in.firstChange.Load(); first != 0 {
			due = latest(stream.changedAt.Add(s.config.Flush.Interval), time.Unix(0, first).Add(min(settleTime, s.config.Flush.Interval/10)))
		}
	}
	if in != nil && in.large.Load() {
		due = earliest(due, stream.changedAt.Add(time.Second))
	}
	return s.loadsDue(due)
}

// workIsWaiting reports whether a step is due whatever the time.
func (s *session) workIsWaiting() bool {
	in := s.stream.intake
	tablesWait := s.followsLog() && !s.census.reconciled || len(s.loads.wanted) > 0
	streamWaits := in != nil && (in.urgent.Load() || closed(in.ended))
	return tablesWait || s.foldWantsStep() || streamWaits || s.mail.waiting() || s.tasksWantStep()
}

func earliest(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
