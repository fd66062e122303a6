package exporter

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/staging"
)

var errCascadeUnknown = errors.New("a foreign-key action may have changed rows that cannot be worked out")

// link is a foreign key between two followed tables, in the lake's columns.
type link struct {
	manifest.ForeignKey
	child                       *plan
	parentColumns, childColumns []int
	// usable is set if equal cells in the lake mean equal values in the source.
	usable bool
}

func newLink(parent, child *plan, key manifest.ForeignKey) link {
	l := link{ForeignKey: key, child: child, usable: key.Exact}
	for i, column := range key.Columns {
		own := child.lakeColumn(column)
		parents := slices.IndexFunc(parent.schema.Columns, func(c manifest.Column) bool { return c.Name == key.ParentColumns[i] })
		if own < 0 || parents < 0 {
			l.usable = false
			continue
		}
		a, b := child.schema.Columns[own], parent.schema.Columns[parents]
		l.usable = l.usable && a.Type == b.Type && a.Hashed == b.Hashed
		l.childColumns, l.parentColumns = append(l.childColumns, own), append(l.parentColumns, parents)
	}
	return l
}

// action returns what a change to a parent row does to its children: nothing if its Op is zero.
func (l link) action(change rows.Change) (caused rows.Change, err error) {
	before, after := change.Old.Cells(nil), change.New.Cells(nil)
	action, moved := l.OnDelete, false
	if change.Op == rows.Update {
		action = l.OnUpdate
	}
	for _, column := range l.parentColumns {
		switch old := before[column]; {
		case action == "" || old.State == rows.Null:
			return caused, nil
		case old.State == rows.Unchanged:
			return caused, errCascadeUnknown
		default:
			moved = moved || change.Op == rows.Delete || after[column].State != old.State || !bytes.Equal(after[column].Value, old.Value)
		}
	}
	switch {
	case action == "" || !moved && change.Op == rows.Update:
		return caused, nil
	case !l.usable:
		return caused, errCascadeUnknown
	case change.Op == rows.Delete && action == manifest.Cascade:
		return rows.Change{Op: rows.DeleteWhere, Old: l.childRow(before)}, nil
	case action == manifest.SetNull:
		after = make([]rows.Cell, len(before))
	}
	return rows.Change{Op: rows.UpdateWhere, Old: l.childRow(before), New: l.childRow(after)}, nil
}

// childRow has the parent's cells in the foreign key's columns, and all others unchanged.
func (l link) childRow(parent []rows.Cell) (row rows.Row) {
	for column := range l.child.schema.Columns {
		cell := rows.Cell{State: rows.Unchanged}
		if i := slices.Index(l.childColumns, column); i >= 0 {
			cell = parent[l.parentColumns[i]]
		}
		row = rows.AppendCell(row, cell)
	}
	return row
}

// cascader carries foreign-key actions, which the source does not log, from parents to children.
type cascader struct {
	*session
	got *received
	// links is by parent; inherited has the actions that each table's parents cause in it.
	links     map[string][]link
	inherited map[string][]staging.Action
	finished  map[string]bool
	// abandoned has the calls of invalidateChildren so far.
	abandoned map[unknownActions]bool
}

type unknownActions struct {
	parent      string
	onlyUpdates bool
}

// expandCascades replaces the foreign-key actions on active tables by changes to rows, parents first. A table whose
// share cannot be worked out is invalidated.
func (s *session) expandCascades(ctx context.Context, d *draft, got *received) error {
	c := &cascader{
		session: s, got: got, links: map[string][]link{}, inherited: map[string][]staging.Action{},
		finished: map[string]bool{}, abandoned: map[unknownActions]bool{},
	}
	var roots []string
	for _, name := range sortedKeys(got.batches) {
		if got.batches[name].HasCascades() && s.followed[name] != nil {
			roots = append(roots, name)
		}
	}
	for name := range got.hiddenCascades {
		if s.followed[name] != nil {
			roots = append(roots, name)
		}
	}
	if len(roots) == 0 {
		return nil
	}
	for _, name := range sortedKeys(s.followed) {
		child := s.followed[name].plan
		for _, key := range child.found.ForeignKeys {
			if parent := s.followed[key.Parent]; parent != nil {
				c.links[key.Parent] = append(c.links[key.Parent], newLink(parent.plan, child, key))
			}
		}
	}
	for _, name := range c.parentsFirst(roots) {
		if err := c.expand(ctx, d, name); err != nil {
			return err
		}
		c.finished[name] = true
	}
	return nil
}

func (c *cascader) parentsFirst(roots []string) (order []string) {
	seen := map[string]bool{}
	var visit func(string)
	visit = func(name string) {
		if !seen[name] {
			seen[name] = true
			for _, l := range c.links[name] {
				visit(l.child.name)
			}
			order = append(order, name)
		}
	}
	for _, name := range roots {
		visit(name)
	}
	slices.Reverse(order)
	return order
}

func (c *cascader) expand(ctx context.Context, d *draft, name string) error {
	f, batch, inherited := c.followed[name], c.got.batches[name], c.inherited[name]
	_, isInvalid := c.got.invalid[name]
	if len(inherited) == 0 && (batch == nil || !batch.HasCascades()) && !c.got.hiddenCascades[name] {
		return nil
	}
	if f.load != nil || f.leaving || isInvalid || d.m.ChangesOnly {
		// Its own actions wait for its rows. Its children cannot.
		c.invalidateChildren(name, !isInvalid && !deletesRows(batch, inherited))
		if d.m.ChangesOnly {
			c.invalidate(name)
		} else if f.load != nil {
			f.load.inherited = append(f.load.inherited, inherited...)
		}
		return nil
	}

	var changes staging.Changes
	if batch != nil {
		changes.Batches = []*staging.Batch{batch}
	}
	caused := &causedActions{own: name, links: c.links[name]}
	table, err := c.opener(name)(ctx)
	var expanded *staging.Batch
	if err == nil {
		c.opened[name] = table
		expanded, err = c.stage.Expand(ctx, table, changes, caused.cascades(f.plan, inherited))
	}
	switch {
	case isDamage(err), errors.Is(err, staging.ErrReload):
		c.got.invalid[name] = invalidation{c.got.lastTransaction, err}
		c.invalidateChildren(name, false)
		return nil
	case err != nil:
		return err
	case batch != nil:
		batch.Close()
	}
	c.got.batches[name] = expanded
	for child, actions := range caused.actions {
		// In a cycle of tables, the actions come back to one that is finished.
		c.inherited[child] = append(c.inherited[child], actions...)
		if c.finished[child] {
			caused.unknown[child] = true
		}
	}
	for child := range caused.unknown {
		c.invalidate(child)
		c.invalidateChildren(child, false)
	}
	return nil
}

func deletesRows(batch *staging.Batch, inherited []staging.Action) bool {
	return batch != nil && batch.Counts[rows.DeleteWhere] > 0 ||
		slices.ContainsFunc(inherited, func(a staging.Action) bool { return a.Op == rows.DeleteWhere })
}

func (c *cascader) invalidate(name string) {
	c.got.invalid[name] = invalidation{c.got.lastTransaction, errCascadeUnknown}
}

// invalidateChildren invalidates the tables that unknown actions in a parent may reach. Actions that delete no row
// reach only children that refer to one of the parent's own foreign keys.
func (c *cascader) invalidateChildren(parent string, onlyUpdates bool) {
	if c.abandoned[unknownActions{parent, onlyUpdates}] {
		return
	}
	c.abandoned[unknownActions{parent, onlyUpdates}] = true
	described := c.followed[parent].plan.found
	follows := func(column string) bool {
		return slices.ContainsFunc(described.ForeignKeys, func(key manifest.ForeignKey) bool {
			return slices.ContainsFunc(key.Columns, func(i int) bool { return described.Columns[i].Name == column })
		})
	}
	for _, l := range c.links[parent] {
		child := l.child.name
		deletes := !onlyUpdates && l.OnDelete != ""
		updates := l.OnUpdate != "" && slices.ContainsFunc(l.ParentColumns, follows)
		if child != parent && (deletes || updates) {
			c.invalidate(child)
			c.invalidateChildren(child, !deletes || l.OnDelete != manifest.Cascade)
		}
	}
}

// causedActions gathers what a table's expanded changes cause in its children.
type causedActions struct {
	own     string
	links   []link
	actions map[string][]staging.Action
	unknown map[string]bool
}

func (c *causedActions) cascades(of *plan, inherited []staging.Action) staging.Cascades {
	cascades := staging.Cascades{Inherited: inherited, Caused: c.note}
	cascades.Reset = func() { c.actions, c.unknown = map[string][]staging.Action{}, map[string]bool{} }
	for _, l := range c.links {
		cascades.Columns = append(cascades.Columns, l.parentColumns...)
	}
	for _, key := range of.found.ForeignKeys {
		for _, column := range key.Columns {
			if key.Collated && of.found.Columns[column].Type == stringType {
				cascades.Collated = append(cascades.Collated, of.lakeColumn(column))
			}
		}
	}
	return cascades
}

func (c *causedActions) note(expanded staging.Action) (own []rows.Change, err error) {
	for _, l := range c.links {
		action, child := expanded, l.child.name
		switch action.Change, err = l.action(expanded.Change); {
		case err != nil && child == c.own:
			return nil, fmt.Errorf("%w: %w", staging.ErrReload, err)
		case err != nil:
			c.unknown[child] = true
		case action.Op == 0:
		case child == c.own:
			own = append(own, action.Change)
		default:
			c.actions[child] = append(c.actions[child], action)
		}
	}
	return own, nil
}

// expandHeld expands the actions that a table's load has held back. Its children were dealt with when they came.
func (s *session) expandHeld(ctx context.Context, u *update, table *staging.Table) error {
	l := u.load
	if len(l.inherited) == 0 && !slices.ContainsFunc(l.held, (*staging.Batch).HasCascades) {
		return nil
	}
	if u.resumed() || l.reshapes && len(l.inherited) > 0 {
		return fmt.Errorf("%w: %w", staging.ErrReload, errCascadeUnknown)
	}
	caused := &causedActions{own: u.name}
	for _, key := range u.plan.found.ForeignKeys {
		if key.Parent == u.name {
			caused.links = append(caused.links, newLink(u.plan, u.plan, key))
		}
	}
	expanded, err := s.stage.Expand(ctx, table, u.changes, caused.cascades(u.plan, l.inherited))
	if err == nil {
		u.changes, l.held = staging.Changes{Batches: []*staging.Batch{expanded}}, append(l.held, expanded)
	}
	return err
}
