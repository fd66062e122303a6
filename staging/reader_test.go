package staging_test

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/staging"
)

// readFile reads a file with Arrow's reader, which shares no code with the product's.
func readFile(t testing.TB, store objstore.Store, key string) []rows.Row {
	data, _, err := store.Get(t.Context(), key)
	require.NoError(t, err)
	table, err := pqarrow.ReadTable(t.Context(), bytes.NewReader(data), parquet.NewReaderProperties(nil), pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
	require.NoError(t, err)
	all := make([]rows.Row, table.NumRows())
	for column := range int(table.NumCols()) {
		rest := all
		for _, values := range table.Column(column).Data().Chunks() {
			for i := range values.Len() {
				rest[i] = appendArrowCell(rest[i], values, i)
			}
			rest = rest[values.Len():]
		}
	}
	return all
}

func appendArrowCell(row rows.Row, values arrow.Array, i int) rows.Row {
	if values.IsNull(i) {
		return rows.AppendNull(row)
	}
	switch values := values.(type) {
	case *array.Boolean:
		return rows.AppendBool(row, values.Value(i))
	case *array.Int32:
		return rows.Append32(row, uint32(values.Value(i)))
	case *array.Date32:
		return rows.Append32(row, uint32(values.Value(i)))
	case *array.Int64:
		return rows.Append64(row, uint64(values.Value(i)))
	case *array.Timestamp:
		return rows.Append64(row, uint64(values.Value(i)))
	case *array.Float32:
		return rows.Append32(row, math.Float32bits(values.Value(i)))
	case *array.Float64:
		return rows.Append64(row, math.Float64bits(values.Value(i)))
	case *array.Decimal128:
		value := values.Value(i)
		return rows.AppendValue(row, binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(value.HighBits())), value.LowBits()))
	case *array.String:
		return rows.AppendValue(row, values.Value(i))
	case *array.Binary:
		return rows.AppendValue(row, values.Value(i))
	case *array.List:
		var list rows.Row
		for element, end := values.ValueOffsets(i); element < end; element++ {
			list = appendArrowCell(list, values.ListValues(), int(element))
		}
		return rows.AppendValue(row, list)
	}
	panic(values.DataType())
}

// readTable reads the live rows as an Iceberg reader would.
func readTable(t testing.TB, store objstore.Store, table *staging.Table) (live []rows.Row) {
	type position struct {
		url string
		row int64
	}
	deletedAt := map[position]int64{}
	for _, file := range table.Overlay.Deletes {
		for _, row := range readFile(t, store, file.Key) {
			cells := row.Cells(nil)
			deletedAt[position{string(cells[0].Value), rows.Integer(cells[1].Value)}] = file.Commit
		}
	}
	for _, file := range slices.Concat(table.Parts.Data, table.Overlay.Data) {
		url := store.URL(file.Key)
		for i, row := range readFile(t, store, file.Key) {
			if commit, deleted := deletedAt[position{url, int64(i)}]; !deleted || commit < file.Commit {
				live = append(live, row)
			}
		}
	}
	return live
}
