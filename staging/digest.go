package staging

import (
	"context"
	"errors"
	"slices"

	"github.com/zeebo/xxh3"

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
	d.Merge(Digest{Rows: 1, high: hash.Hi, low: hash.Lo})
}

// Merge counts the rows of another digest.
func (d *Digest) Merge(other Digest) {
	*d = Digest{Rows: d.Rows + other.Rows, high: d.high + other.high, low: d.low + other.low}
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
		defer func() { digests[worker].Merge(digest) }()
		return group.eachRow(func(row rows.Row, _ uint32) error {
			digest.Add(row)
			return nil
		})
	})
	for _, digest := range digests {
		total.Merge(digest)
	}
	return total, errors.Join(added.close(), err)
}
