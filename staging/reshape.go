package staging

import (
	"context"
	"slices"
	"sync"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
)

// Backfill has the values, by field id, that rows have in columns which are newer than they. Others are null.
type Backfill map[int][]byte

// converter takes rows from one schema to another, by field id.
type converter struct {
	from     []int // for each new column, the old one or -1
	backfill []rows.Cell
	cells    []rows.Cell
}

func newConverter(from, to *manifest.Schema, backfill Backfill) *converter {
	c := &converter{}
	for _, column := range to.Columns {
		c.from = append(c.from, slices.IndexFunc(from.Columns, func(old manifest.Column) bool { return old.ID == column.ID }))
		cell := rows.Cell{Value: backfill[column.ID]}
		if cell.Value != nil {
			cell.State = rows.Present
		}
		c.backfill = append(c.backfill, cell)
	}
	return c
}

// appendRow leaves an empty row empty. With partial set, new columns are unchanged instead of filled.
func (c *converter) appendRow(dst, row rows.Row, partial bool) rows.Row {
	if len(row) == 0 {
		return dst
	}
	c.cells = row.Cells(c.cells)
	for i, from := range c.from {
		switch {
		case from >= 0:
			dst = rows.AppendCell(dst, c.cells[from])
		case partial:
			dst = rows.AppendUnchanged(dst)
		default:
			dst = rows.AppendCell(dst, c.backfill[i])
		}
	}
	return dst
}

// Reshape makes a folded table of t's rows in another schema.
func (s *Stage) Reshape(ctx context.Context, t *Table, schema *manifest.Schema, backfill Backfill, stamp manifest.Stamp) (*Table, error) {
	set := s.NewRowSet(schema)
	defer set.Close()
	type scratch struct {
		*converter
		row rows.Row
	}
	pool := sync.Pool{New: func() any { return &scratch{converter: newConverter(t.Schema(), schema, backfill)} }}
	err := s.pour(ctx, t, slices.Collect(t.dataFiles()), set, func(w *RowWriter, row rows.Row, _ *manifest.File, _ uint32) error {
		c := pool.Get().(*scratch)
		defer pool.Put(c)
		c.row = c.appendRow(c.row[:0], row, false)
		return w.Add(c.row)
	})
	if err != nil {
		return nil, err
	}
	return s.Load(ctx, t.Path, set, t.Parts, stamp)
}
