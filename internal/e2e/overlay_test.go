package e2e

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/e2e/oracle"
	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/manifest"
)

func totalSize(objects map[string]objstore.Object) (size int64) {
	for _, object := range objects {
		size += object.Size
	}
	return size
}

func (l *lake) snapshotOf(table string) *oracle.Snapshot {
	l.t.Helper()
	return must(oracle.OpenIceberg(l.fetch, l.entry(table).MetadataLocation, time.Time{}))(l.t)
}

func TestOverlaysAreExactAtEveryCommitAndFoldToTheBytesOfASnapshot(t *testing.T) {
	forBothKinds(t, func(t *testing.T, src *source) {
		const rows = 12000
		random := newRandom(t)
		l := newLake(src.createItems("items", rows)).scaledDown()
		l.run("init")
		parts, folded := len(l.snapshotOf("items").Data), l.currentFiles()
		writer := l.start()
		for round := range 12 {
			src.run(churn(random, "items", rows))
			l.awaitExact()
			if round == 0 {
				require.NotEmpty(t, l.snapshotOf("items").Deletes, "a few changes should make an overlay")
				require.Equal(t, folded, l.currentFiles(), "current/ moves only with a full fold")
			}
			if round == 6 {
				writer.stop()
				l.loseState()
				writer = l.start()
			}
		}
		snapshot := l.snapshotOf("items")
		require.LessOrEqual(t, len(snapshot.Deletes), len(snapshot.Data), "a data file has at most one delete file")
		require.Less(t, len(snapshot.Data), 4*parts+4, "overlay files should be merged as they pile up")
		writer.stop()
		l.sync()
		require.Empty(t, l.snapshotOf("items").Deletes)
		l.requireFilesOfFreshSnapshot()
	})
}

func TestACommitWritesWhatChanged(t *testing.T) {
	t.Parallel()
	src := newPostgres(t).createItems("items", 60000)
	l := newLake(src).scaledDown()
	tableSize := totalSize(l.newObjects("/data/", func() { l.run("init") }))
	writer := l.start()
	for _, change := range []string{
		"UPDATE items SET n = 1 WHERE id % 3000 = 0;",
		"INSERT INTO items VALUES (70001, 0, 'appended');",
		"INSERT INTO items VALUES (70002, 0, 'appended');",
	} {
		parts := l.entry("items").Parts
		written := totalSize(l.newObjects("/data/", func() {
			src.run(change)
			l.awaitExact()
		}))
		require.Less(t, written, tableSize/20, change)
		require.Equal(t, parts, l.entry("items").Parts, "no part should be rewritten by: %s", change)
	}
	writer.stop()
}

func TestCurrentMovesWithTheFoldInterval(t *testing.T) {
	t.Parallel()
	src := newPostgres(t).createItems("items", 12000)
	l := newLake(src).scaledDown().configure("flush: {fold_interval_sec: 3}")
	l.run("init")
	writer := l.start()
	src.run(churn(newRandom(t), "items", 12000))
	l.await(func() error { return l.compare(true) })
	writer.stop()
}

func TestCompactRenewsBaseAndWithExpireErasesRows(t *testing.T) {
	t.Parallel()
	for _, running := range []bool{false, true} {
		t.Run(fmt.Sprint("running=", running), func(t *testing.T) {
			t.Parallel()
			src := newPostgres(t).createItems("items", 6000)
			src.runf("INSERT INTO items VALUES (0, 0, '%s');", secret)
			l := newLake(src).scaledDown().configure("storage: {compression: none}")
			l.run("init")
			require.Contains(t, l.keys("/base/"), "public.items/base/base_000000.parquet")
			require.NotEmpty(t, l.filesHolding(secret))
			oldBase := l.keys("/base/base_")

			src.run("DELETE FROM items WHERE id = 0;")
			if running {
				l.start()
				l.awaitExact()
				l.elsewhere().run("compact", "--expire")
			} else {
				l.sync()
				l.run("compact", "--expire")
			}
			require.Empty(t, l.filesHolding(secret))
			require.Greater(t, l.keys("/base/base_")[0], oldBase[len(oldBase)-1], "base files are numbered on")
			require.NoError(t, oracle.Diff(l.rows("items"), must(l.readFolder("public.items/base"))(t)))
			l.requireExact()
		})
	}
}

func TestGarbageGoesAfterTheRetentionAndOtherFilesStay(t *testing.T) {
	t.Parallel()
	src := newPostgres(t).createItems("items", 100)
	l := newLake(src).configure("storage: {retention: 1s, base: false}")
	l.run("init")
	first := l.keys(manifest.DataFolder("public.items"))
	require.Len(t, first, 1)
	require.Empty(t, l.keys("/base/"))
	notes := []string{"notes.txt", "public.items/data/notes.txt", "public.items_old/data/kept.parquet"}
	for _, key := range notes {
		l.put(key, "someone else's")
	}
	src.run("UPDATE items SET n = 1;")
	l.sync()
	l.await(func() error {
		l.run("compact")
		_, err := l.get(first[0])
		return expect(errors.Is(err, objstore.ErrNotFound), "%s is still there", first[0])
	})
	l.requireExact()
	l.run("teardown", "--purge", "--yes")
	require.Subset(t, l.keys(""), notes)
}

func TestAReloadMovesEveryCurrentFolderToOneCommit(t *testing.T) {
	t.Parallel()
	src := newPostgres(t).createItems("items", 12000).createItems("others", 12000)
	l := newLake(src).scaledDown()
	l.run("init")
	l.start()
	src.run("UPDATE items SET n = 1 WHERE id = 1; UPDATE others SET n = 1 WHERE id = 1;")
	l.awaitExact()
	require.Error(t, l.compare(true), "the changes should be in overlays")

	l.elsewhere().run("resync", "public.items")
	l.requireExact()
	require.Equal(t, l.entry("items").Current.Position, l.entry("others").Current.Position)
}

func TestATableThatGlueRefusesHoldsUpOnlyItsOwnGarbage(t *testing.T) {
	t.Parallel()
	for _, running := range []bool{false, true} {
		t.Run(fmt.Sprint("running=", running), func(t *testing.T) {
			t.Parallel()
			src := newPostgres(t).createItems("items", 100).createItems("stuck", 100)
			src.runf("INSERT INTO items VALUES (0, 0, '%s');", secret)
			l := newLake(src).onAWS().configure("storage: {compression: none, retention: 1s}")
			l.run("init")
			registered := l.rows("stuck")
			l.glue.DenyWritesTo("stuck")
			if running {
				l.start()
			}
			src.run("DELETE FROM items WHERE id = 0; UPDATE stuck SET n = 1;")
			l.elsewhere().exits(1, "compact --expire", "stuck", "glue:UpdateTable")
			require.Empty(t, l.filesHolding(secret))

			replaced := l.entry("items").Parts
			src.run("UPDATE items SET n = 2;")
			l.await(func() error {
				l.elsewhere().exits(1, "compact")
				return expect(len(l.keys(replaced)) == 0, "%s is still there", replaced)
			})
			require.NoError(t, oracle.Diff(registered, must(l.rowsThroughGlue("stuck", time.Time{}))(t)))

			require.True(t, l.manifest().Erasing)
			l.glue.DenyWritesTo()
			l.await(func() error {
				l.elsewhere().spawn("compact").requireExit(anyCode)
				return expect(!l.manifest().Erasing, "the erasure is not finished")
			})
			require.Len(t, l.keys(manifest.DataFolder("public.stuck")), 1)
			require.NoError(t, oracle.Diff(l.rows("stuck"), must(l.rowsThroughGlue("stuck", time.Time{}))(t)))
		})
	}
}

// Every commit leaves the table's parts stale, so a fold runs after each.
func TestFoldsOfABusyTableDoNotHastenCommits(t *testing.T) {
	t.Parallel()
	src := newPostgres(t).createItems("busy", 2000)
	l := newLake(src).scaledDown()
	l.run("init")
	stop := src.keepRunning("UPDATE busy SET n = n + 1 WHERE id % 2 = 0")
	writer := l.start()
	l.awaitCommits(3)
	first := l.manifest()
	l.awaitCommits(5)
	last := l.manifest()
	require.LessOrEqual(t, last.Commit-first.Commit, int64(last.UpdatedAt.Sub(first.UpdatedAt)/time.Second)+2, "commits, at an interval of a second")
	require.NotEqual(t, first.Tables["public.busy"].Parts, last.Tables["public.busy"].Parts, "no fold was committed")
	stop()
	l.awaitExact()
	writer.stop()
}
