package exporter

import (
	"context"
	"maps"
	"slices"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/staging"
)

// update is a step's work on one table.
type update struct {
	name  string
	entry *manifest.Table
	// open gives the state to start from. It is nil in a lake without current state.
	open func(context.Context) (*staging.Table, error)
	// finished is a background fold to take in first.
	finished *staging.Fold
	// plan is set if the table is followed, and load if it turns active.
	plan    *plan
	load    *load
	changes staging.Changes
	fold    bool
	// endsFeed asks for a load row after the changes.
	endsFeed bool

	// The outcome. start is the loaded table before the changes, and table the one after them.
	start, table *staging.Table
	feed         *manifest.Feed
	// err is a fault of this table alone.
	err error
}

// applyChanges puts the received changes, finished loads and a finished fold into the draft.
func (s *session) applyChanges(ctx context.Context, d *draft, got *received) error {
	s.countChanges(got)
	s.reviewDamage(d)
	if err := s.expandCascades(ctx, d, got); err != nil {
		return err
	}
	if err := s.holdChanges(d, got); err != nil {
		return err
	}
	updates := map[string]*update{}
	s.addLoads(d, updates)
	for name, batch := range got.batches {
		if f := s.followed[name]; f != nil && f.load == nil && (!f.leaving || d.m.ChangesOnly) {
			s.updateOf(d, updates, name).changes.Batches = []*staging.Batch{batch}
		}
	}
	s.addFeedEnds(d, updates)
	s.addFeedExpiry(d, updates)
	folded, err := s.addFolds(d, updates)
	if err != nil {
		return err
	}

	all := slices.Collect(maps.Values(updates))
	err = eachTable(ctx, all, func(ctx context.Context, u *update, holds func(int64)) error {
		holds(u.foldCost(true))
		err := s.perform(ctx, d.m, u)
		if isTableFault(err) {
			u.err, err = err, nil
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, u := range all {
		s.record(d, u)
	}
	s.recordFolds(d, folded, updates)
	if err := s.holdForVerification(got); err != nil {
		return err
	}
	return s.stageLoads(ctx, d)
}

func (s *session) updateOf(d *draft, updates map[string]*update, name string) *update {
	if updates[name] == nil {
		u := &update{name: name, entry: d.m.Tables[name]}
		if f := s.followed[name]; f != nil {
			u.plan = f.plan
		}
		if u.entry.Parts != "" {
			u.open = s.opener(name)
		}
		updates[name] = u
	}
	return updates[name]
}

// reviewDamage reloads the tables whose files are damaged, and rewrites missing metadata.
func (s *session) reviewDamage(d *draft) {
	for name, cause := range s.loads.damaged {
		f, entry := s.followed[name], d.m.Tables[name]
		switch {
		case f != nil && (f.leaving || f.load != nil && f.load.distrusts), entry.Status == manifest.Loading && f == nil:
		case f != nil && s.goal == untilSnapshotted && !f.load.launched():
			f.load.distrusts = true
		case f != nil:
			s.reload(d, name, cause.Error())
		case entry.Status == manifest.Active:
			delete(s.loads.damaged, name)
			s.fail(d, name, problem.New("%w", cause).WithTry("lakefeed init or lakefeed snapshot, which reads the table again"))
		}
	}
	for _, name := range s.loads.staleMetadata {
		if s.loads.damaged[name] == nil {
			snapshot := d.snapshot(name)
			snapshot.rewrite, snapshot.expire = true, true
		}
	}
	s.loads.staleMetadata = nil
}

// holdChanges acts on invalidations, and hands the changes of loading tables to their loads.
func (s *session) holdChanges(d *draft, got *received) error {
	for name, f := range s.followed {
		invalid, isInvalid := got.invalid[name]
		switch l := f.load; {
		case f.leaving:
		case l == nil && isInvalid:
			s.invalidate(d, name, invalid.cause)
		case l == nil:
		case !l.launched() && !l.reshapes && !l.resumable && !d.m.ChangesOnly:
			// Its snapshot is yet to be taken, and will include them.
		default:
			if isInvalid {
				l.invalid = &invalid
			}
			if batch := got.batches[name]; batch != nil {
				l.held = append(l.held, batch)
				delete(got.batches, name)
				if !s.ready(l) {
					if err := batch.Park(); err != nil {
						return err
					}
				}
			}
			if err := s.reviewLoad(d, name, f); err != nil {
				return err
			}
		}
	}
	return nil
}

// resumed reports whether the loaded rows are a mixture of two positions, which no reader may see.
func (u *update) resumed() bool {
	return u.load != nil && u.load.result.from != "" && u.load.result.from != u.load.result.until
}

// perform does the work of an update, beside those of other tables.
func (s *session) perform(ctx context.Context, m *manifest.Manifest, u *update) (err error) {
	stamp := m.Stamp()
	feed, err := s.beginFeed(m, u)
	if err != nil {
		return err
	}
	if feed != nil {
		defer feed.Close()
	}
	switch {
	case u.open != nil:
		err = s.performOnRows(ctx, u, feed, stamp)
	case len(u.changes.Batches) > 0:
		err = s.stage.AddChanges(feed, u.changes)
	}
	if err == nil && u.endsFeed {
		err = feed.AddLoad(staging.Transaction{Position: s.stream.position, Time: m.UpdatedAt})
	}
	if err != nil || feed == nil {
		return err
	}
	u.feed, err = s.extendFeed(ctx, m, u, feed)
	return err
}

func (s *session) performOnRows(ctx context.Context, u *update, feed *staging.Feed, stamp manifest.Stamp) (err error) {
	if u.start, err = u.open(ctx); err != nil {
		return err
	}
	table := u.start
	if u.finished != nil {
		if table, err = s.stage.FinishFold(ctx, table, u.finished, stamp); err == nil {
			err = s.stage.SaveList(ctx, u.finished.Parts, table.Path, stamp)
		}
		if err != nil {
			return err
		}
	}
	options := staging.ApplyOptions{Stamp: stamp, Fold: u.fold && !table.Folding(), Feed: feed}
	if u.resumed() {
		options.Fold, options.Feed = true, nil
	}
	if u.load != nil {
		if !u.resumed() {
			err = s.stage.Save(ctx, table, stamp)
		}
		if err == nil {
			err = s.expandHeld(ctx, u, table)
		}
		if err != nil {
			return err
		}
	}
	if len(u.changes.Batches) > 0 || options.Fold && !table.Folded() {
		if table, err = s.stage.Apply(ctx, table, u.changes, options); err != nil {
			return err
		}
	}
	u.table = table
	if u.resumed() {
		u.start = table
	}
	return s.stage.Save(ctx, table, stamp)
}

// record puts an update's outcome into the draft.
func (s *session) record(d *draft, u *update) {
	name := u.name
	switch f := s.followed[name]; {
	case u.err != nil && f != nil:
		s.invalidate(d, name, u.err)
		return
	case u.err != nil:
		s.log.Error("a table that is not followed cannot be folded", "table", name, "error", u.err)
		s.loads.damaged[name] = u.err
		return
	case u.load != nil:
		s.activate(d, u, f)
		if u.load.invalid != nil {
			s.invalidate(d, name, u.load.invalid.cause)
		}
	}
	if u.feed != nil {
		d.snapshot(name).feed = true
		d.edit(name).Feed = u.feed
	}
	entry := d.m.Tables[name]
	switch table := u.table; {
	case table == nil:
	case table.Parts.Key == entry.Parts && table.Overlay.Key == entry.Overlay && (u.load == nil || !u.load.distrusts):
		s.opened[name] = table
	default:
		d.snapshot(name).table = table
		entry = d.edit(name)
		entry.Parts, entry.Overlay, entry.RowCount, entry.RawBytes = table.Parts.Key, table.Overlay.Key, table.Rows(), table.RawBytes()
	}
}
