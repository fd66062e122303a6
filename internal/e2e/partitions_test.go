package e2e

import (
	"fmt"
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

func (l *lake) withRules(rules string) *lake {
	return l.configure("tables: {%s, hash_key: %s}", rules, hashKey)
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
	t.Parallel()
	for name, rules := range cardRules {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			src := newPostgres(t).createPartitionedCards()
			streamed, snapshots := newLake(src).withRules(rules), newLake(src).withRules(rules)
			for _, script := range []string{
				"", "ALTER TABLE cards RENAME pan TO number; ALTER TABLE cards DETACH PARTITION early;",
				"ALTER TABLE early DETACH PARTITION first; CREATE SCHEMA away; ALTER TABLE late SET SCHEMA away; ALTER TABLE cards DETACH PARTITION away.late;",
				"DROP TABLE cards; ALTER TABLE away.late SET SCHEMA public;",
			} {
				src.run(script)
				streamed.run("start", "--once")
				snapshots.run("snapshot")
				require.Empty(t, append(streamed.filesHolding(secret), snapshots.filesHolding(secret)...), "after: %s", script)
			}
			require.Equal(t, "the source no longer has it", streamed.entry("cards").Reason)
			require.Equal(t, []string{"public.cards"}, streamed.entry("late").OtherNames)
		})
	}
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
	t.Parallel()
	for name, rules := range cardRules {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			src := newMySQL(t).createPartitionedCards()
			src.run("CREATE TABLE archive (id int PRIMARY KEY, pan text);")
			l := newLake(src).withRules(rules)
			l.run("init")
			src.run("ALTER TABLE cards EXCHANGE PARTITION early WITH TABLE archive;")
			l.run("start", "--once")
			require.Empty(t, l.filesHolding(secret))
		})
	}
}

func TestAHiddenTableFailsTheTableThatItIsAttachedTo(t *testing.T) {
	t.Parallel()
	const attach = "CREATE TABLE %[1]s (id int PRIMARY KEY, pan text) PARTITION BY RANGE (id); ALTER TABLE %[1]s ATTACH PARTITION late DEFAULT;"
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
					src.runf("CREATE TABLE cards (id int PRIMARY KEY, pan text); INSERT INTO cards VALUES (1, '%s');", secret)
				}
				l := newLake(src).withRules(rules)
				l.run("init")
				src.run(script + fmt.Sprintf(attach, "archive"))
				for range 2 {
					l.exits(1, "start --once")
					require.Equal(t, manifest.Failed, l.entry("archive").Status)
					require.Contains(t, l.entry("archive").Reason, "public.cards")
				}
				require.Empty(t, l.filesHolding(secret))
			})
		}
	}
}

func TestATableThatIsPartitionedUnderItsOwnNameKeepsItsColumnRules(t *testing.T) {
	t.Parallel()
	src := newPostgres(t)
	src.runf("CREATE TABLE cards (id int PRIMARY KEY, pan text); INSERT INTO cards VALUES (1, '%s');", secret)
	l := newLake(src).withRules(cardRules["a hashed column"])
	l.run("init")
	src.run(`ALTER TABLE cards RENAME TO old; CREATE TABLE cards (id int PRIMARY KEY, pan text) PARTITION BY RANGE (id);
		ALTER TABLE cards ATTACH PARTITION old DEFAULT;`)
	l.expectColumn("cards", "pan", hashed).sync()
	require.Empty(t, l.filesHolding(secret))
}
