package e2e

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/e2e/oracle"
	"github.com/lakefeed/lakefeed/internal/testserver"
	"github.com/lakefeed/lakefeed/manifest"
)

// followUnderLoad loads, streams, reloads and verifies while the workload runs.
func followUnderLoad(l *lake, workload ledger, reload string) {
	stopAudit := l.audit(workload)
	l.run("init")
	l.run("start", "--once")
	l.loseState()
	writer := l.start()
	l.awaitCommits(2)
	l.elsewhere().run("resync", l.src.table(reload))
	l.await(func() error {
		table := l.entry(reload)
		return expect(table.Status == manifest.Active && table.LastLoad == manifest.Reloaded, "%s is not reloaded", reload)
	})
	l.elsewhere().run("verify")
	workload.stop()
	l.awaitExact()
	writer.stop()
	stopAudit()
	l.sync()
}

func TestNoRowIsLostOrDoubledUnderPgbench(t *testing.T) {
	t.Parallel()
	src := newPostgres(t)
	followUnderLoad(newLake(src), startPgbench(src), "pgbench_history")
}

// The user has the least privileges and no global read lock, as on RDS.
func TestTransfersBalanceOnMySQLWithoutGTIDsOrTheGlobalLock(t *testing.T) {
	t.Parallel()
	src := ownMySQL(t, testserver.MySQLOptions{NoGTID: true})
	user, url := src.createUser("cdc")
	src.runf("GRANT SELECT, LOCK TABLES ON %[1]s.* TO %[2]s; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO %[2]s;", src.database, user)
	followUnderLoad(newLake(src).connectTo(url).scaledDown(), startTransfers(src), "journal")
}

// forConsistentTimes visits five values of consistent_as_of, which must never move backwards.
func (l *lake) forConsistentTimes(visit func(time.Time)) {
	l.t.Helper()
	var asOf time.Time
	for range 5 {
		earlier := asOf
		l.await(func() error {
			asOf = l.status().ConsistentAsOf
			require.NotZero(l.t, asOf)
			require.False(l.t, asOf.Before(earlier), "consistent_as_of moved from %v back to %v", earlier, asOf)
			return expect(asOf.After(earlier), "consistent_as_of stays at %v", asOf)
		})
		visit(asOf)
	}
}

func TestTablesAgreeAsOfTheConsistentTime(t *testing.T) {
	forBothKinds(t, func(t *testing.T, src *source) {
		workload := startTransfers(src)
		l := newLake(src).onAWS().scaledDown()
		l.glue.SetLatency(30 * time.Millisecond)
		l.run("init")
		writer := l.start()
		l.forConsistentTimes(func(asOf time.Time) {
			require.NoError(t, workload.check(func(name string) (oracle.Table, error) { return l.rowsThroughGlue(name, asOf) }))
		})
		writer.stop()
	})
}

func TestAGlobOfCurrentGivesOneCommitOrAnError(t *testing.T) {
	t.Parallel()
	const rows = 8000
	for name, place := range map[string]func(*lake) *lake{"folder": func(l *lake) *lake { return l }, "s3": (*lake).onAWS} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			src := newPostgres(t).createItems("items", rows)
			l := place(newLake(src)).scaledDown()
			l.run("init")
			require.Greater(t, len(l.currentFiles()), 1, "the table should have several parts")
			stopReading := repeat(t, 5*time.Millisecond, func(context.Context) error {
				table, err := l.readFolder("public.items/current")
				if err == nil {
					assert.Equal(t, rows, len(table.Rows))
					assert.Len(t, slices.Compact(table.Cells("n")), 1, "rows of several commits")
				}
				return err
			})
			for range 6 {
				src.run("UPDATE items SET n = n + 1, label = repeat('x', 60 + n * 5);")
				l.run("start", "--once")
			}
			stopReading()
			l.requireExact()
		})
	}
}

func TestATransactionLargerThanMemoryIsCommittedWhole(t *testing.T) {
	t.Parallel()
	const rows = 400000
	src := newPostgres(t).createItems("items", 0)
	l := newLake(src).configure("{state: {memory: 32MiB}, flush: {max_rows: 1000}}")
	writer := l.start()
	l.awaitExact()
	src.runf("INSERT INTO items SELECT (g::bigint * 7919) %% 1000003, g, repeat(md5(g::text), 3) FROM %s;", src.series(rows))
	l.await(func() error {
		count := l.entry("items").RowCount
		require.Contains(t, []int64{0, rows}, count)
		return expect(count == rows, "the transaction has not arrived")
	})
	writer.stop()
	l.sync()
}

func TestALargeValuePassesAndATooLargeOneFailsItsTableAlone(t *testing.T) {
	t.Parallel()
	src := ownPostgres(t, nil).createItems("items", 3)
	src.run("CREATE TABLE blobs (id int PRIMARY KEY, n int, body text); INSERT INTO blobs VALUES (1, 0, repeat('snapshot', 2000000));")
	l := newLake(src).configure("state: {memory: 32MiB}")
	l.run("init")
	src.run("INSERT INTO blobs VALUES (2, 0, repeat('stream', 2000000)); UPDATE blobs SET n = 1;")
	l.sync()

	src.run("INSERT INTO blobs VALUES (3, 0, repeat('12345678', 257 << 17)); UPDATE items SET n = 1;")
	l.expectTable("blobs", failed).sync()
	require.Contains(t, l.entry("blobs").Reason, "256 MiB")
	require.Len(t, l.rows("blobs").Rows, 2)
}

func TestACommitsRequestsDependOnTheBusyTablesOnly(t *testing.T) {
	t.Parallel()
	const tables = 150
	src := newPostgres(t)
	src.runf(`SELECT format('CREATE TABLE t%%s (id int PRIMARY KEY)', g) FROM %s \gexec`, src.series(tables))
	l := newLake(src).onAWS()
	l.run("init")
	writer := l.start()
	insert := func(id int) {
		src.runf("INSERT INTO t1 VALUES (%d);", id)
		l.await(func() error {
			table, err := l.rowsThroughGlue("t1", time.Time{})
			return errors.Join(err, expect(err == nil && slices.Contains(table.Cells("id"), strconv.Itoa(id)), "the row has not arrived"))
		})
	}
	insert(1)
	insert(2)
	l.s3.ResetRequests()
	l.glue.ResetRequests()
	insert(3)
	requests := l.s3.Requests()
	require.Less(t, requests["PutObject"]+requests["CopyObject"]+requests["ListObjectsV2"], tables/3, "%v", requests)
	require.Equal(t, 1, l.glue.Writes(), "%v", l.glue.Requests())
	writer.stop()
}

func TestVerifyReadsEachFileOfASmallTableOnce(t *testing.T) {
	t.Parallel()
	const tables = 250
	src := newPostgres(t)
	src.runf(`SELECT format('CREATE TABLE t%%s (id int PRIMARY KEY); INSERT INTO t%%1$s VALUES (1)', g) FROM %s \gexec`, src.series(tables))
	l := newLake(src).onAWS()
	l.run("init")
	l.s3.ResetRequests()
	l.run("verify")
	// A table has a file list, a part, and the part's copy in current/.
	requests := l.s3.Requests()
	require.InDelta(t, 3*tables, requests["GetObject"], tables/5, "%v", requests)
	require.Less(t, requests["ListObjectsV2"], tables/5, "%v", requests)
}
