package e2e

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/e2e/oracle"
	"github.com/lakefeed/lakefeed/internal/testserver"
)

// survive kills lakefeed at random moments, from its init on, and between the kills takes each of its servers away.
// The pauses are the faults' timing; nothing waits for them to be enough.
func survive(t *testing.T, src *source, workload ledger) {
	random := newRandom(t)
	proxy, url := src.proxy()
	l := newLake(src).connectTo(url).onAWS().scaledDown().configure("{storage: {retention: 1s}, flush: {fold_interval_sec: 5}}")
	pause := func(limit time.Duration) { time.Sleep(time.Duration(random.Int64N(int64(limit)))) }
	outage := func(stop, start func() error) func() {
		return func() {
			require.NoError(t, stop())
			pause(time.Second)
			require.NoError(t, start())
		}
	}
	faults := []func(){
		proxy.Cut,
		outage(src.server.Stop, src.server.Start),
		outage(l.s3.Stop, l.s3.Start),
		outage(src.server.Crash, src.server.Start),
		func() { outlastRetentionWithoutGlue(l, workload) },
	}
	stopAudit := l.audit(workload)
	for kill := range numberFromEnv(t, "LAKEFEED_KILLS", 2*len(faults)) {
		writer := l.start()
		if kill%2 == 1 {
			l.awaitCommits(1)
			pause(time.Second)
			faults[kill/2%len(faults)]()
			l.awaitCommits(2) // with no restart
		}
		pause(1500 * time.Millisecond)
		writer.kill()
	}
	workload.stop()
	l.sync()
	l.run("verify")
	t.Logf("audited %d commits", stopAudit())
	for name := range workload.columns {
		require.NoError(t, oracle.Diff(l.rows(name), must(l.rowsThroughGlue(name, time.Time{}))(t)))
	}
}

// outlastRetentionWithoutGlue requires commits to go on, and the files that Glue still points to to stay.
func outlastRetentionWithoutGlue(l *lake, workload ledger) {
	l.glue.SetDown(true)
	l.awaitCommits(5)
	for name := range workload.columns {
		must(l.rowsThroughGlue(name, time.Time{}))(l.t)
	}
	l.glue.SetDown(false)
}

func TestChaosUnderPgbench(t *testing.T) {
	t.Parallel()
	src := ownPostgres(t, nil)
	survive(t, src, startPgbench(src))
}

func TestChaosUnderMySQLTransfers(t *testing.T) {
	t.Parallel()
	src := ownMySQL(t, testserver.MySQLOptions{})
	survive(t, src, startTransfers(src))
}

// PostgreSQL waits for its last log to be confirmed, which a writer with a long interval or no store cannot do.
// With no timeout on the server, only lakefeed can end that wait.
func TestAFastShutdownDoesNotWaitForACommit(t *testing.T) {
	t.Parallel()
	src := ownPostgres(t, map[string]string{"wal_sender_timeout": "0"}).createItems("items", 10)
	l := newLake(src).onAWS().configure("flush: {interval_sec: 3600}")
	l.start()
	l.awaitExact()
	for _, storeDown := range []bool{false, true} {
		l.await(func() error {
			return expect(src.text("SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'") == "1", "nothing streams")
		})
		l.s3.SetDown(storeDown)
		src.run("UPDATE items SET n = n + 1;")
		began := time.Now()
		require.NoError(t, src.server.Stop())
		t.Logf("the shutdown took %v", time.Since(began))
		require.NoError(t, src.server.Start())
	}
}

func TestAnUnreachableStorePausesTheRun(t *testing.T) {
	t.Parallel()
	src := ownPostgres(t, map[string]string{"wal_sender_timeout": "2s"}).createShop()
	l := newLake(src).onAWS()
	writer := l.start()
	l.awaitExact()
	require.NoError(t, l.s3.Stop())
	src.changeShop()
	confirmed := src.slotReached()
	l.await(writer.hasPrinted("connection refused"))
	require.Error(t, confirmed(), "changes were acknowledged that the lake does not hold")
	require.NoError(t, l.s3.Start())
	l.awaitExact()
	writer.stop()
	require.NotContains(t, src.server.(*testserver.Postgres).Log(), "replication timeout")
}

func TestAStandbyTakesOver(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*process){"after a stop": (*process).stop, "after a kill": (*process).kill} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			src := newPostgres(t)
			workload := startTransfers(src)
			l := newLake(src).onAWS()
			stopAudit := l.audit(workload)
			first := l.start()
			l.awaitCommits(1)
			epoch := l.manifest().Epoch
			other := l.elsewhere()
			standby := other.start()
			l.awaitCommits(3)
			require.Equal(t, epoch, l.manifest().Epoch, "the standby should wait")

			end(first)
			ended := time.Now()
			other.await(func() error { return expect(l.manifest().Epoch > epoch, "the standby has not taken over") })
			t.Logf("took over in %v", time.Since(ended))
			workload.stop()
			other.awaitExact()
			standby.stop()
			stopAudit()
		})
	}
}

func TestAWriterThatWasPausedPastItsLeaseIsFenced(t *testing.T) {
	t.Parallel()
	// MySQL lets two writers read its log at once, so only the lake can keep them apart.
	src := newMySQL(t)
	workload := startTransfers(src)
	l := newLake(src).onAWS()
	stopAudit := l.audit(workload)
	paused := l.start()
	l.awaitCommits(1)
	paused.signal(syscall.SIGSTOP)
	other := l.elsewhere()
	other.start()
	epoch := l.manifest().Epoch
	other.await(func() error { return expect(l.manifest().Epoch > epoch, "the standby has not taken over") })
	epoch = l.manifest().Epoch
	paused.signal(syscall.SIGCONT)
	other.awaitCommits(3)
	workload.stop()
	other.awaitExact()
	stopAudit()
	require.Equal(t, epoch, l.manifest().Epoch)
}
