package exporter

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

// maxReplays bounds how often in a row the changes are received again for a new shape, so that commits go on.
const maxReplays = 3

const reasonGone = "the source no longer has it"

// noteRenames records the renames that the log tells of, and has every table judged again.
func (s *session) noteRenames(d *draft, got *received) {
	for name := range got.reshaped {
		delete(s.census.settled, name)
	}
	for _, rename := range got.renames {
		clear(s.census.settled)
		old := d.m.Tables[rename.Table]
		if rename.Column != "" {
			if old != nil || s.exportsSchemaOf(rename.Table) {
				entry := d.remember(rename.Table)
				entry.RenamedColumns = withNames(entry.RenamedColumns, rename.To, spellingsOf(rename.Column, entry)...)
			}
			continue
		}
		if old == nil && !s.concernsLake(d.m, rename) {
			continue
		}
		a := ancestry{otherNames: []string{rename.Table}}
		if old != nil {
			a.renamedColumns = old.RenamedColumns
			a.inherit(d.m, rename.Table, cmp.Or(old.Source, &manifest.SourceTable{}))
		}
		entry := d.remember(rename.To)
		entry.OtherNames = without(slices.Concat(entry.OtherNames, a.otherNames), rename.To)
		for column, names := range a.renamedColumns {
			entry.RenamedColumns = withNames(entry.RenamedColumns, column, names...)
		}
	}
}

// remember is edit for a name in the log, which no table may have any more.
func (d *draft) remember(name string) *manifest.Table {
	entry := d.edit(name)
	if entry.Status == "" {
		entry.Status, entry.Reason = manifest.Dropped, reasonGone
	}
	return entry
}

// spellingsOf returns the known names of a column that a statement may have spelled in another case.
func spellingsOf(column string, entry *manifest.Table) []string {
	names := []string{column, strings.ToLower(column)}
	for _, known := range cmp.Or(entry.Source, &manifest.SourceTable{}).Columns {
		if strings.EqualFold(known.Name, column) {
			names = append(names, known.Name)
		}
	}
	for known, formerNames := range entry.RenamedColumns {
		if strings.EqualFold(known, column) {
			names = append(append(names, known), formerNames...)
		}
	}
	return names
}

// concernsLake is false for the rename of a table that stays outside the exported schemas, and that no rule covers.
func (s *session) concernsLake(m *manifest.Manifest, rename source.Rename) bool {
	return s.exportsSchemaOf(rename.To) || m.Tables[rename.To] != nil ||
		s.policy.Decide(rename.Table).Explicit || len(s.policy.ColumnRules(rename.Table)) > 0
}

func (s *session) exportsSchemaOf(table string) bool {
	schemas := s.config.Source.Schemas
	if len(schemas) == 0 {
		schemas = []string{s.census.server.DefaultSchema}
	}
	return slices.ContainsFunc(schemas, func(schema string) bool {
		return strings.HasPrefix(strings.ToLower(table), strings.ToLower(schema)+".")
	})
}

// reconcile brings the lake's tables in line with the source's. If a table's columns have changed since the last
// boundary, the changes since then are thrown away, to be received again in the new shape.
func (s *session) reconcile(ctx context.Context, d *draft, tables *survey, got *received) (*received, error) {
	r := &reconciler{session: s, d: d, got: got, drifts: map[string]source.Drift{}, postponed: tables.postponed}
	replay := s.missedNewTable(d, tables, got)
	for _, v := range tables.verdicts {
		name := v.table.FullName()
		if v.plan != nil && s.followed[name] == nil {
			r.takeUp(v)
		}
		if f := s.followed[name]; f != nil && v.plan != nil {
			drift := s.source.Compare(f.known, v.table)
			if _, invalid := got.invalid[name]; drift.Kind == source.Reshaped && (invalid || got.batches[name] != nil) {
				if s.census.replays >= maxReplays {
					drift.Kind = source.Rewritten
				}
				replay = replay || drift.Kind == source.Reshaped
			}
			r.drifts[name] = drift
		}
	}
	if s.census.replays++; replay {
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
	r.noteDropped(tables)
	s.census.unwatched, s.census.reconciled = false, true
	maps.DeleteFunc(s.loads.wanted, func(name string, _ bool) bool { return s.followed[name] == nil || !s.followed[name].leaving })
	return r.got, nil
}

// missedNewTable reports whether a feed without a snapshot lacks the first rows of a new table, and can receive the
// changes again. It cannot once a table is gone, whose last changes would then be lost.
func (s *session) missedNewTable(d *draft, tables *survey, got *received) bool {
	isNew := func(v verdict) bool { return v.plan != nil && d.m.Tables[v.plan.name] == nil }
	if !d.m.ChangesOnly || s.stream.position == got.position || got.halts() || !slices.ContainsFunc(tables.verdicts, isNew) {
		return false
	}
	for name := range got.batches {
		if !slices.ContainsFunc(tables.found, func(t *source.Table) bool { return t.FullName() == name && t.Unfit == nil }) {
			return false
		}
	}
	return true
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
		if p, err := r.planAsCommitted(r.d.m, name); err == nil && p.schema.SameFiles(r.d.m.Schemas[name]) {
			r.followed[name] = &followedTable{plan: p, known: entry.Source}
		} else {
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

// settle acts on the verdict on one table.
func (r *reconciler) settle(ctx context.Context, v verdict) error {
	name := v.table.FullName()
	r.census.settled[name] = v.table
	r.describe(v)
	f := r.followed[name]
	switch {
	case v.reason != "":
		if r.d.setStatus(name, manifest.Excluded, v.reason, v.try) && v.try != "" {
			r.log.Warn("a table is left out", "table", name, "reason", v.reason, "try", v.try)
		}
		r.leave(name)
	case v.err != nil:
		r.fail(r.d, name, v.err)
	case f != nil:
		return r.followDrift(ctx, v, f)
	case r.shouldFollow(r.d, v):
		return r.admit(ctx, v)
	}
	return nil
}

// describe records a table's tags and names, and tells its former entry of its new name.
func (r *reconciler) describe(v verdict) {
	name, a := v.table.FullName(), v.ancestry
	entry := r.d.m.Tables[name]
	if entry != nil && entry.SourceID == v.table.ID && slices.Equal(entry.Tags, v.tags) && slices.Equal(entry.OtherNames, a.otherNames) {
		return
	}
	entry = r.d.edit(name)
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
	if entry.Staged = nil; entry.Status != manifest.Loading {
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
		// Up to there, the log may yet tell of a rename that brings the table under other rules.
		if v.table.ID == "" && r.policy.Restricts() {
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

// followDrift deals with what has happened to a followed table apart from its rows.
func (r *reconciler) followDrift(ctx context.Context, v verdict, f *followedTable) error {
	name, now, drift := v.plan.name, &v.table.SourceTable, r.drifts[v.plan.name]
	readsSource := f.load != nil && !f.load.reshapes
	switch shape := r.got.reshaped[name]; {
	case drift.Kind == source.Rewritten, drift.Kind == source.Reshaped && readsSource:
		r.reload(r.d, name, drift.Reason)
	case drift.Kind == source.Reshaped:
		until, err := r.sourceNow(ctx, r.d)
		r.reshape(f, now, v, drift.Reason, until)
		return err
	case shape != nil && readsSource:
		r.got.invalid[name] = invalidation{r.got.lastTransaction, errors.New("its columns changed")}
	case shape != nil:
		r.reshape(f, shape, v, "its columns changed", "")
	case now.ID == "" && !sameColumns(f.known, now):
		// The log will tell how.
	case !slices.Equal(f.plan.treatments, v.plan.treatments):
		r.reload(r.d, name, "other column rules apply to it")
	case now.ID != "" && f.load == nil && !v.plan.schema.SameFiles(f.plan.schema):
		r.reload(r.d, name, "a column gets another type in the lake")
	default:
		r.refresh(v, f)
	}
	switch entry := r.d.m.Tables[name]; {
	case f.leaving || f.load != nil:
	case r.config.Changes.Enabled && entry.Feed == nil:
		r.reshape(f, f.plan.found, v, "its change feed begins", "")
	case entry.Parts != "" && entry.Compression != r.config.Storage.Compression:
		r.reshape(f, f.plan.found, v, "storage.compression changed", "")
	}
	return nil
}

// refresh takes over a description that has the same rows.
func (r *reconciler) refresh(v verdict, f *followedTable) {
	name := v.plan.name
	if f.known = v.plan.found; f.load != nil || !v.plan.schema.SameFiles(f.plan.schema) {
		return
	}
	// Without an ID, the columns' own IDs have to stay those that the stream was given.
	if f.known.ID != "" {
		f.plan = v.plan
	}
	if !sameJSON(r.d.m.Tables[name].Source, f.known) {
		r.d.edit(name).Source = f.known
	}
	if !sameJSON(r.d.m.Schemas[name], v.plan.schema) {
		r.d.m.Schemas[name], r.d.changed = v.plan.schema, true
	}
}

// reshape rewrites a table from the lake's own files. With until set, the stream may have older shapes up to there.
func (r *reconciler) reshape(f *followedTable, shape *manifest.SourceTable, v verdict, reason string, until manifest.Position) {
	name := f.plan.name
	next, err := r.plan(shape, v.table.Omitted, f.plan.ancestry(v.ancestry))
	if err != nil {
		r.fail(r.d, name, err)
		return
	}
	backfill, ok := r.backfill(f.plan, next)
	if !ok {
		r.reload(r.d, name, reason)
		return
	}
	r.log.Info("rewriting a table from the lake's files", "table", name, "reason", reason)
	l := r.newLoad(r.d, name, v.ancestry)
	l.reshapes, l.backfill, l.result.until = true, backfill, until
	if f.load != nil {
		maps.Copy(l.backfill, f.load.backfill)
		l.from, l.held, l.inherited, f.load.held = f.load.from, f.load.held, f.load.inherited, nil
		f.load.close()
	}
	if until != "" && f.before == nil {
		f.before = f.plan.read
	}
	f.plan, f.known, f.load, r.d.refollow = next, shape, l, true
	r.d.setStatus(name, manifest.Loading, reason, "")
}

// noteDropped marks the tables that the source no longer has.
func (r *reconciler) noteDropped(tables *survey) {
	present, renamedTo := map[string]bool{}, map[string]string{}
	for _, table := range tables.found {
		present[table.FullName()] = true
		if entry := r.d.m.Tables[table.FullName()]; entry != nil {
			for _, other := range entry.OtherNames {
				renamedTo[other] = table.FullName()
			}
		}
	}
	for name, entry := range r.d.m.Tables {
		if present[name] {
			continue
		}
		delete(r.census.settled, name)
		r.leave(name)
		if entry.Status == manifest.Dropped {
			continue
		}
		reason := reasonGone
		if to := renamedTo[name]; to != "" {
			reason = "renamed to " + to
			// Its data is the same table's, so the policy for the new name covers it.
			renamed := r.d.edit(name)
			renamed.SourceID, renamed.OtherNames = "", without(append(slices.Clone(entry.OtherNames), to), name)
		}
		r.d.setStatus(name, manifest.Dropped, reason, "")
		r.log.Info("a table is gone from the source", "table", name, "reason", reason)
	}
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

// fail stops following a table until something about it changes. It keeps its last good data.
func (s *session) fail(d *draft, name string, cause error) {
	check := problem.CheckOf(name, "", cause)
	if d.setStatus(name, manifest.Failed, check.Detail, check.Try) {
		s.tracker.CountError()
		s.log.Error("a table has failed", "table", name, "reason", check.Detail, "try", check.Try)
	}
	if f := s.followed[name]; f != nil {
		f.leaving, d.edit(name).FailedAs = true, f.plan.digest()
	}
}
