package oracle

import (
	"bytes"
	"fmt"
	"math/big"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

// ReadParquet reads files that must all have the same columns.
func ReadParquet(files ...[]byte) (Table, error) {
	var all Table
	for i, data := range files {
		table, _, err := readParquet(data)
		if err != nil {
			return Table{}, err
		}
		if i > 0 && !slices.Equal(all.Columns, table.Columns) {
			return Table{}, fmt.Errorf("the files have different columns: %v and %v", all.Columns, table.Columns)
		}
		all = Table{table.Columns, append(all.Rows, table.Rows...)}
	}
	return all, nil
}

// readParquet keeps the order of the rows, and also returns each column's field id.
func readParquet(data []byte) (table Table, ids []int, err error) {
	reader, err := file.NewParquetReader(bytes.NewReader(data))
	if err != nil {
		return Table{}, nil, err
	}
	layout := reader.MetaData().Schema
	table.Rows = make([][]string, reader.NumRows())
	for r := range table.Rows {
		table.Rows[r] = make([]string, layout.NumColumns())
	}
	for c := range layout.NumColumns() {
		field, lakeType := layout.ColumnRoot(c), leafType(layout.Column(c))
		cells, err := readColumn(reader, c, lakeType)
		if err != nil {
			return Table{}, nil, fmt.Errorf("column %s: %w", field.Name(), err)
		}
		if len(cells) != len(table.Rows) {
			return Table{}, nil, fmt.Errorf("column %s has %d of %d rows", field.Name(), len(cells), len(table.Rows))
		}
		for r, cell := range cells {
			table.Rows[r][c] = cell
		}
		if layout.Column(c).MaxRepetitionLevel() > 0 {
			lakeType = listType(lakeType)
		}
		table.Columns = append(table.Columns, Column{field.Name(), lakeType})
		ids = append(ids, int(field.FieldID()))
	}
	return table, ids, nil
}

var plainTypes = map[parquet.Type]string{
	parquet.Types.Boolean: "boolean", parquet.Types.Int32: "int", parquet.Types.Int64: "bigint",
	parquet.Types.Float: "float", parquet.Types.Double: "double", parquet.Types.ByteArray: "binary",
}

// leafType names the lake type, or else the Parquet type, which then equals no source's.
func leafType(column *schema.Column) string {
	switch logical := column.LogicalType().(type) {
	case schema.NoLogicalType:
		return plainTypes[column.PhysicalType()]
	case schema.IntLogicalType:
		if logical.IsSigned() && logical.BitWidth() >= 32 {
			return plainTypes[column.PhysicalType()]
		}
	case schema.StringLogicalType:
		return "string"
	case schema.DateLogicalType:
		return "date"
	case schema.DecimalLogicalType:
		return decimalType(int(logical.Precision()), int(logical.Scale()))
	case schema.TimestampLogicalType:
		if logical.TimeUnit() == schema.TimeUnitMicros {
			return map[bool]string{false: "timestamp", true: "timestamptz"}[logical.IsAdjustedToUTC()]
		}
	}
	return column.LogicalType().String()
}

func readColumn(reader *file.Reader, index int, lakeType string) (cells []string, err error) {
	for g := range reader.NumRowGroups() {
		group := reader.RowGroup(g)
		meta, err := group.MetaData().ColumnChunk(index)
		if err != nil {
			return nil, err
		}
		if meta.NumValues() == 0 {
			continue
		}
		chunkReader, err := group.Column(index)
		if err != nil {
			return nil, err
		}
		c := chunk{definitions: make([]int16, meta.NumValues()), repetitions: make([]int16, meta.NumValues())}
		if err := c.read(chunkReader, lakeType); err != nil {
			return nil, err
		}
		cells = append(cells, c.cells(chunkReader.Descriptor())...)
	}
	return cells, nil
}

// chunk is one column of one row group: its levels, and the values that are not null.
type chunk struct {
	definitions, repetitions []int16
	values                   []string
}

func (c *chunk) read(reader file.ColumnChunkReader, lakeType string) error {
	decimal, isDecimal := reader.Descriptor().LogicalType().(schema.DecimalLogicalType)
	integer := func(n int64) string {
		switch {
		case isDecimal:
			return decimalCell(big.NewInt(n), int(decimal.Scale()))
		case lakeType == "date":
			return dateCell(n)
		case lakeType == "timestamp", lakeType == "timestamptz":
			return timestampCell(n)
		}
		return strconv.FormatInt(n, 10)
	}
	array := func(b []byte) string {
		switch {
		case isDecimal:
			return decimalCell(twosComplement(b), int(decimal.Scale()))
		case lakeType == "string":
			return strconv.Quote(string(b))
		}
		return binaryCell(b)
	}
	switch r := reader.(type) {
	case *file.BooleanColumnChunkReader:
		return readValues(c, r.ReadBatch, strconv.FormatBool)
	case *file.Int32ColumnChunkReader:
		return readValues(c, r.ReadBatch, func(n int32) string { return integer(int64(n)) })
	case *file.Int64ColumnChunkReader:
		return readValues(c, r.ReadBatch, integer)
	case *file.Float32ColumnChunkReader:
		return readValues(c, r.ReadBatch, func(f float32) string { return floatCell(float64(f), 32) })
	case *file.Float64ColumnChunkReader:
		return readValues(c, r.ReadBatch, func(f float64) string { return floatCell(f, 64) })
	case *file.ByteArrayColumnChunkReader:
		return readValues(c, r.ReadBatch, func(b parquet.ByteArray) string { return array(b) })
	case *file.FixedLenByteArrayColumnChunkReader:
		return readValues(c, r.ReadBatch, func(b parquet.FixedLenByteArray) string { return array(b) })
	}
	return fmt.Errorf("unexpected physical type %s", reader.Type())
}

func readValues[V any](c *chunk, read func(int64, []V, []int16, []int16) (int64, int, error), format func(V) string) error {
	values := make([]V, len(c.definitions))
	levels, n, err := read(int64(len(values)), values, c.definitions, c.repetitions)
	if err != nil {
		return err
	}
	if int(levels) != len(values) {
		return fmt.Errorf("a chunk holds %d of %d values", levels, len(values))
	}
	for _, value := range values[:n] {
		c.values = append(c.values, format(value))
	}
	return nil
}

// cells assembles one cell a row. A list is optional, so level 0 is null, 1 is empty, and the rest are elements.
func (c *chunk) cells(column *schema.Column) (cells []string) {
	var elements []string
	for i, level := range c.definitions {
		cell := Null
		if level == column.MaxDefinitionLevel() {
			cell, c.values = c.values[0], c.values[1:]
		}
		if column.MaxRepetitionLevel() == 0 || level == 0 {
			cells = append(cells, cell)
			continue
		}
		if level > 1 {
			elements = append(elements, cell)
		}
		if i+1 == len(c.definitions) || c.repetitions[i+1] == 0 {
			cells, elements = append(cells, listCell(elements)), nil
		}
	}
	return cells
}

func twosComplement(b []byte) *big.Int {
	n := new(big.Int).SetBytes(b)
	if b[0]&0x80 != 0 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))))
	}
	return n
}
