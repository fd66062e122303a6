package mysql

import (
	"slices"

	"github.com/lakefeed/lakefeed/internal/mysql/column"
	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
)

// route is what one kind of change to a parent row does to a followed table.
type route struct {
	child *target
	// on is the parent's operation, and watched its columns that the first foreign key refers to. They are nil if the
	// parent's description lacks one.
	on      rows.Op
	watched []int
	// effect has no values if the child has to be reloaded.
	effect
	// codecs decode the parent's values to the child's types, by the child's column.
	codecs map[int]*column.Codec
}

// effect is what happens to the rows of one table along a chain.
type effect struct {
	deletes, nulls bool
	// values gives, for each column that selects the rows and that an update sets, the column of the first parent
	// that holds its value. It is nil if the rows cannot be told.
	values map[int]int
	// changed has the columns that an update sets.
	changed []int
	// staged is set if staging knows of the change, and so takes it on to followed children.
	staged bool
}

func (f *follower) routesFrom(parent *target) ([]route, error) {
	if parent.routed {
		return parent.routes, nil
	}
	parent.routes = nil
	for _, l := range f.children[parent] {
		watched := columnIndexes(parent.table, l.key.ParentColumns)
		var values map[int]int
		if watched != nil {
			values = map[int]int{}
			for _, i := range watched {
				values[i] = i
			}
		}
		for _, on := range []rows.Op{rows.Delete, rows.Update} {
			w := walk{children: f.children, route: route{on: on, watched: watched}, seen: map[step]bool{}}
			w.visit(parent, l, effect{deletes: on == rows.Delete, values: values, changed: watched})
			parent.routes = append(parent.routes, w.routes...)
		}
	}
	for i := range parent.routes {
		r := &parent.routes[i]
		r.codecs = map[int]*column.Codec{}
		for own, from := range r.values {
			c := parent.table.Columns[from]
			c.Name, c.Type = r.child.table.Columns[own].Name, r.child.table.Columns[own].Type
			codec, err := f.source.codec(f.ctx, c)
			if err != nil {
				return nil, err
			}
			r.codecs[own] = &codec
		}
	}
	parent.routed = true
	return parent.routes, nil
}

func columnIndexes(table *manifest.SourceTable, names []string) (indexes []int) {
	for _, name := range names {
		indexes = append(indexes, columnIndex(table, name))
	}
	if slices.Contains(indexes, -1) {
		return nil
	}
	return indexes
}

// walk follows one foreign key's action down all chains.
type walk struct {
	children map[*target][]link
	route    route
	routes   []route
	seen     map[step]bool
}

type step struct {
	link
	deletes, nulls, known, staged bool
}

func (w *walk) visit(parent *target, l link, above effect) {
	here, happens := above.through(parent, l)
	s := step{l, here.deletes, here.nulls, here.values != nil, above.staged}
	if !happens || w.seen[s] {
		return
	}
	w.seen[s] = true
	if l.child.isFollowed() {
		if here.staged = above.staged || here.values != nil; !above.staged {
			r := w.route
			r.child, r.effect = l.child, here
			w.routes = append(w.routes, r)
		}
	}
	for _, next := range w.children[l.child] {
		w.visit(l.child, next, here)
	}
}

// through returns the effect on a child of an effect on its parent.
func (above effect) through(parent *target, l link) (here effect, happens bool) {
	referenced, action := columnIndexes(parent.table, l.key.ParentColumns), l.key.OnDelete
	if !above.deletes {
		touched := referenced == nil || slices.ContainsFunc(referenced, func(i int) bool { return slices.Contains(above.changed, i) })
		if action = l.key.OnUpdate; !touched {
			return here, false
		}
	}
	here = effect{deletes: above.deletes && action == manifest.Cascade, nulls: above.nulls || action == manifest.SetNull, changed: l.key.Columns}
	if l.key.Exact && referenced != nil && len(referenced) == len(above.values) {
		here.values = map[int]int{}
		for i, parentColumn := range referenced {
			from, known := above.values[parentColumn]
			if here.values[l.key.Columns[i]] = from; !known {
				here.values = nil
				break
			}
		}
	}
	return here, action != ""
}
