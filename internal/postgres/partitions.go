package postgres

import "context"

// lineage is where the catalog places a relation that the stream names.
type lineage struct {
	// root is zero unless the relation is a partition.
	root uint32
	// published is set if the relation is in the publication as a table of its own.
	published bool
}

func (s *Source) lookUpLineage(ctx context.Context, oid uint32) (l lineage, err error) {
	err = s.pool.QueryRow(ctx, `
		SELECT coalesce(nullif(pg_partition_root($1::oid)::oid, $1), 0), EXISTS (
			SELECT FROM pg_publication p, pg_class c WHERE pubname = $2 AND c.oid = $1 AND (puballtables
				OR EXISTS (SELECT FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid = c.oid)
				OR EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND refobjid = relnamespace
					AND classid = to_regclass('pg_publication_namespace'))))`,
		oid, s.options.Publication).Scan(&l.root, &l.published)
	if err == nil && l.root != 0 {
		s.watch.add(sighting{table: l.root, partition: oid})
	}
	return l, s.explain("look up a partition", err)
}

// findEmptyPartitions marks the attached tables that have no rows even now.
func (s *Source) findEmptyPartitions(ctx context.Context, trees []*tree) error {
	var attached []*relation
	for _, t := range trees {
		for _, r := range t.relations[1:] {
			if r.Kind == "r" && !r.AttachedWhenEmpty && r.Bytes == 0 {
				attached = append(attached, r)
			}
		}
	}
	extents, err := s.measure(ctx, attached)
	for _, r := range attached {
		e, measured := extents[r.OID]
		r.AttachedWhenEmpty = measured && e.Blocks == 0
	}
	return err
}
