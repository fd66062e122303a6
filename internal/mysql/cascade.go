package mysql

import (
	"errors"
	"slices"
	"strings"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
)

// InnoDB takes foreign-key actions without logging them. From a logged change of a parent, the follower tells the
// nearest followed descendants what to do; staging carries that on for as long as the chain stays in followed tables.
// A chain through any other table is exact only if the same values pass straight through it.

var errCascade = errors.New("a foreign key changed its rows in a way that the binlog does not show")

// link is a cascading foreign key, seen from its parent.
type link struct {
	child *target
	key   *manifest.ForeignKey
}

// relate finds the ancestors of the followed tables. Those that are not followed are as the catalog has them now.
func (f *follower) relate() error {
	f.targets, f.children = make(map[string]*target, len(f.followed)), map[*target][]link{}
	for _, t := range f.followed {
		f.targets[f.server.fold(t.table.FullName())], t.routed = t, false
	}
	var found *catalog
	for queue := slices.Clone(f.followed); len(queue) > 0; queue = queue[1:] {
		for i := range queue[0].table.ForeignKeys {
			key := &queue[0].table.ForeignKeys[i]
			name := f.server.fold(key.Parent)
			if f.targets[name] == nil {
				if found == nil {
					var err error
					if found, err = f.source.catalog(f.ctx); err != nil {
						return err
					}
				}
				f.targets[name] = &target{index: -1, table: found.describe(name)}
				queue = append(queue, f.targets[name])
			}
			f.children[f.targets[name]] = append(f.children[f.targets[name]], link{queue[0], key})
		}
	}
	return nil
}

// describe returns a table without columns for a name that the catalog lacks.
func (c *catalog) describe(fullName string) *manifest.SourceTable {
	if e := c.byName[fullName]; e != nil {
		return &e.SourceTable
	}
	schema, name, _ := strings.Cut(fullName, ".")
	return &manifest.SourceTable{Schema: schema, Name: name}
}

// descendants lists the targets that cascades can reach from one.
func (f *follower) descendants(t *target) []*target {
	found, seen := []*target{t}, map[*target]bool{}
	for i := 0; i < len(found); i++ {
		for _, l := range f.children[found[i]] {
			if !seen[l.child] {
				seen[l.child], found = true, append(found, l.child)
			}
		}
	}
	return found[1:]
}

// cascade takes a route for the parent's current row.
func (f *follower) cascade(parent *target, r *route) error {
	im := &f.images
	isNull := func(i int) bool { return im.Before[parent.cells[i]].State == rows.Null }
	if r.on != im.Op || slices.ContainsFunc(r.watched, isNull) || im.Op == rows.Update && r.watched != nil && !parent.changes(im, r.watched) {
		return nil
	}
	if r.values == nil || !f.decodeCascade(parent, r) {
		return f.abandon(r)
	}
	if r.deletes {
		return f.relay.Change(r.child.index, rows.Change{Op: rows.DeleteWhere, Old: f.old})
	}
	return f.relay.Change(r.child.index, rows.Change{Op: rows.UpdateWhere, Old: f.old, New: f.new})
}

// abandon invalidates all tables that a route may reach.
func (f *follower) abandon(r *route) error {
	return f.invalidateEach(append(f.descendants(r.child), r.child), errCascade)
}

// decodeCascade builds the cells to match and those to set, and reports whether the parent's row gives them all.
func (f *follower) decodeCascade(parent *target, r *route) bool {
	f.old, f.new = f.old[:0], f.new[:0]
	for own := range r.child.table.Columns {
		from, selects := r.values[own]
		if !selects {
			f.old, f.new = rows.AppendUnchanged(f.old), rows.AppendUnchanged(f.new)
			continue
		}
		before, after := &f.images.Before[parent.cells[from]], &f.images.After[parent.cells[from]]
		start := len(f.old)
		var err error
		// A zero date is null in the lake, where it cannot be told from the nulls that match nothing.
		if f.old, err = appendCell(f.old, r.codecs[own], before); err != nil || f.old[start] < byte(rows.Present) {
			return false
		}
		switch {
		case r.deletes, r.nulls:
			f.new = rows.AppendNull(f.new)
		case after.State == rows.Unchanged:
			f.new = append(f.new, f.old[start:]...)
		default:
			if f.new, err = appendCell(f.new, r.codecs[own], after); err != nil {
				return false
			}
		}
	}
	return true
}
