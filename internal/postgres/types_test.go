package postgres

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

const hostileSettings = `DO $$ DECLARE s text; BEGIN FOREACH s IN ARRAY ARRAY['DateStyle = German', 'TimeZone = ''Asia/Kathmandu''',
	'IntervalStyle = sql_standard', 'extra_float_digits = -3', 'bytea_output = escape', 'client_encoding = LATIN1',
	'quote_all_identifiers = on', 'standard_conforming_strings = off', 'statement_timeout = 1', 'array_nulls = off',
	'idle_in_transaction_session_timeout = 1', 'default_transaction_read_only = on', 'default_transaction_isolation = serializable',
	'search_path = public, pg_catalog']
	LOOP EXECUTE format('ALTER DATABASE %I SET %s', current_database(), s); END LOOP; END $$;`

const customTypes = `
	CREATE TYPE mood AS ENUM ('sad', 'so so', 'NULL'); CREATE TYPE pair AS (a int, b text);
	CREATE DOMAIN price AS numeric(12,4); CREATE DOMAIN dear AS price; CREATE DOMAIN ints AS int[]; CREATE DOMAIN feeling AS mood;`

// typeCase has pairs of an SQL literal and what the lake holds, as rows.AppendText writes it. A wanted value that starts
// with ! is the reason of a misfit.
type typeCase struct {
	sql, lake string
	// override is set if lake is not the column's own type.
	override bool
	values   []string
}

func natural(sql, lake string, values ...string) typeCase  { return typeCase{sql, lake, false, values} }
func override(sql, lake string, values ...string) typeCase { return typeCase{sql, lake, true, values} }

var typeCases = []typeCase{
	natural("bool", "boolean", "t", "true", "f", "false"),
	natural("int2", "int", "-32768", "-32768", "32767", "32767"),
	natural("int4", "int", "-2147483648", "-2147483648"),
	natural("int8", "bigint", "-9223372036854775808", "-9223372036854775808"),
	natural("float4", "float", "1.1", "1.1", "NaN", "NaN", "-NaN", "NaN", "-0", "-0", "1e-45", "1e-45", "7.038531e-26", "7.038531e-26"),
	natural("float8", "double", "0.1234567890123456", "0.1234567890123456", "-Infinity", "-Inf", "-NaN", "NaN", "5e-324", "5e-324"),
	natural("numeric(9,2)", "decimal(9,2)", "-9999999.99", "-9999999.99", "0", "0.00", "10000", "10000.00", "NaN", "!NaN"),
	natural("numeric(18,0)", "decimal(18,0)", "100000000000000000", "100000000000000000"),
	natural("numeric(38,10)", "decimal(38,10)", "-1234567890123456789012345678.0123456789", "-1234567890123456789012345678.0123456789"),
	natural("numeric(38,38)", "decimal(38,38)", "1e-38", "0."+strings.Repeat("0", 37)+"1", "0."+strings.Repeat("9", 38), "0."+strings.Repeat("9", 38)),
	natural("numeric(39,1)", "string", "1", "1.0"),
	natural("numeric", "string", "1e-30", "0.000000000000000000000000000001", "1.50", "1.50", "-1e8", "-100000000", "0.00", "0.00",
		"NaN", "NaN", "-Infinity", "-Infinity"),
	natural("dear", "decimal(12,4)", "-0.0001", "-0.0001"),
	natural("date", "date", "0001-01-01", "0001-01-01", "1582-10-10", "1582-10-10", "9999-12-31", "9999-12-31", "infinity", "9999-12-31",
		"-infinity", "0001-01-01", "10000-01-01", "!year", "0001-12-31 BC", "!year"),
	natural("timestamp", "timestamp", "1969-12-31 23:59:59.999999", "1969-12-31 23:59:59.999999", "infinity", "9999-12-31 23:59:59.999000",
		"-infinity", "0001-01-01 00:00:00.000000", "294276-01-01", "!year"),
	natural("timestamptz", "timestamptz", "2024-03-31 02:30:00.5+02", "2024-03-31 00:30:00.500000", "1800-01-01 00:00+00",
		"1800-01-01 00:00:00.000000", "0001-01-01 00:00+01", "!year"),
	natural("bytea", "binary", `\x00ff5c`, "00ff5c", "", ""),
	natural("text", "string", "tab\tπ \\N\n", "tab\tπ \\N\n", "", ""),
	natural("char(5)", "string", "ab", "ab   "),
	natural("varchar(5)", "string", "ab ", "ab "),
	natural("name", "string", "n", "n"),
	natural(`"char"`, "string", "x", "x"),
	natural("uuid", "string", "0123456789ABCDEF00000000000000ff", "01234567-89ab-cdef-0000-0000000000ff"),
	natural("json", "string", `{"b":1,  "b":2}`, `{"b":1,  "b":2}`),
	natural("jsonb", "string", `{"b":1.10,"a":[null]}`, `{"a": [null], "b": 1.10}`),
	natural("time", "string", "24:00", "24:00:00", "01:02:10.040", "01:02:10.04"),
	natural("timetz", "string", "01:02+05:45", "01:02:00+05:45"),
	natural("interval", "string", "1 year -2 days 3 sec", "1 year -2 days +00:00:03"),
	natural("inet", "string", "10.0.0.1", "10.0.0.1"),
	natural("macaddr", "string", "08002b010203", "08:00:2b:01:02:03"),
	natural("money", "string", "1234.5", "$1,234.50"),
	natural("bit(3)", "string", "101", "101"),
	natural("oid", "string", "4294967295", "4294967295"),
	natural("point", "string", "(0.1234567890123456,2)", "(0.1234567890123456,2)"),
	natural("tsvector", "string", "b a", "'a' 'b'"),
	natural("tstzrange", "string", "[2024-01-01 00:00+01,)", `["2023-12-31 23:00:00+00",)`),
	natural("int4multirange", "string", "{[1,2]}", "{[1,3)}"),
	natural("int2vector", "string", "1 2", "1 2"),
	natural("regtype", "string", "mood", "public.mood"),
	natural("aclitem", "string", "postgres=r/postgres", "postgres=r/postgres"),
	natural("feeling", "string", "so so", "so so"),
	natural("pair", "string", "(,)", "(,)", `(1,"a b")`, `(1,"a b")`),
	natural("int[]", "list<int>", "{1,NULL}", "[1,NULL]", "{}", "[]", "{{1},{2}}", "!dimensions", "[0:0]={1}", "!start at 1",
		"[0:0][1:1]={{1}}", "!dimensions"),
	natural("ints", "list<int>", "{7}", "[7]"),
	natural("ints[]", "string", `{"{1}"}`, `{"{1}"}`),
	natural("text[]", "list<string>", `{"a,b","",NULL,"NULL","\"\\","{"," "}`, `["a,b","",NULL,"NULL","\"\\","{"," "]`),
	natural("bool[]", "list<boolean>", "{t,f}", "[true,false]"),
	natural("bytea[]", "list<binary>", `{"\\x00ff"}`, "[00ff]"),
	natural("price[]", "list<decimal(12,4)>", "{1.5}", "[1.5000]", "{NaN}", "!NaN"),
	natural("numeric(4,1)[]", "list<decimal(4,1)>", "{1}", "[1.0]"),
	natural("timestamptz[]", "list<timestamptz>", `{"2000-01-01 00:00+00"}`, "[2000-01-01 00:00:00.000000]"),
	natural("mood[]", "list<string>", `{"so so","NULL",NULL}`, `["so so","NULL",NULL]`),
	natural("box[]", "list<string>", "{(1,1),(0,0);(2,2),(0,0)}", `["(1,1),(0,0)","(2,2),(0,0)"]`),
	natural("pair[]", "list<string>", `{"(1,a)"}`, `["(1,a)"]`),
	override("bool", "string", "true", "t"),
	override("float8", "string", "1e100", "1e+100"),
	override("bytea", "string", `\x00`, `\x00`),
	override("date", "string", "0001-12-31 BC", "0001-12-31 BC", "infinity", "infinity"),
	override("numeric(10,2)", "string", "NaN", "NaN", "1.5", "1.50"),
	override("int[]", "string", "{{1},{2}}", "{{1},{2}}", "[0:0]={1}", "[0:0]={1}"),
	override("text[]", "string", `{"a b"}`, `{"a b"}`),
	override("int[]", "list<string>", "{1,NULL}", `["1",NULL]`),
	override("text", "binary", "a", "61"),
	override("numeric", "decimal(5,2)", "1.50000", "1.50", "999.99", "999.99", "1000", "!digits", "0.001", "!digits", "1e-20", "!digits",
		"1e100", "!digits", "Infinity", "!infinity"),
	override("numeric", "bigint", "-9223372036854775808", "-9223372036854775808", "9223372036854775807.00", "9223372036854775807",
		"9223372036854775808", "!digits", "0.5", "!digits", "NaN", "!NaN"),
}

func (f *fixture) setType(table *manifest.SourceTable, column int, name string) {
	want, err := manifest.ParseType(name)
	require.NoError(f, err)
	require.NoError(f, f.CheckType(table.Columns[column], want))
	table.Columns[column].Type = want
}

func TestSnapshotAndBothStreamFormsGiveTheRightBytes(t *testing.T) {
	type value struct {
		typeCase
		literal, want string
	}
	var values []value
	var create, insert strings.Builder
	for _, c := range typeCases {
		for pair := range slices.Chunk(c.values, 2) {
			fmt.Fprintf(&create, "CREATE TABLE t%03d (v %s); ALTER TABLE t%03[1]d REPLICA IDENTITY FULL;", len(values), c.sql)
			fmt.Fprintf(&insert, "INSERT INTO t%03d VALUES (%s), (NULL);", len(values), quoteText(pair[0]))
			values = append(values, value{c, pair[0], pair[1]})
		}
	}
	f := newFixture(t, hostileSettings+customTypes+create.String())
	f.attach()
	all := f.followed
	for i, v := range values {
		if v.override {
			f.setType(all[i].Table, 0, v.lake)
		}
		require.Equal(t, v.lake, all[i].Table.Columns[0].Type.String(), v.sql)
	}
	// Without the tables that need text, the stream is binary.
	binaryTables := slices.DeleteFunc(slices.Clone(all), func(t source.Followed) bool { return newCodecs(t.Table, false)[0].binary == nil })
	require.Greater(t, len(binaryTables), 70)
	f.exec(insert.String())
	f.followed = binaryTables
	inBinary := f.drain()
	require.False(t, f.textOnly.Load())
	snapshot := f.snapshot()
	f.exec(insert.String())
	f.followed = all
	inText := f.drain()

	for i, v := range values {
		table, label := all[i].Table, v.sql+" "+v.literal
		read, err := f.tryRead(snapshot, table)
		streams := []*recorder{inText}
		if slices.Contains(binaryTables, all[i]) {
			streams = append(streams, inBinary)
		}
		if reason, misfit := strings.CutPrefix(v.want, "!"); misfit {
			var bad *source.MisfitError
			require.ErrorAs(t, err, &bad, label)
			assert.Contains(t, bad.Reason, reason, label)
			for _, r := range streams {
				assert.Empty(t, r.inserted[table.Name], label)
				assert.Equal(t, err, r.causes[0], label)
				r.causes = r.causes[1:]
			}
			continue
		}
		require.NoError(t, err, label)
		assert.Equal(t, []string{v.want, "NULL"}, []string{show(table, read[0]), show(table, read[1])}, label)
		for _, r := range streams {
			assert.Equal(t, read, r.inserted[table.Name], label)
		}
	}
}

func TestRandomValuesMatchWhatTheServerPrints(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (id int PRIMARY KEY, n numeric, n_text text, d numeric(30,7), d_text text, tm time, tm_text text,
		day date, day_text text, at timestamp, at_text text, r real, x float8)`)
	f.attach()
	f.exec(`SELECT setseed(0.5); INSERT INTO t SELECT g, n, n, d, d, tm, tm, at::date, to_char(at, 'YYYY-MM-DD'),
			at, to_char(at, 'YYYY-MM-DD HH24:MI:SS.US'), n::real, n::float8 / 3
		FROM (SELECT g, round((random() - 0.5)::numeric * 10::numeric ^ (g % 37 - 12), g % 23) n,
			((random() - 0.5)::numeric * 10::numeric ^ (g % 30 - 7))::numeric(30,7) d, time '0:00' + random() * interval '24h' tm,
			timestamp '0001-01-01' + random() * interval '3652000 days' AS at FROM generate_series(1, 5000) g) v`)
	f.textOnly.Store(true)
	streamed, table := f.drain().inserted["t"], f.followed[0].Table
	read, err := f.tryRead(f.snapshot(), table)
	require.NoError(t, err)
	require.Len(t, read, 5000)
	slices.SortFunc(read, func(a, b rows.Row) int { return slices.Compare(a, b) })
	slices.SortFunc(streamed, func(a, b rows.Row) int { return slices.Compare(a, b) })
	require.Equal(t, read, streamed)
	for _, row := range read {
		cells := strings.Split(show(table, row), ",")
		for pair := range slices.Chunk(cells[1:11], 2) {
			require.Equal(t, pair[1], pair[0])
		}
	}
}

func TestInfinityInAKeyIsAMisfit(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (day date PRIMARY KEY); INSERT INTO t VALUES ('infinity'), ('9999-12-31')`)
	_, err := f.tryRead(f.attach(), f.stored("t"))
	require.Equal(t, &source.MisfitError{Column: "day", Reason: string(misfitKey)}, err)
}

func TestCheckTypeRefusesWhatCannotBeDecoded(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (a text, b numeric[], c int)`)
	for i, want := range []manifest.Type{{Kind: manifest.Bigint}, manifest.DecimalType(5, 2), {Kind: manifest.String, List: true}} {
		require.ErrorContains(t, f.CheckType(f.table("t").Columns[i], want), "cannot become")
	}
}

func encodedFixture(t *testing.T, encoding, sql string) *fixture {
	name := fmt.Sprintf("encoded%d", serial.Add(1))
	require.NoError(t, server.Exec("postgres", "CREATE DATABASE "+name+" TEMPLATE template0 ENCODING "+encoding))
	return fixtureAt(t, server.URL(name)+"&client_encoding=UTF8", sql)
}

func TestOtherEncodingsBecomeUTF8(t *testing.T) {
	f := encodedFixture(t, "WIN1252", `CREATE TYPE size AS ENUM ('groß');
		CREATE TABLE "tä" ("é" text PRIMARY KEY, j jsonb, s size, l text[])`)
	f.attach()
	f.exec(`INSERT INTO "tä" VALUES ('€', '"ü"', 'groß', '{ö}')`)
	const want = `€,"ü",groß,["\u00f6"]`
	require.Equal(t, []string{"insert tä () (" + want + ")"}, f.drain().events)
	require.Equal(t, []string{want}, f.read(f.snapshot(), f.stored("tä")))

	f.exec(`INSERT INTO "tä" VALUES (E'\x81')`)
	_, err := f.tryDrain()
	require.True(t, problem.Is(err), err)
	require.NotContains(t, err.Error(), "0x81")
}

func TestBytesThatAreNotUTF8FailOnlyTheirTable(t *testing.T) {
	f := encodedFixture(t, "SQL_ASCII", `CREATE TABLE bad (v text PRIMARY KEY); CREATE TABLE good (v text PRIMARY KEY);
		COMMENT ON COLUMN good.v IS E'caf\xe9'`)
	f.attach()
	f.exec(`INSERT INTO bad VALUES (E'caf\xe9'); INSERT INTO good VALUES ('café')`)
	require.Equal(t, []string{"invalidate bad", "insert good () (café)"}, f.drain().events)
	snapshot, bad := f.snapshot(), f.stored("bad")
	_, err := f.tryRead(snapshot, bad)
	require.Equal(t, &source.MisfitError{Column: "v", Reason: string(misfitEncoding)}, err)
	f.setType(bad, 0, "binary")
	require.Equal(t, []string{"636166e9"}, f.read(snapshot, bad))
}

func TestAValueWithoutBinaryFormSwitchesTheStreamToText(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE unwanted (id int PRIMARY KEY, acl aclitem[])`)
	f.attach()
	f.followed = f.followed[:1]
	f.exec(`INSERT INTO unwanted VALUES (1, '{postgres=r/postgres}'); INSERT INTO t VALUES (1)`)
	_, err := f.tryDrain()
	require.Error(t, err)
	require.False(t, problem.Is(err))
	require.Equal(t, []string{"insert t () (1)"}, f.drain().events)
}
