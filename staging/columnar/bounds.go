package columnar

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"unicode/utf8"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
)

// bounds gathers the least and greatest of canonical values, which for one value are also Parquet's plain form.
type bounds struct {
	elem manifest.Type
	// limit is the length that strings are cut to.
	limit        int
	seen         bool
	lower, upper []byte
	nans         int64
}

func compareValues(t manifest.Type, a, b []byte) int {
	switch {
	case t.Kind == manifest.Float || t.Kind == manifest.Double:
		// Readers expect -0 below +0.
		x, y := floatOf(a), floatOf(b)
		return cmp.Or(cmp.Compare(x, y), cmp.Compare(math.Copysign(1, x), math.Copysign(1, y)))
	case t.Width() == 4 || t.Width() == 8:
		return cmp.Compare(rows.Integer(a), rows.Integer(b))
	case t.Width() == 16:
		return cmp.Or(cmp.Compare(int8(a[0]), int8(b[0])), bytes.Compare(a, b))
	default:
		return bytes.Compare(a, b)
	}
}

func floatOf(value []byte) float64 {
	if len(value) == 4 {
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(value)))
	}
	return math.Float64frombits(binary.LittleEndian.Uint64(value))
}

// include widens the bounds to a range. One byte past the limit is enough to cut a string correctly later.
func (b *bounds) include(lower, upper []byte) {
	if !b.seen || compareValues(b.elem, lower, b.lower) < 0 {
		b.lower = append(b.lower[:0], lower[:min(len(lower), b.limit+1)]...)
	}
	if !b.seen || compareValues(b.elem, upper, b.upper) > 0 {
		b.upper = append(b.upper[:0], upper[:min(len(upper), b.limit+1)]...)
	}
	b.seen = true
}

// scan includes a page of values in plain form (booleans a byte each).
func (b *bounds) scan(plain []byte) {
	if len(plain) == 0 {
		return
	}
	switch width := b.elem.Width(); {
	case b.elem.Kind == manifest.Float || b.elem.Kind == manifest.Double:
		b.scanFloats(plain, width)
	case width == 4:
		lower, upper := int32(math.MaxInt32), int32(math.MinInt32)
		for ; len(plain) >= 4; plain = plain[4:] {
			value := int32(binary.LittleEndian.Uint32(plain))
			lower, upper = min(lower, value), max(upper, value)
		}
		b.include(binary.LittleEndian.AppendUint32(nil, uint32(lower)), binary.LittleEndian.AppendUint32(nil, uint32(upper)))
	case width == 8:
		lower, upper := int64(math.MaxInt64), int64(math.MinInt64)
		for ; len(plain) >= 8; plain = plain[8:] {
			value := int64(binary.LittleEndian.Uint64(plain))
			lower, upper = min(lower, value), max(upper, value)
		}
		b.include(binary.LittleEndian.AppendUint64(nil, uint64(lower)), binary.LittleEndian.AppendUint64(nil, uint64(upper)))
	case width == 0:
		lower, rest := nextByteArray(plain)
		for upper := lower; ; {
			if len(rest) == 0 {
				b.include(lower, upper)
				return
			}
			var value []byte
			if value, rest = nextByteArray(rest); bytes.Compare(value, upper) > 0 {
				upper = value
			} else if bytes.Compare(value, lower) < 0 {
				lower = value
			}
		}
	default:
		for ; len(plain) > 0; plain = plain[width:] {
			b.include(plain[:width], plain[:width])
		}
	}
}

func (b *bounds) scanFloats(plain []byte, width int) {
	lower, upper := math.Inf(1), math.Inf(-1)
	for ; len(plain) > 0; plain = plain[width:] {
		switch value := floatOf(plain[:width]); {
		case value > lower && value < upper:
		case math.IsNaN(value):
			b.nans++
		default:
			lower, upper = min(lower, value), max(upper, value)
		}
	}
	if lower > upper {
		return
	}
	// The format asks that a bound of zero covers both signs.
	if lower == 0 {
		lower = math.Copysign(0, -1)
	}
	if upper == 0 {
		upper = 0
	}
	if width == 4 {
		b.include(binary.LittleEndian.AppendUint32(nil, math.Float32bits(float32(lower))), binary.LittleEndian.AppendUint32(nil, math.Float32bits(float32(upper))))
	} else {
		b.include(binary.LittleEndian.AppendUint64(nil, math.Float64bits(lower)), binary.LittleEndian.AppendUint64(nil, math.Float64bits(upper)))
	}
}

func nextByteArray(plain []byte) (value, rest []byte) {
	end := 4 + int(binary.LittleEndian.Uint32(plain))
	return plain[4:end], plain[end:]
}

// result returns both bounds or neither. There are none with a NaN, since readers would skip its rows.
func (b *bounds) result() (lower, upper []byte) {
	if !b.seen || b.nans > 0 {
		return nil, nil
	}
	lower, upper = append([]byte{}, b.lower...), append([]byte{}, b.upper...)
	text := b.elem.Kind == manifest.String
	if len(lower) > b.limit {
		lower = b.cut(lower, text)
	}
	if len(upper) > b.limit {
		if upper = successor(b.cut(upper, text), text); upper == nil {
			return nil, nil
		}
	}
	return lower, upper
}

func (b *bounds) cut(value []byte, text bool) []byte {
	end := b.limit
	for text && end > 0 && !utf8.RuneStart(value[end]) {
		end--
	}
	return value[:end]
}

// successor returns a value above all that begin with prefix, or nil if there is none.
func successor(prefix []byte, text bool) []byte {
	for len(prefix) > 0 {
		last, size := rune(prefix[len(prefix)-1]), 1
		if text {
			last, size = utf8.DecodeLastRune(prefix)
		}
		prefix = prefix[:len(prefix)-size]
		if text && utf8.ValidRune(last+1) {
			return utf8.AppendRune(prefix, last+1)
		}
		if !text && last < 0xff {
			return append(prefix, byte(last+1))
		}
	}
	return nil
}
