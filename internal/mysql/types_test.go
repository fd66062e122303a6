package mysql

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

// typeCase has pairs of an SQL value and the lake's value as text.
type typeCase struct {
	definition, lakeType string
	values               []string
}

var commonTypes = []typeCase{
	{"tinyint(1)", "int", []string{"5", "5", "-128", "-128"}},
	{"tinyint unsigned", "int", []string{"255", "255"}},
	{"smallint", "int", []string{"-32768", "-32768"}},
	{"smallint unsigned", "int", []string{"65535", "65535"}},
	{"mediumint", "int", []string{"-8388608", "-8388608", "-1", "-1"}},
	{"mediumint unsigned", "int", []string{"16777215", "16777215"}},
	{"int", "int", []string{"-2147483648", "-2147483648"}},
	{"int(5) zerofill", "bigint", []string{"4294967295", "4294967295", "7", "7"}},
	{"bigint", "bigint", []string{"-9223372036854775808", "-9223372036854775808"}},
	{"bigint unsigned", "decimal(20,0)", []string{"18446744073709551615", "18446744073709551615"}},
	{"bit(1)", "bigint", []string{"1", "1", "0", "0"}},
	{"bit(12)", "bigint", []string{"b'100000000001'", "2049"}},
	{"bit(64)", "decimal(20,0)", []string{"x'ffffffffffffff01'", "18446744073709551361"}},
	{"year", "int", []string{"2155", "2155", "1901", "1901", "0", "0"}},
	{"float", "float", []string{"1.2345678", "1.2345678", "-3.4e38", "-3.4e+38"}},
	{"float(7,2)", "float", []string{"1.257", "1.26"}},
	{"double", "double", []string{"0.1e0 + 0.2e0", "0.30000000000000004", "5e-324", "5e-324"}},
	{"decimal(4,4)", "decimal(4,4)", []string{"-0.0001", "-0.0001", "0", "0.0000"}},
	{"decimal(8,2) zerofill", "decimal(8,2)", []string{"1.5", "1.50", "0", "0.00"}},
	{"decimal(18,9)", "decimal(18,9)", []string{"-999999999.999999999", "-999999999.999999999"}},
	{"decimal(30,8)", "decimal(30,8)", []string{"-0.00000001", "-0.00000001", "1234567890123456789012.5", "1234567890123456789012.50000000"}},
	{"decimal(60,10)", "string", []string{"1e40", "1" + strings.Repeat("0", 40) + ".0000000000", "-0.5", "-0.5000000000"}},
	{"decimal(65,0)", "string", []string{"0", "0", "-12", "-12"}},
	{"date", "date", []string{"'1000-01-01'", "1000-01-01", "'9999-12-31'", "9999-12-31", "'0000-00-00'", "NULL", "'2024-02-29'", "2024-02-29"}},
	{"datetime(6)", "timestamp", []string{"'1969-12-31 23:59:59.999999'", "1969-12-31 23:59:59.999999", "0", "NULL", "'0001-01-01'", "0001-01-01 00:00:00.000000"}},
	{"timestamp(6) NULL", "timestamptz", []string{"'2024-06-01 12:00:00.123'", "2024-06-01 06:15:00.123000", "0", "NULL"}},
	{"time", "string", []string{"'838:59:59'", "838:59:59", "'-00:00:01'", "-00:00:01", "0", "00:00:00"}},
	{"time(1)", "string", []string{"'-00:00:00.1'", "-00:00:00.1", "'-25:00:01.9'", "-25:00:01.9"}},
	{"time(4)", "string", []string{"'-00:00:00.0001'", "-00:00:00.0001", "'100:00:01.25'", "100:00:01.2500"}},
	{"time(6)", "string", []string{"'-838:59:58.5'", "-838:59:58.500000"}},
	{`enum('a','it''s','x,y','b\\c','é','why?','😀','😁')`, "string", []string{"2", "it's", "3", "x,y", "4", `b\c`, "5", "é", "6", "why?", "7", "😀", "8", "😁", "'nope'", ""}},
	{"enum('é','€') CHARACTER SET latin1", "string", []string{"2", "€"}},
	{"set('x','y','😀','z')", "string", []string{"'z,x'", "x,z", "''", "", "15", "x,y,😀,z"}},
	{"char(5)", "string", []string{"'a  '", "a", "''", "", "'a\\t'", "a\t"}},
	{"char(255)", "string", []string{"REPEAT('😀', 255)", strings.Repeat("😀", 255)}},
	{"char(3) CHARACTER SET utf32", "string", []string{"'😀 '", "😀"}},
	{"char(3) CHARACTER SET ucs2", "string", []string{"'†'", "†"}},
	{"varchar(10)", "string", []string{"'a \\0 '", "a \x00 "}},
	{"varchar(300) CHARACTER SET latin1", "string", []string{"'€é'", "€é", "x'81'", "\u0081"}},
	{"varchar(9) CHARACTER SET utf16", "string", []string{"'a😀'", "a😀"}},
	{"varchar(9) CHARACTER SET utf16le", "string", []string{"'a😀'", "a😀"}},
	{"tinytext CHARACTER SET cp1251", "string", []string{"'Привет'", "Привет"}},
	{"text CHARACTER SET gbk", "string", []string{"'a中文'", "a中文"}},
	{"mediumtext CHARACTER SET sjis", "string", []string{"'表ｱ日本'", "表ｱ日本"}},
	{"longtext CHARACTER SET ujis", "string", []string{"'丂ｱ日'", "丂ｱ日"}},
	{"text CHARACTER SET big5", "string", []string{"'許功蓋'", "許功蓋"}},
	{"binary(4)", "binary", []string{"x'01000000'", "01000000", "''", "00000000", "x'20202020'", "20202020"}},
	{"varbinary(4)", "binary", []string{"x'ff00'", "ff00"}},
	{"longblob", "binary", []string{"REPEAT(x'fe', 300000)", strings.Repeat("fe", 300000)}},
	{"point", "binary", []string{"POINT(1, 2)", "000000000101000000000000000000f03f0000000000000040"}},
	{"int INVISIBLE", "int", []string{"7", "7"}},
}

var mysqlTypes = []typeCase{
	{"json", "string", []string{
		`'{"b": 1.0, "a": [null, 1e100, "é", true], "aa": {}}'`, `{"a": [null, 1e100, "é", true], "b": 1.0, "aa": {}}`,
		"'null'", "null", `'"\\u0001\\"\\n/"'`, `"\u0001\"\n/"`,
		"'[65536, -32769, 18446744073709551615, -1]'", "[65536, -32769, 18446744073709551615, -1]",
		"JSON_ARRAY(1.50, -0.01, DATE'2020-01-02', TIME'-10:00:00.5', TIMESTAMP'2020-01-02 03:04:05')",
		`[1.50, -0.01, "2020-01-02", "-10:00:00.500000", "2020-01-02 03:04:05.000000"]`,
		"JSON_ARRAY(x'cafe')", `["base64:type15:yv4="]`,
		"JSON_OBJECT('k', REPEAT('x', 70000), 'n', 100000)", `{"k": "` + strings.Repeat("x", 70000) + `", "n": 100000}`,
	}},
}

var mariaDBTypes = []typeCase{
	{"json", "string", []string{`'{"b":1.0}'`, `{"b":1.0}`}},
	{"uuid", "string", []string{"'123e4567-e89b-12d3-a456-426655440000'", "123e4567-e89b-12d3-a456-426655440000", "'018f4567-e89b-72d3-a456-426655440000'", "018f4567-e89b-72d3-a456-426655440000"}},
	{"inet4", "string", []string{"'10.0.0.0'", "10.0.0.0"}},
	{"inet6", "string", []string{"'::'", "::", "'::1'", "::1", "'1::'", "1::", "'::ffff:1.2.3.4'", "::ffff:1.2.3.4", "'::1.2.3.4'", "::1.2.3.4", "'1:0:2:3:4:5:6:7'", "1::2:3:4:5:6:7"}},
}

func typeCases(d *database) []typeCase {
	cases := append([]typeCase{}, commonTypes...)
	for digits := range 6 {
		fraction := strings.Repeat("9", digits)
		literal, shown := "'2038-01-19 03:14:07."+fraction+"'", (fraction + "000000")[:6]
		cases = append(cases,
			typeCase{fmt.Sprintf("datetime(%d)", digits), "timestamp", []string{literal, "2038-01-19 03:14:07." + shown}},
			typeCase{fmt.Sprintf("timestamp(%d) NULL", digits), "timestamptz", []string{literal, "2038-01-18 21:29:07." + shown}})
	}
	if d.mariaDB {
		return append(cases, mariaDBTypes...)
	}
	if strings.HasPrefix(d.server.Flavor, "mysql-9") {
		cases = append(cases, typeCase{"vector(2)", "binary", []string{"TO_VECTOR('[1, 2]')", "0000803f00000040"}})
	}
	return append(cases, mysqlTypes...)
}

func asStrings(table *manifest.SourceTable) {
	for i := range table.Columns {
		table.Columns[i].Type = manifest.Type{Kind: manifest.String}
	}
}

func TestEveryTypeIsRightInSnapshotAndBinlog(t *testing.T) {
	const rowCount = 9
	d := newDatabase(t, "SET sql_mode = '', time_zone = '+05:45'")
	cases := typeCases(d)
	names, definitions := "id", "id int PRIMARY KEY"
	for i, c := range cases {
		names, definitions = fmt.Sprintf("%s, c%d", names, i), fmt.Sprintf("%s, c%d %s", definitions, i, c.definition)
	}
	d.exec("CREATE TABLE t (" + definitions + ")")
	typed, text := d.attach(nil), d.attach(asStrings)
	for id := range rowCount {
		values := strconv.Itoa(id)
		for _, c := range cases {
			values += ", " + valueAt(c.values, 2*id)
		}
		d.exec("INSERT INTO t (" + names + ") VALUES (" + values + ")")
	}
	typed.catchUp()
	table := typed.tables[0]
	require.NoError(t, table.invalid)
	require.Len(t, table.rows, rowCount)
	for id, row := range table.rows {
		for i, cell := range row.Cells(nil)[1:] {
			lakeType := table.shape.Columns[i+1].Type
			require.Equal(t, cases[i].lakeType, lakeType.String(), cases[i].definition)
			require.Equal(t, valueAt(cases[i].values, 2*id+1), string(rows.AppendText(nil, lakeType, cell)), cases[i].definition)
		}
	}
	typed.check()
	text.check()
}

func valueAt(values []string, i int) string {
	if i >= len(values) {
		return "NULL"
	}
	return values[i]
}

func randomDigits(random *rand.Rand, n int) string {
	digits := make([]byte, random.IntN(n+1))
	for i := range digits {
		digits[i] = "0001234567899"[random.IntN(13)]
	}
	return string(digits)
}

func randomJSON(random *rand.Rand, depth int) any {
	switch kind := random.IntN(8); {
	case kind == 0 && depth < 3:
		return []any{randomJSON(random, depth+1), randomJSON(random, depth+1)}
	case kind <= 2 && depth < 3:
		return map[string]any{randomDigits(random, 3): randomJSON(random, depth+1), "é\"": randomJSON(random, depth+1)}
	case kind == 3:
		return random.Int64() >> random.IntN(64) * int64(1-2*random.IntN(2))
	case kind == 4:
		return string([]rune{rune(random.IntN(130)), rune(random.IntN(0x3000))})
	}
	f := (random.Float64() - 0.5) * math.Pow10(random.IntN(44)-22)
	return json.Number(strconv.FormatFloat(f, 'e', []int{0, 3, 15, 16}[random.IntN(4)], 64))
}

func TestRandomValuesAgree(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	definitions, decimals := "j json, t time(3), f double", [][2]int{}
	for i := range 25 {
		precision := 1 + random.IntN([]int{18, 65}[i%2])
		decimals = append(decimals, [2]int{precision, random.IntN(min(precision, 30) + 1)})
		definitions += fmt.Sprintf(", d%d decimal(%d,%d)", i, precision, decimals[i][1])
	}
	d := newDatabase(t, "CREATE TABLE t ("+definitions+")")
	typed, text := d.attach(nil), d.attach(asStrings)
	var tuples []string
	for range 1500 {
		document, err := json.Marshal(randomJSON(random, 0))
		require.NoError(t, err)
		tuple := fmt.Sprintf("(_utf8mb4 x'%s', SEC_TO_TIME(%.3f), %e", hex.EncodeToString(document), (random.Float64()-0.5)*math.Pow10(random.IntN(7)), random.NormFloat64())
		for _, decimal := range decimals {
			tuple += fmt.Sprintf(", '%s0%s.%s'", "-"[:random.IntN(2)], randomDigits(random, decimal[0]-decimal[1]), randomDigits(random, decimal[1]))
		}
		tuples = append(tuples, tuple+")")
	}
	d.exec("INSERT INTO t VALUES " + strings.Join(tuples, ","))
	if !d.mariaDB {
		d.exec("INSERT INTO t (j) VALUES (JSON_ARRAY(CAST(REPEAT('a', 57) AS BINARY), CAST(REPEAT('a', 200) AS BINARY), b'1', 0.0, -0e0))")
	}
	typed.check()
	text.check()
}

func TestValuesThatDoNotFit(t *testing.T) {
	d := newDatabase(t, "SET sql_mode = 'ALLOW_INVALID_DATES'", "CREATE TABLE a (v date)", "CREATE TABLE b (v datetime)", "CREATE TABLE c (v decimal(50,4))")
	narrow := func(table *manifest.SourceTable) {
		if table.Name == "c" {
			table.Columns[0].Type = manifest.DecimalType(5, 2)
		}
	}
	typed, text := d.attach(narrow), d.attach(asStrings)
	d.exec("INSERT INTO c VALUES (-123.45)")
	typed.check()
	d.exec("INSERT INTO a VALUES ('2020-00-15')", "INSERT INTO b VALUES ('2021-02-29 01:02:03')", "INSERT INTO c VALUES (0.001)")
	typed.check("a", "b", "c")
	text.check()
	require.Equal(t, []string{"2020-00-15"}, printed(text.tables[0].shape, text.tables[0].rows))

	snapshot, err := d.source.Attach(t.Context())
	require.NoError(t, err)
	defer snapshot.Close()
	for i, table := range typed.tables {
		var misfit *source.MisfitError
		require.ErrorAs(t, table.invalid, &misfit)
		_, err := readAll(t.Context(), snapshot, table.shape)
		require.ErrorAs(t, err, &misfit)
		require.Equal(t, "v", misfit.Column)
		again, err := readAll(t.Context(), snapshot, text.tables[i].shape)
		require.NoError(t, err)
		require.Len(t, again, len(text.tables[i].rows))
	}
	require.Error(t, d.source.CheckType(typed.tables[0].shape.Columns[0], manifest.DecimalType(5, 2)))
	require.NoError(t, d.source.CheckType(typed.tables[2].shape.Columns[0], manifest.DecimalType(5, 2)))
}
