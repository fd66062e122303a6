package exporter

import (
	"context"
	"slices"
	"time"

	"github.com/lakefeed/lakefeed/manifest"
)

// routineCompactionDue reports whether the writer should compact without being asked.
func (s *session) routineCompactionDue(m *manifest.Manifest) bool {
	streams := (s.goal == untilStopped || s.goal == untilCaughtUp) && m.Phase == manifest.Streaming
	return streams && !s.compactionUnderWay() && time.Since(m.CompactedAt) >= compactEvery
}

func (s *session) compactionUnderWay() bool {
	return slices.ContainsFunc(s.tasks, func(t *task) bool { return t.Kind == compactRequest })
}

// foldedFor reports whether the last full fold covers what a task waits for.
func (s *session) foldedFor(t *task) bool {
	last := s.folds.last
	return last != nil && (t.target == "" || s.source.Reached(last.at.Position, t.target))
}

// tasksWantFold reports whether a task waits for nothing but a full fold.
func (s *session) tasksWantFold() bool {
	return slices.ContainsFunc(s.tasks, func(t *task) bool {
		toCompact := t.Kind == compactRequest && !t.compacted && !s.foldedFor(t)
		toFinish := t.isGoal && t.Kind != verifyRequest && t.Kind != compactRequest && !s.loadsUnderWay()
		return t.begun && (toCompact || toFinish) && (t.target == "" || s.reached(t.target))
	})
}

// compactIfDue renews the base folders from a full fold, and trims the Iceberg history.
func (s *session) compactIfDue(d *draft) {
	for _, t := range s.tasks {
		if t.Kind != compactRequest || t.compacted || t.finished {
			continue
		}
		folded := s.foldedFor(t) && !s.wantFoldNow(d.m, d.m.TableNames()) && s.folds.job == nil
		awaitsLoads := t.Expire && s.followsLog() && anyLoading(d.m, d.m.TableNames())
		if !folded || awaitsLoads {
			continue
		}
		for name, entry := range d.m.Tables {
			if !entry.HasData() || entry.Status == manifest.Loading || s.loads.damaged[name] != nil {
				continue
			}
			snapshot := d.snapshot(name)
			snapshot.rewrite, snapshot.expire = true, snapshot.expire || t.Expire
			entry = d.edit(name)
			if entry.Base.Parts != entry.Current.Parts {
				entry.Base = renumbered(entry.Base, entry.Current)
			}
		}
		t.compacted, d.m.CompactedAt, d.m.Erasing, d.changed = true, d.m.UpdatedAt, d.m.Erasing || t.Expire, true
		s.erasingSince = d.m.Commit
	}
}

// erasureDue reports whether the files that an expiry or a purge has dropped can be deleted now.
func (s *session) erasureDue() bool {
	reached := s.projector.lastReached()
	pinned := slices.ContainsFunc(s.pins(), func(m *manifest.Manifest) bool { return m.Commit < s.erasingSince })
	stuck := s.erasureIsStuck() && !slices.ContainsFunc(s.erasedInPart.behind, func(name string) bool { return !slices.Contains(reached.behind, name) })
	return s.m.Erasing && reached.m != nil && reached.m.Commit >= s.erasingSince && !pinned && !stuck
}

// erasureIsStuck reports whether all that is left to erase belongs to tables that are behind.
func (s *session) erasureIsStuck() bool {
	return s.m.Erasing && s.erasedInPart.m != nil && s.erasedInPart.m.Commit >= s.erasingSince
}

func (s *session) erase(ctx context.Context) error {
	reached := s.projector.lastReached()
	if err := s.janitor.erase(ctx, reached); err != nil {
		return err
	}
	if len(reached.behind) > 0 {
		s.erasedInPart = reached
		return nil
	}
	d := s.newDraft()
	d.m.Erasing = false
	return s.commit(ctx, d)
}
