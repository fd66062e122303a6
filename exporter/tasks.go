package exporter

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/manifest"
)

// task is a request, or the writer's own goal, while a session works on it.
type task struct {
	request
	// key is empty unless the request is in the lake.
	key string
	// isGoal is set if the writer ends with the task.
	isGoal bool
	begun  bool
	// target is the position that the task has to see first.
	target manifest.Position
	// compacted is set once a compaction is in a draft.
	compacted    bool
	verification *verification

	finished bool
	verdicts *Verification
	err      error
}

func (t *task) awaits() manifest.Position {
	if t.verification != nil {
		return t.verification.gate.awaits()
	}
	return t.target
}

func (t *task) close() {
	if t.verification != nil {
		t.verification.close()
		t.verification = nil
	}
}

func (s *session) setGoal() {
	switch s.goal {
	case untilInitialised, untilSnapshotted:
		s.tasks = append(s.tasks, &task{request: request{Kind: loadGoal}, isGoal: true})
	case untilCaughtUp:
		s.tasks = append(s.tasks, &task{request: request{Kind: catchUpGoal}, isGoal: true})
	}
}

// yieldToTeardown ends the writer if a teardown is waiting for the lease. The phase keeps standbys from taking it.
func (s *session) yieldToTeardown(ctx context.Context) error {
	i := slices.IndexFunc(s.tasks, func(t *task) bool { return t.Kind == teardownRequest })
	if i < 0 {
		return nil
	}
	// A request from before the session is a leftover: its command would have taken the lease by now.
	if s.projector == nil {
		key := s.tasks[i].key
		s.tasks = slices.Delete(s.tasks, i, i+1)
		return s.store.Delete(ctx, key)
	}
	next := s.m.Next(time.Now())
	next.Phase = manifest.TornDown
	if _, err := next.Store(ctx, s.store, s.version); err != nil {
		return err
	}
	return errTornDown
}

// beginTasks starts on the tasks that are new.
func (s *session) beginTasks(ctx context.Context, d *draft) (err error) {
	if s.routineCompactionDue(d.m) {
		s.tasks = append(s.tasks, &task{request: request{Kind: compactRequest}})
	}
	for _, t := range s.tasks {
		if t.begun {
			continue
		}
		t.begun = true
		if t.err = s.checkRequest(d.m, t); t.err != nil {
			t.finished = true
			continue
		}
		switch t.Kind {
		case auditRequest:
			s.projector.ask(func() { s.projector.reopen = true })
			s.janitor.wake.raise()
		case resyncRequest:
			for _, name := range t.tableNames(d.m) {
				// A load that has yet to take its snapshot will do.
				if f := s.followed[name]; f == nil || f.load == nil || f.load.launched() || f.load.reshapes {
					s.reload(d, name, "resync was asked for")
				}
			}
		case catchUpGoal, compactRequest:
			if s.followsLog() {
				t.target, err = s.sourceNow(ctx, d)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// tableNames returns the tables that a request names, or all that are meant to follow the source.
func (t *task) tableNames(m *manifest.Manifest) []string {
	if t.Tables != nil {
		return t.Tables
	}
	return slices.DeleteFunc(m.TableNames(), func(name string) bool { return !isExported(m.Tables[name]) })
}

func isExported(entry *manifest.Table) bool {
	return entry.Status != manifest.Excluded && entry.Status != manifest.Dropped
}

func (s *session) checkRequest(m *manifest.Manifest, t *task) error {
	if t.Kind != resyncRequest && t.Kind != verifyRequest {
		return nil
	}
	switch {
	case m.Phase == manifest.TornDown:
		return errTornDown
	case t.Kind == resyncRequest && m.Phase == manifest.SnapshotOnly:
		return problem.New("the lake follows no log").WithTry("lakefeed snapshot, which reads every table again")
	case t.Kind == verifyRequest && m.ChangesOnly:
		return problem.New("the lake holds only change feeds, and no rows to compare")
	case !s.hasSource():
		return problem.Usage("no writer is running, so %s needs the source itself", t.Kind).
			WithTry("set the variables that the source and tables sections use, or run lakefeed start")
	}
	for _, name := range t.Tables {
		switch entry := m.Tables[name]; {
		case entry == nil:
			return problem.Usage("the lake has no table %s", name).WithTry("name it as schema.table; lakefeed status lists the tables")
		case !isExported(entry):
			return problem.New("%s is %s: %s", name, entry.Status, entry.Reason).WithTry("%s", entry.Try)
		}
	}
	return nil
}

func anyLoading(m *manifest.Manifest, names []string) bool {
	return m.Phase == manifest.Initialising ||
		slices.ContainsFunc(names, func(name string) bool { return m.Tables[name].Status == manifest.Loading })
}

// isDone reports whether the last commit has all that a task asks for.
func (s *session) isDone(t *task) bool {
	m := s.m
	switch {
	case t.finished || t.Kind == auditRequest:
		return true
	case !t.begun || t.Kind == verifyRequest || len(s.loads.wanted) > 0 || t.target != "" && !s.reached(t.target):
		return false
	case t.Kind == compactRequest:
		return t.compacted && (!m.Erasing || t.isGoal || s.erasureIsStuck())
	case anyLoading(m, t.tableNames(m)), s.wantFoldNow(m, t.tableNames(m)):
		return false
	}
	for name, entry := range m.Tables {
		if t.isGoal && s.needsFold(name, entry) {
			return false
		}
	}
	return true
}

// tasksWantStep reports whether a task can go on.
func (s *session) tasksWantStep() bool {
	if s.erasureDue() {
		return true
	}
	return slices.ContainsFunc(s.tasks, func(t *task) bool {
		if v := t.verification; v != nil {
			return s.due(v.gate) || closed(v.done)
		}
		return !t.begun
	})
}

// finishTasks answers the tasks that are done, and reports whether the writer's goal is among them.
func (s *session) finishTasks(ctx context.Context) (goalMet bool, err error) {
	if s.erasureDue() {
		if err := s.erase(ctx); err != nil {
			return false, err
		}
	}
	for _, t := range slices.Clone(s.tasks) {
		if t.Kind == verifyRequest && t.begun && !t.finished {
			s.advanceVerification(ctx, t)
		}
		if !s.isDone(t) {
			continue
		}
		if t.isGoal {
			return s.finishGoal(ctx, t)
		}
		if t.Kind == compactRequest && t.Expire && s.erasureIsStuck() {
			t.err = s.erasedInPart.fault
		}
		s.tasks = slices.DeleteFunc(s.tasks, func(other *task) bool { return other == t })
		s.helpers.Go(func() {
			// The next session answers a request that is still there.
			if err := s.answer(ctx, t); err == nil && t.Kind == compactRequest {
				s.janitor.wake.raise()
			}
		})
	}
	return false, nil
}

// finishGoal leaves the lake tidy, unless that brings damage to light which another step has to mend.
func (s *session) finishGoal(ctx context.Context, t *task) (goalMet bool, err error) {
	s.stopStream()
	var releasing sync.WaitGroup
	defer releasing.Wait()
	if s.followsLog() {
		releasing.Go(func() { s.releaseLog(ctx) })
	}
	err = s.projector.await(ctx)
	if t.err == nil && t.Kind != verifyRequest {
		if s.mail.damageWaiting() && s.hasSource() && s.mendings < maxAttempts {
			s.mendings++
			return false, nil
		}
		var tidyErr error
		if s.projector.lastReached().m == s.m {
			tidyErr = s.tidy(ctx)
		}
		if err := cmp.Or(err, tidyErr); err != nil {
			return false, err
		}
	}
	return true, s.answer(ctx, t)
}

func (s *session) tidy(ctx context.Context) error {
	if s.m.Erasing {
		if err := s.erase(ctx); err != nil {
			return err
		}
	}
	checkpoints, err := s.janitor.collect(ctx)
	if err == nil {
		s.parting = func(ctx context.Context) error { return s.janitor.takeCheckpoint(ctx, checkpoints) }
	}
	return err
}
