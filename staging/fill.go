package staging

import (
	"bytes"
	"context"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
)

// Ranges are the pieces that a table is read in, in the order that the source stores them.
type Ranges struct {
	// Notes has a text for each range. A resumed set has it only if it has all of that range's rows.
	Notes []string
	// Parallel is how many are read at once, each with one of so many Shares of the memory.
	Parallel, Shares int
	Read             func(ctx context.Context, number int, add func(rows.Row) error) error
}

// Fill adds the ranges' rows to the set.
func (s *Stage) Fill(ctx context.Context, set *RowSet, ranges Ranges) error {
	if err := s.sortEarlierParts(ctx, set); err != nil {
		return err
	}
	tasks, ctx := errgroup.WithContext(ctx)
	f := s.newFiller(set, ranges, tasks)
	tasks.Go(func() error { return f.readAll(ctx) })
	return tasks.Wait()
}

// FillAhead is Fill for a set that is to be loaded at a path with this stamp. While the ranges come in key order it
// uploads their rows as parts, which spares them the sort's trip to disk. A later range can spoil those parts, so
// this is not for a table whose old files could have been used again.
func (s *Stage) FillAhead(ctx context.Context, set *RowSet, ranges Ranges, path string, stamp manifest.Stamp) error {
	const minRanges = 4
	if set.resumed || len(ranges.Notes) < minRanges {
		return s.Fill(ctx, set, ranges)
	}
	tasks, ctx := errgroup.WithContext(ctx)
	f := s.newFiller(set, ranges, tasks)
	f.inOrder = make(chan chan *stretch, ranges.Parallel)
	f.betting.Store(true)
	tasks.Go(func() error {
		defer close(f.inOrder)
		return f.readAll(ctx)
	})
	tasks.Go(func() error { return f.buildInOrder(ctx, s.newInOrderBuilder(ctx, path, set, stamp)) })
	err := tasks.Wait()
	for _, own := range f.stretches {
		own.rows.Close()
	}
	return err
}

// filler reads ranges into a set, or into stretches of their own while it is betting on their order.
type filler struct {
	stage  *Stage
	set    *RowSet
	ranges Ranges
	tasks  *errgroup.Group
	// idle has a writer of the set for each range that may begin.
	idle chan *RowWriter

	betting atomic.Bool
	// inOrder has a channel for each stretch. That is closed without it if the rows went to the set after all.
	inOrder   chan chan *stretch
	stretches []*stretch
}

func (s *Stage) newFiller(set *RowSet, ranges Ranges, tasks *errgroup.Group) *filler {
	f := &filler{stage: s, set: set, ranges: ranges, tasks: tasks, idle: make(chan *RowWriter, ranges.Parallel)}
	for range ranges.Parallel {
		f.idle <- set.Writer(ranges.Shares)
	}
	return f
}

// readAll begins with the last range. Waiting for the builder keeps the stretches in memory few.
func (f *filler) readAll(ctx context.Context) error {
	count := len(f.ranges.Notes)
	for i := range count {
		number, read := (i+count-1)%count, f.readIntoSet
		if f.betting.Load() {
			own, result := &stretch{rows: f.stage.rowSetOf(f.set.shape)}, make(chan *stretch, 1)
			if err := send(ctx, f.inOrder, result); err != nil {
				return err
			}
			f.stretches = append(f.stretches, own)
			read = func(ctx context.Context, number int, w *RowWriter) error {
				return f.readStretch(ctx, number, w, own, result)
			}
		}
		select {
		case w := <-f.idle:
			f.tasks.Go(func() error {
				err := read(ctx, number, w)
				if err == nil {
					f.idle <- w
				}
				return err
			})
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (f *filler) readIntoSet(ctx context.Context, number int, w *RowWriter) error {
	err := f.ranges.Read(ctx, number, w.Add)
	if err == nil {
		w.Note(f.ranges.Notes[number])
	}
	return err
}

// readStretch turns to the set's writer if the first rows show that keys are scattered.
func (f *filler) readStretch(ctx context.Context, number int, ofSet *RowWriter, own *stretch, result chan<- *stretch) error {
	w, order := own.rows.Writer(f.ranges.Shares), orderSample{}
	err := f.ranges.Read(ctx, number, func(row rows.Row) error {
		key := w.keys.ofRow(row)
		if err := w.addKeyed(key, row); err != nil || !order.provesScattered(key) {
			return err
		}
		f.betting.Store(false)
		w = ofSet
		if err := own.rows.sorter.Finish(ctx, 1); err != nil {
			return err
		}
		return own.rows.moveTo(w, nil)
	})
	if err != nil {
		return err
	}
	if own.note = f.ranges.Notes[number]; w == ofSet {
		w.Note(own.note)
	} else {
		if err := own.rows.sorter.Finish(ctx, 1); err != nil {
			return err
		}
		own.first, own.last = own.rows.sorter.Bounds()
		result <- own
	}
	close(result)
	return nil
}

// orderSample looks at the first keys of a range.
type orderSample struct {
	previous    []byte
	keys, falls int
}

// provesScattered reports true at most once. Half of scattered keys fall, and far fewer of those that only stray.
func (o *orderSample) provesScattered(key []byte) bool {
	const sampleKeys = 256
	if o.keys == sampleKeys {
		return false
	}
	if bytes.Compare(key, o.previous) < 0 {
		o.falls++
	}
	o.keys, o.previous = o.keys+1, append(o.previous[:0], key...)
	return o.keys == sampleKeys && o.falls > sampleKeys/3
}

// buildInOrder passes the stretches to the builder until one is out of order, and then to the set.
func (f *filler) buildInOrder(ctx context.Context, b *inOrderBuilder) error {
	var rest *RowWriter
	giveUp := func() error {
		f.betting.Store(false)
		rest = f.set.Writer(f.ranges.Shares)
		return b.giveUp(rest)
	}
	err := receive(ctx, f.inOrder, func(result chan *stretch) error {
		var next *stretch
		if err := receive(ctx, result, func(s *stretch) error { next = s; return nil }); err != nil {
			return err
		}
		switch {
		case rest != nil && next != nil:
			return next.moveTo(rest, nil)
		case rest != nil:
			return nil
		case next != nil:
			if ordered, err := b.take(next); ordered || err != nil {
				return err
			}
		}
		return giveUp()
	})
	switch {
	case rest != nil:
		return err
	case err != nil:
		_, err = b.finish(err)
		return err
	}
	return b.complete()
}
