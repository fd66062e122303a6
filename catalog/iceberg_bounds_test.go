package catalog_test

import (
	"math"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
)

func value(row rows.Row) []byte {
	cell, _ := row.Next()
	return cell.Value
}

func described(t *testing.T, typeName string, stats manifest.ColumnStats) (iceberg.DataFile, iceberg.Type) {
	h := newHistory(t)
	h.Schema, stats.ID = schemaOf(typeName), 1
	file := h.file(10)
	file.Columns = []manifest.ColumnStats{stats}
	h.commit(h.list(file))
	return h.entries(h.current())[0].DataFile(), h.metadata().Schemas[0].Field(0).Type
}

func TestBoundsReadBack(t *testing.T) {
	decimal := func(typeName, text string) []byte {
		row, ok := rows.AppendDecimalText(nil, schemaOf(typeName).Columns[0].Type, text)
		require.True(t, ok)
		return value(row)
	}
	type bound struct {
		typeName  string
		canonical []byte
		want      string
	}
	cases := []bound{
		{"boolean", []byte{1}, "true"},
		{"int", value(rows.Append32(nil, math.MaxUint32)), "-1"},
		{"bigint", value(rows.Append64(nil, 1<<40)), "1099511627776"},
		{"float", value(rows.Append32(nil, math.Float32bits(-1.5))), "-1.5"},
		{"double", value(rows.Append64(nil, math.Float64bits(2))), "2"},
		{"date", value(rows.Append32(nil, 365)), "1971-01-01"},
		{"timestamptz", value(rows.Append64(nil, 1)), "1970-01-01 00:00:00.000001"},
		{"string", []byte("größe"), "größe"},
		{"string", []byte{}, ""},
	}
	for _, typeName := range []string{"decimal(9,2)", "decimal(18,2)", "decimal(38,2)"} {
		for _, text := range []string{"0.00", "1.27", "1.28", "-1.28", "-1.29", "-0.01", "9999999.99"} {
			cases = append(cases, bound{typeName, decimal(typeName, text), text})
		}
	}
	for _, c := range cases {
		file, icebergType := described(t, c.typeName, manifest.ColumnStats{Nulls: 3, Lower: c.canonical, Upper: c.canonical})
		assert.Equal(t, map[int]int64{1: 10}, file.ValueCounts())
		assert.Equal(t, map[int]int64{1: 3}, file.NullValueCounts())
		for _, bounds := range []map[int][]byte{file.LowerBoundValues(), file.UpperBoundValues()} {
			require.Contains(t, bounds, 1, c)
			literal, err := iceberg.LiteralFromBytes(icebergType, append([]byte{}, bounds[1]...))
			require.NoError(t, err, c)
			assert.Equal(t, c.want, literal.String(), c.typeName)
		}
	}
}

func TestBoundsNeverHideARow(t *testing.T) {
	zero, negativeZero := make([]byte, 8), value(rows.Append64(nil, 1<<63))
	file, _ := described(t, "double", manifest.ColumnStats{Lower: zero, Upper: negativeZero})
	assert.Equal(t, negativeZero, file.LowerBoundValues()[1])
	assert.Equal(t, zero, file.UpperBoundValues()[1])
	assert.Equal(t, map[int]int64{1: 0}, file.NaNValueCounts())

	file, _ = described(t, "double", manifest.ColumnStats{NaNs: 2, Lower: zero, Upper: zero})
	assert.Equal(t, map[int]int64{1: 2}, file.NaNValueCounts())
	assert.Empty(t, file.UpperBoundValues())

	file, _ = described(t, "string", manifest.ColumnStats{Upper: []byte("grö")[:3]})
	assert.Empty(t, file.LowerBoundValues())
	assert.Empty(t, file.UpperBoundValues())
}
