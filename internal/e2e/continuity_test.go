package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/testserver"
)

// requireBreak requires a named error that leaves the lake as it was, and that `resync --all` recovers.
func requireBreak(l *lake, names ...string) {
	l.t.Helper()
	position, files := l.manifest().Source.Position, l.currentFiles()
	for _, command := range []string{"start --once", "start"} {
		require.Regexp(l.t, strings.Join(names, "|"), l.exits(1, command, "resync --all"))
	}
	require.Equal(l.t, position, l.manifest().Source.Position)
	require.Equal(l.t, files, l.currentFiles())

	l.run("resync", "--all")
	l.sync()
	l.src.run("UPDATE orders SET note = 'after the recovery';")
	l.sync()
}

// moveTo points the lake at the database of the same name on another server.
func (l *lake) moveTo(server databaseServer) {
	l.src = openSource(l.t, server, strings.Replace(l.src.url, l.src.server.Addr(), server.Addr(), 1))
	l.connectTo(l.src.url)
}

func initShop(src *source) *lake {
	l := newLake(src.createShop())
	l.run("init")
	return l
}

func TestAMissingSlotStopsTheRun(t *testing.T) {
	t.Parallel()
	l := initShop(newPostgres(t))
	l.src.changeShop()
	l.await(func() error { return l.src.try("SELECT pg_drop_replication_slot('" + l.manifest().Source.Slot + "');") })
	requireBreak(l, "slot_missing")
}

func TestASlotThatWasMovedAheadStopsTheRun(t *testing.T) {
	t.Parallel()
	l := initShop(newPostgres(t))
	l.src.changeShop()
	l.await(func() error {
		return l.src.try("SELECT pg_replication_slot_advance('" + l.manifest().Source.Slot + "', pg_current_wal_lsn());")
	})
	requireBreak(l, "slot_ahead")
}

func TestAnInvalidatedSlotStopsTheRun(t *testing.T) {
	t.Parallel()
	l := initShop(ownPostgres(t, map[string]string{"max_slot_wal_keep_size": "32MB"}))
	l.src.changeShop()
	l.await(func() error {
		l.src.run("UPDATE cards SET id = id; SELECT pg_switch_wal(); CHECKPOINT;")
		return expect(l.src.text("SELECT wal_status FROM pg_replication_slots") == "lost", "the slot is still valid")
	})
	requireBreak(l, "slot_invalidated")
}

func TestAnotherClusterStopsTheRun(t *testing.T) {
	t.Parallel()
	l := initShop(newPostgres(t))
	other := own(testserver.StartPostgres(testserver.PostgresOptions{}))(t)
	require.NoError(t, other.Exec("postgres", "CREATE DATABASE "+l.src.database))
	l.moveTo(other)
	l.src.createShop().changeShop()
	requireBreak(l, "other_server")
}

func TestARestoreToAnEarlierPointStopsTheRun(t *testing.T) {
	t.Parallel()
	l := initShop(ownPostgres(t, nil))
	original := l.src.server.(*testserver.Postgres)
	restored := own(original.Restore())(t)
	l.src.changeShop()
	l.src.run("SELECT pg_switch_wal(); UPDATE cards SET id = id; SELECT pg_switch_wal(); UPDATE cards SET id = id;")
	l.sync()
	l.moveTo(restored)
	// Someone has made the slot again, so only the position tells.
	l.src.runf("SELECT pg_create_logical_replication_slot('%s', 'pgoutput');", l.manifest().Source.Slot)
	requireBreak(l, "source_rewound")
}

func TestAnIdleSlotKeepsMoving(t *testing.T) {
	t.Parallel()
	src := ownPostgres(t, nil).createShop()
	l := newLake(src).configure("tables: {exclude: [public.busy]}").expectTable("busy", excluded)
	src.createItems("busy", 1)
	writer := l.start()
	l.awaitExact()
	for range 20 {
		src.run("UPDATE busy SET n = n + 1; SELECT pg_switch_wal();")
	}
	moved := src.slotReached()
	l.await(moved)
	writer.stop()
	l.sync()
}

func TestAPurgedBinlogOrAnotherMySQLStopsTheRun(t *testing.T) {
	t.Parallel()
	for name, noGTID := range map[string]bool{"with GTIDs": false, "with file positions": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := initShop(ownMySQL(t, testserver.MySQLOptions{NoGTID: noGTID}))
			// A lake that has followed an idle spell does not need the files of that spell.
			l.src.run("CREATE DATABASE other; FLUSH BINARY LOGS; DROP DATABASE other;")
			l.sync()
			l.purgeBinlogs()
			l.sync()

			l.src.changeShop()
			l.src.run("FLUSH BINARY LOGS;")
			l.purgeBinlogs()
			requireBreak(l, "binlog_purged")

			other := own(testserver.StartMySQL(testserver.MySQLOptions{NoGTID: noGTID}))(t)
			require.NoError(t, other.Exec("", "CREATE DATABASE "+l.src.database))
			l.moveTo(other)
			l.src.createShop()
			requireBreak(l, "other_server")
		})
	}
}

// purgeBinlogs leaves only the newest file.
func (l *lake) purgeBinlogs() {
	l.await(func() error {
		l.src.run("PURGE BINARY LOGS BEFORE now() + INTERVAL 1 DAY;")
		index := readText(l.t, l.src.server.(*testserver.MySQL).Dir+"/data/binlog.index")
		return expect(len(strings.Fields(index)) == 1, "these binlogs remain: %s", index)
	})
}

func replicatedMySQL(t *testing.T) (primary *source, replica *testserver.MySQL) {
	primary = ownMySQL(t, testserver.MySQLOptions{Args: []string{"--log-slave-updates"}})
	replica = own(testserver.StartMySQL(testserver.MySQLOptions{Args: []string{"--log-slave-updates"}}))(t)
	follow := "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_USER = 'root', SOURCE_AUTO_POSITION = 1, SOURCE_PORT = "
	if replica.Flavor == "mariadb" {
		follow = "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_USER = 'root', MASTER_USE_GTID = slave_pos, MASTER_PORT = "
	}
	_, port, _ := strings.Cut(primary.server.Addr(), ":")
	require.NoError(t, replica.Exec("", follow+port, "START REPLICA"))
	return primary, replica
}

func TestASwitchToAMySQLReplicaContinues(t *testing.T) {
	t.Parallel()
	primary, replica := replicatedMySQL(t)
	l := initShop(primary)
	primary.changeShop()
	primary.run("CREATE DATABASE replicated;")
	l.await(func() error { return replica.Exec("replicated") })
	require.NoError(t, primary.server.Crash())

	l.moveTo(replica)
	l.src.run("STOP REPLICA; UPDATE orders SET note = 'on the replica';")
	l.expectTable("orders", unread).sync()
}
