package mysql

import (
	"bytes"
	"slices"

	"github.com/lakefeed/lakefeed/internal/mysql/binlog"
	"github.com/lakefeed/lakefeed/internal/mysql/column"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

// target is a table whose rows matter: a followed one, or one from which cascades can reach a followed one.
type target struct {
	// index is among the stream's tables, or negative.
	index int
	// table has no columns for a parent that the catalog lacks.
	table *manifest.SourceTable
	// describedAt is cleared once the stream has passed it.
	describedAt source.Position
	// cells has each column's place in a row image.
	cells  []int
	codecs []column.Codec

	// tableMap is the last description of the columns in the binlog, and fits is set if that is the table's.
	tableMap []byte
	layouts  []column.Layout
	fits     bool

	routes   []route
	routed   bool
	defaults map[int][]byte
	// entry is read from the catalog once it is needed.
	entry *entry
}

func (t *target) isFollowed() bool { return t.index >= 0 }

func (f *follower) mapTable(e *binlog.Event) error {
	schema, table, columns, err := e.Table()
	if err != nil {
		return err
	}
	if f.name = append(append(append(f.name[:0], schema...), '.'), table...); f.server.foldsTableCase {
		f.name = bytes.ToLower(f.name)
	}
	t := f.targets[string(f.name)]
	if f.mapped[e.TableID()] = t; t == nil || bytes.Equal(t.tableMap, columns) {
		return nil
	}
	t.tableMap = bytes.Clone(columns)
	if t.fits, err = f.fit(t); err != nil || !t.fits || !t.isFollowed() || t.codecs != nil {
		return err
	}
	if t.codecs, err = f.source.codecs(f.ctx, t.table); err == nil {
		f.lookUpLabels(t)
	}
	return err
}

// fit reports whether the table map has the table's columns.
func (f *follower) fit(t *target) (bool, error) {
	var known bool
	t.layouts, known = binlog.Layouts(t.tableMap)
	omitted := traitsOf(t.table).Omitted
	width := len(t.table.Columns) + len(omitted)
	if !known || len(t.table.Columns) == 0 || len(t.layouts) < width {
		return false, nil
	}
	t.cells = t.cells[:0]
	for cell := range width {
		if !slices.Contains(omitted, cell) {
			t.cells = append(t.cells, cell)
		}
	}
	for i, c := range t.table.Columns {
		if spec, err := column.Parse(c.SourceType); err != nil || !spec.Matches(t.layouts[t.cells[i]]) {
			return false, nil
		}
	}
	if len(t.layouts) == width {
		return true, nil
	}
	e, err := f.current(t)
	return e != nil && e.hidden, err
}

// current returns the catalog's entry for a table, if it still has the same columns.
func (f *follower) current(t *target) (*entry, error) {
	found, err := f.source.catalog(f.ctx)
	if err != nil {
		return nil, err
	}
	if e := found.byName[f.server.fold(t.table.FullName())]; e != nil && sameColumns(&e.SourceTable, t.table) {
		return e, nil
	}
	return nil, nil
}
