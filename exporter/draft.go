package exporter

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/lakefeed/lakefeed/catalog"
	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/staging"
)

// draft is the next commit while a step puts it together.
type draft struct {
	m *manifest.Manifest
	// changed is set if there is something to commit other than the position.
	changed bool
	edited  map[string]bool
	// snapshots has the tables that need a new Iceberg snapshot.
	snapshots map[string]*newSnapshot
	// mended has the base and current folders whose damaged files the commit replaces.
	mended []string
	// refollow is set if the stream has to start again with other tables.
	refollow bool
	// reviewDue is set if the session has to end after the commit, for the next one to enforce the policy.
	reviewDue bool
	// now is the source's position, once the step has asked for it.
	now manifest.Position
	// exactUntil is the source's time at the boundary before.
	exactUntil time.Time
}

// newSnapshot is what a table's next Iceberg snapshots are made from.
type newSnapshot struct {
	// table is the new state, if the rows changed.
	table *staging.Table
	// feed is set if the feed changed.
	feed bool
	// rewrite asks for both histories to be trimmed, and expire for snapshots without any history or earlier object.
	rewrite, expire bool
}

func (s *session) newDraft() *draft {
	return &draft{m: s.m.Next(time.Now()), edited: map[string]bool{}, snapshots: map[string]*newSnapshot{}, exactUntil: s.stream.asOf.UTC()}
}

// edit returns a table's entry for changing.
func (d *draft) edit(name string) *manifest.Table {
	if !d.edited[name] {
		d.m.Edit(name)
		d.edited[name], d.changed = true, true
	}
	return d.m.Tables[name]
}

func (d *draft) snapshot(name string) *newSnapshot {
	if d.snapshots[name] == nil {
		d.edit(name)
		d.snapshots[name] = &newSnapshot{}
	}
	return d.snapshots[name]
}

func (d *draft) setStatus(name string, status manifest.Status, reason, try string) (changed bool) {
	if entry := d.m.Tables[name]; entry != nil && entry.Status == status && entry.Reason == reason && entry.Try == try {
		return false
	}
	entry := d.edit(name)
	switch {
	case status == manifest.Active:
		entry.ExactUntil, entry.Damaged = time.Time{}, false
	case entry.Status == manifest.Active:
		entry.ExactUntil = d.exactUntil
	}
	entry.Status, entry.Reason, entry.Try, entry.FailedAs = status, reason, try, ""
	if status != manifest.Loading {
		entry.Staged = nil
	}
	if entry.DroppedIn, entry.RenamedTo = 0, ""; status == manifest.Dropped {
		entry.DroppedIn = d.m.Commit
	}
	return true
}

// purge lists none of a table's files any more, and has them erased. Its names and field ids stay.
func (d *draft) purge(name string) {
	entry := d.edit(name)
	*entry = manifest.Table{
		Status: entry.Status, Reason: entry.Reason, Tags: entry.Tags, Path: entry.Path, SchemaVersion: entry.SchemaVersion,
		SourceID: entry.SourceID, Likeness: entry.Likeness, OtherNames: entry.OtherNames, RenamedColumns: entry.RenamedColumns, Source: entry.Source,
		DroppedIn: entry.DroppedIn, RenamedTo: entry.RenamedTo, RowsFrom: entry.RowsFrom, Partitions: entry.Partitions,
		Base: manifest.Copy{FirstNumber: entry.Base.FirstNumber + entry.Base.Files},
	}
	if entry.Status == manifest.Active {
		entry.Status, entry.Reason = manifest.Loading, "purged for a tighter policy"
	}
	d.m.Erasing = true
}

// commit writes the draft's Iceberg metadata and then the manifest. Once it returns nil the source may forget the
// draft's position; after an error the session has to end, since the commit may or may not have happened.
func (s *session) commit(ctx context.Context, d *draft) (err error) {
	openers := map[string]func(context.Context) (*staging.Table, error){}
	for name := range d.snapshots {
		openers[name] = s.opener(name)
	}
	err = requestEach(ctx, sortedKeys(d.snapshots), func(ctx context.Context, name string) error {
		err := s.writeSnapshots(ctx, d, name, openers[name])
		if isDamage(err) && d.snapshots[name].table == nil {
			s.postDamage(name, err)
			return nil
		}
		return err
	})
	if err := cmp.Or(err, s.metadata.flush()); err != nil {
		return err
	}
	if s.version, err = d.m.Store(ctx, s.store, s.version); err != nil {
		return err
	}
	for name := range d.edited {
		s.lists.forgetReplaced(s.m.Tables[name], d.m.Tables[name])
	}
	s.m, s.latest = d.m, d.m
	s.acknowledged.Store(&d.m.Source.Position)
	for name, snapshot := range d.snapshots {
		if snapshot.table != nil {
			s.opened[name] = snapshot.table
			s.lists.remember(snapshot.table.Parts)
		}
	}
	s.tracker.SetManifest(s.m)
	s.projector.offer(s.m, s.floor(), d.mended)
	s.janitor.see(s.m, s.pins())
	return nil
}

func (s *session) writeSnapshots(ctx context.Context, d *draft, name string, open func(context.Context) (*staging.Table, error)) (err error) {
	entry, wanted := d.m.Tables[name], d.snapshots[name]
	snapshot := catalog.Snapshot{
		LakeID: d.m.LakeID, Stamp: d.m.Stamp(), Time: d.m.UpdatedAt, Expire: wanted.expire,
		KeepSince: d.m.UpdatedAt.Add(-s.config.Storage.Retention), Pinned: s.projector.consistentAsOf(),
	}
	if table := wanted.table; table != nil || wanted.rewrite && entry.Parts != "" {
		if table == nil {
			if table, err = open(ctx); err != nil {
				return err
			}
		}
		snapshot.Path, snapshot.Schema, snapshot.SchemaVersion = entry.Path, d.m.Schemas[name], entry.SchemaVersion
		snapshot.Unchanged = wanted.table == nil
		snapshot.Lists = slices.DeleteFunc([]*manifest.FileList{table.Parts, table.Overlay}, func(l *manifest.FileList) bool { return l.Key == "" })
		if entry.Iceberg, err = s.iceberg.Write(ctx, entry.Iceberg, snapshot); err != nil {
			return err
		}
	}
	if entry.Feed == nil || !wanted.feed && !wanted.rewrite {
		return nil
	}
	feed := *entry.Feed
	snapshot.Unchanged = !wanted.feed
	snapshot.Path, snapshot.Schema, snapshot.SchemaVersion, snapshot.Lists = manifest.FeedPath(entry.Path), feed.Schema, feed.SchemaVersion, nil
	for _, listed := range feed.Lists {
		list, err := s.lists.load(ctx, listed.Key)
		if err != nil {
			return err
		}
		snapshot.Lists = append(snapshot.Lists, list)
	}
	if feed.Iceberg, err = s.iceberg.Write(ctx, feed.Iceberg, snapshot); err == nil {
		entry.Feed = &feed
	}
	return err
}
