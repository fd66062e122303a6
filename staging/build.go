package staging

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/staging/columnar"
)

// build merges the live rows of some of t's parts with the added rows in their key range, and returns the new
// parts: none if there are no rows. The set is finished.
//
// Segments are merged in parallel. Their row groups are put back in order and dealt into parts, each of which is
// written and uploaded on a goroutine of its own.
func (s *Stage) build(ctx context.Context, t *Table, parts []manifest.File, span keyRange, added *RowSet, target fileTarget) ([]manifest.File, error) {
	tasks, ctx := errgroup.WithContext(ctx)
	// Segments differ widely in size, so workers may run ahead of a long one.
	inOrder := make(chan chan piece, 2*s.Workers)
	tasks.Go(func() error {
		defer close(inOrder)
		summary := added.sorter.Summary()
		for _, seg := range planSegments(t, parts, span, summary.Marks) {
			weight := int64(1)
			if summary.Largest > hugeRow || slices.ContainsFunc(seg.groups, func(g oldGroup) bool { return hasHugeRows(g.Group) }) {
				weight = int64(s.Workers)
			}
			for _, group := range seg.groups {
				// Earlier segments keep the workers busy meanwhile.
				if !seg.intact && group.dead < group.Rows {
					s.cache.Prefetch(ctx, group.file.Key, group.file.Size)
				}
			}
			pieces := make(chan piece, 2)
			if err := send(ctx, inOrder, pieces); err != nil {
				return err
			}
			if err := s.workers.Acquire(ctx, weight); err != nil {
				return err
			}
			tasks.Go(func() error {
				defer s.workers.Release(weight)
				// After a failure the channel stays open, so that nobody takes it for the end of the segment.
				err := s.mergeSegment(ctx, t, seg, added, func(p piece) error { return sendPiece(ctx, pieces, p) })
				if err == nil {
					close(pieces)
				}
				return err
			})
		}
		return nil
	})
	dealer := &dealer{stage: s, table: t, target: target, tasks: tasks}
	tasks.Go(func() error {
		err := receive(ctx, inOrder, func(pieces chan piece) error {
			return receive(ctx, pieces, func(p piece) error { return dealer.add(ctx, p) })
		})
		if err != nil {
			return err
		}
		return dealer.endPart(ctx)
	})
	if err := tasks.Wait(); err != nil {
		return nil, err
	}
	files := make([]manifest.File, len(dealer.files))
	for i, file := range dealer.files {
		files[i] = *file
	}
	return files, nil
}

// sendPiece waits for a very large piece to be written, so that those do not pile up in memory.
func sendPiece(ctx context.Context, pieces chan<- piece, p piece) error {
	if p.encoded == nil || p.Size < 2*hugeRow {
		return send(ctx, pieces, p)
	}
	p.written = make(chan struct{})
	if err := send(ctx, pieces, p); err != nil {
		return err
	}
	return receive(ctx, p.written, nil)
}

func send[T any](ctx context.Context, channel chan<- T, value T) error {
	select {
	case channel <- value:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// receive visits a channel's values until it is closed.
func receive[T any](ctx context.Context, channel <-chan T, visit func(T) error) error {
	for {
		select {
		case value, ok := <-channel:
			if !ok {
				return ctx.Err()
			}
			if err := visit(value); err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// dealer deals row groups into parts.
type dealer struct {
	stage  *Stage
	table  *Table
	target fileTarget
	tasks  *errgroup.Group
	files  []*manifest.File

	// The open part is either waiting, while it may yet turn out to be an old file as it is, or goes to writer.
	waiting  []piece
	writer   chan piece
	rawBytes int64
}

func (d *dealer) add(ctx context.Context, p piece) error {
	if d.table.shape.startsPart(p.Cut, d.rawBytes) {
		if err := d.endPart(ctx); err != nil {
			return err
		}
	}
	d.rawBytes += p.RawBytes
	if d.writer == nil && p.old != nil && p.old.number == len(d.waiting) && (p.old.number == 0 || p.old.file == d.waiting[0].old.file) {
		d.waiting = append(d.waiting, p)
		return nil
	}
	if err := d.startWriting(ctx); err != nil {
		return err
	}
	return send(ctx, d.writer, p)
}

func (d *dealer) endPart(ctx context.Context) error {
	if len(d.waiting) > 0 {
		if old := d.waiting[0].old.file; len(d.waiting) == len(old.Groups) {
			d.files = append(d.files, old)
		} else if err := d.startWriting(ctx); err != nil {
			return err
		}
	}
	if d.writer != nil {
		close(d.writer)
	}
	d.waiting, d.writer, d.rawBytes = nil, nil, 0
	return nil
}

func (d *dealer) startWriting(ctx context.Context) error {
	if d.writer != nil {
		return nil
	}
	if err := d.stage.transfers.Acquire(ctx, 1); err != nil {
		return err
	}
	const queuedPieces = 4
	file, pieces := new(manifest.File), make(chan piece, len(d.waiting)+queuedPieces)
	for _, p := range d.waiting {
		pieces <- p
	}
	d.files, d.waiting, d.writer = append(d.files, file), nil, pieces
	d.tasks.Go(func() (err error) {
		defer d.stage.transfers.Release(1)
		*file, err = d.stage.writeFile(ctx, d.target, func(writer *columnar.Writer) error {
			return receive(ctx, pieces, func(p piece) error { return d.writePiece(ctx, writer, p) })
		})
		return err
	})
	return nil
}

func (d *dealer) writePiece(ctx context.Context, writer *columnar.Writer, p piece) error {
	if p.written != nil {
		defer close(p.written)
	}
	if p.old != nil {
		d.stage.cache.Prefetch(ctx, p.old.file.Key, p.old.file.Size)
		opened, err := d.stage.open(ctx, d.table.Schema(), p.old.file)
		if err != nil {
			return err
		}
		if p.encoded, err = opened.Copy(opened.reader, p.old.number, p.Group); err != nil {
			return err
		}
	}
	return writer.Add(p.encoded)
}

// buildNew writes a set's rows to files of their own.
func (s *Stage) buildNew(ctx context.Context, t *Table, set *RowSet, target fileTarget) ([]manifest.File, error) {
	if err := set.sorter.Finish(ctx, s.Workers); err != nil {
		return nil, err
	}
	return s.build(ctx, t, nil, keyRange{}, set, target)
}
