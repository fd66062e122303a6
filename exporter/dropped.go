package exporter

import (
	"cmp"
	"context"
	"slices"

	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

const reasonGone = "the source no longer has it"

// maxBareNames bounds the entries of tables that are gone and were never exported. They are kept in case such a
// table comes back under another name, but scratch tables would add to them for ever.
const maxBareNames = 1000

// noteDropped marks the tables that the source no longer has.
func (r *reconciler) noteDropped(ctx context.Context, tables *survey) error {
	present, renamedTo := make(map[string]bool, len(tables.found)), map[string]string{}
	for _, table := range tables.found {
		name := table.FullName()
		present[name] = true
		for _, other := range cmp.Or(r.d.m.Tables[name], &manifest.Table{}).OtherNames {
			// Another table may have had that name since.
			if old := r.d.m.Tables[other]; old != nil && (old.SourceID == "" || old.SourceID == table.ID) {
				renamedTo[other] = name
			}
		}
	}
	for name := range r.d.m.Tables {
		if present[name] {
			continue
		}
		delete(r.census.settled, name)
		lingers, err := r.linger(ctx, name, tables.found)
		if err != nil {
			return err
		}
		if !lingers {
			r.drop(name, renamedTo[name])
		}
	}
	// A request keeps the entries that it names.
	if !slices.ContainsFunc(r.tasks, func(t *task) bool { return t.Tables != nil }) {
		r.d.forgetOldestNames(maxBareNames)
	}
	return nil
}

func (d *draft) forgetOldestNames(keep int) {
	var bare []string
	for name, entry := range d.m.Tables {
		if entry.Status == manifest.Dropped && entry.Path == "" && !d.edited[name] {
			bare = append(bare, name)
		}
	}
	if len(bare) <= keep {
		return
	}
	slices.SortFunc(bare, func(a, b string) int {
		return cmp.Or(cmp.Compare(d.m.Tables[b].DroppedIn, d.m.Tables[a].DroppedIn), cmp.Compare(a, b))
	})
	for _, name := range bare[keep:] {
		delete(d.m.Tables, name)
	}
	d.changed = true
}

// linger follows a table that is gone up to where the log shows that, if its changes are all that the lake has of it.
// It reports whether the stream has yet to get there.
func (r *reconciler) linger(ctx context.Context, name string, found []*source.Table) (_ bool, err error) {
	entry := r.d.m.Tables[name]
	if !r.d.m.ChangesOnly || entry.Status != manifest.Active {
		return false, nil
	}
	// With an ID, the feed under its new name gets them.
	if entry.SourceID != "" && slices.ContainsFunc(found, func(t *source.Table) bool { return t.ID == entry.SourceID }) {
		return false, nil
	}
	if r.followed[name] == nil && !r.followAsCommitted(name) {
		return false, nil
	}
	f := r.followed[name]
	if f.goneAt == "" {
		f.goneAt, err = r.sourceNow(ctx, r.d)
	}
	return !r.source.Reached(r.got.position, f.goneAt), err
}

func (r *reconciler) drop(name, newName string) {
	r.leave(name)
	// One that was gone can come back under a new name, which then has to be the only one with its ID.
	if entry := r.d.m.Tables[name]; entry.Status == manifest.Dropped && (newName == "" || entry.SourceID == "") {
		return
	}
	reason := reasonGone
	if newName != "" {
		reason = "renamed to " + newName
	}
	r.d.setStatus(name, manifest.Dropped, reason, "")
	if newName != "" {
		renamed := r.d.edit(name)
		renamed.SourceID, renamed.Partitions, renamed.RenamedTo = "", nil, newName
	}
	r.log.Info("a table is gone from the source", "table", name, "reason", reason)
}
