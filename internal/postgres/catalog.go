package postgres

import (
	"context"
	"fmt"
	"strings"
)

// The queries here take no lock on a user's table. Lookups go by index and joins happen in Go, since the statistics of
// the catalog are often stale.

// relation is a table or one of its partitions.
type relation struct {
	Root, OID uint32
	// Link is the transaction that attached a partition.
	Link         string
	Schema, Name string
	// SQLName is the name for statements.
	SQLName string
	// Kind is "r" for a relation that holds rows, "p" for a partitioned one and "f" for a foreign table.
	Kind              string
	Unlogged          bool
	Identity          string
	File, Toast       uint32
	LastColumn        int
	Rows, Bytes       int64
	Owner             string
	Owned             bool
	SchemaUsable      bool
	Selectable        bool
	RowSecurity       bool
	SchemaOID         uint32
	EnteredSchema     string
	AttachedWhenEmpty bool

	// primary is nil for a deferrable key, which is no identity.
	primary, identityIndex *index
	deferrableKey          bool
}

// Values of relation.Identity.
const (
	identityDefault = "d"
	identityFull    = "f"
	identityIndex   = "i"
)

func (r *relation) fullName() string  { return r.Schema + "." + r.Name }
func (r *relation) partitioned() bool { return r.Kind == "p" }
func (r *relation) readable() bool    { return r.SchemaUsable && r.Selectable && !r.RowSecurity }

// sqlTarget names the relation with its partitions, and without inheritance children.
func (r *relation) sqlTarget() string {
	if r.partitioned() {
		return r.SQLName
	}
	return "ONLY " + r.SQLName
}

// identityKey is the index whose columns the server logs for old rows, if there is one.
func (r *relation) identityKey() *index {
	switch r.Identity {
	case identityDefault:
		return r.primary
	case identityIndex:
		return r.identityIndex
	}
	return nil
}

// ATTACH PARTITION rewrites every row of the table in pg_attribute but those of system columns. So a column written by
// the same command as those shows a table that was created as a partition.
const relationsQuery = `
	WITH RECURSIVE tree(root, oid, link) AS (
		SELECT oid, oid, '' FROM pg_class
		WHERE relnamespace = ANY(ARRAY(SELECT oid FROM pg_namespace WHERE nspname = ANY($1)))
			AND relkind IN ('r', 'p') AND NOT relispartition AND relpersistence <> 't'
		UNION ALL
		SELECT root, inhrelid, i.xmin::text FROM tree JOIN pg_inherits i ON inhparent = tree.oid
		WHERE NOT inhdetachpending AND (SELECT relispartition FROM pg_class WHERE oid = inhrelid))
	SELECT root, c.oid, link, nspname::text, relname::text, format('%I.%I', nspname, relname), relkind::text,
		relpersistence = 'u', relreplident::text, relfilenode, reltoastrelid, relnatts,
		greatest(reltuples, 0)::int8,
		(relpages::int8 + coalesce((SELECT relpages FROM pg_class WHERE oid = c.reltoastrelid), 0)) * current_setting('block_size')::int8,
		relowner::regrole::text, pg_has_role(relowner, 'USAGE'),
		coalesce(has_schema_privilege(relnamespace, 'USAGE'), false),
		coalesce(has_table_privilege(c.oid, 'SELECT') OR (
			SELECT bool_and(has_column_privilege(c.oid, attnum, 'SELECT')) FROM pg_attribute
			WHERE attrelid = c.oid AND NOT attisdropped AND (attnum > 0 OR attname IN ('ctid', 'tableoid'))), false),
		row_security_active(c.oid), relnamespace,
		coalesce((SELECT max(d.xmin::text) FILTER (WHERE refclassid = 'pg_namespace'::regclass) FROM pg_depend d
			WHERE classid = 'pg_class'::regclass AND objid = c.oid), ''),
		relispartition AND (
			SELECT count(*) > 0 FROM pg_attribute own, pg_attribute system
			WHERE own.attrelid = c.oid AND own.attnum > 0 AND NOT own.attisdropped AND system.attrelid = c.oid
				AND system.attnum = -1 AND own.xmin = system.xmin AND own.cmin = system.cmin AND own.xmin::text = link)
	FROM tree,
		LATERAL (SELECT * FROM pg_class WHERE oid = tree.oid OFFSET 0) c,
		LATERAL (SELECT nspname FROM pg_namespace WHERE oid = relnamespace OFFSET 0) n
	ORDER BY root, c.oid <> root, c.oid`

// index is a primary key or a replica identity index.
type index struct {
	Relation                     uint32
	Primary, Identity, Immediate bool
	Constraint                   uint32
	Columns                      []string
}

const indexesQuery = `
	SELECT indrelid, indisprimary, indisreplident, indimmediate,
		coalesce((SELECT max(oid) FILTER (WHERE contype = 'p') FROM pg_constraint WHERE conrelid = indrelid), 0),
		ARRAY(SELECT (SELECT attname::text FROM pg_attribute WHERE attrelid = indrelid AND attnum = indkey[i])
			FROM generate_series(0, indnkeyatts - 1) i ORDER BY i)
	FROM pg_index WHERE indrelid = ANY($1) AND (indisprimary OR indisreplident) AND indisvalid`

// attribute is a column.
type attribute struct {
	Relation uint32
	Number   int
	Name     string
	Type     uint32
	Modifier int32
	TypeName string
	NotNull  bool
	// Generated is "s" for a stored generated column and "v" for a virtual one.
	Generated string
	// Version is the transaction that last altered the column.
	Version string
	Comment string
	// Missing is the text of the value that rows older than the column have.
	Missing *string
}

const attributesQuery = `
	SELECT attrelid, attnum, attname::text, atttypid, atttypmod, format_type(atttypid, atttypmod), attnotnull,
		attgenerated::text, a.xmin::text,
		coalesce((SELECT description FROM pg_description
			WHERE objoid = attrelid AND classoid = 'pg_class'::regclass AND objsubid = attnum), ''),
		CASE WHEN atthasmissing THEN array_to_string(attmissingval, '') END
	FROM pg_attribute a WHERE attrelid = ANY($1) AND attnum > 0 AND NOT attisdropped ORDER BY attrelid, attnum`

// catalogVersionQuery gives a value that changes with anything that a description depends on. Temporary tables, which
// some applications create all the time, do not change it.
func catalogVersionQuery(version int) string {
	const lasting = `(SELECT oid FROM pg_class WHERE relpersistence <> 't' AND relkind IN ('r', 'p', 'c', 'f') AND oid >= 16384)`
	catalogs := []string{
		"pg_class WHERE relpersistence <> 't' AND relkind IN ('r', 'p', 'c', 'f')",
		"pg_attribute WHERE attnum > 0 AND attrelid >= 16384 AND (attrelid IN " + lasting + ") IS TRUE",
		"pg_index WHERE (indrelid IN " + lasting + ") IS TRUE",
		"pg_type WHERE typtype IN ('d', 'e', 'r')",
		"pg_description WHERE objoid >= 16384",
		"pg_namespace WHERE nspname !~ '^pg_'",
		"pg_inherits", "pg_enum", "pg_auth_members", "pg_publication", "pg_publication_rel",
	}
	if version >= 15 {
		catalogs = append(catalogs, "pg_publication_namespace")
	}
	parts := []string{"(SELECT r::text FROM pg_roles r WHERE rolname = current_user)", "pg_is_in_recovery()"}
	for _, from := range catalogs {
		parts = append(parts, fmt.Sprintf("(SELECT sum(hashtext(xmin::text) # hashtid(ctid)) FROM %s)", from))
	}
	return "SELECT ROW(" + strings.Join(parts, ", ") + ")::text"
}

// tree is a table with its partitions.
type tree struct {
	// relations starts with the table itself.
	relations  []*relation
	attributes []*attribute
}

func (t *tree) root() *relation { return t.relations[0] }

// leaves are the relations that hold rows.
func (t *tree) leaves() (leaves []*relation) {
	for _, r := range t.relations {
		if !r.partitioned() {
			leaves = append(leaves, r)
		}
	}
	return leaves
}

func loadTrees(ctx context.Context, q querier, schemas []string) ([]*tree, error) {
	relations, err := collect[relation](ctx, q, relationsQuery, schemas)
	if err != nil {
		return nil, err
	}
	var trees []*tree
	for _, r := range relations {
		if r.OID == r.Root {
			trees = append(trees, &tree{})
		}
		last := trees[len(trees)-1]
		last.relations = append(last.relations, r)
	}
	if err := loadIndexes(ctx, q, relations); err != nil {
		return nil, err
	}
	return trees, loadAttributes(ctx, q, trees)
}

func oidsOf(relations []*relation) []uint32 {
	oids := make([]uint32, len(relations))
	for i, r := range relations {
		oids[i] = r.OID
	}
	return oids
}

func loadIndexes(ctx context.Context, q querier, relations []*relation) error {
	byOID := make(map[uint32]*relation, len(relations))
	for _, r := range relations {
		byOID[r.OID] = r
	}
	indexes, err := collect[index](ctx, q, indexesQuery, oidsOf(relations))
	for _, i := range indexes {
		r := byOID[i.Relation]
		if !i.Immediate {
			r.deferrableKey = true
			continue
		}
		if i.Primary {
			r.primary = i
		}
		if i.Identity {
			r.identityIndex = i
		}
	}
	return err
}

// loadAttributes takes the missing values of a partitioned table, which keeps none, from its first leaf.
func loadAttributes(ctx context.Context, q querier, trees []*tree) error {
	var oids []uint32
	for _, t := range trees {
		oids = append(oids, t.root().OID)
		if leaves := t.leaves(); t.root().partitioned() && len(leaves) > 0 {
			oids = append(oids, leaves[0].OID)
		}
	}
	attributes, err := collect[attribute](ctx, q, attributesQuery, oids)
	if err != nil {
		return err
	}
	byRelation := map[uint32][]*attribute{}
	for _, a := range attributes {
		byRelation[a.Relation] = append(byRelation[a.Relation], a)
	}
	for _, t := range trees {
		t.attributes = byRelation[t.root().OID]
		if leaves := t.leaves(); t.root().partitioned() && len(leaves) > 0 {
			missing := map[string]*string{}
			for _, a := range byRelation[leaves[0].OID] {
				missing[a.Name] = a.Missing
			}
			for _, a := range t.attributes {
				a.Missing = missing[a.Name]
			}
		}
	}
	return nil
}
