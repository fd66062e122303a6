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

// stalledInit starts an init that gets nothing more from the source after three quarters of what a whole one needs.
func stalledInit(src *source) (l *lake, init *process, proxy *testserver.Proxy, whole int64) {
	proxy, url := src.proxy()
	newSlowLake := func() *lake {
		return newLake(src).connectTo(url).onAWS().scaledDown().configure("source: {%s: {max_conns: 2}}", src.kind)
	}
	trial := newSlowLake()
	trial.run("init")
	whole = proxy.Sent()
	trial.run("teardown")

	stall := proxy.Sent() + whole*3/4
	proxy.StallAt(stall)
	l = newSlowLake()
	init = l.spawn("init")
	l.await(func() error { return expect(proxy.Sent() >= stall, "init has not come to the stall") })
	return l, init, proxy, whole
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
	forBothKinds(t, func(t *testing.T, src *source) {
		const tables = 8
		for i := range tables {
			src.createItems(fmt.Sprint("items", i), 5000)
		}
		l, init, proxy, _ := stalledInit(src)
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
	forBothKinds(t, func(t *testing.T, src *source) {
		const rows = 200000
		l, init, proxy, whole := stalledInit(src.createItems("items", rows))
		init.signal(syscall.SIGTERM)
		proxy.SetDown(true)
		require.NotZero(t, init.wait())
		proxy.SetDown(false)
		requireNothingVisible(l)

		src.run(churn(newRandom(t), "items", rows))
		before := proxy.Sent()
		l.sync()
		require.Equal(t, []string{"resumed"}, l.loadOutcomes())
		require.Less(t, proxy.Sent()-before, whole*9/10, "finished ranges were read again")
	})
}

func TestTeardownFreesTheSourceAfterAnInterruptedInit(t *testing.T) {
	t.Parallel()
	src := newPostgres(t).createItems("items", 20000)
	l, init, proxy, _ := stalledInit(src)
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
	l, init, proxy, _ := stalledInit(src)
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
