package postgres

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/source"
)

func TestCompare(t *testing.T) {
	const (
		plain = `CREATE TYPE mood AS ENUM ('a'); CREATE TYPE pair AS (x int, m mood); CREATE TYPE size AS ENUM ('s');
			CREATE TABLE t (id int PRIMARY KEY, n int, s size, p pair[], v varchar(5)); INSERT INTO t VALUES (1, 1);`
		narrow           = `CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1);`
		narrowPartitions = `CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE t1 PARTITION OF t DEFAULT;`
		attach           = `ALTER TABLE t ATTACH PARTITION t3 FOR VALUES FROM (20) TO (30);`
	)
	// Transactions are separated by |.
	cases := map[source.DriftKind][][2]string{
		source.Same: {
			{plain, `TRUNCATE t`}, {narrow, `TRUNCATE t`}, {plain, `VACUUM FULL t`}, {narrow, `VACUUM FULL t`},
			{plain, `CLUSTER t USING t_pkey | ANALYZE t | VACUUM FREEZE | REINDEX TABLE CONCURRENTLY t | CREATE INDEX ON t (n)`},
			{plain, `GRANT SELECT (n) ON t TO PUBLIC; COMMENT ON COLUMN t.n IS 'n'; ALTER TABLE t ALTER n SET NOT NULL | VACUUM FULL t`},
			{plain, `ALTER TYPE size ADD VALUE 'xs' BEFORE 's'`}, {plain, `ALTER TABLE t ALTER v TYPE varchar(9)`},
			{plain, `ALTER TABLE t REPLICA IDENTITY FULL`},
			{partitioned, newPartition + `INSERT INTO t VALUES (21)`}, {partitioned, `CREATE TABLE t3 (LIKE t) |` + attach},
			{partitioned, `VACUUM FULL t | TRUNCATE t`},
			{partitioned, `CREATE TABLE t3 PARTITION OF t FOR VALUES FROM (20) TO (30) PARTITION BY LIST (id) | CREATE TABLE t4 PARTITION OF t3 DEFAULT`},
		},
		source.Reshaped: {
			{plain, `ALTER TABLE t ADD a int`}, {plain, `ALTER TABLE t ADD a text NOT NULL DEFAULT 'x'`},
			{plain, `ALTER TABLE t DROP n`}, {plain, `ALTER TABLE t RENAME id TO key`}, {plain, `ALTER TABLE t DROP n, ADD n int`},
			{partitioned, `ALTER TABLE t ADD a int DEFAULT 1`},
		},
		source.Rewritten: {
			{plain, `ALTER TABLE t ALTER n TYPE int USING n * 2`}, {narrow, `ALTER TABLE t ALTER n TYPE int USING n * 2 | VACUUM FULL t`},
			{plain, `ALTER TABLE t ALTER v TYPE text`}, {partitioned, `ALTER TABLE t ALTER v TYPE text USING 'x'`},
			{plain, `ALTER TABLE t ADD r float8 DEFAULT random()`}, {plain, `ALTER TABLE t ADD a int DEFAULT 1 | VACUUM FULL t`},
			{plain, `ALTER TABLE t ADD a numeric(5,2) DEFAULT 'NaN'`},
			{narrow, `ALTER TABLE t DROP n, ADD n int`}, {narrow, `ALTER TABLE t ADD a int | ALTER TABLE t DROP a, ADD a int`},
			{plain, `ALTER TYPE size RENAME VALUE 's' TO 'm' | ALTER TYPE size RENAME VALUE 'm' TO 's'`},
			{plain, `ALTER TYPE mood RENAME VALUE 'a' TO 'b'`}, {plain, `ALTER TYPE pair ADD ATTRIBUTE y int`},
			{plain, `CREATE TABLE u (LIKE t INCLUDING ALL); DROP TABLE t; ALTER TABLE u RENAME TO t`},
			{plain, `ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (n)`},
			{narrow + `ALTER TABLE t REPLICA IDENTITY FULL`, `ALTER TABLE t DROP CONSTRAINT t_pkey | ALTER TABLE t ADD PRIMARY KEY (id)`},
			{narrow + `ALTER TABLE t ADD g int GENERATED ALWAYS AS (n) STORED`, `ALTER TABLE t ALTER g DROP EXPRESSION, ALTER g TYPE int8`},
			{plain, `ALTER PUBLICATION PUB DROP TABLE t | ALTER PUBLICATION PUB ADD TABLE t`},
			{plain, `ALTER PUBLICATION PUB SET (publish = 'insert') | ALTER PUBLICATION PUB SET (publish = 'insert,update,delete,truncate')`},
			{partitioned, `DROP TABLE t1`},
			{partitioned, `ALTER TABLE t DETACH PARTITION t1 | ALTER TABLE t ATTACH PARTITION t1 FOR VALUES FROM (0) TO (10)`},
			{partitioned, `CREATE TABLE t3 (LIKE t); INSERT INTO t3 VALUES (21);` + attach},
			{partitioned, `CREATE TABLE t3 (LIKE t) PARTITION BY LIST (id); CREATE TABLE t4 PARTITION OF t3 DEFAULT; INSERT INTO t3 VALUES (21);` + attach},
			{partitioned, `ALTER TABLE t1 SET UNLOGGED | ALTER TABLE t1 SET LOGGED`},
			{narrowPartitions, `ALTER TABLE t1 SET UNLOGGED | ALTER TABLE t1 SET LOGGED`},
			{partitioned + `CREATE PUBLICATION PUB FOR TABLE t WITH (publish_via_partition_root)`, `TRUNCATE t1`},
		},
	}
	f := newFixture(t, "")
	inLake := strings.NewReplacer("PUBLICATION PUB", "PUBLICATION "+f.options.Publication).Replace
	for want, list := range cases {
		for _, c := range list {
			f.exec(inLake(`DROP PUBLICATION IF EXISTS `+f.options.Publication+`; DROP SCHEMA public CASCADE; CREATE SCHEMA public`), inLake(c[0]))
			f.publish()
			known := f.stored("t")
			f.exec(strings.Split(inLake(c[1]), "|")...)
			if got := f.Compare(known, f.table("t")); got.Kind != want {
				t.Errorf("%s: got %+v, want kind %d", c[1], got, want)
			}
			require.Equal(t, source.Drift{}, f.Compare(f.stored("t"), f.table("t")))
		}
	}
}

func TestAPartitionThatCameAndWentIsDrift(t *testing.T) {
	f := newFixture(t, partitioned)
	f.attach()
	f.exec(newPartition + `INSERT INTO t VALUES (21, 'c')`)
	require.Len(t, f.drain().events, 1)
	f.exec(`DROP TABLE t3`)
	require.Equal(t, source.Rewritten, f.Compare(f.followed[0].Table, f.table("t")).Kind)
	known := f.stored("t")
	f.reopen(func(*source.Options) {})
	require.Equal(t, source.Same, f.Compare(known, f.table("t")).Kind)
}

func TestDiscoverDescribesAndCaches(t *testing.T) {
	f := newFixture(t, partitioned+`
		CREATE TABLE keyed (a int, b text, c int, PRIMARY KEY (b, a) INCLUDE (c)); ALTER TABLE keyed REPLICA IDENTITY FULL;
		COMMENT ON COLUMN keyed.b IS 'note'; CREATE VIEW v AS SELECT 1; CREATE SCHEMA other; CREATE TABLE other.t (id int)`)
	tables := f.tables()
	require.Len(t, tables, 2)
	require.Equal(t, []int{1, 0}, tables[0].Key)
	require.Equal(t, "note", tables[0].Columns[1].Comment)
	require.Equal(t, []source.Partition{
		{ID: f.value(`SELECT 't1'::regclass::oid::text`), Name: "public.t1"}, {ID: f.value(`SELECT 't2'::regclass::oid::text`), Name: "public.t2"},
	}, tables[1].Partitions)

	f.exec(`CREATE TEMP TABLE scratch (id int PRIMARY KEY, v text); INSERT INTO t VALUES (2)`)
	require.Same(t, tables[0], f.table("keyed"))
	f.exec(`BEGIN; LOCK t, keyed`)
	f.catalog.Store(nil)
	require.Equal(t, tables, f.tables(), "Discover needs no lock")
	f.exec(`ROLLBACK`)
}

func TestGeneratedColumns(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (id int, twice int GENERATED ALWAYS AS (id * 2) STORED, v text); ALTER TABLE t REPLICA IDENTITY FULL`)
	f.attach()
	f.exec(`INSERT INTO t (id, v) VALUES (1, 'a'); UPDATE t SET id = 2`)
	first, second, omitted := "1,a", "2,a", 1
	if server.Major >= 18 {
		first, second, omitted = "1,2,a", "2,4,a", 0
	}
	require.Len(t, f.table("t").Omitted, omitted)
	require.Equal(t, []string{"insert t () (" + first + ")", fmt.Sprintf("update t (%s) (%s)", first, second)}, f.drain().events)
	require.Equal(t, []string{second}, f.read(f.snapshot(), f.stored("t")))
	if server.Major >= 18 {
		f.exec(`ALTER TABLE t ADD virtual int GENERATED ALWAYS AS (id) VIRTUAL`)
		require.ErrorContains(t, f.table("t").Unfit, "UPDATEs fail")
		f.publish()
		f.exec(`UPDATE t SET id = 3`)
	}
}
