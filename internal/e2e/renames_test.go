package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/manifest"
)

// renames are ways in which a MySQL table or column of plantSecrets gets another name.
var renames = map[string]string{
	"a change of name and type":  "ALTER TABLE people CHANGE notes remarks text;",
	"table and column at once":   "ALTER TABLE people RENAME TO members, RENAME COLUMN notes TO remarks;",
	"a column in other case":     "ALTER TABLE people RENAME COLUMN NOTES TO remarks; RENAME TABLE people TO members;",
	"a swap of columns":          "ALTER TABLE people RENAME COLUMN notes TO city, RENAME COLUMN city TO notes;",
	"a swap of tables":           "RENAME TABLE vault TO spare, logins TO vault, spare TO logins; INSERT INTO logins VALUES (7, 'SECRET');",
	"by way of another database": "CREATE DATABASE DB_away; RENAME TABLE vault TO DB_away.a; RENAME TABLE DB_away.a TO DB_away.b; RENAME TABLE DB_away.b TO safe;",
	"a column of a new table":    "CREATE TABLE fresh (id int PRIMARY KEY, email text); INSERT INTO fresh VALUES (1, 'SECRET'); ALTER TABLE fresh RENAME COLUMN email TO mail;",
	"a column, by an online tool": `CREATE TABLE _people_gho LIKE people; ALTER TABLE _people_gho RENAME COLUMN NOTES TO remarks;
		INSERT INTO _people_gho SELECT * FROM people; RENAME TABLE people TO _people_del, _people_gho TO people; DROP TABLE _people_del;`,
	"an online tool's copy": `CREATE TABLE _people_gho LIKE people; INSERT INTO _people_gho SELECT * FROM people;
		CREATE TABLE _vault_new LIKE vault; INSERT INTO _vault_new SELECT * FROM vault;`,
}

func TestNoRenameUncoversASecret(t *testing.T) {
	t.Parallel()
	for name, script := range renames {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			src := newMySQL(t)
			plantSecrets(src)
			lakes := []*lake{hideSecrets(newLake(src)), hideSecrets(newLake(src).configure("changes: {only: true}"))}
			for _, l := range lakes {
				l.run("init")
			}
			src.run(strings.NewReplacer("SECRET", secret, "DB_", src.database+"_").Replace("UPDATE people SET notes = 'SECRET7';" + script))
			for _, l := range lakes {
				l.run("start", "--once")
				l.run("resync", "--all")
				require.Empty(t, l.filesHolding(secret))
			}
		})
	}
}

func TestNoRenameBetweenSnapshotsUncoversASecret(t *testing.T) {
	forBothKinds(t, func(t *testing.T, src *source) {
		plantSecrets(src.createItems("safe", 1))
		l := hideSecrets(newLake(src))
		for _, script := range []string{
			"", "DROP TABLE safe;", "ALTER TABLE vault RENAME TO safe;", "ALTER TABLE people RENAME COLUMN notes TO remarks;",
			"ALTER TABLE people RENAME TO members; ALTER TABLE members RENAME COLUMN remarks TO comments;", "",
		} {
			src.run(script)
			l.run("snapshot")
			require.Empty(t, l.filesHolding(secret), "after: %s", script)
		}
	})
}

func TestATableOrColumnThatTakesAnothersNameBetweenSnapshotsUncoversNoSecret(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"over a published table":    "DROP TABLE items; RENAME TABLE vault TO items;",
		"and gets a column":         "DROP TABLE items; RENAME TABLE vault TO items; ALTER TABLE items ADD n int;",
		"with the same columns":     "DO sleep(1); DROP TABLE twin; RENAME TABLE vault TO twin;",
		"a swap":                    "RENAME TABLE vault TO spare, items TO vault, spare TO items;",
		"and is made again":         "RENAME TABLE vault TO archive; CREATE TABLE vault (id int PRIMARY KEY, other int);",
		"a table with column rules": "DROP TABLE items; RENAME TABLE people TO items;",
		"over a published column":   "ALTER TABLE people DROP country; ALTER TABLE people RENAME COLUMN notes TO country;",
		"a swap of columns":         "ALTER TABLE people RENAME COLUMN notes TO age, RENAME COLUMN age TO notes;",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			src := newMySQL(t).createItems("items", 1)
			plantSecrets(src)
			src.run("CREATE TABLE twin LIKE vault; ALTER TABLE people ADD country varchar(40), ADD age int;")
			l := hideSecrets(newLake(src))
			for _, script := range []string{"", script, ""} {
				src.run(script)
				l.run("snapshot")
				require.Empty(t, l.filesHolding(secret))
			}
		})
	}
}

func TestOrdinaryDDLBetweenSnapshotsHidesNothingMore(t *testing.T) {
	t.Parallel()
	src := newMySQL(t).createItems("items", 1)
	plantSecrets(src)
	src.run("DO sleep(1); CREATE TABLE twin LIKE vault;")
	l := hideSecrets(newLake(src))
	for _, script := range []string{
		"", "DO sleep(1); ALTER TABLE vault FORCE; DO sleep(1); ALTER TABLE twin FORCE;",
		"DROP TABLE vault; ALTER TABLE items ADD extra int; ALTER TABLE people DROP notes;",
	} {
		src.run(script)
		l.run("snapshot")
	}
	for table, columns := range map[string]int{"items": 4, "twin": 2, "people": 2} {
		require.Equal(t, manifest.Active, l.entry(table).Status, table)
		require.Len(t, l.rows(table).Columns, columns, table)
	}
}

func TestAPurgeReachesDataUnderItsFormerNames(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ script, rules string }{
		"a table":          {"ALTER TABLE cards RENAME TO wallet;", "exclude: ['*.wallet']"},
		"a table's column": {"ALTER TABLE cards RENAME TO wallet;", "columns: {'*.wallet': {pan: hash}}"},
		"a column":         {"ALTER TABLE cards RENAME COLUMN pan TO number;", "columns: {'*.cards': {number: exclude}}"},
		"both":             {"ALTER TABLE cards RENAME TO wallet; ALTER TABLE wallet RENAME COLUMN pan TO number;", "columns: {'*.wallet': {number: exclude}}"},
	} {
		for _, seen := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, seen before: %v", name, seen), func(t *testing.T) {
				forBothKinds(t, func(t *testing.T, src *source) {
					src.createItems("items", 1).createCards()
					l, unwarned := newLake(src), newLake(src)
					l.run("init")
					unwarned.run("init")
					if src.run(c.script); seen {
						l.run("start", "--once")
						unwarned.run("start", "--once")
					}
					for range 2 {
						l.withRules(c.rules).exits(1, "start --once", "--purge-excluded")
					}
					for _, l := range []*lake{l, unwarned.withRules(c.rules)} {
						l.run("start", "--once", "--purge-excluded")
						require.Empty(t, l.filesHolding(secret))
						l.run("start", "--once")
					}
				})
			})
		}
	}
}

func TestAPurgeReachesEveryFormerNameOfADroppedTable(t *testing.T) {
	forBothKinds(t, func(t *testing.T, src *source) {
		src.runf("CREATE TABLE a (id int PRIMARY KEY, pan text); INSERT INTO a VALUES (1, '%s');", secret)
		l := newLake(src)
		l.catchUpAfterEach("", "ALTER TABLE a RENAME TO b;", "ALTER TABLE b RENAME TO c;", "DROP TABLE c;", "CREATE TABLE c (id int PRIMARY KEY);")
		l.withRules("exclude: ['*.c']").run("start", "--once", "--purge-excluded")
		require.Empty(t, l.filesHolding(secret))
	})
}

func TestATableThatComesBackUnderAHiddenNameStaysHidden(t *testing.T) {
	t.Parallel()
	src := newPostgres(t).createItems("loaded", 1)
	l := newLake(src).withRules("exclude: ['*.cards']")
	l.catchUpAfterEach(
		"", "CREATE SCHEMA away; ALTER TABLE loaded SET SCHEMA away;",
		"ALTER TABLE away.loaded RENAME TO cards; ALTER TABLE away.cards SET SCHEMA public; UPDATE cards SET label = '"+secret+"';",
		"ALTER TABLE cards RENAME TO wallet;",
	)
	require.Empty(t, l.filesHolding(secret))
}

func TestTheEarlierRulesStartAgainAfterARefusal(t *testing.T) {
	forBothKinds(t, func(t *testing.T, src *source) {
		l := newLake(src.createItems("items", 1)).withRules("exclude: ['*.old_*']")
		l.run("init")
		src.run("ALTER TABLE items RENAME TO old_items;")
		l.withRules("exclude: ['*.old_*', '*.other']").exits(1, "start --once", "restore the configuration")
		l.withRules("exclude: ['*.old_*']").configure("changes: {enabled: true}").run("start", "--once")
		require.Len(t, l.rows("items").Rows, 1)
	})
}

func TestARunningWriterPurgesNothingForALaterRename(t *testing.T) {
	forBothKinds(t, func(t *testing.T, src *source) {
		l := newLake(src.createItems("items", 3)).withRules("exclude: ['*_bak']")
		l.run("init")
		writer := l.start("--purge-excluded")
		src.run("DELETE FROM items WHERE id = 1;")
		l.awaitExact()
		src.run("ALTER TABLE items RENAME TO items_bak;")
		l.expectTable("items_bak", excluded)
		src.createItems("later", 1)
		l.awaitExact()
		writer.stop()
		require.Len(t, l.rows("items").Rows, 2)

		src.createItems("items", 1)
		l.sync()
	})
}

func TestAPurgeSparesAColumnThatHasAHiddenOnesFormerName(t *testing.T) {
	forBothKinds(t, func(t *testing.T, src *source) {
		src.run("CREATE TABLE cards (id int PRIMARY KEY, pan text); INSERT INTO cards VALUES (1, 'a');")
		l := newLake(src)
		l.run("init")
		src.run("ALTER TABLE cards RENAME COLUMN pan TO number; ALTER TABLE cards ADD pan text;")
		l.run("start", "--once")
		l.withRules("columns: {'*.cards': {number: exclude}}").run("start", "--once", "--purge-excluded")
		require.Empty(t, l.newObjects("/data/", func() { l.run("start", "--once", "--purge-excluded") }))
		require.Len(t, l.rows("cards").Columns, 2)
	})
}

func TestARenameIntoARuleDoesNotStopTheNextRun(t *testing.T) {
	forBothKinds(t, func(t *testing.T, src *source) {
		src.run("CREATE TABLE people (id int PRIMARY KEY, email text, contact text); INSERT INTO people VALUES (1, 'a', 'b');")
		l := newLake(src).withRules("columns: {'*.people': {'*email': hash}}").expectColumn("people", "email", hashed)
		l.run("init")
		src.run("ALTER TABLE people RENAME COLUMN contact TO other_email;")
		l.expectColumn("people", "other_email", hashed).sync()
		l.sync()
	})
}

func TestAPurgedTableIsNotTakenForAHiddenOneThatIsGone(t *testing.T) {
	t.Parallel()
	src := newMySQL(t).createItems("items", 1)
	src.run("CREATE TABLE vault (code int PRIMARY KEY);")
	l := newLake(src).configure("tables: {exclude: ['*.vault']}")
	l.run("snapshot")
	src.run("DROP TABLE vault;")
	l.configure("tables: {columns: {'*.items': {label: exclude}}}").run("snapshot", "--purge-excluded")
	require.Equal(t, manifest.Active, l.entry("items").Status)
}

func TestARenameDuringTheFirstLoadUncoversNoSecret(t *testing.T) {
	t.Parallel()
	src := newPostgres(t)
	plantSecrets(src)
	l := hideSecrets(newLake(src))
	l.run("init")
	src.runf("CREATE TABLE fresh (id int PRIMARY KEY, email text); INSERT INTO fresh VALUES (1, '%s');", secret)
	// The lock keeps the table from being published and read.
	locking := must(src.Begin())(t)
	must(locking.Exec("ALTER TABLE fresh RENAME COLUMN email TO mail"))(t)
	writer := l.start()
	l.await(func() error { return expect(l.manifest().Tables["public.fresh"] != nil, "the table has not been seen") })
	require.NoError(t, locking.Commit())
	l.expectColumn("fresh", "mail", hashed).awaitExact()
	writer.stop()
	require.Empty(t, l.filesHolding(secret))
}

func TestRenamesInOtherDatabasesLeaveNoTrace(t *testing.T) {
	t.Parallel()
	src, other := newMySQL(t).createItems("items", 1), newMySQL(t).createItems("items", 1)
	l := newLake(src)
	l.run("init")
	other.run("RENAME TABLE items TO things;")
	l.sync()
	require.Equal(t, []string{src.table("items")}, l.manifest().TableNames())
}

func TestAFeedWithoutASnapshotMissesNoChangeAfterDDL(t *testing.T) {
	t.Parallel()
	src := newMySQL(t).createItems("items", 1)
	l := newLake(src).configure("changes: {only: true}")
	l.run("init")
	src.run(`UPDATE items SET n = 1; ALTER TABLE items MODIFY n bigint; UPDATE items SET n = 2; DELETE FROM items;`)
	l.run("start", "--once")
	require.Equal(t, "ulud", operations(l.feed("items")))

	writer := l.start()
	src.addItems("items", 0, 1)
	l.await(func() error { return expect(operations(l.feed("items")) == "uludi", "the writer has not caught up") })
	src.createItems("fresh", 2)
	l.await(func() error {
		entry := l.manifest().Tables[src.table("fresh")]
		return expect(entry != nil && entry.Feed != nil, "the new table has no feed")
	})
	writer.stop()
	l.run("start", "--once")
	// The catalog can show a table before the log has its CREATE, which then makes a second load row.
	require.Regexp(t, "^l(ii|lii|iil)$", operations(l.feed("fresh")))
}
