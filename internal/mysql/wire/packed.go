package wire

import "bytes"

// A packed decimal has its integer and its fraction in big-endian groups of nine digits, with the odd digits at the
// outer ends. The first bit is set for a positive number, and a negative one has every bit inverted.
const groupDigits = 9

var groupBytes = [groupDigits + 1]int{0, 1, 1, 2, 2, 3, 3, 4, 4, 4}

// PowersOfTen goes up to the digits of a group.
var PowersOfTen = [groupDigits + 1]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9}

// DecimalSize is the size of a packed decimal, or -1 if there is no such type.
func DecimalSize(precision, scale int) int {
	if precision < 1 || scale < 0 || scale > precision {
		return -1
	}
	whole := precision - scale
	return whole/groupDigits*4 + groupBytes[whole%groupDigits] + scale/groupDigits*4 + groupBytes[scale%groupDigits]
}

// decimalGroups visits the groups of a packed decimal of the right size.
func decimalGroups(packed []byte, precision, scale int, visit func(group uint64, digits int)) (negative bool) {
	negative = packed[0]&0x80 == 0
	sign := uint64(0x80)
	for left := precision; left > 0; {
		digits := min(left, groupDigits)
		if left > scale {
			digits = (left-scale-1)%groupDigits + 1
		}
		size := groupBytes[digits]
		group := Big(packed[:size]) ^ sign<<(8*(size-1))
		if negative {
			group ^= 1<<(8*size) - 1
		}
		visit(group, digits)
		packed, left, sign = packed[size:], left-digits, 0
	}
	return negative
}

// SmallDecimal unpacks a decimal of DecimalSize bytes and up to 18 digits.
func SmallDecimal(packed []byte, precision, scale int) (unscaled uint64, negative bool) {
	negative = decimalGroups(packed, precision, scale, func(group uint64, digits int) {
		unscaled = unscaled*PowersOfTen[digits] + group
	})
	return unscaled, negative
}

// AppendDecimal prints a packed decimal of DecimalSize bytes as the server does.
func AppendDecimal(dst, packed []byte, precision, scale int) []byte {
	digits := make([]byte, 0, 96)
	negative := decimalGroups(packed, precision, scale, func(group uint64, n int) { digits = AppendPadded(digits, group, n) })
	if negative && len(bytes.TrimLeft(digits, "0")) > 0 {
		dst = append(dst, '-')
	}
	whole := bytes.TrimLeft(digits[:precision-scale], "0")
	if dst = append(dst, whole...); len(whole) == 0 {
		dst = append(dst, '0')
	}
	if scale > 0 {
		dst = append(append(dst, '.'), digits[precision-scale:]...)
	}
	return dst
}

// AppendPadded prints the last digits of n, up to nine.
func AppendPadded(dst []byte, n uint64, digits int) []byte {
	dst = append(dst, "000000000"[:digits]...)
	for i := 1; i <= digits; i++ {
		dst[len(dst)-i] += byte(n % 10)
		n /= 10
	}
	return dst
}

// Moment is a date, a time or both, field by field. It need not be in the calendar.
type Moment struct {
	Year, Month, Day, Hour, Minute, Second, Micro uint64
	Negative                                      bool
}

// UnpackDatetime reads the server's 64-bit form of a date and time.
func UnpackDatetime(packed uint64) Moment {
	whole := packed >> 24
	months := whole >> 22
	return Moment{
		Year: months / 13, Month: months % 13, Day: whole >> 17 & 31,
		Hour: whole >> 12 & 31, Minute: whole >> 6 & 63, Second: whole & 63, Micro: packed & 0xffffff,
	}
}

// UnpackTime reads the server's 64-bit form of a time.
func UnpackTime(packed int64) Moment {
	size := uint64(max(packed, -packed))
	return Moment{Hour: size >> 36 & 1023, Minute: size >> 30 & 63, Second: size >> 24 & 63, Micro: size & 0xffffff, Negative: packed < 0}
}

// AppendDate prints the date.
func (m *Moment) AppendDate(dst []byte) []byte {
	dst = append(AppendPadded(dst, m.Year, 4), '-')
	dst = append(AppendPadded(dst, m.Month, 2), '-')
	return AppendPadded(dst, m.Day, 2)
}

// AppendTime prints the time with up to six digits of its fraction.
func (m *Moment) AppendTime(dst []byte, digits int) []byte {
	if m.Negative {
		dst = append(dst, '-')
	}
	if m.Hour >= 100 {
		dst = AppendPadded(dst, m.Hour/100, 1)
	}
	dst = append(AppendPadded(dst, m.Hour, 2), ':')
	dst = append(AppendPadded(dst, m.Minute, 2), ':')
	dst = AppendPadded(dst, m.Second, 2)
	if digits > 0 {
		dst = AppendPadded(append(dst, '.'), m.Micro/PowersOfTen[6-digits], digits)
	}
	return dst
}

// AppendDatetime prints the date and the time.
func (m *Moment) AppendDatetime(dst []byte, digits int) []byte {
	return m.AppendTime(append(m.AppendDate(dst), ' '), digits)
}
