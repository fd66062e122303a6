package exporter

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

// maxReplays bounds how often in a row the changes are received again for a new shape, so that commits go on.
const maxReplays = 3

// reconcile brings the lake's tables in line with the source's. If a table's columns have changed since the last
// boundary, the changes since then are thrown away, to be received again in the new shape.
func (s *session) reconcile(ctx context.Context, d *draft, tables *survey, got *received) (*received, error) {
	r := &reconciler{session: s, d: d, got: got, drifts: map[string]source.Drift{}, postponed: tables.postponed}
	replay := s.missedNewTable(d, tables, got)
	for _, v := range tables.verdicts {
		if v.plan == nil {
			continue
		}
		if s.followed[v.table.FullName()] == nil {
			r.takeUp(v)
		}
		if r.noteDrift(v) {
			replay = true
		}
	}
	s.census.replays++
	if replay {
		got.close()
		r.got, d.refollow = newReceived(s.stream.position, s.stream.asOf), true
	} else {
		s.census.replays = 0
	}
	for _, v := range tables.verdicts {
		if err := r.settle(ctx, v); err != nil {
			return r.got, err
		}
	}
	if err := r.noteDropped(ctx, tables); err != nil {
		return r.got, err
	}
	s.census.unwatched, s.census.reconciled = false, true
	maps.DeleteFunc(s.loads.wanted, func(name string, _ bool) bool { return s.followed[name] == nil || !s.followed[name].leaving })
	return r.got, nil
}

// missedNewTable reports whether a feed without a snapshot lacks the first rows of a new table, and can receive the
// changes again. It cannot once a table is unfit, whose last changes would then be lost.
func (s *session) missedNewTable(d *draft, tables *survey, got *received) bool {
	isNew := func(v verdict) bool { return v.plan != nil && d.m.Tables[v.plan.name] == nil }
	losesChanges := func(t *source.Table) bool { return t.Unfit != nil && got.batches[t.FullName()] != nil }
	return d.m.ChangesOnly && s.stream.position != got.position && slices.ContainsFunc(tables.verdicts, isNew) &&
		!slices.ContainsFunc(tables.found, losesChanges)
}

// reconciler holds what one call of reconcile works with.
type reconciler struct {
	*session
	d         *draft
	got       *received
	drifts    map[string]source.Drift
	postponed map[string]error
	names     *namer
}

// takeUp goes on with a table that an earlier session left active or staged.
func (r *reconciler) takeUp(v verdict) {
	name := v.plan.name
	entry := r.d.m.Tables[name]
	switch {
	case entry == nil || !r.followsLog():
	case entry.Status == manifest.Active:
		if !r.followAsCommitted(name) {
			r.d.setStatus(name, manifest.Loading, "its types or column rules changed", "")
		}
	case entry.Staged != nil && r.d.m.Phase == manifest.Initialising:
		staged := entry.Staged
		a := v.ancestry
		a.found, a.schema, a.byID, a.lastID = staged.Source, staged.Schema, true, staged.Schema.LastID
		if p, err := r.plan(staged.Source, v.table.Omitted, a); err == nil && p.schema.SameFiles(staged.Schema) {
			r.followed[name] = &followedTable{plan: p, known: staged.Source, load: keptLoad(p, staged, r.d.m.Stamp())}
		}
	}
}

// followAsCommitted goes on with an active table, and reports false if the configuration now gives it other files.
func (r *reconciler) followAsCommitted(name string) bool {
	p, err := r.planAsCommitted(r.d.m, name)
	if err != nil || !p.schema.SameFiles(r.d.m.Schemas[name]) {
		return false
	}
	r.followed[name] = &followedTable{plan: p, known: r.d.m.Tables[name].Source}
	return true
}

// noteDrift compares a followed table with its new description, and reports whether its changes have to be
// received again.
func (r *reconciler) noteDrift(v verdict) (replay bool) {
	name := v.table.FullName()
	f := r.followed[name]
	if f == nil {
		return false
	}
	drift := r.source.Compare(f.known, v.table)
	_, invalid := r.got.invalid[name]
	replay = drift.Kind == source.Reshaped && (invalid || r.got.batches[name] != nil)
	if replay && r.census.replays >= maxReplays {
		drift.Kind, replay = source.Rewritten, false
	}
	r.drifts[name] = drift
	return replay
}

// settle acts on the verdict on one table.
func (r *reconciler) settle(ctx context.Context, v verdict) error {
	name := v.table.FullName()
	r.census.settled[name] = v.table
	r.describe(v)
	if v.hiddenPartition {
		r.holdBack(v.table)
	}
	f := r.followed[name]
	switch {
	case v.reason != "":
		if r.d.setStatus(name, manifest.Excluded, v.reason, v.try) && v.try != "" {
			r.log.Warn("a table is left out", "table", name, "reason", v.reason, "try", v.try)
		}
		r.leave(name)
	case v.err != nil:
		r.markFailed(r.d, name, v.err)
	case f != nil:
		return r.followDrift(ctx, v, f)
	case r.shouldFollow(r.d, v):
		return r.admit(ctx, v)
	}
	return nil
}

// describe records a table's tags, and what it is recognised by.
func (r *reconciler) describe(v verdict) {
	name, a := v.table.FullName(), v.ancestry
	var looks manifest.Likeness
	if v.table.ID == "" && r.policy.Restricts() {
		looks = likenessOf(v.table)
	}
	entry := r.d.m.Tables[name]
	if entry != nil && entry.SourceID == v.table.ID && slices.Equal(entry.Tags, v.tags) && slices.Equal(entry.OtherNames, a.otherNames) &&
		entry.Likeness.Created == looks.Created && slices.Equal(entry.Likeness.Columns, looks.Columns) &&
		slices.Equal(entry.RowsFrom, a.rowsFrom) && sameJSON(entry.Partitions, a.partitions) {
		return
	}
	entry = r.d.edit(name)
	entry.Likeness, entry.RowsFrom, entry.Partitions = looks, a.rowsFrom, a.partitions
	entry.SourceID, entry.Tags, entry.OtherNames, entry.RenamedColumns = v.table.ID, v.tags, a.otherNames, a.renamedColumns
}

// admit starts to load a table.
func (r *reconciler) admit(ctx context.Context, v verdict) error {
	name, d := v.plan.name, r.d
	if r.names == nil {
		r.names = newNamer(d.m, r.census.server.DefaultSchema, r.config.Changes.Enabled)
	}
	entry := d.edit(name)
	isNew := entry.Path == ""
	err := r.names.name(entry, v.plan.found)
	if err == nil && isNew && !r.census.unwatched {
		objects, listErr := r.store.List(ctx, entry.Path+"/")
		if listErr != nil {
			return listErr
		}
		if len(objects) > 0 {
			err, entry.Path = errForeignFiles(r.store, entry.Path), ""
		}
	}
	if err != nil {
		r.fail(d, name, err)
		return nil
	}
	entry.Staged = nil
	if entry.Status != manifest.Loading {
		d.setStatus(name, manifest.Loading, "", "")
	}
	// Rules have to follow a column that is renamed before the first load is done.
	entry.Source = cmp.Or(entry.Source, v.plan.found)
	if cause := r.postponed[name]; cause != nil {
		delete(r.census.settled, name)
		return r.loadFailed(d, name, cause)
	}
	f := &followedTable{plan: v.plan, known: v.plan.found, load: r.newLoad(d, name, v.ancestry)}
	switch {
	case d.m.ChangesOnly:
		f.describedAt, err = r.sourceNow(ctx, d)
		// Up to there, the log may yet have other columns, or a rename that brings the table under other rules.
		if v.table.ID == "" {
			f.load.result.until = f.describedAt
		}
	case r.followsLog() && !f.load.resumable:
		f.ignoreBefore, err = r.sourceNow(ctx, d)
	}
	r.followed[name], d.refollow = f, true
	return err
}

// sourceNow is a position from after the step's survey.
func (s *session) sourceNow(ctx context.Context, d *draft) (_ manifest.Position, err error) {
	if d.now == "" {
		d.now, err = s.source.Now(ctx)
	}
	return d.now, err
}

func (s *session) leave(name string) {
	if f := s.followed[name]; f != nil {
		f.leaving = true
	}
}

// reload has a table read again from the next step on. Its data stays until that is done.
func (s *session) reload(d *draft, name, reason string) {
	s.log.Info("reloading a table", "table", name, "reason", reason)
	d.setStatus(name, manifest.Loading, reason, "")
	if d.m.Tables[name].Staged != nil {
		d.edit(name).Staged = nil
	}
	if s.loads.damaged[name] != nil {
		d.edit(name).Damaged = true
	}
	s.leave(name)
	s.loads.wanted[name] = true
	delete(s.census.settled, name)
}

// markFailed stops following a table until the next verdict with a plan. It keeps its last good data.
func (s *session) markFailed(d *draft, name string, cause error) {
	reason, try := problem.Explain(cause)
	if d.setStatus(name, manifest.Failed, reason, try) {
		s.tracker.CountError()
		s.log.Error("a table has failed", "table", name, "reason", reason, "try", try)
	}
	s.leave(name)
}

// fail is markFailed for a fault that the same plan would meet again, so only another one takes the table up.
func (s *session) fail(d *draft, name string, cause error) {
	s.markFailed(d, name, cause)
	if f := s.followed[name]; f != nil {
		d.edit(name).FailedAs = f.plan.digest()
	}
}
