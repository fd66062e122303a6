// Package column turns MySQL values into canonical cells. Result rows and row images differ only in how a value is
// unpacked; from there on they share one path, so that both give the same bytes.
package column

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/lakefeed/lakefeed/manifest"
)

// Class groups the types whose values are handled alike.
type Class uint8

// The classes.
const (
	Integer Class = iota + 1
	Year
	Bit
	Float
	Decimal
	Date
	Datetime
	Timestamp
	Time
	Text
	Bytes
	Enum
	Set
	JSON
	// Address is one of MariaDB's UUID, INET4 and INET6, which are selected as text and logged as bytes.
	Address
)

type baseType struct {
	class Class
	// logged is the type's code in a table map.
	logged byte
	// size is the number of bytes of a fixed-size value.
	size int
}

var baseTypes = func() map[string]baseType {
	types := map[string]baseType{
		"tinyint": {Integer, mysql.MYSQL_TYPE_TINY, 1}, "smallint": {Integer, mysql.MYSQL_TYPE_SHORT, 2},
		"mediumint": {Integer, mysql.MYSQL_TYPE_INT24, 3}, "int": {Integer, mysql.MYSQL_TYPE_LONG, 4},
		"bigint": {Integer, mysql.MYSQL_TYPE_LONGLONG, 8}, "year": {Year, mysql.MYSQL_TYPE_YEAR, 2},
		"float": {Float, mysql.MYSQL_TYPE_FLOAT, 4}, "double": {Float, mysql.MYSQL_TYPE_DOUBLE, 8},
		"bit": {Bit, mysql.MYSQL_TYPE_BIT, 0}, "decimal": {Decimal, mysql.MYSQL_TYPE_NEWDECIMAL, 0},
		"date": {Date, mysql.MYSQL_TYPE_DATE, 0}, "datetime": {Datetime, mysql.MYSQL_TYPE_DATETIME2, 0},
		"timestamp": {Timestamp, mysql.MYSQL_TYPE_TIMESTAMP2, 0}, "time": {Time, mysql.MYSQL_TYPE_TIME2, 0},
		"char": {Text, mysql.MYSQL_TYPE_STRING, 0}, "varchar": {Text, mysql.MYSQL_TYPE_VARCHAR, 0},
		"binary": {Bytes, mysql.MYSQL_TYPE_STRING, 0}, "varbinary": {Bytes, mysql.MYSQL_TYPE_VARCHAR, 0},
		"enum": {Enum, mysql.MYSQL_TYPE_ENUM, 0}, "set": {Set, mysql.MYSQL_TYPE_SET, 0},
		"json": {JSON, mysql.MYSQL_TYPE_JSON, 0}, "vector": {Bytes, mysql.MYSQL_TYPE_VECTOR, 0},
		"uuid": {Address, mysql.MYSQL_TYPE_STRING, 16}, "inet6": {Address, mysql.MYSQL_TYPE_STRING, 16},
		"inet4": {Address, mysql.MYSQL_TYPE_STRING, 4},
	}
	for _, size := range []string{"tiny", "", "medium", "long"} {
		types[size+"text"] = baseType{Text, mysql.MYSQL_TYPE_BLOB, 0}
		types[size+"blob"] = baseType{Bytes, mysql.MYSQL_TYPE_BLOB, 0}
	}
	for name := range strings.FieldsSeq(`geometry point linestring polygon multipoint multilinestring multipolygon
		geometrycollection geomcollection`) {
		types[name] = baseType{Bytes, mysql.MYSQL_TYPE_GEOMETRY, 0}
	}
	return types
}()

// Spec is a column type taken apart.
type Spec struct {
	// Base is the type's name alone, such as "varchar".
	Base  string
	Class Class
	// Length is the first number in parentheses: a length, a precision or the digits of a second's fraction.
	Length, Scale int
	Unsigned      bool
	Labels        []string

	logged byte
	size   int
}

var (
	typeSyntax   = regexp.MustCompile(`(?s)^([a-z0-9]+)(?:\((?:(\d{1,10})(?:,(\d{1,2}))?|(x?'.*'))\))?( unsigned)?( zerofill)?$`)
	labelSyntax  = regexp.MustCompile(`(?s)(x?)'((?:[^']|'')*)'`)
	labelEscapes = strings.NewReplacer(`''`, `'`, `\\`, `\`, `\0`, "\x00", `\n`, "\n", `\r`, "\r")
	displayWidth = regexp.MustCompile(`^(tinyint|smallint|mediumint|int|bigint|year)\(\d+\)`)
)

// Normalize drops the display widths that only some servers print.
func Normalize(columnType string) string {
	if columnType == "tinyint(1)" || columnType == "year(2)" || strings.HasSuffix(columnType, "zerofill") {
		return columnType
	}
	return displayWidth.ReplaceAllString(columnType, "$1")
}

// Parse reads a type as information_schema prints it.
func Parse(columnType string) (Spec, error) {
	match := typeSyntax.FindStringSubmatch(columnType)
	if match == nil || baseTypes[match[1]].class == 0 || columnType == "year(2)" {
		return Spec{}, fmt.Errorf("the type %s is not supported", columnType)
	}
	base := baseTypes[match[1]]
	s := Spec{Base: match[1], Class: base.class, Unsigned: match[5] != "", logged: base.logged, size: base.size}
	s.Length, _ = strconv.Atoi(match[2])
	s.Scale, _ = strconv.Atoi(match[3])
	for _, label := range labelSyntax.FindAllStringSubmatch(match[4], -1) {
		if label[1] != "" {
			label[2] = lostCharacter
		}
		s.Labels = append(s.Labels, labelEscapes.Replace(label[2]))
	}
	if s.Class >= Date && s.Class <= Time && s.Length > 6 || s.Base == "binary" && s.Length > 255 ||
		s.Class == Decimal && (s.Length < max(s.Scale, 1) || s.Length > 65) {
		return Spec{}, fmt.Errorf("the type %s is not valid", columnType)
	}
	return s, nil
}

// HasCharset reports whether values are in a character set of the column's own.
func (s *Spec) HasCharset() bool { return s.Class == Text || s.Class == Enum || s.Class == Set }

// LakeType is the type that holds the column's values.
func (s *Spec) LakeType() manifest.Type {
	kind := manifest.String
	switch {
	case s.Base == "bigint" && s.Unsigned, s.Class == Bit && s.Length == 64:
		return manifest.DecimalType(20, 0)
	case s.Class == Decimal && s.Length <= manifest.MaxPrecision:
		return manifest.DecimalType(s.Length, s.Scale)
	case s.Base == "bigint", s.Base == "int" && s.Unsigned, s.Class == Bit:
		kind = manifest.Bigint
	case s.Class == Integer, s.Class == Year:
		kind = manifest.Int
	case s.Base == "float":
		kind = manifest.Float
	case s.Base == "double":
		kind = manifest.Double
	case s.Class == Date:
		kind = manifest.Date
	case s.Class == Datetime:
		kind = manifest.Timestamp
	case s.Class == Timestamp:
		kind = manifest.Timestamptz
	case s.Class == Bytes:
		kind = manifest.Binary
	}
	return manifest.Type{Kind: kind}
}

// Allows reports whether values can be decoded to a type.
func (s *Spec) Allows(want manifest.Type) bool {
	return want == s.LakeType() || !want.List && (want.Kind == manifest.String || want.Kind == manifest.Decimal && s.Class == Decimal)
}
