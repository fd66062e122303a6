// Package columnar turns rows into Parquet and back.
//
// A row group is encoded on its own, into bytes that depend on nothing but its rows, so groups are made in
// parallel and copied between files without decoding. The writer assembles pages from parquet-go's encodings and
// metadata types; the reader is parquet-go's.
//
// Files use only what Athena, Spark and DuckDB all read: version 1 pages, in plain or dictionary encoding.
// Key columns have small pages, and the footer lists the first key of each, so finding a row reads one page.
package columnar

import (
	"fmt"

	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/compress/gzip"
	"github.com/parquet-go/parquet-go/compress/snappy"
	"github.com/parquet-go/parquet-go/compress/uncompressed"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/lakefeed/lakefeed/manifest"
)

// Layout says how one table's rows are written.
type Layout struct {
	Schema *manifest.Schema
	Codec  compress.Codec
	// PositionDeletes marks an Iceberg delete file: its columns are required, and its paths are bounded in full.
	PositionDeletes bool
}

var codecs = map[string]compress.Codec{
	"zstd":   &zstdCodec{},
	"snappy": &snappy.Codec{},
	"gzip":   &gzip.Codec{Level: gzip.BestSpeed},
	"none":   &uncompressed.Codec{},
}

// CodecNamed returns zstd, snappy, gzip or none.
func CodecNamed(name string) (compress.Codec, error) {
	codec, ok := codecs[name]
	if !ok {
		return nil, fmt.Errorf("unknown compression %q", name)
	}
	return codec, nil
}

// Definition levels of a list column; a scalar column has only the first two, the second for a value.
const (
	levelNull = iota
	levelEmptyList
	levelNullElement
	levelElement
	levelValue = levelEmptyList
)

func physicalType(t manifest.Type) format.Type {
	t = t.Element()
	switch t.Kind {
	case manifest.Boolean:
		return format.Boolean
	case manifest.Float:
		return format.Float
	case manifest.Double:
		return format.Double
	}
	return map[int]format.Type{0: format.ByteArray, 4: format.Int32, 8: format.Int64, 16: format.FixedLenByteArray}[t.Width()]
}

func leafPath(column manifest.Column) []string {
	if column.Type.List {
		return []string{column.Name, "list", "element"}
	}
	return []string{column.Name}
}

func (l Layout) schemaElements() []format.SchemaElement {
	repetition := thrift.New(format.Optional)
	if l.PositionDeletes {
		repetition = thrift.New(format.Required)
	}
	elements := []format.SchemaElement{{Name: "table", NumChildren: thrift.New(int32(len(l.Schema.Columns)))}}
	for _, column := range l.Schema.Columns {
		leaf := leafElement(column.Type.Element())
		leaf.Name, leaf.FieldID, leaf.RepetitionType = column.Name, int32(column.ID), repetition
		if column.Type.List {
			elements = append(elements, format.SchemaElement{
				Name: column.Name, FieldID: leaf.FieldID, RepetitionType: repetition, NumChildren: thrift.New[int32](1),
				ConvertedType: thrift.New(deprecated.List), LogicalType: format.LogicalType{Value: &format.ListType{}},
			}, format.SchemaElement{
				Name: "list", RepetitionType: thrift.New(format.Repeated), NumChildren: thrift.New[int32](1),
			})
			leaf.Name = "element"
			leaf.FieldID++
		}
		elements = append(elements, leaf)
	}
	return elements
}

func leafElement(t manifest.Type) format.SchemaElement {
	leaf := format.SchemaElement{Type: thrift.New(physicalType(t))}
	switch t.Kind {
	case manifest.String:
		leaf.ConvertedType, leaf.LogicalType.Value = thrift.New(deprecated.UTF8), &format.StringType{}
	case manifest.Date:
		leaf.ConvertedType, leaf.LogicalType.Value = thrift.New(deprecated.Date), &format.DateType{}
	case manifest.Timestamp, manifest.Timestamptz:
		leaf.ConvertedType = thrift.New(deprecated.TimestampMicros)
		leaf.LogicalType.Value = &format.TimestampType{
			IsAdjustedToUTC: t.Kind == manifest.Timestamptz, Unit: format.TimeUnit{Value: &format.MicroSeconds{}},
		}
	case manifest.Decimal:
		precision, scale := int32(t.Precision), int32(t.Scale)
		leaf.ConvertedType, leaf.LogicalType.Value = thrift.New(deprecated.Decimal), &format.DecimalType{Scale: scale, Precision: precision}
		leaf.Precision, leaf.Scale = thrift.New(precision), thrift.New(scale)
		if t.Width() == 16 {
			leaf.TypeLength = thrift.New[int32](16)
		}
	}
	return leaf
}
