package staging

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/lakefeed/lakefeed/manifest"
)

// builder merges one span of keys after another into parts.
//
// Segments are merged in parallel. Their row groups are put back in order and dealt into parts, each of which is
// written and uploaded on a goroutine of its own.
type builder struct {
	dealer
	ctx    context.Context
	cancel context.CancelFunc
	// inOrder has the work of the dealer's goroutine.
	inOrder chan func() error
}

// newBuilder passes each part that it writes to uploaded, if that is set, once it and all before it are in the store.
func (s *Stage) newBuilder(ctx context.Context, t *Table, target fileTarget, uploaded func(manifest.File) error) *builder {
	// Segments differ widely in size, so workers may run ahead of a long one.
	b := &builder{dealer: dealer{stage: s, table: t, target: target, uploaded: uploaded}, inOrder: make(chan func() error, 2*s.Workers)}
	ctx, b.cancel = context.WithCancel(ctx)
	b.tasks, b.ctx = errgroup.WithContext(ctx)
	b.tasks.Go(func() error {
		if err := receive(b.ctx, b.inOrder, func(do func() error) error { return do() }); err != nil {
			return err
		}
		return b.endPart(b.ctx)
	})
	return b
}

// add begins to merge the live rows of some of the table's parts with the rows of a finished set, within a span.
func (b *builder) add(parts []manifest.File, span keyRange, added *RowSet) error {
	s, ctx, summary := b.stage, b.ctx, added.sorter.Summary()
	for _, seg := range planSegments(b.table, parts, span, summary.Marks) {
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
		deal := func() error { return receive(ctx, pieces, func(p piece) error { return b.deal(ctx, p) }) }
		if err := send(ctx, b.inOrder, deal); err != nil {
			return err
		}
		if err := s.workers.Acquire(ctx, weight); err != nil {
			return err
		}
		b.tasks.Go(func() error {
			defer s.workers.Release(weight)
			// After a failure the channel stays open, so that nobody takes it for the end of the segment.
			err := s.mergeSegment(ctx, b.table, seg, added, func(p piece) error { return sendPiece(ctx, pieces, p) })
			if err == nil {
				close(pieces)
			}
			return err
		})
	}
	return nil
}

// then calls done once the sets that were added so far are read.
func (b *builder) then(done func()) error {
	return send(b.ctx, b.inOrder, func() error {
		done()
		return nil
	})
}

// finish returns the parts: none if there are no rows. Given the caller's error, it only ends the work.
func (b *builder) finish(err error) ([]manifest.File, error) {
	defer b.cancel()
	if err != nil {
		b.cancel()
	}
	close(b.inOrder)
	if err := cmp.Or(b.tasks.Wait(), err); err != nil {
		return nil, err
	}
	files := make([]manifest.File, len(b.files))
	for i, file := range b.files {
		files[i] = *file
	}
	return files, nil
}

// build merges one span.
func (s *Stage) build(ctx context.Context, t *Table, parts []manifest.File, span keyRange, added *RowSet, target fileTarget) ([]manifest.File, error) {
	b := s.newBuilder(ctx, t, target, nil)
	return b.finish(b.add(parts, span, added))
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

// buildNew writes a set's rows to files of their own.
func (s *Stage) buildNew(ctx context.Context, t *Table, set *RowSet, target fileTarget) ([]manifest.File, error) {
	if err := set.sorter.Finish(ctx, s.Workers); err != nil {
		return nil, err
	}
	return s.build(ctx, t, nil, keyRange{}, set, target)
}
