package staging

import (
	"context"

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

// eachRow reads all live rows, with their positions in the file. A row is valid until visit returns.
func (g liveGroup) eachRow(visit func(row rows.Row, position uint32) error) error {
	if err := g.Preload(); err != nil {
		return err
	}
	var row rows.Row
	return g.eachLive(0, func(number int) (more bool, err error) {
		if row, err = g.AppendRow(row[:0], number); err != nil {
			return false, err
		}
		return true, visit(row, g.base+uint32(number))
	})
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
				group := liveGroup{Cursor: opened.Cursor(opened.reader, number), file: file, base: base, deleted: t.deleted.of(file.Key)}
				base += uint32(group.Rows())
				// This bounds the row groups in memory, however many tables are read at once.
				weight := 1 + group.PreloadBytes()/(2*DefaultGroupBytes)
				if err := s.transfers.Acquire(ctx, weight); err != nil {
					return err
				}
				tasks.Go(func() error {
					defer func() { idle <- worker }()
					defer s.transfers.Release(weight)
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
		return group.eachRow(func(row rows.Row, position uint32) error { return take(writers[worker], row, group.file, position) })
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
