package staging

import (
	"context"
	"slices"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"
	"golang.org/x/sync/errgroup"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/staging/columnar"
)

// liveGroup is an open row group with its deletes.
type liveGroup struct {
	*columnar.Cursor
	file *manifest.File
	// base is the position of the group's first row in its file.
	base    uint32
	deleted *roaring.Bitmap
}

// eachLive visits the numbers of the live rows from one on, until visit reports false.
func (g liveGroup) eachLive(from int, visit func(row int) (bool, error)) error {
	dead := g.deleted.Iterator()
	dead.AdvanceIfNeeded(g.base + uint32(from))
	for row, end := from, g.Rows(); row < end; row++ {
		nextDead := end
		if dead.HasNext() {
			nextDead = min(end, int(dead.Next()-g.base))
		}
		for ; row < nextDead; row++ {
			if more, err := visit(row); !more || err != nil {
				return err
			}
		}
	}
	return nil
}

// scan visits every row group of the files, on several goroutines. Worker numbers are below s.Workers, and no two
// visits have the same one at once.
func (s *Stage) scan(ctx context.Context, t *Table, files []*manifest.File, visit func(worker int, group liveGroup) error) error {
	workers := s.Workers
	if t.hasHugeRows() {
		workers = 1
	}
	idle := make(chan int, workers)
	for worker := range workers {
		idle <- worker
	}
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error {
		for _, file := range files {
			opened, err := s.openAny(ctx, t.Schema(), file)
			if err != nil {
				return err
			}
			base := uint32(0)
			for number := range opened.Groups() {
				worker := <-idle
				if ctx.Err() != nil {
					return ctx.Err()
				}
				group := liveGroup{Cursor: opened.Cursor(opened.reader, number), file: file, base: base, deleted: t.deleted.of(file.Key)}
				base += uint32(group.Rows())
				tasks.Go(func() error {
					defer func() { idle <- worker }()
					defer group.Close()
					return visit(worker, group)
				})
			}
		}
		return nil
	})
	return tasks.Wait()
}

// pour passes the live rows of the files to take, with a writer of the set.
func (s *Stage) pour(ctx context.Context, t *Table, files []*manifest.File, set *RowSet, take func(w *RowWriter, row rows.Row, file *manifest.File, position uint32) error) error {
	writers := make([]*RowWriter, s.Workers)
	return s.scan(ctx, t, files, func(worker int, group liveGroup) error {
		if writers[worker] == nil {
			writers[worker] = set.Writer(s.Workers)
		}
		if err := group.Preload(); err != nil {
			return err
		}
		var row rows.Row
		return group.eachLive(0, func(number int) (more bool, err error) {
			if row, err = group.AppendRow(row[:0], number); err != nil {
				return false, err
			}
			return true, take(writers[worker], row, group.file, group.base+uint32(number))
		})
	})
}

func takeAll(w *RowWriter, row rows.Row, _ *manifest.File, _ uint32) error { return w.Add(row) }

func pointersTo(files []manifest.File) []*manifest.File {
	pointers := make([]*manifest.File, len(files))
	for i := range files {
		pointers[i] = &files[i]
	}
	return pointers
}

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
