package staging

import (
	"bytes"
	"context"
	"errors"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/staging/spill"
)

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
