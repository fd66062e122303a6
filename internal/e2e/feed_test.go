package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/e2e/oracle"
	"github.com/lakefeed/lakefeed/manifest"
)

// inOrder sorts a feed as a consumer does.
func inOrder(t *testing.T, feed oracle.Table) oracle.Table {
	t.Helper()
	for _, column := range []string{"__op", "__commit", "__txid", "__position", "__seq", "__committed_at"} {
		require.GreaterOrEqual(t, feed.Index(column), 0, "the feed has no column %s", column)
	}
	commit, seq := feed.Index("__commit"), feed.Index("__seq")
	number := func(cell string) int { return must(strconv.Atoi(cell))(t) }
	slices.SortFunc(feed.Rows, func(a, b []string) int {
		return cmp.Or(number(a[commit])-number(b[commit]), number(a[seq])-number(b[seq]))
	})
	return feed
}

func (l *lake) feed(table string) oracle.Table {
	l.t.Helper()
	feed := l.entry(table).Feed
	require.NotNil(l.t, feed, "%s has no feed", table)
	return inOrder(l.t, must(l.readIceberg(feed.MetadataLocation, time.Time{}))(l.t))
}

// operations spells a feed's __op column as one word.
func operations(feed oracle.Table) string {
	return strings.ReplaceAll(strings.Join(feed.Cells("__op"), ""), `"`, "")
}

// replay applies what follows the feed's last load to base/. The table's first column must be its key.
// A change that was lost or repeated shows as a row that is, or is not, there.
func (l *lake) replay(table string, feed oracle.Table) oracle.Table {
	l.t.Helper()
	state := must(l.readFolder(manifest.BaseFolder(l.entry(table).Path)))(l.t)
	byKey := map[string][]string{}
	for _, row := range state.Rows {
		byKey[row[0]] = row
	}
	ops := operations(feed)
	require.Contains(l.t, ops, "l")
	for i := strings.LastIndex(ops, "l") + 1; i < len(ops); i++ {
		var row []string
		for _, column := range state.Columns {
			row = append(row, feed.Rows[i][feed.Index(column.Name)])
		}
		_, present := byKey[row[0]]
		require.True(l.t, ops[i] == 't' || present == (ops[i] != 'i'), "%v does not follow from the changes before it", feed.Rows[i])
		switch ops[i] {
		case 't':
			clear(byKey)
		case 'd':
			delete(byKey, row[0])
		default:
			byKey[row[0]] = row
		}
	}
	state.Rows = slices.Collect(maps.Values(byKey))
	return state
}

func TestReplayingTheFeedGivesTheCurrentStateThroughCrashes(t *testing.T) {
	forBothKinds(t, func(t *testing.T, src *source) {
		random := newRandom(t)
		workload := startTransfers(src.createItems("items", 3000))
		l := newLake(src).scaledDown().configure("changes: {enabled: true}")
		l.run("init")
		for range 4 {
			writer := l.start()
			src.run(churn(random, "items", 3000))
			l.awaitCommits(1)
			time.Sleep(time.Duration(random.IntN(1200)) * time.Millisecond)
			writer.kill()
			require.NoError(t, oracle.Diff(l.rows("debits"), l.replay("debits", l.feed("debits"))), "the feed and the state share a commit")
		}
		workload.stop()
		l.sync()
		for _, table := range []string{"items", "debits", "credits"} {
			require.NoError(t, oracle.Diff(l.rows(table), l.replay(table, l.feed(table))), table)
		}
		transactions := func(table string) (ids []string) {
			feed := l.feed(table).Where("__op", func(op string) bool { return op != `"l"` })
			for _, row := range feed.Rows {
				ids = append(ids, row[feed.Index("__commit")]+" "+row[feed.Index("__txid")])
			}
			return ids
		}
		require.Equal(t, transactions("debits"), transactions("journal"), "each transfer is in both feeds once, in one commit")
	})
}

func TestTheFeedSpellsOutEachChange(t *testing.T) {
	t.Parallel()
	src := newPostgres(t)
	src.run(`CREATE TABLE docs (id int PRIMARY KEY, n int, body text); ALTER TABLE docs ALTER body SET STORAGE EXTERNAL;
		INSERT INTO docs VALUES (1, 0, repeat('long', 3000));`)
	all := newLake(src).onAWS().configure("changes: {enabled: true}")
	deletes := newLake(src).configure("changes: {enabled: true, operations: [delete]}")
	all.run("init")
	deletes.run("init")
	src.run("UPDATE docs SET n = 1; UPDATE docs SET n = 2; UPDATE docs SET id = 2; TRUNCATE docs; INSERT INTO docs VALUES (3, 0, '');")
	all.sync()
	deletes.sync()

	feed := inOrder(t, must(all.rowsThroughGlue("docs_changes", time.Time{}))(t))
	require.Equal(t, "luuditi", operations(feed))
	require.Equal(t, []string{"1", "1", "1", "2"}, feed.Cells("id")[1:5])
	body := strconv.Quote(strings.Repeat("long", 3000))
	require.True(t, feed.Cells("body")[1] == body && feed.Cells("body")[4] == body, "unchanged values should be filled in")
	require.NotEmpty(t, all.keys("public.docs/changes/data/"))
	require.Equal(t, "d", strings.Trim(operations(deletes.feed("docs")), "l"))

	all.run("resync", "public.docs")
	src.run("UPDATE docs SET n = 9;")
	all.sync()
	require.Equal(t, 2, strings.Count(operations(all.feed("docs")), "l"))
	require.NoError(t, oracle.Diff(all.rows("docs"), all.replay("docs", all.feed("docs"))))
}

func TestTheFeedOfATableThatIsNoLongerFollowedEndsWithABreak(t *testing.T) {
	forBothKinds(t, func(t *testing.T, src *source) {
		src.createItems("dropped", 1).createItems("renamed", 1).createItems("kept", 1)
		src.runf("CREATE TABLE broken (id int PRIMARY KEY, v %s);", src.pick("numeric(5,2)", "date"))
		l := newLake(src).configure("changes: {enabled: true}")
		l.run("init")
		src.run("UPDATE dropped SET n = 1; UPDATE renamed SET n = 1; UPDATE kept SET n = 1; DROP TABLE dropped; ALTER TABLE renamed RENAME TO other;" +
			src.pick("INSERT INTO broken VALUES (1, 'NaN');", "SET sql_mode = ''; INSERT INTO broken VALUES (1, '2020-00-15');"))
		for range 2 {
			l.exits(1, "start --once")
			for table, want := range map[string]string{"dropped": "ll", "renamed": "ll", "broken": "ll", "kept": "lu"} {
				require.Equal(t, want, operations(l.feed(table)), table)
			}
		}

		src.run("DELETE FROM broken;")
		l.run("resync", src.table("broken"))
		src.run("DROP TABLE broken;")
		l.run("start", "--once")
		require.Equal(t, "llll", operations(l.feed("broken")))
	})
}

func TestTheFeedsRetentionBoundsIt(t *testing.T) {
	t.Parallel()
	src := newPostgres(t).createItems("items", 1)
	l := newLake(src).configure("changes: {enabled: true, retention: 1s}")
	l.run("init")
	src.run("DELETE FROM items;")
	l.sync()
	l.await(func() error {
		l.run("compact")
		ops := operations(l.feed("items"))
		return expect(!strings.Contains(ops, "d"), "the feed still holds %s", ops)
	})
}

func TestChangesOnlyHasNoSnapshot(t *testing.T) {
	forBothKinds(t, func(t *testing.T, src *source) {
		l := newLake(src.createItems("items", 3)).configure("changes: {only: true}")
		l.run("init")
		src.run("UPDATE items SET n = 5 WHERE id = 2; DELETE FROM items WHERE id = 3;")
		l.run("start", "--once")
		require.Equal(t, "ud", strings.TrimLeft(operations(l.feed("items")), "l"))
		require.Empty(t, append(l.keys("/current/"), l.keys("/base/")...))
		if src.kind == mysql {
			// A binlog can be read again from an earlier position; a new slot cannot.
			late := newLake(src).configure("changes: {only: true}")
			late.run("init", "--from", string(l.manifest().Source.InitPosition))
			late.run("start", "--once")
			require.Equal(t, operations(l.feed("items")), operations(late.feed("items")))
			return
		}
		src.run(`ALTER TABLE items ALTER label TYPE text; ALTER TABLE items ALTER label SET STORAGE EXTERNAL;
			UPDATE items SET label = repeat('long', 3000) WHERE id = 1; UPDATE items SET n = 6 WHERE id = 1;`)
		l.run("start", "--once")
		rows := l.feed("items").Rows
		require.Contains(t, fmt.Sprint(rows[len(rows)-1]), "label", "the feed should name the cell that was not sent")
	})
}

func TestAFeedWithoutASnapshotHasTheLastChangesOfATableThatIsGone(t *testing.T) {
	forBothKinds(t, func(t *testing.T, src *source) {
		l := newLake(src.createItems("dropped", 1).createItems("renamed", 1).createItems("live", 1)).configure("changes: {only: true}")
		l.run("init")
		src.run(`UPDATE dropped SET n = 1; UPDATE renamed SET n = 1; DELETE FROM dropped; DROP TABLE dropped;
			ALTER TABLE renamed RENAME TO moved; DELETE FROM moved;`)
		l.run("start", "--once")
		require.Equal(t, "udl", operations(l.feed("dropped")))
		require.Equal(t, manifest.Dropped, l.entry("dropped").Status)
		require.Regexp(t, src.pick("^l lud$", "^ul ldl?$"), operations(l.feed("renamed"))+" "+operations(l.feed("moved")))

		writer := l.start()
		src.run("UPDATE live SET n = 1; DROP TABLE live;")
		l.await(func() error { return expect(l.entry("live").Status == manifest.Dropped, "the table is still there") })
		writer.stop()
		require.Equal(t, "ul", operations(l.feed("live")))
	})
}

func TestAFeedWithoutASnapshotShowsABreakForWhatMySQLDoesNotTell(t *testing.T) {
	t.Parallel()
	src := newMySQL(t)
	src.run(`CREATE TABLE parents (id int PRIMARY KEY, mood enum('a'));
		CREATE TABLE children (id int PRIMARY KEY, parent int, FOREIGN KEY (parent) REFERENCES parents (id) ON DELETE CASCADE);
		CREATE TABLE moods (id int PRIMARY KEY, mood enum('calm'));
		INSERT INTO parents VALUES (1, 'a'); INSERT INTO children VALUES (1, 1);`)
	l := newLake(src).configure("changes: {only: true}")
	l.run("init")
	// The second row is logged as label 1, which the last definition reads as another word.
	src.run(`INSERT INTO moods VALUES (1, 'calm'); ALTER TABLE moods MODIFY mood enum('glad', 'calm'); INSERT INTO moods VALUES (2, 'glad');
		ALTER TABLE moods MODIFY mood enum('sad', 'glad', 'calm'); INSERT INTO moods VALUES (3, 'sad'); DELETE FROM parents;`)
	l.run("start", "--once")
	feed := l.feed("moods")
	require.Regexp(t, "^il+il*$", operations(feed))
	require.Equal(t, []string{`"calm"`, `"sad"`}, feed.Where("__op", func(op string) bool { return op == `"i"` }).Cells("mood"))
	require.Equal(t, "l", operations(l.feed("children")))
}
