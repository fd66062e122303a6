package staging

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/staging/filecache"
	"github.com/lakefeed/lakefeed/staging/spill"
)

var (
	errRowMissing = fmt.Errorf("%w: the source changed a row that the lake does not have", ErrReload)
	errRowExists  = fmt.Errorf("%w: the source inserted a key that the lake already has", ErrReload)
)

// outcome is what changes do to a table.
type outcome struct {
	// table has the old files, or none after a truncate, with the deleted rows marked.
	table      *Table
	deleted    positions
	added      *RowSet
	addedBytes int64
}

// resolve works out the outcome of changes, and passes them to the feed if there is one.
// The caller closes the added rows.
func (s *Stage) resolve(ctx context.Context, t *Table, changes Changes, o ApplyOptions) (*outcome, error) {
	feed := o.Feed.writer()
	count, _ := changes.size()
	edits := s.newEditSorter(t.shape, count)
	defer func() { edits.sorter.Close() }()
	err := changes.each(t.Schema(), func(change *loggedChange) error {
		if change.Op != rows.Truncate {
			if edits.count%4096 == 0 && ctx.Err() != nil {
				return ctx.Err()
			}
			return edits.add(change, feed)
		}
		if edits.awaited {
			discarded, err := s.resolveEdits(ctx, t, edits, feed, false)
			if err != nil {
				return err
			}
			discarded.added.Close()
		}
		edits.sorter.Close()
		t, edits = t.withoutRows(), s.newEditSorter(t.shape, count)
		_, err := feed.add(change, false, false)
		return err
	})
	if err != nil {
		return nil, err
	}
	return s.resolveEdits(ctx, t, edits, feed, o.Fold)
}

// resolveEdits works on ranges of keys in parallel.
func (s *Stage) resolveEdits(ctx context.Context, t *Table, edits *editSorter, feed *feedWriter, folds bool) (*outcome, error) {
	if err := edits.sorter.Finish(ctx, s.Workers); err != nil {
		return nil, err
	}
	if folds {
		s.prefetchEdited(ctx, t, edits.sorter)
	}
	summary := edits.sorter.Summary()
	parallel := s.Workers
	switch {
	case summary.Largest > hugeRow || t.hasHugeRows():
		parallel = 1
	case s.Cache > 0 && summary.Bytes < s.GroupBytes:
		// Few changes wait for the store more than for a processor.
		parallel = max(parallel, filecache.ParallelReads)
	}
	// Ranges differ in their work, so each resolver takes several, in rising order.
	const rangesEach = 4
	var bounds [][]byte
	for step, i := len(summary.Marks)/(rangesEach*parallel)+1, 1; i*step < len(summary.Marks); i++ {
		bounds = append(bounds, summary.Marks[i*step])
	}
	ranges := keyRange{}.split(bounds)

	out := &outcome{added: s.rowSetOf(t.shape), deleted: positions{}}
	resolvers := make([]*resolver, min(parallel, len(ranges)))
	var taken atomic.Int64
	tasks, ctx := errgroup.WithContext(ctx)
	for i := range resolvers {
		r := &resolver{
			keyed: t.shape.keyed(), locator: s.locator(t), deleted: positions{},
			added: out.added.Writer(2 * len(resolvers)), feed: feed.fork(2 * len(resolvers)), moved: map[uint64]rows.Row{},
		}
		resolvers[i] = r
		tasks.Go(func() (err error) {
			defer r.locator.close()
			for next := taken.Add(1) - 1; next < int64(len(ranges)) && err == nil; next = taken.Add(1) - 1 {
				err = r.run(ctx, edits.sorter.Range(ranges[next].from, ranges[next].to))
			}
			return err
		})
	}
	if err := tasks.Wait(); err != nil {
		out.added.Close()
		return nil, err
	}
	for _, r := range resolvers {
		out.deleted, out.addedBytes = out.deleted.with(r.deleted), out.addedBytes+r.addedBytes
	}
	marked := *t
	marked.deleted = t.deleted.with(out.deleted)
	out.table = &marked
	return out, nil
}

// prefetchEdited fetches the parts that a fold will rewrite before their keys are looked up, if the cache can keep
// them until then.
func (s *Stage) prefetchEdited(ctx context.Context, t *Table, edits *spill.Sorter) {
	if s.Cache == 0 {
		return
	}
	var edited []manifest.File
	var size int64
	for _, part := range t.Parts.Data {
		if part.Rows == 0 {
			continue
		}
		it := edits.Range(part.Groups[0].FirstKey, nil)
		if it.Next() && bytes.Compare(it.Key, part.LastKey) <= 0 {
			edited, size = append(edited, part), size+part.Size
		}
		it.Close()
		if !s.cache.Fits(size) {
			return
		}
	}
	var fetches sync.WaitGroup
	for _, part := range edited {
		fetches.Go(func() { s.cache.Prefetch(ctx, part.Key, part.Size) })
	}
	fetches.Wait()
}
