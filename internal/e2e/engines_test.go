//go:build engines

package e2e

import (
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/e2e/oracle"
	"github.com/lakefeed/lakefeed/internal/testserver"
	"github.com/lakefeed/lakefeed/manifest"
)

// cloud stands in for S3, Glue and Athena.
type cloud struct {
	minio *testserver.MinIO
	moto  *testserver.Moto
	trino *testserver.Trino
}

func (c *cloud) Close() {
	c.trino.Close()
	c.moto.Close()
	c.minio.Close()
}

var (
	sharedReaders = shared(testserver.StartReaders)
	sharedCloud   = shared(func() (_ *cloud, err error) {
		c := new(cloud)
		if c.minio, err = testserver.StartMinIO(bucket); err != nil {
			return nil, err
		}
		if c.moto, err = testserver.StartMoto(); err != nil {
			return nil, err
		}
		c.trino, err = testserver.StartTrino(c.minio.URL(), c.moto.URL())
		return c, err
	})
)

func (l *lake) onEngines() *lake {
	c := sharedCloud(l.t)
	return l.onEndpoints(c.minio.URL(), c.moto.URL())
}

// trino runs a query, in which $lake stands for the lake's Glue database.
func (l *lake) trino(format string, args ...any) oracle.Table {
	l.t.Helper()
	return must(oracle.QueryTrino(sharedCloud(l.t).trino, strings.ReplaceAll(fmt.Sprintf(format, args...), "$lake", l.name)))(l.t)
}

func (l *lake) pyiceberg(table string) oracle.Table {
	l.t.Helper()
	c := sharedCloud(l.t)
	seen := must(sharedReaders(l.t).PyIceberg(c.minio.URL(), c.moto.URL(), l.name+"."+table))(l.t)
	return must(oracle.ReadParquet(seen))(l.t)
}

// requireSeen compares what an engine returned with the source. Some engines have one type for both kinds of
// timestamp, and some fold names to lower case.
func requireSeen(t *testing.T, engine string, want, got oracle.Table) {
	t.Helper()
	plain := func(table oracle.Table) oracle.Table {
		table.Columns = slices.Clone(table.Columns)
		for i, c := range table.Columns {
			table.Columns[i] = oracle.Column{Name: strings.ToLower(c.Name), Type: strings.Replace(c.Type, "timestamptz", "timestamp", 1)}
		}
		return table
	}
	require.NoError(t, oracle.Diff(plain(want), plain(got)), engine)
}

func (l *lake) wanted(table string) oracle.Table {
	l.t.Helper()
	return must(l.sourceRows(l.src.table(table), l.rows(table).Columns))(l.t)
}

func (l *lake) requireTrinoExact(format string) {
	l.t.Helper()
	for name, table := range l.manifest().Tables {
		if table.Status == manifest.Active {
			requireSeen(l.t, format+" "+name, l.wanted(name), l.trino(`SELECT * FROM %s.$lake."%s"`, format, table.CatalogName))
		}
	}
}

// Trino writes this table, so the readers that judge lakefeed are themselves tested without it.
func TestEnginesAgreeWithTheOracle(t *testing.T) {
	t.Parallel()
	l := newLake(newPostgres(t)).onEngines()
	l.trino("CREATE SCHEMA iceberg.$lake WITH (location = 's3://lake/$lake/trino')")
	l.trino(`CREATE TABLE iceberg.$lake.t WITH (format = 'PARQUET') AS SELECT g, g %% 2 = 0 flag, cast(g AS int) i, real '0.1' * g f, nan() d,
		cast(-g / 8.0 AS decimal(30,3)) wide, cast(g AS decimal(6,2)) narrow, date '1600-03-01' day, timestamp '1969-12-31 23:59:59.000001' stamp,
		timestamp '2024-01-01 00:00:00.123456 UTC' zoned, x'00ff' bytes, cast(nullif(g, 3) AS varchar) words,
		if(g = 1, NULL, slice(ARRAY['a', NULL, ''], 1, g %% 4)) list FROM UNNEST(sequence(1, 50)) s (g)`)
	l.trino("DELETE FROM iceberg.$lake.t WHERE g %% 7 = 0")
	l.trino("UPDATE iceberg.$lake.t SET words = 'changed' WHERE g %% 5 = 0")

	want := l.trino("SELECT * FROM iceberg.$lake.t")
	require.Len(t, want.Rows, 43)
	metadata := l.keys(".metadata.json")
	snapshot := must(oracle.OpenIceberg(l.fetch, l.store.URL(metadata[len(metadata)-1]), time.Time{}))(t)
	require.NotEmpty(t, snapshot.Deletes)
	require.NoError(t, oracle.Diff(want, must(snapshot.Read())(t)))
	requireSeen(t, "pyiceberg", want, l.pyiceberg("t"))

	folder, data := t.TempDir(), must(l.fetch(snapshot.Data[0].DataFile().FilePath()))(t)
	require.NoError(t, os.WriteFile(filepath.Join(folder, "one.parquet"), data, 0o644))
	requireLocalEnginesSee(t, folder, "true", must(oracle.ReadParquet(data))(t))
}

func requireLocalEnginesSee(t *testing.T, folder, where string, want oracle.Table) {
	t.Helper()
	require.NotEmpty(t, want.Rows)
	readers := sharedReaders(t)
	for engine, read := range map[string]func(string, string) ([]byte, error){"Spark": readers.Spark, "DuckDB": readers.DuckDB} {
		requireSeen(t, engine+" where "+where, want, must(oracle.ReadParquet(must(read(folder, where))(t)))(t))
	}
}

var ownDatabase = regexp.MustCompile(`(?im)^(USE|(CREATE|DROP) (SCHEMA|DATABASE)) .*;`)

// loadSample loads the dump that the environment names, or else the shop, and returns a script of changes for it.
func loadSample(src *source) (changes string) {
	t := src.t
	path := os.Getenv("LAKEFEED_SAMPLE_" + strings.ToUpper(src.kind))
	if path == "" {
		src.createShop()
		return readText(t, "testdata/shop/changes.sql")
	}
	dump := string(must(io.ReadAll(must(gzip.NewReader(strings.NewReader(readText(t, path))))(t)))(t))
	if src.kind == mysql {
		// The dump goes into the test's database, whatever it calls its own.
		if use := regexp.MustCompile("(?im)^USE `?(\\w+)").FindStringSubmatch(dump); use != nil {
			dump = strings.ReplaceAll(ownDatabase.ReplaceAllString(dump, ""), " "+use[1]+".", " "+src.database+".")
		}
	}
	src.run(dump)
	return ""
}

// disturb tries to move and to delete a row of each table, and returns how many attempts the constraints allowed.
func disturb(l *lake) (done int) {
	for name, table := range l.manifest().Tables {
		if table.Status != manifest.Active || len(table.PrimaryKey) == 0 {
			continue
		}
		key := table.PrimaryKey[0]
		for _, statement := range []string{"UPDATE %[1]s SET %[2]s = %[2]s + 100 WHERE %[2]s = %[3]s;", "DELETE FROM %[1]s WHERE %[2]s < %[3]s AND %[2]s %% 50 = 1;"} {
			highest := l.src.text(fmt.Sprintf("SELECT coalesce(concat(max(%s)), '') FROM %s", key, name))
			if l.src.try(fmt.Sprintf(statement, name, key, highest)) == nil {
				done++
			}
		}
	}
	return done
}

func TestEnginesTrinoReturnsTheSampleInBothFormats(t *testing.T) {
	forBothKinds(t, func(t *testing.T, src *source) {
		changes := loadSample(src)
		lakes := map[string]*lake{}
		for _, format := range []string{"iceberg", "hive"} {
			lakes[format] = newLake(src).onEngines().configure("catalog: {table_format: %s}", format)
			lakes[format].run("init")
		}
		src.run(changes)
		require.Positive(t, disturb(lakes["hive"]))
		for format, l := range lakes {
			for name, table := range l.manifest().Tables {
				// A dump may have tables without a key.
				if table.Status == manifest.Excluded && changes == "" {
					t.Logf("%s is excluded: %s", name, table.Reason)
					l.expectTable(name, excluded)
				}
			}
			l.sync()
			l.requireTrinoExact(format)
		}
	})
}

func TestEnginesReadEveryType(t *testing.T) {
	forBothKinds(t, func(t *testing.T, src *source) {
		c := loadCase(t, "testdata/"+src.kind+"/types.sql")
		src.run(c.blocks[0])
		src.run(c.blocks[1])
		local, iceberg := newLake(src), newLake(src).onEngines()
		hive := newLake(src).onEngines().configure("catalog: {table_format: hive}")
		for _, l := range []*lake{local, iceberg, hive} {
			l.run("init")
		}
		want := local.wanted("kinds")
		require.Greater(t, len(want.Rows), 4000)

		folder := filepath.Join(local.folder(), src.table("kinds"), "current")
		requireLocalEnginesSee(t, folder, "true", want)
		if src.kind == postgres {
			// Both engines put NaN above all numbers, so bounds that leave it out would hide its row.
			requireLocalEnginesSee(t, folder, "f8 > 1e300", want.Where("f8", func(cell string) bool { return cell == "NaN" }))
		}
		requireSeen(t, "pyiceberg", want, iceberg.pyiceberg("kinds"))
		iceberg.requireTrinoExact("iceberg")
		hive.requireTrinoExact("hive")
	})
}

// At full size, pages of hashes and times get only Huffman coding, in frames that lakefeed assembles itself.
func TestEnginesReadFullSizePages(t *testing.T) {
	t.Parallel()
	src := newPostgres(t)
	src.run(`CREATE TABLE events AS SELECT g id, md5(g::text)::uuid token, timestamp '2024-01-01' + g * interval '7 seconds' seen
		FROM generate_series(1, 40000) g; ALTER TABLE events ADD PRIMARY KEY (id);`)
	local, iceberg := newLake(src), newLake(src).onEngines()
	for _, l := range []*lake{local, iceberg} {
		l.env = append(l.env, "LAKEFEED_SCALE_DOWN=1")
		l.run("init")
	}
	requireLocalEnginesSee(t, filepath.Join(local.folder(), src.table("events"), "current"), "true", local.wanted("events"))
	requireSeen(t, "pyiceberg", local.wanted("events"), iceberg.pyiceberg("events"))
	iceberg.requireTrinoExact("iceberg")
}

func TestEnginesReadEveryCommitOfAnOverlay(t *testing.T) {
	t.Parallel()
	const rows = 6000
	random := newRandom(t)
	src := newPostgres(t).createItems("items", rows)
	l := newLake(src).onEngines().scaledDown()
	l.run("init")
	writer := l.start()
	for round := range 10 {
		src.run(churn(random, "items", rows))
		if round == 7 {
			src.run("ALTER TABLE items RENAME label TO title;")
		}
		l.awaitExact()
		committed := l.manifest().UpdatedAt
		l.await(func() error { return expect(!l.status().ConsistentAsOf.Before(committed), "Glue is behind") })
		if round == 0 {
			require.NotEmpty(t, l.snapshotOf("items").Deletes)
		}
		want := l.wanted("items")
		requireSeen(t, "Trino", want, l.trino("SELECT * FROM iceberg.$lake.items"))
		requireSeen(t, "Trino with a filter", want.Where("n", func(n string) bool { return n == "1" }), l.trino("SELECT * FROM iceberg.$lake.items WHERE n = 1"))
		requireSeen(t, "pyiceberg", want, l.pyiceberg("items"))
	}
	writer.stop()
}

func TestEnginesSeeBalancedTablesAsOfTheConsistentTime(t *testing.T) {
	t.Parallel()
	src := newPostgres(t)
	l := newLake(src).onEngines().scaledDown()
	workload := startPgbench(src)
	l.run("init")
	writer := l.start()
	l.forConsistentTimes(func(at time.Time) {
		asOf := at.UTC().Format("2006-01-02 15:04:05.000 UTC")
		require.NoError(t, workload.check(func(name string) (oracle.Table, error) {
			return l.trino("SELECT sum(%[1]s) %[1]s FROM iceberg.$lake.%[2]s FOR TIMESTAMP AS OF TIMESTAMP '%[3]s'", workload.columns[name], name, asOf), nil
		}), asOf)
	})
	workload.stop()
	writer.stop()
}

func TestEnginesReplayTheFeedThroughTrino(t *testing.T) {
	forBothKinds(t, func(t *testing.T, src *source) {
		random := newRandom(t)
		l := newLake(src.createItems("items", 500)).onEngines().configure("changes: {enabled: true}")
		l.run("init")
		for range 3 {
			src.run(churn(random, "items", 500))
			l.sync()
		}
		feed := inOrder(t, l.trino("SELECT * FROM iceberg.$lake.items_changes"))
		require.NoError(t, oracle.Diff(l.wanted("items"), l.replay("items", feed)))

		last := feed.Cells("__commit")[len(feed.Rows)-1]
		requireSeen(t, "Trino, pruned by commit", feed.Where("__commit", func(commit string) bool { return commit == last }),
			l.trino("SELECT * FROM iceberg.$lake.items_changes WHERE __commit >= %s", last))
	})
}
