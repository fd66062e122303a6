package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/testserver"
	"github.com/lakefeed/lakefeed/manifest"
)

// requireRefusal requires init to fail with the cause and a way out, and to leave nothing in the source.
func requireRefusal(l *lake, code int, words ...string) {
	l.t.Helper()
	var before []string
	if l.src.kind == postgres {
		before = l.src.replicationObjects()
	}
	require.NotContains(l.t, l.exits(code, "init", append(words, "Try:")...), password)
	require.Empty(l.t, l.keys("/data/"))
	if l.src.kind == postgres {
		require.Equal(l.t, before, l.src.replicationObjects())
	}
}

func TestAWrongAddressOrPasswordIsRefused(t *testing.T) {
	forBothKinds(t, func(t *testing.T, src *source) {
		l := newLake(src.createShop())
		_, url := src.createUser("cdc")
		requireRefusal(l.connectTo(strings.Replace(url, password, password+"-wrong", 1)), 1, "password")
		requireRefusal(l.connectTo(strings.Replace(src.url, "/"+src.database, "/no_such_database", 1)), 1, "no_such_database")
		requireRefusal(l.connectTo(strings.Replace(url, src.server.Addr(), "127.0.0.1:port", 1)), 2, "url")

		proxy, _ := src.proxy()
		proxy.SetDown(true)
		requireRefusal(l.connectTo(strings.Replace(url, src.server.Addr(), proxy.Addr(), 1)), 1, "127.0.0.1")
	})
}

func TestAMistakeInTheFileNamesItsLine(t *testing.T) {
	t.Parallel()
	l := newLake(newPostgres(t).createShop())
	path := filepath.Join(l.dir, "lakefeed.yml")
	good := readText(t, path)
	for mistake, word := range map[string]string{
		"tabels: {exclude: [public.cards]}":                              "tabels",
		"tables: {exclued: [public.cards]}":                              "exclued",
		"tables: {tags: {pii: [public.cards]}, policy: {pii: exklude}}":  "exklude",
		"tables: {tags: {pii: [public.cards]}, policy: {piii: exclude}}": "piii",
		"tables: {exclude: ['public.[cards']}":                           "public.[cards",
		"tables: {exclude: ['${UNSET_TABLE}']}":                          "UNSET_TABLE",
		"tables: {columns: {public.cards: {number: hash}}}":              "hash_key",
	} {
		require.NoError(t, os.WriteFile(path, []byte("# first line\n"+mistake+"\n"+good), 0o644))
		l.exits(2, "init", "lakefeed.yml:2", word)
	}
	l.exits(2, "init --config other.yml", "other.yml")
	l.exits(2, "init --no-such-flag", "no-such-flag")
	l.exits(2, "innit", "innit")
	require.Empty(t, l.src.replicationObjects())
	require.Empty(t, l.keys(""))
}

func TestWhatTheSourceContradictsIsRefused(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ sql, tables, word string }{
		"a rule for no column":     {"", "{columns: {public.cards: {nubmer: exclude}}}", "nubmer"},
		"an excluded key":          {"", "{columns: {public.cards: {id: exclude}}}", "key"},
		"two tables of one name":   {`CREATE TABLE "Cards" (id int PRIMARY KEY);`, "{}", "Cards"},
		"two columns of one name":  {`ALTER TABLE cards ADD "Number" int;`, "{}", "Number"},
		"one partition of a table": {"CREATE TABLE log (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE log_1 PARTITION OF log DEFAULT;", "{exclude: [public.log_1]}", "log_1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			src := newPostgres(t).createShop()
			src.run(c.sql)
			requireRefusal(newLake(src).onAWS().configure("tables: %s", c.tables), nonZero, c.word)
		})
	}
}

func TestAPlaceThatIsNotOursIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ key, content, word string }{
		"a foreign manifest": {manifest.Key, `{"version": 1, "tables": {}}`, manifest.Key},
		"no JSON":            {manifest.Key, `tables: []`, manifest.Key},
		"a newer manifest":   {manifest.Key, `{"format": "lakefeed", "version": 99}`, "version"},
		"a table's folder":   {"public.orders/current/theirs.parquet", "theirs", "public.orders"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLake(newPostgres(t).createShop())
			l.put(c.key, c.content)
			requireRefusal(l, 1, c.word)
			l.exits(1, "start --once", c.word)
			l.spawn("teardown", "--purge", "--yes").wait()
			require.Equal(t, c.content, string(must(l.get(c.key))(t)))
		})
	}
}

func TestAMissingBucketIsRefused(t *testing.T) {
	t.Parallel()
	l := newLake(newPostgres(t).createShop()).onAWS().configure("storage: {bucket: no-such-bucket}")
	requireRefusal(l, 1, "no-such-bucket")
	l.exits(1, "preflight", "no-such-bucket")
}

func TestASecondInitIsRefused(t *testing.T) {
	t.Parallel()
	l := initShop(newPostgres(t))
	objects := l.src.replicationObjects()
	l.exits(1, "init", "teardown", "Try:")
	l.exits(1, "snapshot", "Try:")
	require.Equal(t, objects, l.src.replicationObjects())
	l.src.changeShop()
	l.expectTable("orders", unread).sync()
}

func TestPostgresSettingsThatPreventStreamingAreNamed(t *testing.T) {
	t.Parallel()
	src := ownPostgres(t, map[string]string{"wal_level": "replica", "max_replication_slots": "1"}).createShop()
	l := newLake(src)
	requireRefusal(l, 1, "wal_level", "logical")
	l.exits(1, "preflight", "wal_level", "rds.logical_replication")

	server := src.server.(*testserver.Postgres)
	server.Settings["wal_level"] = "logical"
	require.NoError(t, server.Stop())
	require.NoError(t, server.Start())
	src.run("SELECT pg_create_physical_replication_slot('theirs');")
	requireRefusal(l, 1, "max_replication_slots")
	l.exits(1, "preflight", "1 of 1 used")
}

func TestATableThatTheUserDoesNotOwnIsLeftOut(t *testing.T) {
	t.Parallel()
	src := newPostgres(t).createShop()
	user, url := src.createUser("cdc")
	src.runf(`ALTER ROLE %[1]s REPLICATION; GRANT CREATE ON DATABASE %[2]s TO %[1]s; GRANT SELECT ON ALL TABLES IN SCHEMA public TO %[1]s;
		ALTER TABLE customers OWNER TO %[1]s; ALTER TABLE cards OWNER TO %[1]s;`, user, src.database)
	l := newLake(src).connectTo(url).expectTable("orders", excluded)
	l.exits(0, "init", "public.orders", "own", "Try:")
	l.requireExact()
	require.Equal(t, []string{"public.cards", "public.customers"}, src.publishedTables())
}

func TestMySQLSettingsThatPreventStreamingAreNamed(t *testing.T) {
	t.Parallel()
	src := ownMySQL(t, testserver.MySQLOptions{Args: []string{"--binlog-format=STATEMENT"}}).createShop()
	l := newLake(src)
	requireRefusal(l, 1, "binlog_format", "ROW", "RDS")

	server := src.server.(*testserver.MySQL)
	server.Args = append(server.Args, "--binlog-format=ROW", "--skip-log-bin")
	require.NoError(t, server.Stop())
	require.NoError(t, server.Start())
	requireRefusal(l, 1, "bin", "RDS")
	l.run("snapshot")
	l.requireExact()
}

func TestAMissingMySQLPrivilegeIsNamed(t *testing.T) {
	t.Parallel()
	src := newMySQL(t).createShop()
	user, url := src.createUser("cdc")
	src.runf("GRANT SELECT, LOCK TABLES ON %s.* TO %s;", src.database, user)
	l := newLake(src).connectTo(url)
	requireRefusal(l, 1, "GRANT", "REPLICATION")
	l.exits(1, "preflight", "GRANT", "REPLICATION")
}

func TestAnUnknownCharacterSetIsNeverGuessedAt(t *testing.T) {
	t.Parallel()
	src := newMySQL(t).createShop()
	src.run("CREATE TABLE old (id int PRIMARY KEY, name varchar(9) CHARACTER SET keybcs2); INSERT INTO old VALUES (1, 'žluť');")
	l := newLake(src)
	l.run("init")
	// Converting it is as right as leaving it out.
	if old := l.entry("old"); old.Status != manifest.Active {
		require.Contains(t, old.Reason, "keybcs2")
		require.Contains(t, old.Try, "utf8mb4")
		l.expectTable("old", inactive)
	}
	src.run("INSERT INTO old VALUES (2, 'čeří');")
	l.sync()
}
