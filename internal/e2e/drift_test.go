package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/testserver"
	"github.com/lakefeed/lakefeed/manifest"
)

func TestAWidenedColumnDoesNotHideLaterDrift(t *testing.T) {
	t.Parallel()
	// A two-dimensional array makes its column a string.
	for name, tags := range map[string]string{"plain": "{a}", "misfit": "{{a}}"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			src := newPostgres(t)
			src.runf(`CREATE TABLE events (id int PRIMARY KEY, tags varchar(10)[], label varchar(10)) PARTITION BY RANGE (id);
				CREATE TABLE early PARTITION OF events FOR VALUES FROM (0) TO (10); INSERT INTO events VALUES (1, '%s');`, tags)
			l := newLake(src)
			if name == "misfit" {
				l.expectColumn("events", "tags", asString)
			}
			l.run("init")
			src.run(`ALTER TABLE events ALTER label TYPE varchar(20), ALTER tags TYPE varchar[];
				CREATE TABLE late PARTITION OF events FOR VALUES FROM (10) TO (20); INSERT INTO events VALUES (11);`)
			l.sync()
			widened := l.manifest().Schemas["public.events"].Columns[2].PGType
			src.run("DROP TABLE late;")
			l.sync()
			require.Equal(t, "character varying(20)", widened)
		})
	}
}

func TestATableThatLosesItsKeyIsUnpublishedOnceItsLockIsFree(t *testing.T) {
	t.Parallel()
	src := ownPostgres(t, map[string]string{"max_prepared_transactions": "1"}).createItems("items", 10)
	l := newLake(src).configure("flush: {interval_sec: 3600}")
	l.run("init")
	writer := l.start()
	src.run("UPDATE items SET n = 1;")
	l.awaitExact()

	// This is the lock of an index that is built concurrently.
	src.run("ALTER TABLE items DROP CONSTRAINT items_pkey; BEGIN; LOCK items IN SHARE UPDATE EXCLUSIVE MODE; PREPARE TRANSACTION 'index';")
	l.await(writer.hasPrinted("a table is left out"))
	src.run("COMMIT PREPARED 'index';")
	l.await(func() error {
		return expect(!slices.Contains(src.publishedTables(), "public.items"), "it is still published")
	})
	src.run("UPDATE items SET n = 2;")
	writer.stop()
}

func TestAnAddressThatMovesToAnotherClusterChangesNeitherItNorTheLake(t *testing.T) {
	t.Parallel()
	src := newPostgres(t).createShop()
	server := own(testserver.StartPostgres(testserver.PostgresOptions{}))(t)
	require.NoError(t, server.Exec("postgres", "CREATE DATABASE "+src.database))
	other := openSource(t, server, strings.Replace(src.url, src.server.Addr(), server.Addr(), 1)).createItems("strangers", 1)
	proxy, address := src.proxy()
	l := newLake(src).connectTo(strings.Replace(address, proxy.Addr(), proxy.Addr()+","+server.Addr(), 1)).configure("flush: {interval_sec: 3600}")
	l.run("init")
	writer := l.start()
	src.run("UPDATE orders SET total = total + 1;") // a second transaction could miss the hour's commit
	l.awaitExact()

	proxy.SetDown(true)
	writer.requireExit(1)
	require.NoError(t, writer.hasPrinted("other_server")())
	require.Empty(t, other.replicationObjects())
	l.requireExact()
}

func TestScratchTablesHastenOneCommitAnInterval(t *testing.T) {
	t.Parallel()
	src := newPostgres(t)
	l := newLake(src.createItems("items", 1)).configure("{flush: {interval_sec: 3600}, tables: {exclude: ['*.tmp_*']}}")
	l.run("init")
	writer := l.start()
	src.run("UPDATE items SET n = 1;")
	l.awaitExact()
	before := l.manifest().Commit
	for i := range 4 {
		src.createItems(fmt.Sprint("tmp_", i), 1)
		time.Sleep(2500 * time.Millisecond) // the source's tables are looked at every 2 seconds
	}
	l.await(func() error { return expect(l.manifest().Tables[src.table("tmp_0")] != nil, "no new table was seen") })
	require.Equal(t, before+1, l.manifest().Commit)
	writer.stop()
}

func TestAReloadThatFindsNoFreeSlotLeavesTheStreamAlone(t *testing.T) {
	t.Parallel()
	src := ownPostgres(t, map[string]string{"max_replication_slots": "2"}).createItems("rewritten", 10).createItems("items", 10)
	src.run("SELECT pg_create_physical_replication_slot('taken');")
	l := newLake(src)
	l.run("init")
	writer := l.start()
	src.run("ALTER TABLE rewritten ALTER n TYPE bigint;")
	l.await(writer.hasPrinted("trying again"))
	sender := func() []string {
		// The active table goes last, since a change to the other alone makes no commit.
		src.run("UPDATE rewritten SET n = n + 1;")
		reached := src.slotReached()
		src.run("UPDATE items SET n = n + 1;")
		l.await(reached)
		return src.texts("SELECT active_pid FROM pg_replication_slots WHERE active")
	}
	require.Equal(t, sender(), sender())
	require.Equal(t, manifest.Loading, l.entry("rewritten").Status)

	src.run("SELECT pg_drop_replication_slot('taken');")
	l.awaitExact()
	writer.stop()
}

func TestAnEnumLabelThatIsRenamedSoonAfterItsFirstUseIsFollowed(t *testing.T) {
	t.Parallel()
	src := newPostgres(t)
	src.run(`CREATE TYPE mood AS ENUM ('calm'); CREATE TYPE pair AS (n int, m mood);
		CREATE TABLE one (id int PRIMARY KEY, m mood); CREATE TABLE many (id int PRIMARY KEY, m mood[]);
		CREATE TABLE nested (id int PRIMARY KEY, m pair); CREATE TABLE other (id int PRIMARY KEY, m mood[], printed mood[]);
		CREATE TABLE printed (id int PRIMARY KEY, m mood[]); INSERT INTO printed VALUES (0, '{{calm}}'); INSERT INTO other VALUES (0, '{}', '{{calm}}');`)
	l := newLake(src).expectColumn("printed", "m", asString).expectColumn("other", "printed", asString)
	l.run("init")
	src.run(`ALTER TYPE mood ADD VALUE 'hapy'; ALTER TYPE mood ADD VALUE 'süß';
		INSERT INTO one VALUES (1, 'hapy'); INSERT INTO many VALUES (1, '{calm,NULL,hapy}'); INSERT INTO nested VALUES (1, '(1,hapy)');
		ALTER TYPE mood ADD VALUE '{a, "b"}'; INSERT INTO printed VALUES (1, '{{calm},{hapy}}');
		INSERT INTO other VALUES (1, '{calm,NULL,süß}', '[0:1][1:2]={{calm,NULL},{süß,"{a, \"b\"}"}}'), (2, '{}', '{}');
		ALTER TYPE mood RENAME VALUE 'hapy' TO 'happy';`)
	l.expectTable("other", unread).sync()
}
