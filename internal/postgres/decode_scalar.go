package postgres

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math"
	"strconv"

	"github.com/lakefeed/lakefeed/internal/rows"
)

// No decoder passes on an error of strconv or hex, which would quote the value.

func binaryBool(row rows.Row, value []byte) (rows.Row, error) {
	if len(value) != 1 {
		return row, errMalformed
	}
	return rows.AppendBool(row, value[0] != 0), nil
}

func textBool(row rows.Row, value []byte) (rows.Row, error) {
	if string(value) != "t" && string(value) != "f" {
		return row, errMalformed
	}
	return rows.AppendBool(row, value[0] == 't'), nil
}

func binaryInt(row rows.Row, value []byte) (rows.Row, error) {
	switch len(value) {
	case 4:
		return rows.Append32(row, binary.BigEndian.Uint32(value)), nil
	case 2:
		return rows.Append32(row, uint32(int16(binary.BigEndian.Uint16(value)))), nil
	}
	return row, errMalformed
}

func textInt(row rows.Row, value []byte) (rows.Row, error) {
	n, err := strconv.ParseInt(string(value), 10, 32)
	if err != nil {
		return row, errMalformed
	}
	return rows.Append32(row, uint32(n)), nil
}

func binaryBigint(row rows.Row, value []byte) (rows.Row, error) {
	if len(value) != 8 {
		return row, errMalformed
	}
	return rows.Append64(row, binary.BigEndian.Uint64(value)), nil
}

func textBigint(row rows.Row, value []byte) (rows.Row, error) {
	n, err := strconv.ParseInt(string(value), 10, 64)
	if err != nil {
		return row, errMalformed
	}
	return rows.Append64(row, uint64(n)), nil
}

func binaryFloat(row rows.Row, value []byte) (rows.Row, error) {
	if len(value) != 4 {
		return row, errMalformed
	}
	return appendFloat(row, math.Float32frombits(binary.BigEndian.Uint32(value))), nil
}

func textFloat(row rows.Row, value []byte) (rows.Row, error) {
	f, err := strconv.ParseFloat(string(value), 32)
	if err != nil {
		return row, errMalformed
	}
	return appendFloat(row, float32(f)), nil
}

func binaryDouble(row rows.Row, value []byte) (rows.Row, error) {
	if len(value) != 8 {
		return row, errMalformed
	}
	return appendDouble(row, math.Float64frombits(binary.BigEndian.Uint64(value))), nil
}

func textDouble(row rows.Row, value []byte) (rows.Row, error) {
	f, err := strconv.ParseFloat(string(value), 64)
	if err != nil {
		return row, errMalformed
	}
	return appendDouble(row, f), nil
}

func textBytes(row rows.Row, value []byte) (rows.Row, error) {
	digits, ok := bytes.CutPrefix(value, []byte(`\x`))
	row, err := hex.AppendDecode(rows.AppendHeader(row, len(digits)/2), digits)
	if !ok || err != nil {
		return row, errMalformed
	}
	return row, nil
}

// printJSONB drops the version byte that comes before the text.
func printJSONB(row rows.Row, value []byte) (rows.Row, error) {
	if len(value) == 0 || value[0] != 1 {
		return row, errMalformed
	}
	return rows.AppendValue(row, value[1:]), nil
}

func printUUID(row rows.Row, value []byte) (rows.Row, error) {
	if len(value) != 16 {
		return row, errMalformed
	}
	const digits = "0123456789abcdef"
	row = rows.AppendValue(row, "00000000-0000-0000-0000-000000000000")
	text := (*[36]byte)(row[len(row)-36:])
	for i, at := range [16]uint8{0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34} {
		text[at], text[at+1] = digits[value[i]>>4], digits[value[i]&15]
	}
	return row, nil
}
