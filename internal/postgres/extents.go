package postgres

import (
	"context"
	"slices"

	"github.com/lakefeed/lakefeed/manifest"
)

// extent is the size of a relation. It decides only how even its ranges are.
type extent struct{ Blocks, Bytes int64 }

// measure takes each relation's lock for a moment. It gives nothing for one that is locked or gone.
func (s *Source) measure(ctx context.Context, relations []*relation) (map[uint32]extent, error) {
	if len(relations) == 0 {
		return nil, nil
	}
	found, err := collect[struct {
		OID           uint32
		Blocks, Bytes int64
	}](ctx, s.pool, `
		SELECT * FROM (
			SELECT oid, pg_relation_size(oid) / current_setting('block_size')::int8 AS blocks, coalesce(pg_table_size(oid), 0)
			FROM unnest($1::oid[]) oid
			WHERE oid NOT IN (SELECT relation FROM pg_locks WHERE locktype = 'relation' AND mode = 'AccessExclusiveLock') OFFSET 0) sizes
		WHERE blocks IS NOT NULL`, oidsOf(relations))
	extents := make(map[uint32]extent, len(found))
	for _, e := range found {
		extents[e.OID] = extent{e.Blocks, e.Bytes}
	}
	if hasCode(err, codeLocked) {
		return extents, nil
	}
	return extents, err
}

// measureTables measures the tables that the snapshot is for in one query: these, or for nil all that are published.
func (s *snapshot) measureTables(ctx context.Context, tables []*manifest.SourceTable) (err error) {
	var leaves []*relation
	for _, table := range tables {
		if then, ok := s.catalog.byID[table.ID]; ok {
			leaves = append(leaves, then.tree.leaves()...)
		}
	}
	for _, then := range s.catalog.byID {
		if membership, _ := s.catalog.publication.membership(then.tree.root()); tables == nil && membership != "" {
			leaves = append(leaves, then.tree.leaves()...)
		}
	}
	s.extents, err = s.source.measure(ctx, leaves)
	return err
}

// extentsOf tries again for the relations that were locked when the snapshot began, and then goes by the statistics.
func (s *snapshot) extentsOf(ctx context.Context, relations []*relation) (extents []extent, err error) {
	const usualBlock = 8 << 10
	measured := s.extents
	if slices.ContainsFunc(relations, func(r *relation) bool { _, ok := measured[r.OID]; return !ok }) {
		measured, err = s.source.measure(ctx, relations)
	}
	for _, r := range relations {
		e, ok := measured[r.OID]
		if !ok {
			e = extent{Blocks: r.Bytes / usualBlock, Bytes: r.Bytes}
		}
		extents = append(extents, e)
	}
	return extents, err
}
