package e2e

import (
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/testserver"
)

// snapshotDisk copies a server's files, and returns a function that starts it again from the copy.
func snapshotDisk(src *source, serverDir string) (restore func()) {
	data, copied := filepath.Join(serverDir, "data"), filepath.Join(serverDir, "copy")
	whileStopped := func(script string) {
		require.NoError(src.t, src.server.Stop())
		require.NoError(src.t, exec.Command("sh", "-c", script, "sh", data, copied).Run())
		require.NoError(src.t, src.server.Start())
	}
	whileStopped(`cp -pR "$1" "$2"`)
	return func() { whileStopped(`rm -r "$1" && mv "$2" "$1"`) }
}

func TestARestoreFromADiskSnapshotStopsTheRunOnceTheLogHasPassedTheLake(t *testing.T) {
	t.Parallel()
	const (
		published   = "UPDATE orders SET note = concat(note, '.');"
		unpublished = "UPDATE busy SET n = n + 1;"
	)
	for name, c := range map[string]struct{ lost, instead string }{
		"other changes": {published, published}, "only lost changes": {published, ""}, "only missed changes": {"", published},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			src := ownPostgres(t, nil).createShop().createItems("busy", 2000)
			l := newLake(src).configure("tables: {exclude: [public.busy]}").expectTable("busy", excluded)
			l.run("init")
			restore := snapshotDisk(src, src.server.(*testserver.Postgres).Dir)
			src.run(unpublished + c.lost + unpublished)
			l.sync()
			restore()
			src.run(c.instead)
			for src.text("SELECT pg_current_wal_flush_lsn() > $1", string(l.manifest().Source.Position)) != "true" {
				src.run(unpublished)
			}
			requireBreak(l, "source_rewound")
		})
	}
	for name, noGTID := range map[string]bool{"MySQL with GTIDs": false, "MySQL with file positions": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := initShop(ownMySQL(t, testserver.MySQLOptions{NoGTID: noGTID}))
			restore := snapshotDisk(l.src, l.src.server.(*testserver.MySQL).Dir)
			l.src.run(published)
			l.sync()
			restore()
			l.src.run(published + published + published)
			requireBreak(l, "other_server")
		})
	}
}

func TestASlotThatACrashSetsBackIsNoRestore(t *testing.T) {
	t.Parallel()
	src := ownPostgres(t, nil)
	l := initShop(src)
	slot := l.manifest().Source.Slot
	// How far a crash sets a slot back depends on when the server last saved it.
	l.await(func() error { return src.try("SELECT pg_copy_logical_replication_slot('" + slot + "', 'earlier');") })
	for _, script := range []string{"COMMENT ON SCHEMA public IS 'no rows';", "UPDATE orders SET note = 'a'; UPDATE orders SET note = 'b';", "TRUNCATE cards; ANALYZE;"} {
		src.run(script)
		l.sync()
		require.NoError(t, src.server.Crash())
		require.NoError(t, src.server.Start())
		src.runf("SELECT pg_drop_replication_slot('%s'); SELECT pg_copy_logical_replication_slot('earlier', '%[1]s');", slot)
		l.run("preflight")
	}
	l.sync()
}

func TestABinlogThatIsNumberedAnewIsNoRestore(t *testing.T) {
	t.Parallel()
	src := ownMySQL(t, testserver.MySQLOptions{Flavor: "mysql-8.4"})
	l := initShop(src)
	const change = "UPDATE orders SET note = concat(note, '.');"
	src.run("FLUSH BINARY LOGS; FLUSH BINARY LOGS; FLUSH BINARY LOGS;" + change)
	l.sync()
	// A binlog's time is in whole seconds.
	src.runf("DO sleep(1); RESET BINARY LOGS AND GTIDS; SET GLOBAL gtid_purged = '%s';", src.text("SELECT @@global.gtid_executed"))
	for range 2 {
		src.run(change)
		l.sync()
	}
}

func TestAnUnrelatedMariaDBWithTheSameServerIDStopsTheRun(t *testing.T) {
	t.Parallel()
	options := testserver.MySQLOptions{Flavor: "mariadb", Args: []string{"--server-id=1"}}
	l := initShop(ownMySQL(t, options))
	time.Sleep(time.Second) // A binlog's time is in whole seconds.
	other := own(testserver.StartMySQL(options))(t)
	require.NoError(t, other.Exec("", "CREATE DATABASE "+l.src.database))
	l.moveTo(other)
	l.src.createShop().changeShop()
	requireBreak(l, "other_server")
}
