package postgres

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

// catalog is the schemas at one moment. It is immutable.
type catalog struct {
	version     string
	tables      []*source.Table
	byID        map[string]described
	publication *publication
	types       typeSet
	// histories and names are of the objects that values in published tables can name.
	histories map[uint32]nameHistory
	names     map[string]bool
}

type described struct {
	table *source.Table
	tree  *tree
	// publishable is set if no more than its absence from the publication makes the table unfit.
	publishable bool
}

// Discover implements source.Source.
func (s *Source) Discover(ctx context.Context) ([]*source.Table, error) {
	c, err := s.discover(ctx)
	if err != nil {
		return nil, err
	}
	return slices.Clone(c.tables), nil
}

func (s *Source) discover(ctx context.Context) (c *catalog, err error) {
	s.discovering.Lock()
	defer s.discovering.Unlock()
	met := s.watch.sightings()
	err = pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
		if c, err = s.readCatalog(ctx, tx.Conn()); err != nil {
			return err
		}
		if s.watch.noteLosses(met, c) {
			s.catalog.Store(nil)
			c, err = s.readCatalog(ctx, tx.Conn())
		}
		return err
	})
	if err != nil {
		return nil, s.explain("describe the tables", err)
	}
	s.catalog.Store(c)
	return c, nil
}

// readCatalog describes what the connection's repeatable-read transaction sees.
func (s *Source) readCatalog(ctx context.Context, conn *pgx.Conn) (*catalog, error) {
	d := describer{
		options: s.options, user: s.config.User, serverVersion: versionOf(conn.PgConn()), rawBytes: holdsRawBytes(conn.PgConn()),
		resolved: map[[2]int64]resolvedType{},
	}
	c := &catalog{byID: map[string]described{}}
	if err := conn.QueryRow(ctx, catalogVersionQuery(d.serverVersion.major)).Scan(&c.version); err != nil {
		return nil, err
	}
	if cached := s.catalog.Load(); cached != nil && cached.version == c.version {
		now, err := loadHistories(ctx, conn, slices.Collect(maps.Keys(cached.histories)))
		if err != nil || maps.EqualFunc(now, cached.histories, slices.Equal) {
			return cached, err
		}
	}
	trees, err := loadTrees(ctx, conn, s.options.Schemas)
	if err == nil {
		err = d.load(ctx, conn, trees)
	}
	if err == nil {
		c.publication, c.types = d.publication, d.types
		err = c.loadNames(ctx, conn, d.namingTypes(trees))
		d.histories = c.histories
	}
	if err == nil {
		err = s.findEmptyPartitions(ctx, trees)
	}
	if err != nil {
		return nil, err
	}
	for _, t := range trees {
		entry := d.describe(t, s.watch.lastLoss(t.root().OID))
		c.tables = append(c.tables, entry.table)
		c.byID[entry.table.ID] = entry
	}
	slices.SortFunc(c.tables, func(a, b *source.Table) int { return cmp.Compare(a.FullName(), b.FullName()) })
	return c, nil
}

// describer turns catalog rows into tables.
type describer struct {
	options       source.Options
	user          string
	serverVersion version
	rawBytes      bool
	replica       bool
	publication   *publication
	types         typeSet
	histories     map[uint32]nameHistory
	resolved      map[[2]int64]resolvedType
}

type resolvedType struct {
	columnType
	detail string
}

func (d *describer) load(ctx context.Context, q querier, trees []*tree) (err error) {
	var oids []uint32
	for _, t := range trees {
		for _, a := range t.attributes {
			oids = append(oids, a.Type)
		}
	}
	if d.types, err = loadTypes(ctx, q, oids); err != nil {
		return err
	}
	if d.publication, err = loadPublication(ctx, q, d.options, d.serverVersion); err != nil {
		return err
	}
	return q.QueryRow(ctx, `SELECT pg_is_in_recovery()`).Scan(&d.replica)
}

func (d *describer) describe(t *tree, lost string) described {
	root := t.root()
	table := &source.Table{SourceTable: manifest.SourceTable{Schema: root.Schema, Name: root.Name, ID: formatOID(root.OID)}}
	f := fingerprint{LastColumn: root.LastColumn, Lost: lost, Names: map[uint32]nameHistory{}}
	var versions strings.Builder
	for _, a := range t.attributes {
		fmt.Fprintln(&versions, a.Number, a.Version)
		if !d.delivers(a) {
			table.Omitted = append(table.Omitted, manifest.OmittedColumn{
				Name: a.Name, Reason: "generated column that the server does not stream",
			})
			continue
		}
		column, fits := d.column(a)
		if !fits {
			f.MisfitDefaults = append(f.MisfitDefaults, a.Number)
		}
		if held := d.resolve(a); held.holdsNames() {
			f.Names[held.base] = d.histories[held.base]
		}
		table.Columns = append(table.Columns, column)
	}
	f.Columns = digest(versions.String())
	if key := t.key(); key != nil {
		table.Key = positionsOf(key.Columns, table.Columns)
	}
	for _, r := range t.relations {
		f.add(r)
		table.EstimatedBytes += r.Bytes
		if !r.partitioned() {
			table.EstimatedRows += r.Rows
		}
		if r != root {
			table.Partitions = append(table.Partitions, source.Partition{ID: formatOID(r.OID), Name: r.fullName()})
		}
	}
	f.Membership, f.Listed = d.publication.membership(root)
	f.ViaRoot = d.publication.ViaRoot && root.partitioned()
	table.Fingerprint = f.String()

	table.Unfit = d.unreadable(t, table)
	if table.Unfit == nil && !d.options.SnapshotOnly {
		table.Unfit = d.unsafeToPublish(t, table)
	}
	entry := described{table: table, tree: t, publishable: table.Unfit == nil}
	if entry.publishable && !d.options.SnapshotOnly {
		table.Unfit = d.unpublished(t)
	}
	return entry
}

func (d *describer) delivers(a *attribute) bool {
	return a.Generated == "" || d.options.SnapshotOnly || a.Generated == "s" && d.publication.Generated
}

func (d *describer) resolve(a *attribute) resolvedType {
	id := [2]int64{int64(a.Type), int64(a.Modifier)}
	t, ok := d.resolved[id]
	if !ok {
		t.columnType = d.types.resolve(a.Type, a.Modifier)
		t.detail = t.String()
		d.resolved[id] = t
	}
	return t
}

// column also reports whether the value that older rows have fits the column's type.
func (d *describer) column(a *attribute) (column manifest.SourceColumn, fits bool) {
	t := d.resolve(a)
	column = manifest.SourceColumn{
		ID: a.Number, Name: a.Name, SourceType: a.TypeName, Type: t.lake, Nullable: !a.NotNull,
		Comment: strings.ToValidUTF8(a.Comment, "\uFFFD"), Detail: t.detail,
	}
	if a.Missing == nil {
		return column, true
	}
	row, err := newCodec(t.columnType, t.lake, false, d.rawBytes).text(nil, []byte(*a.Missing))
	if err != nil {
		return column, false
	}
	cell, _ := row.Next()
	column.Backfill = cell.Value
	return column, true
}

// key is the index that identifies the table's rows. Partitions inherit a primary key, but no other identity.
func (t *tree) key() *index {
	root := t.root()
	if root.partitioned() {
		return root.primary
	}
	return cmp.Or(root.identityKey(), root.primary)
}

// positionsOf returns nil unless all the names are among the columns.
func positionsOf(names []string, columns []manifest.SourceColumn) []int {
	positions := make([]int, len(names))
	for i, name := range names {
		positions[i] = slices.IndexFunc(columns, func(c manifest.SourceColumn) bool { return c.Name == name })
		if positions[i] < 0 {
			return nil
		}
	}
	return positions
}
