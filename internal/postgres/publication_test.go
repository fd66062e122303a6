package postgres

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

func (f *fixture) published() string {
	return f.value(`SELECT string_agg(prrelid::regclass::text, ' ' ORDER BY prrelid::regclass::text) FROM pg_publication_rel`)
}

// statementIn takes the SQL out of a way out.
func statementIn(try string) string {
	sql, _, _ := strings.Cut(strings.TrimPrefix(try, "as a superuser: "), "; (")
	return sql
}

func TestUnfitTablesAreNotPublishedUntilMended(t *testing.T) {
	f := newFixture(t, partitioned+`ALTER TABLE t2 REPLICA IDENTITY NOTHING;
		CREATE TABLE bare (id int); CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE); CREATE UNLOGGED TABLE unlogged (id int PRIMARY KEY);
		CREATE TABLE lost (id int NOT NULL); CREATE UNIQUE INDEX i ON lost (id); ALTER TABLE lost REPLICA IDENTITY USING INDEX i; DROP INDEX i`)
	tables := f.tables()
	postponed, err := f.Publish(f.ctx, tables)
	require.NoError(t, err)
	require.Len(t, postponed, 5)
	require.Empty(t, f.published())
	for _, table := range tables {
		f.exec(table.Unfit.Try)
	}
	f.publish()
	require.Equal(t, "bare deferred lost t unlogged", f.published())
	require.Nil(t, f.table("deferred").Key)

	f.exec(`ALTER TABLE t DROP CONSTRAINT t_pkey; ALTER TABLE t REPLICA IDENTITY FULL; ALTER TABLE bare REPLICA IDENTITY DEFAULT`)
	f.publish()
	require.Equal(t, "deferred lost unlogged", f.published())
	f.exec(`UPDATE t SET v = 'c'; UPDATE bare SET id = 1`)
}

func TestPublishPostponesALockedTable(t *testing.T) {
	f := newFixture(t, `CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)`)
	f.exec(`BEGIN; LOCK a`)
	postponed, err := f.Publish(f.ctx, f.tables())
	f.exec(`ROLLBACK`)
	require.NoError(t, err)
	require.Equal(t, []string{"public.a"}, slices.Collect(maps.Keys(postponed)))
	require.Equal(t, "b", f.published())
}

func TestAPlainUserGetsGoingByThePreflightMessages(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE bag (id int); INSERT INTO t VALUES (1);
		ALTER TABLE t ENABLE ROW LEVEL SECURITY; REVOKE ALL ON SCHEMA public FROM PUBLIC`)
	f.asNewUser("")
	_, err := f.Describe(f.ctx)
	require.NoError(t, err)
	var mended []string
	for {
		checks := f.Preflight(f.ctx, f.tables())
		checks = slices.DeleteFunc(checks, func(c problem.Check) bool { return c.Verdict != problem.Fail })
		if len(checks) == 0 {
			break
		}
		// Where the publication's turn comes before the tables are fit, it asks for more rights than are needed.
		i := slices.IndexFunc(checks, func(c problem.Check) bool { return !strings.HasPrefix(c.Try, "GRANT CREATE") })
		f.exec(strings.Split(statementIn(checks[i].Try), " (or ")[0])
		mended = append(mended, checks[i].Name)
	}
	require.Subset(t, mended, []string{"replication privilege", "publication", "table public.t", "table public.bag"})
	require.Equal(t, []string{"1"}, f.read(f.attach(), f.stored("t")))
	f.exec(`SET synchronous_commit = off; INSERT INTO bag VALUES (2)`)
	require.Equal(t, []string{"insert bag () (2)"}, f.drain().events)
	removed, err := f.Detach(f.ctx)
	require.NoError(t, err)
	require.Equal(t, []string{"replication slot " + f.options.Slot}, removed)
}

func TestSomeoneElsesPublicationIsUsedAsItIs(t *testing.T) {
	f := newFixture(t, partitioned+`CREATE TABLE extra (id int PRIMARY KEY); CREATE TABLE absent (id int PRIMARY KEY);
		CREATE PUBLICATION "Their's" FOR TABLE t, extra WITH (publish = 'insert', publish_via_partition_root)`)
	f.reopen(func(o *source.Options) { o.Publication = "Their's" })
	f.exec(f.table("t").Unfit.Try)
	require.ErrorContains(t, f.table("absent").Unfit, `ALTER PUBLICATION "Their's" ADD TABLE ONLY public.absent;`)
	if server.Major >= 15 {
		f.exec(`ALTER PUBLICATION "Their's" ADD TABLE absent WHERE (id > 0)`)
		f.exec(f.table("absent").Unfit.Try)
		require.Nil(t, f.table("absent").Unfit)
	}
	before := f.published()
	f.attach()
	_, err := f.Publish(f.ctx, nil)
	require.NoError(t, err)
	f.exec(`UPDATE t SET v = 'c' WHERE id = 11`, `TRUNCATE t`)
	require.Equal(t, []string{"update t () (11,c)", "truncate t () ()"}, f.drain().events)
	_, err = f.Detach(f.ctx)
	require.NoError(t, err)
	require.Equal(t, before, f.published())
}

func TestPublicationsThatNameNoTable(t *testing.T) {
	scopes := []string{"ALL TABLES"}
	if server.Major >= 15 {
		scopes = append(scopes, "TABLES IN SCHEMA public")
	}
	for _, scope := range scopes {
		f := newFixture(t, partitioned+`CREATE TABLE twin (LIKE t INCLUDING ALL); CREATE PUBLICATION theirs FOR `+scope)
		f.reopen(func(o *source.Options) { o.Publication = "theirs" })
		f.attach()
		f.followed = f.followed[:1]
		f.exec(`INSERT INTO twin VALUES (2); INSERT INTO t VALUES (3)`)
		require.Equal(t, []string{"insert t () (3,NULL)"}, f.drain().events)
	}
}

func TestOnlyTheLakesOwnSlotIsReplacedOrDropped(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (id int PRIMARY KEY)`)
	name := fmt.Sprintf("custom%d", serial.Add(1))
	f.reopen(func(o *source.Options) { o.Slot = name })
	f.exec(`SELECT pg_create_logical_replication_slot('` + name + `', 'pgoutput')`)
	theirs := f.confirmed()
	f.publish()
	_, err := f.Attach(f.ctx)
	require.ErrorContains(t, err, "not known to be this lake's")
	require.Equal(t, "0", f.value(`SELECT count(*) FROM pg_publication`))
	_, err = f.Detach(f.ctx)
	require.True(t, problem.Is(err))
	require.Equal(t, theirs, f.confirmed())

	f.exec(`SELECT pg_drop_replication_slot('` + name + `')`)
	f.attach()
	f.reopen(func(*source.Options) {})
	f.attach()
	f.exec(`DROP PUBLICATION ` + f.options.Publication)
	f.reopen(func(o *source.Options) { o.OwnsSlot = true })
	_, err = f.Detach(f.ctx)
	require.NoError(t, err)
	require.Empty(t, f.confirmed())
}

func TestAttachAt(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (id int PRIMARY KEY)`)
	f.attach()
	old := f.position
	f.exec(`INSERT INTO t VALUES (1)`)
	var err error
	f.position, err = f.AttachAt(f.ctx, "")
	require.NoError(t, err)
	f.exec(`INSERT INTO t VALUES (2)`)
	at, err := f.AttachAt(f.ctx, source.Position(strings.ToLower(string(f.position))))
	require.NoError(t, err)
	require.Equal(t, f.position, at)
	_, err = f.AttachAt(f.ctx, old)
	require.True(t, problem.Is(err))
	_, err = f.AttachAt(f.ctx, "yesterday")
	require.True(t, problem.IsUsage(err))
	require.Equal(t, []string{"insert t () (2)"}, f.drain().events)
}

func TestGrants(t *testing.T) {
	f := newFixture(t, `CREATE TABLE open (a int); CREATE TABLE part (a int, b int, c int); CREATE TABLE closed (a int);
		CREATE SCHEMA hidden; CREATE TABLE hidden.t (a int); GRANT SELECT ON open, hidden.t TO PUBLIC`)
	f.reopen(func(o *source.Options) { o.Schemas = []string{"public", "hidden"} })
	base, heir, aloof := f.asNewUser(""), f.asNewUser(""), f.asNewUser("NOINHERIT")
	f.exec(fmt.Sprintf(`GRANT SELECT (c) ON part TO %s; GRANT SELECT (a) ON part TO %s; GRANT %[1]s TO %[2]s, %[3]s`, base, heir, aloof))
	all := manifest.Access{Columns: manifest.ColumnSet{All: true}}
	got, err := f.Grants(f.ctx, []string{heir, aloof})
	require.NoError(t, err)
	require.Equal(t, map[string]manifest.Role{
		heir:  {Tables: map[string]manifest.Access{"public.open": all, "public.part": {Columns: manifest.ColumnSet{Names: []string{"a", "c"}}}}},
		aloof: {Tables: map[string]manifest.Access{"public.open": all}},
	}, got)
	got, err = f.Grants(f.ctx, nil)
	require.NoError(t, err)
	require.Len(t, got["postgres"].Tables, 4)
	require.NotContains(t, got, "pg_monitor")
	_, err = f.Grants(f.ctx, []string{"nobody"})
	require.True(t, problem.Is(err))
}
