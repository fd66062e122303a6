package exporter

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
)

// step takes the lake to the next transaction boundary, and commits if there is a reason to.
func (s *session) step(ctx context.Context) error {
	s.stream.steppedAt = time.Now()
	defer func() { s.stream.stepTook = time.Since(s.stream.steppedAt) }()
	if err := s.readMail(ctx); err != nil {
		return err
	}
	surveys := s.needsSurvey() // before receive, which lets go of a stream that has ended
	got, streamErr := s.receive()
	defer func() { got.close() }()
	// The address may lead to another server by now, whose tables say nothing about the lake's.
	if streamErr != nil && s.source.CheckContinuity(ctx, s.m.Source.Identity, got.position, cmp.Or(got.landmark, s.stream.landmark)) != nil {
		return s.sourceFailed(ctx, streamErr)
	}
	began, d := time.Now(), s.newDraft()

	// The source's tables are looked at after the boundary is chosen, so no change to them before it is missed.
	if surveys {
		if err := s.reviewStaged(ctx, d); err != nil {
			return s.sourceFailed(ctx, err)
		}
		s.noteRenames(d, got)
		tables, err := s.survey(ctx, d)
		if err != nil {
			return s.sourceFailed(ctx, err)
		}
		if got, err = s.reconcile(ctx, d, tables, got); err != nil {
			return err
		}
		s.continueReview(d, tables.verdicts, got)
	}
	if err := s.beginTasks(ctx, d); err != nil {
		return err
	}
	advanced := got.position != s.stream.position || got.asOf.After(s.stream.asOf)
	s.stream.position, s.stream.landmark, s.stream.asOf = got.position, cmp.Or(got.landmark, s.stream.landmark), got.asOf
	if err := s.applyChanges(ctx, d, got); err != nil {
		return err
	}
	s.compactIfDue(d)
	s.dismissLeavers(d)
	if s.hasSource() && s.policy != nil && s.goal != untilAnswered {
		if err := s.refreshRoles(ctx, d); err != nil {
			return err
		}
	}
	if err := s.commitStep(ctx, d, got, began); err != nil {
		return err
	}

	if d.reviewDue {
		return errReviewDue
	}
	if d.refollow {
		s.stopStream()
	}
	s.launchLoads(ctx)
	if err := s.launchFold(ctx); err != nil {
		return err
	}
	if streamErr != nil {
		return s.sourceFailed(ctx, streamErr)
	}
	// A stream that keeps failing as soon as it starts has not recovered.
	if advanced || s.stream.intake == nil && !s.wantsStream() {
		s.stream.failures = 0
		s.health.note("source", nil)
	}
	return nil
}

// needsSurvey is false while an init or a snapshot only waits for its loads, which check their tables themselves.
func (s *session) needsSurvey() bool {
	waitsForLoads := s.m.Phase == manifest.Initialising && s.stream.intake == nil && len(s.followed) > 0 &&
		len(s.loads.wanted)+len(s.loads.retryAt) == 0
	return s.census.unwatched || s.followsLog() && !waitsForLoads
}

// readMail takes in what other goroutines have left for the session.
func (s *session) readMail(ctx context.Context) error {
	mail := s.mail.take()
	s.tasks = append(s.tasks, mail.requests...)
	for name, cause := range mail.damaged {
		s.loads.damaged[name] = cause
	}
	s.loads.staleMetadata = append(s.loads.staleMetadata, mail.staleMetadata...)
	return s.yieldToTeardown(ctx)
}

// dismissLeavers stops following, and trying to load, the tables that the step has given up on.
func (s *session) dismissLeavers(d *draft) {
	for name, f := range s.followed {
		if f.leaving {
			s.unfollow(name)
			delete(s.census.settled, name)
			d.refollow = true
		}
	}
	for name := range s.loads.retryAt {
		if entry := d.m.Tables[name]; entry == nil || entry.Status != manifest.Loading {
			s.forgetLoadFailures(name)
		}
	}
}

func (s *session) commitStep(ctx context.Context, d *draft, got *received, began time.Time) error {
	// During init the position stays, since the tables that are finished depend on the log from there.
	if d.m.Phase == manifest.Streaming && s.followsLog() {
		d.m.Source.Position, d.m.Source.Landmark, d.m.Source.PositionTime = got.position, s.stream.landmark, got.asOf.UTC()
	}
	moved := d.m.Source.Position != s.m.Source.Position
	idleCommitDue := time.Since(s.m.UpdatedAt) >= idleCommit || s.health.get().RetainedBytes >= idleRetainedBytes ||
		slices.ContainsFunc(s.tasks, func(t *task) bool { return t.Kind != verifyRequest })
	if d.changed || moved && idleCommitDue {
		if err := s.commit(ctx, d); err != nil {
			return err
		}
		s.log.Info("committed", "commit", d.m.Commit, "position", d.m.Source.Position, "changes", got.changes,
			"tables", len(d.snapshots), "took", time.Since(began))
	}
	if got.changes > 0 {
		s.stream.changedAt = s.stream.steppedAt
	}
	if d.m.Phase == manifest.Streaming {
		s.health.update(func(h *manifest.Health) { h.CaughtUpTo = got.asOf.UTC() })
	}
	return nil
}

func (s *session) countChanges(got *received) {
	for name, batch := range got.batches {
		for op, count := range batch.Counts {
			if count > 0 {
				s.tracker.CountRows(name, rows.Op(op).String(), count)
			}
		}
	}
}
