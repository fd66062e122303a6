package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/manifest"
)

// cardRules are the ways to keep the column pan of the table cards out of a lake.
var cardRules = map[string]string{
	"an excluded table":  "exclude: ['*.cards']",
	"an excluded tag":    "tags: {pii: ['*.cards']}, policy: {pii: exclude}",
	"an excluded column": "columns: {'*.cards': {pan: exclude}}",
	"a hashed column":    "columns: {'*.cards': {pan: hash}}",
}

func forCardRules(t *testing.T, test func(t *testing.T, rules string)) {
	t.Parallel()
	for name, rules := range cardRules {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, rules)
		})
	}
}

func (l *lake) withRules(rules string) *lake {
	return l.configure("tables: {%s, hash_key: %s}", rules, hashKey)
}

func (s *source) createCards() *source {
	s.runf("CREATE TABLE cards (id int PRIMARY KEY, pan text); INSERT INTO cards VALUES (1, '%s');", secret)
	return s
}

func (s *source) createPartitionedCards() *source {
	s.runf(s.pick(
		`CREATE TABLE cards (id int PRIMARY KEY, pan text) PARTITION BY RANGE (id);
		CREATE TABLE early PARTITION OF cards FOR VALUES FROM (0) TO (10) PARTITION BY RANGE (id);
		CREATE TABLE first PARTITION OF early DEFAULT; CREATE TABLE late PARTITION OF cards FOR VALUES FROM (10) TO (20);`,
		`CREATE TABLE cards (id int PRIMARY KEY, pan text) PARTITION BY RANGE (id) (PARTITION early VALUES LESS THAN (10), PARTITION late VALUES LESS THAN (20));`,
	)+"INSERT INTO cards VALUES (1, '%[1]s'), (11, '%[1]s');", secret)
	return s.createItems("items", 1)
}

func TestADetachedPartitionStaysUnderItsTablesRules(t *testing.T) {
	forCardRules(t, func(t *testing.T, rules string) {
		src := newPostgres(t).createPartitionedCards()
		streamed, snapshots := newLake(src).withRules(rules), newLake(src).withRules(rules)
		for _, script := range []string{
			"", "ALTER TABLE cards RENAME pan TO number; ALTER TABLE cards ADD pan text; ALTER TABLE cards DETACH PARTITION early;",
			"ALTER TABLE early DETACH PARTITION first; CREATE SCHEMA away; ALTER TABLE late SET SCHEMA away; ALTER TABLE cards DETACH PARTITION away.late;",
			"DROP TABLE cards; ALTER TABLE away.late SET SCHEMA public;",
		} {
			src.run(script)
			streamed.run("start", "--once")
			snapshots.run("snapshot")
			require.Empty(t, append(streamed.filesHolding(secret), snapshots.filesHolding(secret)...), "after: %s", script)
		}
		require.Equal(t, "the source no longer has it", streamed.entry("cards").Reason)
		require.Equal(t, []string{"public.cards"}, streamed.entry("late").RowsFrom)
	})
}

func TestADetachedPartitionOfAPublishedTableIsPublished(t *testing.T) {
	t.Parallel()
	src := newPostgres(t).createPartitionedCards()
	l := newLake(src).withRules("exclude: ['*.items']").expectTable("items", excluded)
	writer := l.start()
	l.awaitExact()
	src.run("ALTER TABLE cards DETACH PARTITION late CONCURRENTLY;")
	l.awaitExact()
	require.Equal(t, int64(1), l.entry("late").RowCount)
	src.run("ALTER TABLE cards ATTACH PARTITION late FOR VALUES FROM (10) TO (20);")
	l.await(func() error { return expect(l.entry("cards").RowCount == 2, "the partition's row is not back") })
	writer.stop()
}

func TestAnExchangedPartitionStaysUnderItsTablesRules(t *testing.T) {
	forCardRules(t, func(t *testing.T, rules string) {
		src := newMySQL(t).createPartitionedCards()
		src.run("CREATE TABLE archive (id int PRIMARY KEY, pan text);")
		l := newLake(src).withRules(rules)
		l.run("init")
		src.run("ALTER TABLE cards EXCHANGE PARTITION early WITH TABLE archive;")
		l.catchUpAfterEach("", "", "DROP TABLE cards;", "")
		require.Empty(t, l.filesHolding(secret))
	})
}

func TestATableIsLeftOutWhileAHiddenOneIsAttachedToIt(t *testing.T) {
	t.Parallel()
	for name, rules := range cardRules {
		for origin, script := range map[string]string{
			"renamed":  "ALTER TABLE cards RENAME TO late; CREATE TABLE cards (id int PRIMARY KEY, pan text);",
			"detached": "ALTER TABLE cards DETACH PARTITION late;",
		} {
			t.Run(name+", "+origin, func(t *testing.T) {
				t.Parallel()
				src := newPostgres(t)
				if origin == "detached" {
					src.createPartitionedCards()
				} else {
					src.createCards()
				}
				src.run("CREATE TABLE archive (id int PRIMARY KEY, pan text) PARTITION BY RANGE (id);")
				l := newLake(src).withRules(rules)
				l.run("init")
				src.run(script + "ALTER TABLE archive ATTACH PARTITION late DEFAULT;")
				for range 2 {
					l.run("start", "--once")
					require.Equal(t, manifest.Excluded, l.entry("archive").Status)
					require.Contains(t, l.entry("archive").Reason, "rows of public.cards")
				}
				src.run("ALTER TABLE archive DETACH PARTITION late;")
				for range 2 {
					l.run("start", "--once")
					require.Equal(t, manifest.Active, l.entry("archive").Status)
				}
				require.Empty(t, l.filesHolding(secret))
			})
		}
	}
}

func TestATableWithAHiddenPartitionStaysOut(t *testing.T) {
	t.Parallel()
	const attach = "ALTER TABLE cards RENAME TO old; ALTER TABLE archive ATTACH PARTITION old DEFAULT;"
	const archive = "CREATE TABLE archive (id int PRIMARY KEY, pan text) PARTITION BY RANGE (id);"
	begin := func(t *testing.T) *lake {
		t.Parallel()
		return newLake(newPostgres(t).createCards())
	}
	t.Run("when its column is renamed", func(t *testing.T) {
		l := begin(t).withRules(cardRules["an excluded column"])
		l.catchUpAfterEach("", archive+attach, "ALTER TABLE archive RENAME pan TO number;", "")
		require.Empty(t, l.filesHolding(secret))
	})
	t.Run("of a feed without a snapshot", func(t *testing.T) {
		l := begin(t).withRules(cardRules["an excluded table"]).configure("changes: {only: true}")
		l.src.run(archive + "CREATE TABLE first PARTITION OF archive FOR VALUES FROM (100) TO (200);")
		l.run("init")
		writer := l.start()
		l.src.run("INSERT INTO archive VALUES (100, '');")
		l.await(func() error { return expect(l.entry("archive").Feed.RowCount == 1, "the insert has not come") })
		l.src.run("BEGIN;" + attach + "UPDATE archive SET id = id + 1; COMMIT;")
		l.await(writer.hasPrinted("a table is left out"))
		writer.stop()
		l.run("start", "--once")
		require.Empty(t, l.filesHolding(secret))
	})
	t.Run("on another server", func(t *testing.T) {
		l := begin(t).withRules(cardRules["an excluded table"])
		l.catchUpAfterEach("", archive+attach)
		l.run("teardown")
		restored := ownPostgres(t, nil)
		restored.runf(archive+"CREATE TABLE old PARTITION OF archive DEFAULT; INSERT INTO old VALUES (1, '%s');", secret)
		l.connectTo(restored.url).run("init")
		require.Equal(t, manifest.Excluded, l.entry("archive").Status)
		require.Empty(t, l.filesHolding(secret))
	})
	t.Run("and is purged under its former name", func(t *testing.T) {
		l := begin(t).withRules(cardRules["an excluded table"])
		l.src.runf(archive+"CREATE TABLE first PARTITION OF archive FOR VALUES FROM (100) TO (200); INSERT INTO archive VALUES (100, '%s');", published)
		l.catchUpAfterEach("", "ALTER TABLE archive RENAME TO store;", strings.Replace(attach, "archive", "store", 1))
		l.withRules("exclude: ['*.cards', '*.archive']").run("start", "--once", "--purge-excluded")
		require.Empty(t, l.filesHolding(published))
	})
}

func TestATableThatFailedForAPartitionIsLoadedOnceThatIsGone(t *testing.T) {
	t.Parallel()
	src := newPostgres(t).createPartitionedCards()
	l := newLake(src).withRules("exclude: ['*.tmp_*']")
	writer := l.start()
	l.awaitExact()
	src.run("CREATE TABLE tmp_rest PARTITION OF cards DEFAULT;")
	l.await(writer.hasPrinted("the policy singles out public.tmp_rest"))
	src.run("DROP TABLE tmp_rest; DELETE FROM cards WHERE id = 1;")
	l.awaitExact()
	writer.stop()
}

func TestAScrubbedPartitionHidesNoColumnOfTheTableThatItMovesTo(t *testing.T) {
	t.Parallel()
	src := newPostgres(t).createPartitionedCards()
	src.run("CREATE TABLE archive (id int PRIMARY KEY, archived date) PARTITION BY RANGE (id);")
	l := newLake(src).withRules("columns: {'public.*': {pan: exclude}}").expectColumn("cards", "pan", excluded)
	l.run("init")
	src.run("ALTER TABLE cards DETACH PARTITION late; ALTER TABLE late DROP pan, ADD archived date; ALTER TABLE archive ATTACH PARTITION late DEFAULT;")
	l.sync()
}

func TestAPurgeFollowsThePartitionsOfATable(t *testing.T) {
	t.Parallel()
	src := newPostgres(t).createPartitionedCards()
	src.runf("CREATE TABLE loaded (LIKE cards INCLUDING ALL); INSERT INTO loaded VALUES (21, '%s');", secret)
	l := newLake(src)
	l.run("init")
	src.run("ALTER TABLE cards ATTACH PARTITION loaded DEFAULT; ALTER TABLE cards DETACH PARTITION late;")
	l.run("start", "--once")
	l.withRules(cardRules["an excluded column"]).exits(1, "start --once", "public.cards", "public.late", "public.loaded")
	l.run("start", "--once", "--purge-excluded")
	require.Empty(t, l.filesHolding(secret))
}

func TestAPurgeSparesTheTableThatAHiddenOneWasDetachedFrom(t *testing.T) {
	t.Parallel()
	src := newPostgres(t).createPartitionedCards()
	l := newLake(src).withRules("exclude: ['*_old']")
	for _, script := range []string{"", "ALTER TABLE cards DETACH PARTITION late; ALTER TABLE late RENAME TO late_old;", "DROP TABLE cards;"} {
		src.run(script)
		l.run("start", "--once", "--purge-excluded")
	}
	require.Len(t, l.rows("cards").Rows, 1)
}

func TestATableThatIsPartitionedUnderItsOwnNameKeepsItsColumnRules(t *testing.T) {
	t.Parallel()
	src := newPostgres(t).createCards()
	l := newLake(src).withRules(cardRules["a hashed column"])
	l.run("init")
	src.run(`ALTER TABLE cards RENAME TO old; CREATE TABLE cards (id int PRIMARY KEY, pan text) PARTITION BY RANGE (id);
		ALTER TABLE cards ATTACH PARTITION old DEFAULT;`)
	l.expectColumn("cards", "pan", hashed).sync()
	require.Empty(t, l.filesHolding(secret))
}
