package mysql

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/lakefeed/lakefeed/internal/mysql/statement"
	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/internal/source"
)

var (
	errDDL       = errors.New("a statement replaced it, or altered it in a way that may change its rows")
	errParentDDL = errors.New("a statement altered a table whose foreign-key actions reach it")
)

func (f *follower) applyStatement(s *statement.Statement) error {
	switch s.Kind {
	case statement.Write:
		return f.invalidateAll(errOpaque)
	case statement.Truncate, statement.Alter, statement.Replace, statement.DropSchema:
	default:
		return nil
	}
	f.source.catalogs.expired.Store(true)
	if err := f.reportRenames(s.Renames); err != nil {
		return err
	}
	ancestorChanged := false
	for _, t := range f.named(s) {
		// An index may have brought a hidden column, and a default may be another.
		t.tableMap, t.defaults = nil, nil
		if err := f.applyDDL(t, s); err != nil {
			return err
		}
		if !t.isFollowed() && s.Kind != statement.Truncate {
			// The statement is logged before it commits, and this waits for that. The table may well be gone.
			_, _ = f.source.query(f.ctx, touch(nameOf(t.table)))
			ancestorChanged = true
		}
	}
	if ancestorChanged {
		return f.relate()
	}
	return nil
}

func (f *follower) reportRenames(renames []statement.Rename) error {
	for _, r := range renames {
		rename := source.Rename{Table: f.spell(r.Table), Column: r.Column, To: r.NewColumn, Partition: r.Partition}
		if r.Column == "" {
			rename.To = f.spell(r.To)
		} else if t := f.targets[f.server.fold(rename.Table)]; t != nil {
			if i := columnIndex(t.table, r.Column); i >= 0 {
				rename.Column = t.table.Columns[i].Name
			}
		}
		if err := f.relay.Rename(rename); err != nil {
			return err
		}
	}
	return nil
}

// spell gives a name in a statement as the catalog has it.
func (f *follower) spell(name statement.Name) string {
	folded := f.server.fold(name.String())
	if t := f.targets[folded]; t != nil {
		return t.table.FullName()
	}
	return folded
}

// named returns the targets that a statement names.
func (f *follower) named(s *statement.Statement) (targets []*target) {
	if s.Kind == statement.DropSchema {
		for _, name := range slices.Sorted(maps.Keys(f.targets)) {
			if t := f.targets[name]; f.server.fold(t.table.Schema) == f.server.fold(s.Label) {
				targets = append(targets, t)
			}
		}
	}
	for _, name := range s.Tables {
		if t := f.targets[f.server.fold(name.String())]; t != nil {
			targets = append(targets, t)
		}
	}
	return targets
}

func (f *follower) applyDDL(t *target, s *statement.Statement) error {
	switch {
	case s.Kind == statement.Truncate && t.isFollowed():
		return f.relay.Change(t.index, rows.Change{Op: rows.Truncate})
	case s.Kind == statement.Truncate:
		return nil
	case s.Kind != statement.Alter:
	case !t.isFollowed():
		// Its description may be from after the statement. Only added columns are sure to show in its table maps.
		if !s.DropsConstraint && !slices.ContainsFunc(s.Edits, func(e statement.Edit) bool { return e.Name != "" }) {
			return nil
		}
	case s.DropsConstraint && len(t.table.ForeignKeys) > 0, f.editsReferenced(t, s.Edits):
	default:
		shape, ok := reshape(t.table, s.Edits, f.server.mariaDB)
		if ok && sameShape(shape, t.table) {
			return nil
		}
		if ok {
			f.source.trail.sawDDL(t.table)
			return f.relay.Reshape(t.index, shape)
		}
	}
	descendants := f.descendants(t)
	for _, changed := range append(descendants, t) {
		f.source.trail.sawDDL(changed.table)
	}
	if err := f.invalidate(t, errDDL); err != nil {
		return err
	}
	return f.invalidateEach(descendants, errParentDDL)
}

// editsReferenced reports whether a statement edits a column that a child's description names.
func (f *follower) editsReferenced(t *target, edits []statement.Edit) bool {
	for _, l := range f.children[t] {
		for _, name := range l.key.ParentColumns {
			if slices.ContainsFunc(edits, func(e statement.Edit) bool { return strings.EqualFold(e.Name, name) }) {
				return true
			}
		}
	}
	return false
}
