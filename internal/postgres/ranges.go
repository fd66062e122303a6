package postgres

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

// blockRange is some blocks of one relation. Of a partitioned table, it is those blocks of every partition.
type blockRange struct {
	relation uint32
	// to is zero in the last range, which has no end.
	from, to int64
}

const rangeFormat = "%d:%d-%d"

func (r blockRange) encode() source.Range {
	return source.Range(fmt.Sprintf(rangeFormat, r.relation, r.from, r.to))
}

func parseRange(piece source.Range) (r blockRange, err error) {
	if _, err := fmt.Sscanf(string(piece), rangeFormat, &r.relation, &r.from, &r.to); err != nil {
		return r, fmt.Errorf("%w: %q is not one of its ranges", source.ErrChanged, piece)
	}
	return r, nil
}

func (s *snapshot) Ranges(ctx context.Context, table *manifest.SourceTable) ([]source.Range, error) {
	t, err := s.describe(table)
	if err != nil {
		return nil, err
	}
	leaves, rangeBytes := t.leaves(), cmp.Or(s.source.options.RangeBytes, source.DefaultRangeBytes)
	extents, err := s.extentsOf(ctx, leaves)
	if err != nil {
		return nil, s.explainRead(table, err)
	}
	// A grant on a partitioned table does not reach its partitions, which then have to be read through it.
	if len(leaves) == 0 || slices.ContainsFunc(leaves, func(r *relation) bool { return !r.readable() }) {
		var whole extent
		for _, e := range extents {
			whole = extent{Blocks: max(whole.Blocks, e.Blocks), Bytes: whole.Bytes + e.Bytes}
		}
		return whole.split(t.root().OID, rangeBytes), nil
	}
	var ranges []source.Range
	for i, leaf := range leaves {
		ranges = append(ranges, extents[i].split(leaf.OID, rangeBytes)...)
	}
	return ranges, nil
}

func (e extent) split(relation uint32, rangeBytes int64) []source.Range {
	rangeBytes = source.RangeSize(e.Bytes, rangeBytes)
	count := max(1, min((e.Bytes+rangeBytes-1)/rangeBytes, e.Blocks))
	ranges := make([]source.Range, count)
	for i := range count {
		r := blockRange{relation: relation, from: e.Blocks * i / count}
		if i < count-1 {
			r.to = e.Blocks * (i + 1) / count
		}
		ranges[i] = r.encode()
	}
	return ranges
}
