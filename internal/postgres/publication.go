package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
)

// publishBatch bounds the tables that one statement locks.
const publishBatch = 100

// publication is the one that the options name. Until it exists, it has the settings that Publish would give it.
type publication struct {
	OID                               uint32
	Version, Comment                  string
	AllTables, AllOperations, ViaRoot bool
	// Generated is set if stored generated columns are streamed.
	Generated bool

	name, sqlName string
	ours          bool
	// needsLock is set if adding a table beside a slot needs a shareLock.
	needsLock bool
	members   map[uint32]*member
	schemas   map[uint32]*member
}

// member is a table or schema that a publication names.
type member struct {
	OID, Target   uint32
	Name, SQLName string
	Filtered      bool

	// tree is set for a table that is yet to be added.
	tree *tree
}

// Going through JSON reads the columns that only newer servers have.
const (
	publicationQuery = `
		SELECT oid, xmin::text, coalesce(obj_description(oid, 'pg_publication'), ''), puballtables,
			pubinsert AND pubupdate AND pubdelete AND pubtruncate, pubviaroot, coalesce(to_jsonb(p)->>'pubgencols' = 's', false)
		FROM pg_publication p WHERE pubname = $1`
	membersQuery = `
		SELECT r.oid, prrelid, nspname || '.' || relname, format('%I.%I', nspname, relname),
			coalesce(to_jsonb(r)->>'prqual', to_jsonb(r)->>'prattrs') IS NOT NULL
		FROM pg_publication_rel r,
			LATERAL (SELECT relname, relnamespace FROM pg_class WHERE oid = prrelid OFFSET 0) c,
			LATERAL (SELECT nspname FROM pg_namespace WHERE oid = relnamespace OFFSET 0) n
		WHERE prpubid = $1`
	memberSchemasQuery = `SELECT oid, pnnspid, '', '', false FROM pg_publication_namespace WHERE pnpubid = $1`
)

func lakeMark(lakeID string) string { return "lakefeed lake " + lakeID }

// slotMark is the comment of a publication that also vouches for the lake's slot.
func slotMark(o source.Options) string { return lakeMark(o.LakeID) + ", slot " + o.Slot }

// findPublication leaves out the members.
func findPublication(ctx context.Context, q querier, o source.Options) (*publication, error) {
	found, err := collect[publication](ctx, q, publicationQuery, o.Publication)
	if err != nil {
		return nil, err
	}
	p := new(publication)
	if len(found) > 0 && !o.SnapshotOnly {
		p = found[0]
	}
	mark, _, _ := strings.Cut(p.Comment, ",")
	p.name, p.sqlName, p.ours = o.Publication, quoteName(o.Publication), mark == lakeMark(o.LakeID)
	return p, nil
}

func loadPublication(ctx context.Context, q querier, o source.Options, server version) (*publication, error) {
	p, err := findPublication(ctx, q, o)
	if err != nil {
		return nil, err
	}
	p.needsLock = server.decodesStaleCatalog()
	if !p.exists() {
		p.Generated = server.major >= 18
		return p, nil
	}
	if p.members, err = loadMembers(ctx, q, membersQuery, p.OID); err == nil && server.major >= 15 {
		p.schemas, err = loadMembers(ctx, q, memberSchemasQuery, p.OID)
	}
	return p, err
}

func loadMembers(ctx context.Context, q querier, sql string, publication uint32) (map[uint32]*member, error) {
	found, err := collect[member](ctx, q, sql, publication)
	members := make(map[uint32]*member, len(found))
	for _, m := range found {
		members[m.Target] = m
	}
	return members, err
}

func (p *publication) exists() bool  { return p.OID != 0 }
func (p *publication) adopted() bool { return p.exists() && !p.ours }

// membership is empty for a table outside the publication, and differs after any spell outside it.
func (p *publication) membership(table *relation) (token string, listed bool) {
	if m := p.members[table.OID]; m != nil {
		return p.Version + "." + formatOID(m.OID), true
	}
	if m := p.schemas[table.SchemaOID]; m != nil {
		return p.Version + "." + formatOID(m.OID) + "." + table.EnteredSchema, false
	}
	if p.AllTables {
		return p.Version, false
	}
	return "", false
}

// tableList keeps inheritance children out; ONLY binds to one name.
func tableList(sqlNames []string) string { return "TABLE ONLY " + strings.Join(sqlNames, ", ONLY ") }

func (p *publication) alterStatement(verb string, sqlNames []string) string {
	return fmt.Sprintf("ALTER PUBLICATION %s %s %s;", p.sqlName, verb, tableList(sqlNames))
}

// addStatement is for an administrator. It publishes tables, and creates the publication if need be.
func (p *publication) addStatement(sqlNames []string) string {
	switch {
	case !p.exists():
		return p.createStatement(" FOR " + tableList(sqlNames))
	case p.needsLock:
		return "BEGIN; " + p.alterStatement("ADD", sqlNames) + " " + shareLock(strings.Join(sqlNames, ", ")) + " COMMIT;"
	}
	return p.alterStatement("ADD", sqlNames)
}

// createStatement leaves publish_via_partition_root off, with which the TRUNCATE of a partition would not be sent.
func (p *publication) createStatement(tables string) string {
	if p.Generated {
		tables += " WITH (publish_generated_columns = stored)"
	}
	return "CREATE PUBLICATION " + p.sqlName + tables + ";"
}

func (p *publication) commentStatement(comment string) string {
	return fmt.Sprintf("COMMENT ON PUBLICATION %s IS %s;", p.sqlName, quoteText(comment))
}

// Publish implements source.Source. A table that it could not remove is among the postponed too.
func (s *Source) Publish(ctx context.Context, tables []*source.Table) (map[string]error, error) {
	if s.options.SnapshotOnly {
		return nil, nil
	}
	c, err := s.discover(ctx)
	if err == nil && !c.publication.exists() {
		if err = s.createPublication(ctx, c.publication); err == nil {
			c, err = s.discover(ctx)
		}
	}
	if err != nil {
		return nil, err
	}
	postponed := map[string]error{}
	missing, surplus := c.difference(tables, postponed)
	if c.publication.adopted() {
		return postponed, nil
	}
	if err := s.dropTables(ctx, c.publication, surplus, postponed); err != nil || len(missing) == 0 {
		return postponed, err
	}
	if err := s.addTables(ctx, c.publication, missing, postponed); err != nil {
		return postponed, err
	}
	// A table may have lost its key, or its name to another, before it was locked.
	if c, err = s.discover(ctx); err != nil {
		return postponed, err
	}
	_, surplus = c.difference(tables, postponed)
	return postponed, s.dropTables(ctx, c.publication, surplus, postponed)
}

// difference compares the publication with the tables that are wanted, and notes those that cannot be in it.
func (c *catalog) difference(tables []*source.Table, refused map[string]error) (missing, surplus []*member) {
	wanted := make(map[uint32]bool, len(tables))
	for _, table := range tables {
		now, ok := c.byID[table.ID]
		switch {
		case !ok:
			refused[table.FullName()] = errors.New("the table is gone")
		case now.table.Unfit != nil:
			refused[table.FullName()] = now.table.Unfit
		case !wanted[now.tree.root().OID]:
			root := now.tree.root()
			wanted[root.OID] = true
			if membership, _ := c.publication.membership(root); membership == "" {
				missing = append(missing, &member{Name: table.FullName(), SQLName: root.SQLName, tree: now.tree})
			}
		}
	}
	for oid, m := range c.publication.members {
		if !wanted[oid] {
			surplus = append(surplus, m)
		}
	}
	return missing, surplus
}

func (s *Source) createPublication(ctx context.Context, p *publication) error {
	if err := s.requireReplication(ctx); err != nil {
		return err
	}
	// The statements of one query are one transaction, so the publication is never without its mark.
	err := s.execute(ctx, p.createStatement("")+p.commentStatement(lakeMark(s.options.LakeID)))
	if hasCode(err, codeNoPrivilege) {
		return s.mayNotPublish(ctx)
	}
	s.createdPublication.Store(err == nil)
	return s.explain("create the publication", err)
}

func (s *Source) mayNotPublish(ctx context.Context) error {
	var database string
	if err := s.pool.QueryRow(ctx, `SELECT quote_ident(current_database())`).Scan(&database); err != nil {
		return s.explain("name the database", err)
	}
	return problem.New("publication %s does not exist, and user %s may not create it", s.options.Publication, s.config.User).
		WithTry("GRANT CREATE ON DATABASE %s TO %s; or have an administrator create it as lakefeed preflight shows",
			database, quoteName(s.config.User))
}

func (s *Source) dropTables(ctx context.Context, p *publication, surplus []*member, postponed map[string]error) error {
	return s.alterPublication(ctx, surplus, postponed, func(sqlNames []string) string { return p.alterStatement("DROP", sqlNames) })
}

func (s *Source) addTables(ctx context.Context, p *publication, missing []*member, postponed map[string]error) error {
	if p.needsLock {
		// A slot that is made later begins after the transactions that are open now.
		switch found, err := s.findSlot(ctx); {
		case err != nil:
			return err
		case found != nil:
			return s.addLocked(ctx, p, missing, postponed)
		}
	}
	return s.alterPublication(ctx, missing, postponed, func(sqlNames []string) string { return p.alterStatement("ADD", sqlNames) })
}

// alterPublication runs a statement on tables in batches, and halves a batch until it has found the table that fails it.
func (s *Source) alterPublication(ctx context.Context, members []*member, postponed map[string]error, statement func(sqlNames []string) string) error {
	var alter func(batch []*member) error
	alter = func(batch []*member) error {
		names := make([]string, len(batch))
		for i, m := range batch {
			names[i] = m.SQLName
		}
		err := s.execute(ctx, statement(names))
		switch {
		case !hasCode(err, codeLocked, codeCanceled, codeDeadlock, codeNoTable, codeNoSchema, codeNoObject, codeNoPrivilege):
			return s.explain("alter the publication", err)
		case len(batch) == 1:
			postponed[batch[0].Name] = fmt.Errorf("alter the publication: %w", err)
			return nil
		}
		if err := alter(batch[:len(batch)/2]); err != nil {
			return err
		}
		return alter(batch[len(batch)/2:])
	}
	for batch := range slices.Chunk(members, publishBatch) {
		if err := alter(batch); err != nil {
			return err
		}
	}
	return nil
}

// execute runs statements without preparing them, in one transaction.
func (s *Source) execute(ctx context.Context, sql string) error {
	return s.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error { return conn.Conn().PgConn().Exec(ctx, sql).Close() })
}
