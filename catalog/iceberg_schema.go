package catalog

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
)

type icebergSchema struct {
	Type   string         `json:"type"`
	ID     int            `json:"schema-id"`
	Fields []icebergField `json:"fields"`
}

type icebergField struct {
	ID       int             `json:"id"`
	Name     string          `json:"name"`
	Required bool            `json:"required"`
	Type     json.RawMessage `json:"type"`
	Doc      string          `json:"doc,omitempty"`
}

// icebergSchemaOf names columns as Glue does. Those that would fold to one name keep the source's names, since a lake
// without Glue accepts them.
func icebergSchemaOf(s *manifest.Schema, id int) icebergSchema {
	schema := icebergSchema{Type: "struct", ID: id, Fields: make([]icebergField, len(s.Columns))}
	uses := make(map[string]int, len(s.Columns))
	for i, column := range s.Columns {
		schema.Fields[i] = icebergField{ID: column.ID, Name: ColumnName(column.Name), Type: icebergType(column), Doc: column.Comment}
		uses[schema.Fields[i].Name]++
	}
	for i, field := range schema.Fields {
		if uses[field.Name] > 1 {
			schema.Fields[i].Name = s.Columns[i].Name
		}
	}
	return schema
}

func icebergType(column manifest.Column) json.RawMessage {
	name := column.Type.Element().String()
	if column.Type.Kind == manifest.Bigint {
		name = "long"
	}
	if column.Type.List {
		return fmt.Appendf(nil, `{"type":"list","element-id":%d,"element":%q,"element-required":false}`, column.ID+1, name)
	}
	return fmt.Appendf(nil, "%q", name)
}

func (s icebergSchema) sameColumns(other icebergSchema) bool {
	return slices.EqualFunc(s.Fields, other.Fields, func(a, b icebergField) bool {
		return a.ID == b.ID && a.Name == b.Name && slices.Equal(a.Type, b.Type)
	})
}

// fieldTypes gives the types of the fields that can have statistics, in data and in delete files.
func fieldTypes(s *manifest.Schema) map[int]manifest.Type {
	types := map[int]manifest.Type{manifest.DeletePathID: {Kind: manifest.String}, manifest.DeletePositionID: {Kind: manifest.Bigint}}
	for _, column := range s.Columns {
		if !column.Type.List {
			types[column.ID] = column.Type
		}
	}
	return types
}

func isFloat(t manifest.Type) bool { return t.Kind == manifest.Float || t.Kind == manifest.Double }

// singleValue turns a canonical bound into Iceberg's binary form. It gives nil for one that readers could misread.
func singleValue(t manifest.Type, value []byte, upper bool) []byte {
	switch {
	case value == nil, t.Width() != 0 && len(value) != t.Width(), t.Kind == manifest.String && !utf8.Valid(value):
		return nil
	case t.Kind == manifest.Decimal:
		return shortestTwosComplement(value)
	case isFloat(t):
		return aroundZero(value, upper)
	}
	return value
}

func shortestTwosComplement(decimal []byte) []byte {
	if len(decimal) < 16 {
		decimal = binary.BigEndian.AppendUint64(nil, uint64(rows.Integer(decimal)))
	}
	for len(decimal) > 1 && (decimal[0] == 0 && decimal[1] < 0x80 || decimal[0] == 0xFF && decimal[1] >= 0x80) {
		decimal = decimal[1:]
	}
	return decimal
}

// aroundZero widens a zero bound to both zeros: SQL holds them equal, and Iceberg orders them.
func aroundZero(float []byte, upper bool) []byte {
	const signBit = 0x80
	last := len(float) - 1
	if float[last]&^signBit != 0 || slices.Max(float[:last]) != 0 {
		return float
	}
	zero := make([]byte, len(float))
	if !upper {
		zero[last] = signBit
	}
	return zero
}
