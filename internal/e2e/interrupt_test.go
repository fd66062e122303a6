package e2e

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/testserver"
	"github.com/lakefeed/lakefeed/manifest"
)

// stalledInit starts an init that gets nothing more from the source after so many quarters of what a whole one needs.
func stalledInit(src *source, quarters int64) (l *lake, init *process, proxy *testserver.Proxy, whole int64) {
	// MySQL's statistics decide how many ranges there are, and must not change between the two runs.
	if src.kind == mysql {
		for _, table := range src.texts("SHOW TABLES") {
			src.runf("ANALYZE TABLE %s;", table)
		}
		// Each connect is sent some of the newest binlog, which should add little to the bytes that are counted.
		src.run("FLUSH BINARY LOGS;")
	}
	proxy, url := src.proxy()
	newSlowLake := func() *lake {
		return newLake(src).connectTo(url).onAWS().scaledDown().configure("source: {%s: {max_conns: 2}}", src.kind)
	}
	trial := newSlowLake()
	trial.run("init")
	whole = proxy.Sent()
	trial.run("teardown")

	l = newSlowLake()
	return l, l.initUpTo(proxy, whole*quarters/4), proxy, whole
}

// withQuietLogs is forBothKinds with a binlog that other tests do not fill, as stalledInit needs.
func withQuietLogs(t *testing.T, test func(*testing.T, *source)) {
	forKinds(t, newPostgres, func(t *testing.T) *source { return ownMySQL(t, testserver.MySQLOptions{}) }, test)
}

// initUpTo starts an init, and returns when it has stalled after so many bytes from the source.
func (l *lake) initUpTo(proxy *testserver.Proxy, bytes int64) *process {
	stall := proxy.Sent() + bytes
	proxy.StallAt(stall)
	init := l.spawn("init")
	l.await(func() error { return expect(proxy.Sent() >= stall, "init has not come to the stall") })
	return init
}

// interrupt stops a stalled init in such a way that it keeps the ranges that it has read.
func interrupt(init *process, proxy *testserver.Proxy) {
	init.signal(syscall.SIGTERM)
	proxy.SetDown(true)
	require.NotZero(init.lake.t, init.wait())
	proxy.SetDown(false)
}

func requireNothingVisible(l *lake) {
	l.t.Helper()
	m := l.manifest()
	require.Equal(l.t, manifest.Initialising, m.Phase)
	for name, table := range m.Tables {
		require.NotEqual(l.t, manifest.Active, table.Status, name)
	}
	require.Empty(l.t, l.keys("/current/"))
	require.Empty(l.t, l.keys("/base/"))
	require.Empty(l.t, l.glue.TableNames(l.name))
}

func TestAnInterruptedInitKeepsFinishedTables(t *testing.T) {
	withQuietLogs(t, func(t *testing.T, src *source) {
		const tables = 8
		for i := range tables {
			src.createItems(fmt.Sprint("items", i), 5000)
		}
		l, init, proxy, _ := stalledInit(src, 3)
		l.await(func() error {
			for _, table := range l.manifest().Tables {
				if table.Staged != nil {
					return nil
				}
			}
			return errors.New("no table is finished")
		})
		init.kill()
		proxy.Cut()
		requireNothingVisible(l)

		random := newRandom(t)
		for i := range tables {
			src.run(churn(random, fmt.Sprint("items", i), 5000))
		}
		l.run("init")
		l.requireExact()
		require.Contains(t, l.loadOutcomes(), "kept")
		l.sync()
	})
}

func TestAnInterruptedInitResumesALargeTable(t *testing.T) {
	withQuietLogs(t, func(t *testing.T, src *source) {
		const rows = 200000
		l, init, proxy, whole := stalledInit(src.createItems("items", rows), 3)
		interrupt(init, proxy)
		requireNothingVisible(l)

		src.run(churn(newRandom(t), "items", rows))
		before := proxy.Sent()
		l.sync()
		require.Equal(t, []string{"resumed"}, l.loadOutcomes())
		require.Less(t, proxy.Sent()-before, whole*9/10, "finished ranges were read again")
	})
}

func TestAnInterruptedInitKeepsNoRowsThatAFailoverHasLost(t *testing.T) {
	t.Parallel()
	for name, size := range map[string]struct{ tables, rows int }{"finished tables": {8, 5000}, "finished ranges": {1, 100000}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			primary, replica := replicatedMySQL(t)
			for i := range size.tables {
				primary.createItems(fmt.Sprint("items", i), size.rows)
			}
			l, init, proxy, whole := stalledInit(primary, 1)
			interrupt(init, proxy)
			primary.run("CREATE DATABASE replicated;")
			l.await(func() error { return replica.Exec("replicated") })
			require.NoError(t, replica.Exec("", "STOP REPLICA"))

			for i := range size.tables {
				primary.runf("UPDATE items%d SET n = 1 WHERE id %% 500 = 0;", i)
			}
			init = l.initUpTo(proxy, whole/2)
			l.await(func() error {
				m := l.manifest()
				for _, table := range m.Tables {
					if size.tables == 1 || table.Staged != nil && table.Staged.Until != m.Source.InitPosition {
						return nil
					}
				}
				return errors.New("no table has been read since the update")
			})
			interrupt(init, proxy)

			l.moveTo(replica)
			l.run("init")
			l.requireExact()
		})
	}
}

func TestAColumnThatIsExcludedAfterAnInterruptedInitLeavesNoFile(t *testing.T) {
	t.Parallel()
	src := newPostgres(t)
	src.runf("CREATE TABLE items (id int PRIMARY KEY, label text); INSERT INTO items SELECT g, '%s' || g FROM %s;", secret, src.series(50000))
	l, init, proxy, _ := stalledInit(src, 3)
	l.await(func() error {
		return expect(len(l.keys(manifest.DataFolder("public.items"))) > 0, "no part is uploaded")
	})
	interrupt(init, proxy)
	require.NotEmpty(t, l.filesHolding(secret))

	l.configure("tables: {columns: {public.items: {label: exclude}}}").run("init")
	require.Empty(t, l.filesHolding(secret))
}

func TestTeardownFreesTheSourceAfterAnInterruptedInit(t *testing.T) {
	t.Parallel()
	src := newPostgres(t).createItems("items", 20000)
	l, init, proxy, _ := stalledInit(src, 3)
	init.kill()
	proxy.Cut()
	require.NotEmpty(t, src.replicationObjects())
	l.run("teardown")
	require.Empty(t, src.replicationObjects())
}

func TestAnInterruptedInitReadsEverythingAgainAfterAFailover(t *testing.T) {
	t.Parallel()
	src := ownMySQL(t, testserver.MySQLOptions{Flavor: "mariadb"})
	for i := range 4 {
		src.createItems(fmt.Sprint("items", i), 20000)
	}
	l, init, proxy, _ := stalledInit(src, 3)
	l.await(func() error {
		isStaged := func(table *manifest.Table) bool { return table.Staged != nil }
		return expect(slices.ContainsFunc(slices.Collect(maps.Values(l.manifest().Tables)), isStaged), "no table is finished")
	})
	init.kill()
	proxy.Cut()
	// To lakefeed this is a replica that has taken over.
	src.run("SET GLOBAL server_id = 1;")
	l.run("init")
	l.requireExact()
	require.Equal(t, slices.Repeat([]string{"loaded"}, 4), l.loadOutcomes())
}
