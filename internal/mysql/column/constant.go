package column

import (
	"encoding/binary"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/lakefeed/lakefeed/internal/mysql/wire"
	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
)

// Constant is a literal in a statement.
type Constant struct {
	// Text is in UTF-8. For a bit literal it is the number in decimal.
	Text string
	Kind ConstantKind
}

// ConstantKind tells the spellings of a constant apart.
type ConstantKind uint8

// The kinds of constant.
const (
	// Implicit is what a NOT NULL column without a default holds.
	Implicit ConstantKind = iota
	Number
	Quoted
	Bits
)

var (
	plainInteger = regexp.MustCompile(`^(0|-?[1-9]\d*)$`)
	plainNumber  = regexp.MustCompile(`^-?\d+(\.\d+)?$`)
	plainTime    = regexp.MustCompile(`^\d\d:[0-5]\d:[0-5]\d$`)
)

// Value returns the canonical value, or nil for null, that the server stores for a constant in a column of the type's
// own lake type. It reports false wherever the server would round, convert or consult the session.
func (s *Spec) Value(constant Constant) (value []byte, exact bool) {
	c := Codec{Spec: *s, Want: s.LakeType()}
	if constant.Kind == Implicit {
		if constant, exact = s.implicit(); !exact {
			return nil, false
		}
	}
	row := c.appendConstant(constant)
	if row == nil {
		return nil, false
	}
	cell, _ := row.Next()
	return cell.Value, true
}

func (s *Spec) implicit() (Constant, bool) {
	switch s.Class {
	case Integer, Year, Bit, Float, Decimal:
		return Constant{"0", Number}, true
	case Date, Datetime, Timestamp:
		return Constant{"0000-00-00", Quoted}, true
	case Time:
		return Constant{"00:00:00", Quoted}, true
	case Enum:
		if len(s.Labels) > 0 {
			return Constant{s.Labels[0], Quoted}, true
		}
	case Text, Set, Bytes:
		return Constant{"", Quoted}, s.Class != Bytes || strings.HasSuffix(s.Base, "binary") || strings.HasSuffix(s.Base, "blob")
	}
	return Constant{}, false
}

// appendConstant returns a row of one cell, or nil.
func (c *Codec) appendConstant(constant Constant) rows.Row {
	text, quoted := constant.Text, constant.Kind == Quoted
	switch c.Class {
	case Integer, Year, Bit, Float, Decimal:
		// A quoted zero is the year 2000, and a quoted digit is its character's bits.
		if plainNumber.MatchString(text) && (!quoted || c.Class != Bit && (c.Class != Year || len(text) == 4)) {
			return c.appendNumber(text)
		}
	case Date, Datetime, Timestamp, Time:
		if quoted {
			return c.appendMomentText(text)
		}
	case Text:
		if c.Base == "char" {
			text = strings.TrimRight(text, " ")
		}
		fits := c.Length == 0 && text == "" || utf8.RuneCountInString(text) <= c.Length || strings.HasSuffix(c.Base, "text")
		if fits && (quoted || constant.Kind == Number && plainInteger.MatchString(text)) {
			return rows.AppendValue(nil, text)
		}
	case Bytes:
		if quoted && IsASCII([]byte(text)) {
			return c.appendBytes(nil, []byte(text))
		}
	case Enum, Set:
		if quoted && (slices.Contains(c.Labels, text) || c.Class == Set && text == "") {
			return rows.AppendValue(nil, text)
		}
	}
	return nil
}

func (c *Codec) appendNumber(text string) rows.Row {
	switch c.Class {
	case Float:
		f, err := strconv.ParseFloat(text, 64)
		switch {
		case err != nil, c.Length > 0 && f != 0, f == 0 && text[0] == '-':
			return nil
		case c.size == 4:
			return rows.Append32(nil, math.Float32bits(float32(f)))
		}
		return rows.AppendValue(nil, binary.LittleEndian.AppendUint64(nil, math.Float64bits(f)))
	case Decimal:
		if row, err := c.appendDecimalText(nil, []byte(text)); err == nil && c.Want.Kind == manifest.Decimal {
			return row
		}
		return nil
	}
	if n, err := strconv.ParseUint(text, 10, 64); err == nil && (c.Class != Year || n == 0 || n > 1900) {
		return c.appendUnsigned(nil, n)
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil && c.Class == Integer && !c.Unsigned {
		return c.appendSigned(nil, n)
	}
	return nil
}

func (c *Codec) appendMomentText(text string) rows.Row {
	if c.Class == Time {
		if !plainTime.MatchString(text) {
			return nil
		}
		return rows.AppendValue(nil, strings.TrimSuffix(text+"."+strings.Repeat("0", c.Length), "."))
	}
	if text == "0000-00-00" || text == "0000-00-00 00:00:00" {
		return rows.AppendNull(nil)
	}
	t, err := time.Parse(time.DateOnly, text)
	if err != nil && c.Class == Datetime {
		t, err = time.Parse(time.DateTime, text)
	}
	if err != nil || c.Class == Timestamp || uint64(t.Nanosecond())%wire.PowersOfTen[9-c.Length] != 0 {
		return nil
	}
	moment := momentOf(t)
	row, _ := c.appendMoment(nil, &moment)
	return row
}
