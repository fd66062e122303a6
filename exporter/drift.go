package exporter

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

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
	f.known = v.plan.found
	if f.load != nil || !v.plan.schema.SameFiles(f.plan.schema) {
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
