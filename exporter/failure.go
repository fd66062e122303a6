package exporter

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/staging"
)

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
		f.plan = l.result.plan
		if l.streamed {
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
	s.reload(d, name, cause.Error())
	if s.loads.failures[name] < usualDiscards {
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

// isTableFault reports whether an error lies in one table's rows or files, so that the other tables can go on.
func isTableFault(err error) bool {
	_, misfit := errors.AsType[*source.MisfitError](err)
	return misfit || isDamage(err) || errors.Is(err, source.ErrRowTooLarge) ||
		errors.Is(err, staging.ErrReload) || errors.Is(err, staging.ErrDuplicateKey)
}

// handleCause deals with a table's fault, and reports whether the error was one.
func (s *session) handleCause(d *draft, name string, cause error) bool {
	switch misfit, isMisfit := errors.AsType[*source.MisfitError](cause); {
	case !isTableFault(cause):
		return false
	case isMisfit:
		s.handleMisfit(d, name, misfit)
	case errors.Is(cause, source.ErrRowTooLarge):
		s.fail(d, name, problem.New("%w", cause).WithTry("shorten the row, then run lakefeed resync %s; or add the table to tables.exclude", name))
	default:
		if isDamage(cause) {
			s.loads.damaged[name] = cause
		}
		s.reload(d, name, cause.Error())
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
	// The address may lead to another server by now.
	s.census.identified = false
	s.health.note("load "+name, cause)
	s.loads.failures[name], s.loads.retryAt[name] = failures+1, time.Now().Add(retryPause(failures))
	reason, try := problem.Explain(cause)
	d.setStatus(name, manifest.Loading, "trying again: "+reason, try)
	return nil
}

func (s *session) forgetLoadFailures(name string) {
	s.health.note("load "+name, nil)
	delete(s.loads.failures, name)
	delete(s.loads.retryAt, name)
}
