package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/e2e/oracle"
)

// newChain has tables a, b and c, of which each deletes its rows with those of the one before.
func newChain(t *testing.T) *source {
	t.Parallel()
	src := newMySQL(t)
	src.runf(`CREATE TABLE a (id int PRIMARY KEY);
		CREATE TABLE b (id int PRIMARY KEY, a int, day date, FOREIGN KEY (a) REFERENCES a (id) ON DELETE CASCADE ON UPDATE CASCADE);
		CREATE TABLE c (id int PRIMARY KEY, b int, FOREIGN KEY (b) REFERENCES b (id) ON DELETE CASCADE ON UPDATE CASCADE);
		INSERT INTO a SELECT g FROM %s; INSERT INTO b SELECT id, id, NULL FROM a; INSERT INTO c SELECT id, id FROM a;`, src.series(20))
	return src
}

func TestACascadePassesThroughATableThatTheSameTransactionInvalidates(t *testing.T) {
	src := newChain(t)
	l := newLake(src)
	l.run("init")
	src.run(`SET sql_mode = ''; BEGIN; UPDATE b SET day = '2020-00-15' WHERE id = 1; DELETE FROM a WHERE id = 1; COMMIT;`)
	l.expectTable("b", inactive).sync()
}

func TestACascadePassesThroughATableThatIsAboutToBeLoaded(t *testing.T) {
	src := newChain(t)
	l := newLake(src).configure("tables: {exclude: [%s]}", src.table("b"))
	l.run("init")
	src.run("DELETE FROM a WHERE id = 1;")
	l.configure("tables: null").sync()
}

func TestACascadePassesThroughAnExcludedColumn(t *testing.T) {
	src := newChain(t)
	l := newLake(src).configure("tables: {columns: {%s: {a: exclude}}}", src.table("b")).expectColumn("b", "a", excluded)
	l.run("init")
	src.run(`DELETE FROM a WHERE id = 1; SET sql_mode = ''; UPDATE b SET day = '2020-00-15' WHERE id = 2;`)
	l.expectTable("b", inactive).sync()
}

func TestACascadeSurvivesANewColumn(t *testing.T) {
	src := newChain(t)
	l := newLake(src)
	l.run("init")
	src.run(`DELETE FROM a WHERE id = 1; UPDATE a SET id = 30 WHERE id = 2; DELETE FROM b WHERE id = 3;
		ALTER TABLE b ADD COLUMN n int DEFAULT 5 FIRST; DELETE FROM a WHERE id = 4; DELETE FROM b WHERE id = 5;
		ALTER TABLE c ADD COLUMN n int DEFAULT 5 FIRST; DELETE FROM a WHERE id = 30;`)
	l.sync()
}

func TestCascadesByTextReloadOnlyWhereTheCollationMatters(t *testing.T) {
	t.Parallel()
	for spelling, outcome := range map[string]string{"'resume'": "loaded", "'RESUME'": "reloaded", "'résumé'": "reloaded"} {
		t.Run(spelling, func(t *testing.T) {
			t.Parallel()
			src := newMySQL(t)
			src.runf(`CREATE TABLE a (id char(36) PRIMARY KEY);
				CREATE TABLE b (id varchar(9) PRIMARY KEY, a char(36), FOREIGN KEY (a) REFERENCES a (id) ON DELETE CASCADE ON UPDATE CASCADE);
				CREATE TABLE c (id int PRIMARY KEY, b varchar(9), FOREIGN KEY (b) REFERENCES b (id) ON DELETE SET NULL);
				INSERT INTO a VALUES ('resume'), ('Moved'), ('kept');
				INSERT INTO b VALUES ('x', %s), ('y', 'Moved'), ('z', 'KEPT'), ('w', NULL); INSERT INTO c VALUES (1, 'x'), (2, 'y');`, spelling)
			l := newLake(src)
			l.run("init")
			src.run("DELETE FROM a WHERE id = 'resume'; UPDATE a SET id = 'there' WHERE id = 'moved';")
			l.sync()
			require.Equal(t, []string{"loaded", outcome, outcome}, l.loadOutcomes())
		})
	}
}

// randomFamilyChanges deletes, moves and adds rows all over the family. IGNORE passes over what a key forbids.
func randomFamilyChanges(random *rand.Rand, n int) string {
	var script strings.Builder
	for range n {
		id, other, third := 1+random.IntN(12), 1+random.IntN(12), 1+random.IntN(12)
		table := []string{"a", "b", "c", "tree", "leaf"}[random.IntN(5)]
		switch random.IntN(12) {
		case 0:
			fmt.Fprintf(&script, "DELETE FROM %s WHERE id = %d;\n", table, id)
		case 1:
			fmt.Fprintf(&script, "UPDATE IGNORE %s SET id = %d WHERE id = %d;\n", table, other, id)
		case 2:
			fmt.Fprintf(&script, "UPDATE IGNORE %s SET up = %d WHERE id = %d;\n", table, other, id)
		default:
			fmt.Fprintf(&script, "INSERT IGNORE INTO %s VALUES (%d, %d, NULLIF(%d, 1));\n", table, id, other, third)
		}
	}
	return script.String()
}

// createFamily has a chain, a diamond and a self-reference.
func createFamily(src *source) {
	const both = "ON DELETE CASCADE ON UPDATE CASCADE"
	src.runf(`CREATE TABLE a (id int PRIMARY KEY, up int, side int);
		CREATE TABLE b (id int PRIMARY KEY, up int, side int, FOREIGN KEY (up) REFERENCES a (id) %[1]s);
		CREATE TABLE c (id int PRIMARY KEY, up int, side int, FOREIGN KEY (up) REFERENCES b (id) %[1]s,
			FOREIGN KEY (side) REFERENCES a (id) ON DELETE SET NULL ON UPDATE SET NULL);
		CREATE TABLE tree (id int PRIMARY KEY, up int, side int, FOREIGN KEY (up) REFERENCES b (id) %[1]s,
			FOREIGN KEY (side) REFERENCES tree (id) ON DELETE CASCADE);
		CREATE TABLE leaf (id int PRIMARY KEY, up int, side int, FOREIGN KEY (up) REFERENCES tree (id) %[1]s,
			FOREIGN KEY (side) REFERENCES c (id) ON DELETE SET NULL ON UPDATE CASCADE);`, both)
}

func TestRandomCascadesCostNoReloadAndReachTheFeed(t *testing.T) {
	t.Parallel()
	src, random := newMySQL(t), newRandom(t)
	createFamily(src)
	l := newLake(src).configure("changes: {enabled: true}")
	l.run("init")
	for range 5 {
		src.run(randomFamilyChanges(random, 400))
		l.sync()
	}
	require.NotContains(t, l.loadOutcomes(), "reloaded")
	for _, table := range []string{"a", "b", "c", "tree", "leaf"} {
		require.NoError(t, oracle.Diff(l.rows(table), l.replay(table, l.feed(table))), table)
	}
}

func TestRandomCascadesStayExactUnderARunningWriter(t *testing.T) {
	t.Parallel()
	src, random := newMySQL(t), newRandom(t)
	createFamily(src)
	l := newLake(src)
	l.run("init")
	writer := l.start()
	for _, table := range []string{"b", "tree", "c"} {
		resync := l.spawn("resync", src.table(table))
		for range 10 {
			src.run(randomFamilyChanges(random, 150))
		}
		resync.requireExit(0)
		l.awaitExact()
	}
	writer.stop()
}

func TestRandomCascadesStayExactThroughReloads(t *testing.T) {
	t.Parallel()
	src, random := newMySQL(t), newRandom(t)
	createFamily(src)
	l := newLake(src)
	l.run("init")
	for _, table := range []string{"b", "tree", "c", "leaf"} {
		src.run(randomFamilyChanges(random, 300))
		src.runf("ALTER TABLE %s MODIFY side int AFTER id;", table)
		src.run(randomFamilyChanges(random, 300))
		l.sync()
	}
}
