package postgres

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
)

// A binary numeric is four 16-bit fields and then its digits, in base 10,000:
//
//	count   weight of the first digit   sign   decimals to print   digit ...
const (
	numericHeader = 8

	signPositive         = 0x0000
	signNegative         = 0x4000
	signNaN              = 0xc000
	signInfinity         = 0xd000
	signNegativeInfinity = 0xf000
)

var (
	powersOfTen = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18}
	notFinite   = map[uint16]string{signNaN: "NaN", signInfinity: "Infinity", signNegativeInfinity: "-Infinity"}
)

func wellFormedNumeric(value []byte) bool {
	return len(value) >= numericHeader && len(value) == numericHeader+2*int(binary.BigEndian.Uint16(value))
}

// numericCodec decodes to a decimal or a bigint.
func numericCodec(want manifest.Type) codec {
	return codec{
		binary: func(row rows.Row, value []byte) (rows.Row, error) { return binaryNumeric(row, value, want) },
		text:   func(row rows.Row, value []byte) (rows.Row, error) { return textNumeric(row, value, want) },
	}
}

func binaryNumeric(row rows.Row, value []byte, want manifest.Type) (rows.Row, error) {
	if !wellFormedNumeric(value) {
		return row, errMalformed
	}
	sign := binary.BigEndian.Uint16(value[4:])
	if sign != signPositive && sign != signNegative {
		return row, misfitNotFinite
	}
	weight := int(int16(binary.BigEndian.Uint16(value[2:])))
	u, fits := unscale(value[numericHeader:], 4*(weight+1)+int(want.Scale))
	switch {
	case !fits:
	case want.Kind == manifest.Decimal:
		row, fits = rows.AppendDecimal(row, want, sign == signNegative, u)
	case sign == signNegative:
		row, fits = rows.Append64(row, -u.Low), u.High == 0 && u.Low <= -math.MinInt64
	default:
		row, fits = rows.Append64(row, u.Low), u.High == 0 && u.Low <= math.MaxInt64
	}
	if !fits {
		return row, misfitDigits
	}
	return row, nil
}

// unscale reads the first places decimal digits as an integer. It fails if that overflows or leaves out any but zeros.
func unscale(digits []byte, places int) (u rows.Unscaled, fits bool) {
	// Most values are worked out in one word.
	if sent := 2 * len(digits); max(places, sent) < len(powersOfTen) && places >= 0 {
		for ; len(digits) >= 2; digits = digits[2:] {
			u.Low = u.Low*10000 + uint64(binary.BigEndian.Uint16(digits))
		}
		factor, divisor := powersOfTen[max(0, places-sent)], powersOfTen[max(0, sent-places)]
		return rows.Unscaled{Low: u.Low / divisor * factor}, u.Low%divisor == 0
	}
	fits = true
	for ; fits && len(digits) >= 2; digits = digits[2:] {
		digit, taken := uint64(binary.BigEndian.Uint16(digits)), min(max(places, 0), 4)
		divisor := powersOfTen[4-taken]
		if digit%divisor != 0 {
			return u, false
		}
		u, fits = u.MulAdd(powersOfTen[taken], digit/divisor)
		places -= 4
	}
	for ; fits && places > 0; places -= 4 {
		u, fits = u.MulAdd(powersOfTen[min(places, 4)], 0)
	}
	return u, fits
}

func textNumeric(row rows.Row, value []byte, want manifest.Type) (rows.Row, error) {
	var fits bool
	if want.Kind == manifest.Decimal {
		row, fits = rows.AppendDecimalText(row, want, value)
	} else {
		whole, fraction, _ := bytes.Cut(value, []byte("."))
		n, err := strconv.ParseInt(string(whole), 10, 64)
		row, fits = rows.Append64(row, uint64(n)), err == nil && len(bytes.TrimRight(fraction, "0")) == 0
	}
	switch {
	case fits:
		return row, nil
	case bytes.ContainsAny(value, "NI"):
		return row, misfitNotFinite
	}
	return row, misfitDigits
}

// printNumeric writes what the server would.
func printNumeric(row rows.Row, value []byte) (rows.Row, error) {
	if !wellFormedNumeric(value) {
		return row, errMalformed
	}
	c := cursor{data: value[2:]}
	weight, sign, decimals := int(int16(c.uint16())), c.uint16(), int(c.uint16())
	if sign != signPositive && sign != signNegative {
		return rows.AppendValue(row, notFinite[sign]), nil
	}
	digit := func(i int) int64 {
		if i < 0 || 2*i >= len(c.data) {
			return 0
		}
		return int64(binary.BigEndian.Uint16(c.data[2*i:]))
	}
	start := len(row)
	if sign == signNegative {
		row = append(row, '-')
	}
	row = strconv.AppendInt(row, digit(min(weight, 0)), 10)
	for i := 1; i <= weight; i++ {
		row = appendPadded(row, digit(i), 4)
	}
	if decimals > 0 {
		row = append(row, '.')
		end := len(row) + decimals
		for i := weight + 1; len(row) < end; i++ {
			row = appendPadded(row, digit(i), 4)
		}
		row = row[:end]
	}
	return seal(row, start), nil
}

// appendPadded appends the last width digits of n, up to six.
func appendPadded(row rows.Row, n int64, width int) rows.Row {
	row = append(row, "000000"[:width]...)
	for i := 1; i <= width; i++ {
		row[len(row)-i] += byte(n % 10)
		n /= 10
	}
	return row
}
