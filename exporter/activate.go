package exporter

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/staging"
)

// addLoads adds the tables that turn active.
func (s *session) addLoads(d *draft, updates map[string]*update) {
	var ready []string
	for name, f := range s.followed {
		switch {
		// A load that has ended since it was reviewed may have another plan, or an invalidation to weigh.
		case f.load != nil && !f.leaving && s.ready(f.load) && f.load.result.plan == f.plan && (f.load.invalid == nil || d.m.ChangesOnly):
			ready = append(ready, name)
		case s.together() && d.m.Tables[name].Status == manifest.Loading:
			return
		}
	}
	if d.m.Phase == manifest.Initialising && s.followsLog() {
		d.m.Phase, d.m.CompactedAt, d.changed = manifest.Streaming, d.m.UpdatedAt, true
	}
	for _, name := range ready {
		u := s.updateOf(d, updates, name)
		l := s.followed[name].load
		u.load, u.changes = l, staging.Changes{Batches: l.held, Backfill: l.backfill}
		result := l.result
		if result.from != "" {
			u.changes.Skip = func(transaction manifest.Position) bool { return s.source.Includes(result.from, transaction) }
		}
		if u.resumed() {
			u.changes.MaybeApplied = func(transaction manifest.Position) bool { return s.source.Includes(result.until, transaction) }
		}
		u.open = func(context.Context) (*staging.Table, error) { return result.table, nil }
		if result.parts != "" {
			u.open = func(ctx context.Context) (*staging.Table, error) {
				return s.stage.Open(ctx, u.entry.Path, u.plan.schema, result.parts, "")
			}
		}
		if d.m.ChangesOnly {
			u.open = nil
		}
	}
}

// activate makes a loaded table active, with the load as its base.
func (s *session) activate(d *draft, u *update, f *followedTable) {
	name, result := u.name, u.load.result
	d.setStatus(name, manifest.Active, "", "")
	entry := d.edit(name)
	// The log may have told of renames since the plan was made.
	f.plan = f.plan.withFormerNames(entry.RenamedColumns)
	if old := d.m.Schemas[name]; old == nil || !old.SameFiles(f.plan.schema) {
		entry.SchemaVersion++
		if entry.HasData() {
			entry.RetiredColumns = retire(entry.RetiredColumns, old, f.plan.schema)
		}
	}
	d.m.Schemas[name] = f.plan.schema
	entry.Source, entry.PrimaryKey, entry.LastLoad, entry.RenamedColumns = f.known, f.plan.schema.KeyNames(), result.outcome, nil
	if u.start != nil {
		entry.Compression = s.config.Storage.Compression
		at := manifest.Copy{Parts: u.start.Parts.Key, Files: len(u.start.Parts.Data), Commit: d.m.Commit - 1, Position: s.loadedAt(u), Time: result.time.UTC()}
		entry.Base = renumbered(entry.Base, at)
		switch at.Commit++; {
		case entry.Current.Parts == at.Parts:
		case d.m.Phase == manifest.SnapshotOnly:
			entry.Current = at
		default:
			// The load has a position of its own, at which no other table's folder is.
			entry.Current.Outdated = true
		}
	}
	if u.load.distrusts {
		d.snapshot(name).expire = true
		d.mended = append(d.mended, manifest.BaseFolder(entry.Path), manifest.CurrentFolder(entry.Path))
	}
	if d.m.Phase == manifest.SnapshotOnly {
		d.m.Source.InitPosition, d.m.Source.InitTimestamp, d.m.Source.PositionTime = result.until, result.time.UTC(), result.time.UTC()
	}
	s.log.Log(context.Background(), s.tableLogLevel(), "a table is active", "table", name, "outcome", result.outcome)
	s.forgetLoadFailures(name)
	delete(s.loads.damaged, name)
	delete(s.loads.misfits, name)
	delete(s.census.settled, name)
	f.load.close()
	// The stream that runs may go on decoding by the older shape's rules; the next one need not.
	d.refollow = d.refollow || f.before != nil
	f.load, f.before, f.ignoreBefore = nil, nil, ""
}

// tableLogLevel keeps a load of thousands of tables from flooding the log.
func (s *session) tableLogLevel() slog.Level {
	const manyTables = 50
	if s.together() && len(s.followed) > manyTables {
		return slog.LevelDebug
	}
	return slog.LevelInfo
}

// loadedAt is the position of a load's rows before the held changes.
func (s *session) loadedAt(u *update) manifest.Position {
	if u.resumed() {
		return s.stream.position
	}
	return cmp.Or(u.load.result.from, u.load.from)
}

// renumbered returns the next base. Its files are numbered on from the old one's, unless they are the same.
func renumbered(old, next manifest.Copy) manifest.Copy {
	next.FirstNumber = old.FirstNumber
	if next.Parts != old.Parts {
		next.FirstNumber += old.Files
	}
	return next
}

// stageLoads records the tables that an unfinished init has loaded, so that an interruption does not lose them.
func (s *session) stageLoads(ctx context.Context, d *draft) error {
	var finished []*followedTable
	for _, f := range s.followed {
		if l := f.load; d.m.Phase == manifest.Initialising && l != nil && !f.leaving && !l.staged && closed(l.done) && l.err == nil {
			l.staged = true
			if l.result.table != nil && !l.reshapes {
				finished = append(finished, f)
			}
		}
	}
	err := inParallel(ctx, finished, func(ctx context.Context, f *followedTable) error {
		return s.stage.Save(ctx, f.load.result.table, d.m.Stamp())
	})
	for _, f := range finished {
		result := f.load.result
		d.edit(f.plan.name).Staged = &manifest.Staged{
			Parts: result.table.Parts.Key, Schema: result.plan.schema, Source: f.known,
			From: result.from, Until: result.until, Time: result.time.UTC(), Outcome: result.outcome, Origin: result.origin,
		}
	}
	return err
}
