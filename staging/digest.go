package staging

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"github.com/lakefeed/lakefeed/internal/rows"
)

// Digest stands for some rows in any order, equal ones counted: it is the sum of their 128-bit hashes.
type Digest struct {
	Rows      int64
	high, low uint64
}

// Add counts a row.
func (d *Digest) Add(row rows.Row) {
	hash := xxh3.Hash128(row)
	d.merge(Digest{Rows: 1, high: hash.Hi, low: hash.Lo})
}

func (d *Digest) merge(other Digest) {
	*d = Digest{Rows: d.Rows + other.Rows, high: d.high + other.high, low: d.low + other.low}
}

// Digest reads the ranges, and keeps none of their rows.
func (r Ranges) Digest(ctx context.Context) (total Digest, err error) {
	var mu sync.Mutex
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.SetLimit(r.Parallel)
	for number := range r.Notes {
		tasks.Go(func() error {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			var digest Digest
			err := r.Read(ctx, number, func(row rows.Row) error {
				digest.Add(row)
				return nil
			})
			mu.Lock()
			defer mu.Unlock()
			total.merge(digest)
			return err
		})
	}
	err = tasks.Wait()
	return total, err
}

// Digest reads the rows of a table after the changes. It needs no sort, and trusts no more than Compare does.
func (s *Stage) Digest(ctx context.Context, t *Table, changes Changes) (total Digest, err error) {
	out, err := s.resolve(ctx, t, changes, ApplyOptions{})
	if err != nil {
		return total, err
	}
	defer out.added.Close()
	if err := out.added.sorter.Finish(ctx, s.Workers); err != nil {
		return total, err
	}
	added := out.added.between(nil, nil)
	for ; added.more; added.next() {
		total.Add(added.row)
	}

	digests := make([]Digest, s.Workers)
	err = s.scan(ctx, out.table, slices.Collect(out.table.dataFiles()), func(worker int, group liveGroup) error {
		var digest Digest
		defer func() { digests[worker].merge(digest) }()
		return group.eachRow(func(row rows.Row, _ uint32) error {
			digest.Add(row)
			return nil
		})
	})
	for _, digest := range digests {
		total.merge(digest)
	}
	return total, errors.Join(added.close(), err)
}
