package mysql

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/internal/testserver"
	"github.com/lakefeed/lakefeed/manifest"
)

func TestABadURLIsRefusedWithoutItsPassword(t *testing.T) {
	for _, url := range []string{
		"mysql://u:hunter2@127.0.0.1:port/db", "postgres://u:hunter2@127.0.0.1/db", "mysql://u:hunter2@127.0.0.1", "mysql://u:hunter2%zz@127.0.0.1/db",
		"mysql://u:x@y/hunter2@127.0.0.1/db", "mysql://u@127.0.0.1/db?hunter2=1", "mysql://u:hunter2@127.0.0.1/db?ssl-mode=maybe", "u:hunter2@tcp(127.0.0.1)/db",
	} {
		_, err := New(source.Options{URL: url})
		require.True(t, problem.IsUsage(err), url)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestLoginAndTLS(t *testing.T) {
	d := newDatabase(t)
	url := d.user("u", "SELECT ON DB.*")
	describe := func(o source.Options) error {
		_, err := d.open(o).Discover(t.Context())
		return err
	}
	require.NoError(t, describe(source.Options{URL: url + "?ssl-mode=DISABLED"}))
	require.True(t, problem.Is(describe(source.Options{URL: strings.Replace(url, "secret", "wrong", 1)})))
	require.True(t, problem.Is(describe(source.Options{URL: url + "?ssl-mode=VERIFY_IDENTITY"})))
	require.ErrorContains(t, describe(source.Options{URL: url + "x"}), "does not exist")
	if !d.mariaDB {
		require.True(t, problem.Is(describe(source.Options{URL: url + "?ssl-mode=VERIFY_CA"})))
		require.NoError(t, describe(source.Options{
			URL:      strings.Replace(url, ":secret", "", 1) + "?ssl-ca=" + filepath.Join(d.server.Dir, "data", "ca.pem"),
			Password: func(context.Context, string, string) (string, error) { return "secret", nil },
		}))
	}
}

func TestUnfitTablesSayTheWayOut(t *testing.T) {
	d := newDatabase(t)
	d.script(`CREATE TABLE engine (a int) ENGINE = MyISAM; CREATE TABLE part (a int, b int); CREATE TABLE fit (a int COMMENT 'note');
		mysql:CREATE TABLE odd (a text CHARACTER SET gb18030); mariadb:CREATE TABLE odd (a int) WITH SYSTEM VERSIONING; CREATE VIEW v AS SELECT 1`)
	d.source = d.open(source.Options{URL: d.user("u", "SELECT ON DB.engine", "SELECT ON DB.odd", "SELECT ON DB.fit", "SELECT (a) ON DB.part", "SELECT ON DB.v")})
	tables := d.discover()
	require.Len(t, tables, 4)
	require.Nil(t, tables["fit"].Unfit)
	require.Equal(t, "note", tables["fit"].Columns[0].Comment)
	require.Contains(t, tables["engine"].Unfit.Try, "ENGINE = InnoDB")
	require.Contains(t, tables["part"].Unfit.Try, "GRANT SELECT")
	require.Contains(t, tables["odd"].Unfit.Try, "ALTER TABLE")
}

func (d *database) failures() (tries string) {
	for _, check := range d.source.Preflight(d.t.Context(), nil) {
		if check.Verdict == problem.Fail {
			tries += check.Try + "\n"
		}
	}
	return tries
}

func TestMissingPrivilegesAndSettingsAreNamed(t *testing.T) {
	d := newDatabase(t)
	require.Empty(t, d.failures())
	for _, grants := range [][]string{{"SELECT ON DB.*"}, {"SELECT ON DB.*", "REPLICATION CLIENT ON *.*"}} {
		d.source = d.open(source.Options{URL: d.user(strings.Repeat("u", len(grants)), grants...)})
		_, err := d.source.Attach(t.Context())
		require.ErrorContains(t, err, "GRANT REPLICATION SLAVE")
		require.Contains(t, d.failures(), "GRANT REPLICATION SLAVE")
		require.Equal(t, !d.mariaDB, strings.Contains(d.failures(), "LOCK TABLES"))
	}
	d.exec("SET GLOBAL binlog_format = MIXED")
	defer d.exec("SET GLOBAL binlog_format = ROW")
	_, err := d.source.Attach(t.Context())
	require.ErrorContains(t, err, "parameter group")
	require.Contains(t, d.failures(), "binlog_format")
}

func TestGrants(t *testing.T) {
	d := newDatabase(t)
	d.script(twoTables + strings.ReplaceAll(`CREATE ROLE innerDB, outerDB; GRANT SELECT (s) ON t TO innerDB; GRANT innerDB TO outerDB; GRANT INSERT ON u TO outerDB`, "DB", d.name))
	d.user("nested", "outerDB", "SELECT (ID), UPDATE (v) ON DB.t")
	d.user("global", "SELECT ON *.*")
	d.user("pattern", "ALL ON `d_"+d.name[2:]+"`.*")
	d.user("none", "INSERT ON DB.*")
	all, in := manifest.Access{Columns: manifest.ColumnSet{All: true}}, d.name+"."
	roles, err := d.source.Grants(t.Context(), nil)
	require.NoError(t, err)
	for name, want := range map[string]map[string]manifest.Access{
		"outer":  {in + "t": {Columns: manifest.ColumnSet{Names: []string{"s"}}}},
		"nested": {in + "t": {Columns: manifest.ColumnSet{Names: []string{"id", "s"}}}},
		"global": {in + "t": all, in + "u": all}, "pattern": {in + "t": all, in + "u": all}, "none": {},
	} {
		require.Equal(t, want, roles[name+d.name].Tables, name)
	}
	_, err = d.source.Grants(t.Context(), []string{"nobody"})
	require.True(t, problem.IsUsage(err))
	_, err = d.open(source.Options{URL: d.user("plain", "SELECT ON DB.*")}).Grants(t.Context(), nil)
	require.ErrorContains(t, err, "GRANT SELECT ON mysql.*")
}

func requireBreak(t *testing.T, want source.Break, err error) {
	t.Helper()
	require.ErrorIs(t, err, source.ErrContinuity)
	require.ErrorContains(t, err, string(want))
}

func checkContinuity(t *testing.T, d *database) {
	d.script(twoTables)
	l := d.attach(nil)
	first := l.at
	at, err := d.source.AttachAt(t.Context(), " "+first+"\n")
	require.NoError(t, err)
	require.Equal(t, first, at)
	_, err = d.source.AttachAt(t.Context(), "0/16B3748")
	require.True(t, problem.IsUsage(err))

	d.script("DELETE FROM u; FLUSH BINARY LOGS; DELETE FROM t")
	l.check()
	usage, err := d.source.Usage(t.Context(), first)
	require.NoError(t, err)
	require.Positive(t, usage.RetainedBytes)
	require.True(t, d.source.Reached(usage.End, l.at))

	requireBreak(t, source.Rewound, d.source.CheckContinuity(t.Context(), l.identity, l.at+"000", l.landmark))
	requireBreak(t, source.OtherServer, d.source.CheckContinuity(t.Context(), "another", "start", l.landmark))
	v, err := d.source.server(t.Context())
	require.NoError(t, err)
	// A file stays for as long as the server has not noticed that its readers are gone.
	require.Eventually(t, func() bool {
		files, err := d.source.logFiles(t.Context(), v)
		return err == nil && (len(files) == 1 || d.server.Exec("", "PURGE BINARY LOGS TO '"+files[len(files)-1].Name+"'") != nil)
	}, silenceLimit, heartbeatPeriod)
	require.NoError(t, d.source.CheckContinuity(t.Context(), l.identity, l.at, l.landmark))
	requireBreak(t, source.LogPurged, d.source.CheckContinuity(t.Context(), l.identity, first, l.landmark))
	l.at = first
	requireBreak(t, source.LogPurged, l.follow())
}

func TestContinuity(t *testing.T) { checkContinuity(t, newDatabase(t)) }

func TestTaggedGTIDs(t *testing.T) {
	d := newDatabase(t)
	d.script(twoTables)
	l := d.attach(nil)
	if !d.mariaDB && d.server.Flavor != "mysql-8.0" {
		d.script("SET gtid_next = 'AUTOMATIC:batch'")
	}
	d.script("mariadb:SET gtid_domain_id = 12; DELETE FROM u")
	l.check()
	d.script("DELETE FROM t")
	l.check()
}

func TestASecondServer(t *testing.T) {
	server, err := testserver.StartMySQL(testserver.MySQLOptions{NoGTID: true, Args: []string{
		"--lower-case-table-names=1", "--binlog-checksum=NONE", "--loose-gtid-mode=OFF", "--loose-enforce-gtid-consistency=OFF",
	}})
	require.NoError(t, err)
	defer server.Close()

	t.Run("hand-over", func(t *testing.T) { checkHandOver(t, newDatabaseOn(t, server), "RELOAD ON *.*") })
	t.Run("continuity", func(t *testing.T) { checkContinuity(t, newDatabaseOn(t, server)) })
	t.Run("is another server", func(t *testing.T) {
		l := newDatabaseOn(t, server).attach(nil)
		requireBreak(t, source.OtherServer, newDatabase(t).source.CheckContinuity(t.Context(), l.identity, l.at, l.landmark))
	})
	t.Run("savepoints beside a table without transactions", func(t *testing.T) {
		d := newDatabaseOn(t, server)
		d.script(twoTables + "CREATE TABLE m (a int) ENGINE = MyISAM")
		l := d.attach(nil, "t", "u")
		d.script(`BEGIN; INSERT INTO u VALUES (2); SAVEPOINT a; DELETE FROM t; SAVEPOINT b; INSERT INTO m VALUES (1); INSERT INTO u VALUES (3); ROLLBACK TO A;
			INSERT INTO u VALUES (4); SAVEPOINT b; INSERT INTO u VALUES (5); COMMIT;
			BEGIN; SAVEPOINT a; INSERT INTO u VALUES (6); INSERT INTO m VALUES (1); ROLLBACK TO a; INSERT INTO u VALUES (7); COMMIT;
			BEGIN; INSERT INTO u VALUES (8); INSERT INTO m VALUES (1); ROLLBACK`)
		l.check()
	})
	t.Run("names in any case, and a crash", func(t *testing.T) {
		d := newDatabaseOn(t, server)
		d.script(twoTables)
		l := d.attach(nil)
		d.script("TRUNCATE U; ALTER TABLE T ADD a int; SET GLOBAL innodb_flush_log_at_trx_commit = 1; XA START 'x'; UPDATE T SET a = 1; XA END 'x'; XA PREPARE 'x'")
		l.check()
		require.NoError(t, server.Crash())
		require.NoError(t, server.Start())
		require.NoError(t, server.Exec("", "XA COMMIT 'x'"))
		l.check()
	})
	t.Run("binlog off", func(t *testing.T) {
		require.NoError(t, server.Stop())
		server.Args = append(slices.DeleteFunc(server.Args, func(arg string) bool { return strings.HasPrefix(arg, "--log-bin") }), "--skip-log-bin")
		require.NoError(t, server.Start())
		d := newDatabaseOn(t, server)
		d.script(twoTables)
		_, err := d.source.Attach(t.Context())
		require.ErrorContains(t, err, "backup retention")
		d.source = d.open(source.Options{URL: server.URL(d.name), SnapshotOnly: true})
		require.Len(t, d.attach(nil).tables[0].rows, 2)
	})
}

func TestASwitchToAReplica(t *testing.T) {
	replica, err := testserver.StartMySQL(testserver.MySQLOptions{Args: []string{"--log-slave-updates", "--read-only"}})
	require.NoError(t, err)
	defer replica.Close()
	copied, err := newDatabase(t).source.Now(t.Context())
	require.NoError(t, err)
	start := []string{
		fmt.Sprintf("SET GLOBAL gtid_purged = '%s'", copied),
		fmt.Sprintf("CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = %d, SOURCE_USER = 'root', SOURCE_AUTO_POSITION = 1", sharedServer.Port),
	}
	if replica.Flavor == "mariadb" {
		start = []string{
			fmt.Sprintf("SET GLOBAL gtid_slave_pos = '%s'", copied), fmt.Sprintf("SET GLOBAL gtid_binlog_state = '%s'", copied),
			fmt.Sprintf("CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = %d, MASTER_USER = 'root', MASTER_USE_GTID = slave_pos", sharedServer.Port),
		}
	}
	require.NoError(t, replica.Exec("", append(start, "START REPLICA")...))

	d := newDatabase(t)
	d.script(twoTables)
	l := d.attach(nil)
	d.script("UPDATE t SET v = 5; DELETE FROM u")
	end, err := d.source.Now(t.Context())
	require.NoError(t, err)
	d.source = d.open(source.Options{URL: replica.URL(d.name)})
	require.Eventually(t, func() bool {
		at, err := d.source.Now(t.Context())
		return err == nil && d.source.Reached(at, end)
	}, silenceLimit, heartbeatPeriod)
	l.check()
	require.Empty(t, l.tables[1].rows)
}
