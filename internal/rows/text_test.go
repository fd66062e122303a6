package rows

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/manifest"
)

// Hashes in existing lakes depend on these spellings.
func TestTheTextOfEachType(t *testing.T) {
	for _, c := range []struct {
		typeName string
		row      Row
		want     string
	}{
		{"boolean", AppendBool(nil, false), "false"},
		{"int", AppendNull(nil), "NULL"},
		{"int", Append32(nil, 1<<31), "-2147483648"},
		{"bigint", Append64(nil, 1<<63), "-9223372036854775808"},
		{"decimal(5,2)", Append32(nil, 150), "1.50"},
		{"float", Append32(nil, math.Float32bits(-0.1)), "-0.1"},
		{"double", Append64(nil, math.Float64bits(1e300)), "1e+300"},
		{"date", Append32(nil, math.MaxUint32), "1969-12-31"},
		{"timestamp", Append64(nil, math.MaxUint64), "1969-12-31 23:59:59.999999"},
		{"timestamptz", Append64(nil, 0), "1970-01-01 00:00:00.000000"},
		{"binary", AppendValue(nil, "\x00\xff"), "00ff"},
		{"string", AppendValue(nil, " É"), " É"},
		{"list<int>", AppendValue(nil, ""), "[]"},
		{"list<string>", AppendValue(nil, AppendValue(AppendNull(AppendValue(nil, "NULL")), `a,"b`)), `["NULL",NULL,"a,\"b"]`},
	} {
		lakeType, err := manifest.ParseType(c.typeName)
		require.NoError(t, err)
		cell, _ := c.row.Next()
		assert.Equal(t, c.want, string(AppendText(nil, lakeType, cell)), c.typeName)
	}
}
