//go:build engines

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/testserver"
)

func runCasesOn(t *testing.T, kind string, server databaseServer) {
	for _, c := range loadCases(t) {
		if c.kind == kind {
			t.Run(c.name, func(t *testing.T) {
				if !c.needsServerAlone() {
					t.Parallel()
				}
				c.runOnce(newLake(newSource(t, server)))
			})
		}
	}
}

func TestEnginesCasesOnPostgresVersions(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"14", "18"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			runCasesOn(t, postgres, own(testserver.StartPostgres(testserver.PostgresOptions{Version: version}))(t))
		})
	}
}

func TestEnginesOpenTransactionsOnAnOldMinorVersion(t *testing.T) {
	t.Parallel()
	runOpenTransactionTests(t, "16.8")
}

func TestEnginesASingleRunFreesTheLogThatItDrains(t *testing.T) {
	t.Parallel()
	l := initShop(ownPostgresOf(t, "18", nil))
	for range 4 {
		l.src.run("UPDATE cards SET id = id; SELECT pg_switch_wal(); CHECKPOINT;")
	}
	last := l.src.text("SELECT redo_lsn FROM pg_control_checkpoint()")
	l.sync()
	require.Equal(t, "true", l.src.text("SELECT restart_lsn >= $1 FROM pg_replication_slots", last))
	require.Equal(t, string(l.manifest().Source.Position), l.src.text("SELECT confirmed_flush_lsn FROM pg_replication_slots"))
	l.src.changeShop()
	l.sync()
}

func TestEnginesCasesOnMySQLFlavors(t *testing.T) {
	t.Parallel()
	for _, flavor := range []string{"mysql-8.4", "mysql-9.6", "mariadb"} {
		t.Run(flavor, func(t *testing.T) {
			t.Parallel()
			server := own(testserver.StartMySQL(testserver.MySQLOptions{Flavor: flavor}))(t)
			runCasesOn(t, mysql, server)
			t.Run("transfers", func(t *testing.T) {
				src := newSource(t, server)
				followUnderLoad(newLake(src), startTransfers(src), "journal")
			})
		})
	}
}

func TestEnginesFailoverWithASynchronisedSlotContinues(t *testing.T) {
	t.Parallel()
	primary := own(testserver.StartPostgres(testserver.PostgresOptions{Version: "18"}))(t)
	standby := own(primary.Standby(map[string]string{"hot_standby_feedback": "on"}))(t)
	l := initShop(newSource(t, primary))
	l.src.run("ALTER SYSTEM SET synchronized_standby_slots = 'standby'; SELECT pg_reload_conf();")
	replica := openSource(t, standby, standby.URL("postgres"))
	l.await(func() error {
		l.src.run("UPDATE cards SET id = id; SELECT pg_log_standby_snapshot();")
		l.sync()
		if err := replica.try("SELECT pg_sync_replication_slots();"); err != nil {
			return err
		}
		return expect(replica.text("SELECT count(*) FROM pg_replication_slots WHERE synced AND NOT temporary") == "1", "the slot is not synchronised")
	})

	l.src.changeShop()
	require.NoError(t, primary.Stop())
	require.NoError(t, standby.Promote())
	l.moveTo(standby)
	l.src.run("UPDATE orders SET note = 'after the failover';")
	l.expectTable("orders", unread).sync()
}
