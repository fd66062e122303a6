package rows

import (
	"encoding/binary"
	"math/big"
	"math/bits"

	"github.com/lakefeed/lakefeed/manifest"
)

// Unscaled is the magnitude of a decimal without its point, as 128 bits.
type Unscaled struct{ High, Low uint64 }

// MulAdd returns u*factor + addend, and false if that overflows.
func (u Unscaled) MulAdd(factor, addend uint64) (Unscaled, bool) {
	carry, low := bits.Mul64(u.Low, factor)
	over, high := bits.Mul64(u.High, factor)
	low, lowCarry := bits.Add64(low, addend, 0)
	high, highCarry := bits.Add64(high, carry, lowCarry)
	return Unscaled{high, low}, over|highCarry == 0
}

var powersOfTen = func() (powers [manifest.MaxPrecision + 1]Unscaled) {
	powers[0].Low = 1
	for i := 1; i < len(powers); i++ {
		powers[i], _ = powers[i-1].MulAdd(10, 0)
	}
	return powers
}()

// AppendDecimal appends a decimal of type t, or reports false if it has more digits than t.
func AppendDecimal(row Row, t manifest.Type, negative bool, u Unscaled) (Row, bool) {
	if limit := powersOfTen[t.Precision]; u.High > limit.High || u.High == limit.High && u.Low >= limit.Low {
		return row, false
	}
	if negative {
		var borrow uint64
		u.Low, borrow = bits.Sub64(0, u.Low, 0)
		u.High, _ = bits.Sub64(0, u.High, borrow)
	}
	switch {
	case t.Precision <= 9:
		return Append32(row, uint32(u.Low)), true
	case t.Precision <= 18:
		return Append64(row, u.Low), true
	}
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(AppendHeader(row, 16), u.High), u.Low), true
}

// AppendDecimalText appends a decimal written as [-]digits[.digits], or reports false if t cannot hold it exactly.
func AppendDecimalText[V ~[]byte | ~string](row Row, t manifest.Type, text V) (Row, bool) {
	negative := len(text) > 0 && text[0] == '-'
	if negative {
		text = text[1:]
	}
	var u Unscaled
	ok, afterPoint, missing := len(text) > 0, false, int(t.Scale)
	for i := 0; i < len(text) && ok; i++ {
		digit := text[i] - '0'
		switch {
		case text[i] == '.' && !afterPoint:
			afterPoint = true
		case digit > 9:
			ok = false
		case afterPoint && missing == 0:
			ok = digit == 0
		default:
			u, ok = u.MulAdd(10, uint64(digit))
			if afterPoint {
				missing--
			}
		}
	}
	for ; missing > 0 && ok; missing-- {
		u, ok = u.MulAdd(10, 0)
	}
	if !ok {
		return row, false
	}
	return AppendDecimal(row, t, negative, u)
}

// Integer reads a canonical int, bigint, date, timestamp or decimal of up to 18 digits.
func Integer(value []byte) int64 {
	if len(value) == 4 {
		return int64(int32(binary.LittleEndian.Uint32(value)))
	}
	return int64(binary.LittleEndian.Uint64(value))
}

// DecimalUnscaled reads a canonical decimal of any width.
func DecimalUnscaled(value []byte) *big.Int {
	if len(value) < 16 {
		return big.NewInt(Integer(value))
	}
	n := new(big.Int).SetBytes(value)
	if value[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), 128))
	}
	return n
}
