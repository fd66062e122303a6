package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/e2e/oracle"
	"github.com/lakefeed/lakefeed/manifest"
)

func TestTheMainJobNeedsNoFile(t *testing.T) {
	forBothKinds(t, func(t *testing.T, src *source) {
		l := newLake(src.createShop())
		require.NoError(t, os.Remove(filepath.Join(l.dir, "lakefeed.yml")))
		run := func(args ...string) string { return l.run(append(args, "--source", src.url, "--to", "lake")...) }

		run("init")
		l.requireExact()
		loaded := l.rows("orders")
		src.changeShop()
		run("start", "--once")
		l.requireExact()

		folder := src.table("orders")
		require.NoError(t, oracle.Diff(loaded, must(l.readFolder(folder+"/base"))(t)), "base/ is the snapshot")
		require.Regexp(t, `^part-[0-9a-f]+-current\.parquet$`, filepath.Base(l.keys(folder + "/current/part")[0]))
		var success struct{ Commit int64 }
		require.NoError(t, json.Unmarshal(must(l.get(folder+"/current/_SUCCESS"))(t), &success))
		require.Positive(t, success.Commit)
		require.Equal(t, []string{"id"}, l.entry("orders").PrimaryKey)
		require.Contains(t, l.run("status", "--to", "lake"), folder)
		require.NotEmpty(t, l.run("version"))
	})
}

func TestPolicyDecidesWhatIsPublished(t *testing.T) {
	t.Parallel()
	src := newPostgres(t).createShop().createItems("cache_pages", 1)
	src.run("CREATE SCHEMA billing;")
	src.createItems("billing.invoices", 1).createItems("billing.drafts", 1)
	l := newLake(src).onAWS().configure(`
source: {postgres: {schemas: [public, billing]}}
tables:
  exclude: ["*.cache_*", "public.nothing_*"]
  tags: {pii: [public.cards], core: ["public.*", billing.invoices]}
  policy: {pii: exclude, core: include, untagged: exclude}`)
	l.expected.schemas = []string{"public", "billing"}
	reasons := map[string]string{"public.cache_pages": "explicit exclude", "public.cards": "policy:pii", "billing.drafts": "policy:untagged"}

	discovered := l.run("discover")
	require.Contains(t, discovered, "public.nothing_*")
	require.Empty(t, src.replicationObjects())
	require.Empty(t, l.keys(""))

	l.run("init")
	for name, reason := range reasons {
		require.Regexp(t, name+".*"+reason, discovered)
		require.Equal(t, reason, l.expectTable(name, excluded).entry(name).Reason)
		require.Empty(t, l.keys(name))
	}
	require.Equal(t, []string{"billing.invoices", "public.customers", "public.orders"}, src.publishedTables())
	require.Equal(t, []string{"billing_invoices", "customers", "orders"}, l.glue.TableNames(l.name))
	l.requireExact()

	l.configure("tables: {policy: {untagged: include}}").expectTable("billing.drafts", active).sync()
}

func TestTeardownKeepsTheDataUnlessItPurges(t *testing.T) {
	t.Parallel()
	src := newPostgres(t).createShop()
	src.run("CREATE PUBLICATION theirs FOR TABLE cards;")
	l := newLake(src).onAWS()
	l.sync()
	require.Len(t, src.replicationObjects(), 3)

	l.run("teardown")
	l.run("teardown")
	require.Equal(t, []string{"publication theirs"}, src.replicationObjects())
	require.Equal(t, "torn_down", l.status().Phase)
	require.Len(t, must(l.rowsThroughGlue("orders", time.Time{}))(t).Rows, 4)
	l.exits(1, "start --once", "init")
	require.Equal(t, []string{"publication theirs"}, src.replicationObjects())

	l.exits(2, "teardown --purge", "--yes")
	l.run("teardown", "--purge", "--yes")
	require.Empty(t, l.keys("public."))
	require.Empty(t, l.glue.TableNames(l.name))
}

func TestTeardownSaysWhetherItEndedTheExport(t *testing.T) {
	forBothKinds(t, func(t *testing.T, src *source) {
		l := newLake(src.createShop())
		l.run("init")
		first := l.run("teardown")
		require.Contains(t, first, "Ended the export")
		require.NotContains(t, first, "nothing to remove")
		require.Contains(t, l.run("teardown"), "There was nothing to remove")
	})
}

func TestTeardownFreesTheSourceWhileStorageIsDown(t *testing.T) {
	t.Parallel()
	l := newLake(newPostgres(t).createShop()).onAWS()
	l.run("init")
	require.NoError(t, l.s3.Stop())
	l.spawn("teardown").wait()
	require.Empty(t, l.src.replicationObjects())
}

func TestCatalogRegisterNeedsNoSourceAndWritesOnce(t *testing.T) {
	t.Parallel()
	src := newPostgres(t).createShop()
	proxy, url := src.proxy()
	l := newLake(src).connectTo(url).onAWS()
	laptop := l.elsewhere().connectTo(strings.Replace(url, "postgres@", "postgres:${UNSET_PASSWORD}@", 1))
	l.configure("catalog: null").run("init")
	require.Empty(t, l.glue.Requests())

	proxy.SetDown(true)
	laptop.run("catalog", "register")
	laptop.run("status")
	require.Equal(t, []string{"cards", "customers", "orders"}, l.glue.TableNames(l.name))
	require.Equal(t, "ICEBERG", strings.ToUpper(l.glueTable("orders").Parameters["table_type"]))
	l.glue.ResetRequests()
	laptop.run("catalog", "register")
	require.Zero(t, l.glue.Writes())

	// The writer has no catalog section, but the lake remembers.
	proxy.SetDown(false)
	src.changeShop()
	l.sync()
	require.NoError(t, oracle.Diff(l.rows("orders"), must(l.rowsThroughGlue("orders", time.Time{}))(t)))
}

func TestHiveTablesPointAtCurrent(t *testing.T) {
	t.Parallel()
	l := newLake(newPostgres(t).createShop()).onAWS().configure("catalog: {table_format: hive}")
	l.run("init")
	require.Equal(t, "s3://lake/"+l.name+"/public.orders/current/", l.glueTable("orders").Location)
}

func TestSnapshotNeedsOnlySelectAndUploadsOnlyWhatDiffers(t *testing.T) {
	forBothKinds(t, func(t *testing.T, src *source) {
		src.createItems("items", 12000).run("CREATE TABLE keyless (n int); INSERT INTO keyless VALUES (1), (1);")
		user, url := src.createUser("reader")
		src.runf(src.pick("GRANT SELECT ON ALL TABLES IN SCHEMA %s TO %s;", "GRANT SELECT ON %s.* TO %s;"), src.schema, user)
		l := newLake(src).connectTo(url).scaledDown()
		snapshot := func() {
			l.run("snapshot")
			l.requireExact()
		}

		require.Greater(t, len(l.newObjects("/data/", snapshot)), 3)
		require.Equal(t, manifest.SnapshotOnly, l.manifest().Phase)
		require.Empty(t, l.newObjects("/data/", snapshot))
		src.run("UPDATE items SET n = 1 WHERE id = 6000;")
		require.Len(t, l.newObjects("/data/", snapshot), 1)
		if src.kind == postgres {
			require.Empty(t, src.replicationObjects())
		}
	})
}

func TestSnapshotsSwitchAllTablesInOneCommit(t *testing.T) {
	forBothKinds(t, func(t *testing.T, src *source) {
		workload := startTransfers(src)
		l := newLake(src)
		stopAudit := l.audit(workload)
		for range 3 {
			l.run("snapshot")
			require.NoError(t, workload.check(func(name string) (oracle.Table, error) { return l.rows(name), nil }))
		}
		stopAudit()
	})
}
