package staging

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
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
		parallel = max(parallel, remoteReads)
	}
	var bounds [][]byte
	for step, i := len(summary.Marks)/parallel+1, 1; i*step < len(summary.Marks); i++ {
		bounds = append(bounds, summary.Marks[i*step])
	}
	ranges := keyRange{}.split(bounds)

	out := &outcome{added: s.rowSetOf(t.shape), deleted: positions{}}
	resolvers := make([]*resolver, len(ranges))
	tasks, ctx := errgroup.WithContext(ctx)
	for i, keys := range ranges {
		r := &resolver{
			keyed: t.shape.keyed(), locator: s.locator(t), deleted: positions{},
			added: out.added.Writer(2 * len(ranges)), feed: feed.fork(2 * len(ranges)), moved: map[uint64]rows.Row{},
		}
		resolvers[i] = r
		tasks.Go(func() error { return r.run(ctx, edits.sorter.Range(keys.from, keys.to)) })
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

// resolver plays the edits of one key after another.
type resolver struct {
	keyed      bool
	locator    *locator
	deleted    positions
	added      *RowWriter
	addedBytes int64
	feed       *feedWriter

	key []byte
	// The key has a row while exists is set: the stored one if that is set, and otherwise row.
	exists     bool
	stored     *match
	row, spare rows.Row
	moved      map[uint64]rows.Row
	// copies is the net number of inserts, in a table without a key.
	copies int
}

func (r *resolver) run(ctx context.Context, edits *spill.Iterator) (err error) {
	defer r.locator.close()
	defer edits.Close()
	for more, n := edits.Next(), 0; more && err == nil; n++ {
		if n%4096 == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		r.key = append(r.key[:0], edits.Key...)
		err = r.beginKey(ctx)
		for ; more && err == nil && bytes.Equal(edits.Key, r.key); more = edits.Next() {
			err = r.play(parseEdit(edits.Value))
		}
		if err == nil {
			err = r.endKey(ctx)
		}
	}
	return errors.Join(err, edits.Err())
}

func (r *resolver) beginKey(ctx context.Context) error {
	r.exists, r.stored, r.copies = false, nil, 0
	if !r.keyed {
		return nil
	}
	matches, err := r.locator.find(ctx, r.key, 1)
	if len(matches) > 0 {
		r.exists, r.stored = true, &matches[0]
		r.stored.markIn(r.deleted)
	}
	return err
}

func (r *resolver) play(e edit) error {
	switch {
	case !r.keyed:
		r.count(e)
		return nil
	case e.moved != 0 && e.kind != moveRow:
		return r.playMoved(e)
	case e.kind == patchRow || e.kind == moveRow:
		return r.patch(e)
	case !e.maybeApplied && r.exists && e.kind == insertRow:
		return errRowExists
	case !e.maybeApplied && !r.exists && e.kind != insertRow:
		return errRowMissing
	}
	r.exists, r.stored, r.row = e.kind != deleteRow, nil, append(r.row[:0], e.row...)
	return nil
}

func (r *resolver) count(e edit) {
	switch e.kind {
	case insertRow:
		r.copies++
		r.row = append(r.row[:0], e.row...)
	case deleteRow:
		r.copies--
	}
}

func (r *resolver) patch(e edit) (err error) {
	if !r.exists && e.maybeApplied {
		return nil // the row was read after a later change had removed it
	}
	if !r.exists {
		return errRowMissing
	}
	if r.stored == nil {
		r.spare = rows.AppendFilled(r.spare[:0], e.row, r.row)
	} else if r.spare, err = r.stored.appendFilled(r.spare[:0], e.row); err != nil {
		return err
	}
	r.row, r.spare, r.stored = r.spare, r.row, nil
	if e.kind == moveRow {
		r.moved[e.moved], r.exists = bytes.Clone(r.row), false
	}
	return r.feed.complete(e.feed, r.row)
}

func (r *resolver) playMoved(e edit) error {
	if e.kind == deleteRow {
		delete(r.moved, e.moved)
		return nil
	}
	r.moved[e.moved] = rows.AppendFilled(nil, e.row, r.moved[e.moved])
	return r.feed.complete(e.feed, r.moved[e.moved])
}

func (r *resolver) endKey(ctx context.Context) error {
	if r.copies < 0 {
		return r.locator.delete(ctx, r.key, -r.copies, r.deleted)
	}
	if r.exists {
		r.copies = 1
	}
	for range r.copies {
		r.addedBytes += int64(len(r.row))
		if err := r.added.addKeyed(r.key, r.row); err != nil {
			return err
		}
	}
	if len(r.moved) == 0 {
		return nil
	}
	for _, row := range r.moved {
		r.addedBytes += int64(len(row))
		if err := r.added.Add(row); err != nil {
			return err
		}
	}
	clear(r.moved)
	return nil
}
