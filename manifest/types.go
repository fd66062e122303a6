package manifest

import (
	"fmt"
	"strings"
)

// Kind is a lake type without its parameters.
type Kind uint8

// The kinds, which every supported reader understands.
const (
	Boolean Kind = iota + 1
	Int
	Bigint
	Decimal
	Float
	Double
	Date
	Timestamp
	Timestamptz
	Binary
	String
)

var kindNames = [...]string{
	Boolean: "boolean", Int: "int", Bigint: "bigint", Decimal: "decimal", Float: "float", Double: "double",
	Date: "date", Timestamp: "timestamp", Timestamptz: "timestamptz", Binary: "binary", String: "string",
}

// MaxPrecision is the widest decimal that Athena and Spark read.
const MaxPrecision = 38

// Type is a column's type in the lake. With List set, the other fields describe the elements.
type Type struct {
	Kind      Kind
	Precision uint8
	Scale     uint8
	List      bool
}

// DecimalType needs 0 <= scale <= precision <= MaxPrecision.
func DecimalType(precision, scale int) Type {
	return Type{Kind: Decimal, Precision: uint8(precision), Scale: uint8(scale)}
}

// Element is the type of a list's elements, or t itself.
func (t Type) Element() Type {
	t.List = false
	return t
}

// Width is the size of a value in its canonical form (see package rows), or 0 if that varies.
func (t Type) Width() int {
	switch {
	case t.List, t.Kind == Binary, t.Kind == String:
		return 0
	case t.Kind == Boolean:
		return 1
	case t.Kind == Int, t.Kind == Float, t.Kind == Date, t.Kind == Decimal && t.Precision <= 9:
		return 4
	case t.Kind == Decimal && t.Precision > 18:
		return 16
	default:
		return 8
	}
}

func (t Type) String() string {
	switch {
	case t.List:
		return "list<" + t.Element().String() + ">"
	case t.Kind == Decimal:
		return fmt.Sprintf("decimal(%d,%d)", t.Precision, t.Scale)
	default:
		return kindNames[t.Kind]
	}
}

// ParseType reads what Type.String writes, whatever its case and spacing.
func ParseType(text string) (Type, error) {
	name := strings.ToLower(strings.Join(strings.Fields(text), ""))
	element, list := strings.CutPrefix(name, "list<")
	element = strings.TrimSuffix(element, ">")

	var t Type
	var precision, scale int
	if n, _ := fmt.Sscanf(element, "decimal(%d,%d)", &precision, &scale); n == 2 {
		if precision < 1 || precision > MaxPrecision || scale < 0 || scale > precision {
			return Type{}, fmt.Errorf("%q needs a precision from 1 to %d, and a scale from 0 to that precision", text, MaxPrecision)
		}
		t = DecimalType(precision, scale)
	}
	for kind, kindName := range kindNames {
		if kindName == element {
			t.Kind = Kind(kind)
		}
	}
	t.List = list
	if t.Kind == 0 || t.String() != name {
		return Type{}, fmt.Errorf("%q is not a lake type such as string, bigint or decimal(20,8)", text)
	}
	return t, nil
}

// MarshalText implements encoding.TextMarshaler.
func (t Type) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Type) UnmarshalText(text []byte) (err error) {
	*t, err = ParseType(string(text))
	return err
}
