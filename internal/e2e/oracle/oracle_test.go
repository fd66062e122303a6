package oracle

import (
	"bytes"
	"math"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/testserver"
)

func TestDiffCountsDuplicatesAndIgnoresOrder(t *testing.T) {
	table := func(lakeType string, cells ...string) Table {
		table := Table{Columns: []Column{{"n", lakeType}}}
		for _, cell := range cells {
			table.Rows = append(table.Rows, []string{cell})
		}
		return table
	}
	require.NoError(t, Diff(table("int", "1", "1", "2"), table("int", "2", "1", "1")))
	require.Error(t, Diff(table("int", "1", "1", "2"), table("int", "1", "2", "2")))
	require.Error(t, Diff(table("int", "1"), table("bigint", "1")))
}

// sample is what each reader must make of the same values.
var sample = Table{
	Columns: []Column{{"n", "bigint"}, {"f", "float"}, {"price", "decimal(12,2)"}, {"at", "timestamptz"}, {"raw", "binary"}, {"name", "string"}},
	Rows:    [][]string{{"4294967295", "1.6777216e+07", "-0.50", "1999-12-31 23:59:59.5", "0x00ff", `"NULL"`}},
}

func requireSample(t *testing.T, db *Database, name string) {
	t.Helper()
	columns, err := db.Columns(name)
	require.NoError(t, err)
	table, err := db.Read(name, columns)
	require.NoError(t, err)
	require.NoError(t, Diff(sample, table))
}

func TestPostgresValues(t *testing.T) {
	t.Parallel()
	server, err := testserver.StartPostgres(testserver.PostgresOptions{})
	require.NoError(t, err)
	t.Cleanup(server.Close)
	require.NoError(t, server.Exec("postgres", `CREATE DOMAIN price AS numeric(12,2);
		CREATE TABLE t (n bigint, f real, price price, at timestamptz, raw bytea, name text);
		INSERT INTO t VALUES (4294967295, 16777217, -0.5, '2000-01-01 01:59:59.5+02', '\x00ff', 'NULL');
		CREATE TABLE lists AS SELECT ARRAY['NULL', NULL, ''] AS words, '{1}'::price[] AS prices, '{infinity}'::date[] AS days`))
	db, err := OpenPostgres(server.URL("postgres"))
	require.NoError(t, err)
	requireSample(t, db, "public.t")

	columns, err := db.Columns("public.lists")
	require.NoError(t, err)
	lists, err := db.Read("public.lists", columns)
	require.NoError(t, err)
	require.Equal(t, [][]string{{`["NULL", NULL, ""]`, "[1.00]", "[9999-12-31]"}}, lists.Rows)
}

func TestMySQLValues(t *testing.T) {
	t.Parallel()
	server, err := testserver.StartMySQL(testserver.MySQLOptions{})
	require.NoError(t, err)
	t.Cleanup(server.Close)
	require.NoError(t, server.Exec("", "CREATE DATABASE d", "SET time_zone = '+02:00'",
		"CREATE TABLE d.t (n int unsigned, f float, price decimal(12,2), at timestamp(3) NULL, raw binary(2), name enum('NULL'))",
		"INSERT INTO d.t VALUES (4294967295, 16777217, -0.5, '2000-01-01 01:59:59.5', x'00ff', 'NULL')"))
	db, err := OpenMySQL(server.URL("d"))
	require.NoError(t, err)
	requireSample(t, db, "d.t")
}

func TestParquetValues(t *testing.T) {
	type row struct {
		N     int64     `parquet:"n"`
		F     float32   `parquet:"f"`
		Price int64     `parquet:"price,decimal(2:12)"`
		At    time.Time `parquet:"at,timestamp(microsecond)"`
		Raw   []byte    `parquet:"raw"`
		Name  string    `parquet:"name"`
	}
	var file bytes.Buffer
	at := time.Date(1999, 12, 31, 23, 59, 59, 5e8, time.UTC)
	require.NoError(t, parquet.Write(&file, []row{{math.MaxUint32, 16777217, -50, at, []byte{0, 0xff}, "NULL"}}))
	table, err := ReadParquet(file.Bytes())
	require.NoError(t, err)
	require.NoError(t, Diff(sample, table))

	_, err = ReadParquet(file.Bytes(), []byte("a guard file"))
	require.Error(t, err)
}
