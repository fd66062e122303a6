package postgres

import (
	"bytes"
	"encoding/binary"
	"math"
	"time"

	"github.com/lakefeed/lakefeed/internal/rows"
)

// The server counts from 2000 and the lake from 1970. Its readers hold the years 1 to 9999.
const (
	microsPerSecond = 1_000_000
	microsPerDay    = 24 * 60 * 60 * microsPerSecond

	epochDay    = 10_957
	epochMicros = epochDay * microsPerDay
	firstDay    = -719_162
	lastDay     = 2_932_896
	firstMicros = firstDay * microsPerDay
	endMicros   = (lastDay + 1) * microsPerDay
	// infiniteMicros is a whole millisecond, so that a reader that rounds stays in the year 9999.
	infiniteMicros = endMicros - 1000
)

// calendar decodes dates and timestamps. Infinity becomes the first or last day, unless it is part of a key.
type calendar struct{ key bool }

func (c calendar) infinite(row rows.Row) (rows.Row, error) {
	if c.key {
		return row, misfitKey
	}
	return row, nil
}

func appendDay(row rows.Row, day int64) rows.Row       { return rows.Append32(row, uint32(day)) }
func appendMicros(row rows.Row, micros int64) rows.Row { return rows.Append64(row, uint64(micros)) }

func (c calendar) binaryDate(row rows.Row, value []byte) (rows.Row, error) {
	if len(value) != 4 {
		return row, errMalformed
	}
	switch day := int64(int32(binary.BigEndian.Uint32(value))); {
	case day >= firstDay-epochDay && day <= lastDay-epochDay:
		return appendDay(row, day+epochDay), nil
	case day == math.MaxInt32:
		return c.infinite(appendDay(row, lastDay))
	case day == math.MinInt32:
		return c.infinite(appendDay(row, firstDay))
	}
	return row, misfitYear
}

func (c calendar) binaryTimestamp(row rows.Row, value []byte) (rows.Row, error) {
	if len(value) != 8 {
		return row, errMalformed
	}
	switch micros := int64(binary.BigEndian.Uint64(value)); {
	case micros >= firstMicros-epochMicros && micros < endMicros-epochMicros:
		return appendMicros(row, micros+epochMicros), nil
	case micros == math.MaxInt64:
		return c.infinite(appendMicros(row, infiniteMicros))
	case micros == math.MinInt64:
		return c.infinite(appendMicros(row, firstMicros))
	}
	return row, misfitYear
}

func (c calendar) textDate(row rows.Row, value []byte) (rows.Row, error) {
	switch string(value) {
	case "infinity":
		return c.infinite(appendDay(row, lastDay))
	case "-infinity":
		return c.infinite(appendDay(row, firstDay))
	}
	micros, err := parseMicros(value, time.DateOnly)
	return appendDay(row, micros/microsPerDay), err
}

func (c calendar) textTimestamp(row rows.Row, value []byte) (rows.Row, error) {
	switch string(value) {
	case "infinity":
		return c.infinite(appendMicros(row, infiniteMicros))
	case "-infinity":
		return c.infinite(appendMicros(row, firstMicros))
	}
	micros, err := parseMicros(bytes.TrimSuffix(value, []byte("+00")), time.DateTime)
	return appendMicros(row, micros), err
}

func parseMicros(value []byte, layout string) (int64, error) {
	if bytes.HasSuffix(value, []byte(" BC")) || bytes.IndexByte(value, '-') > len("9999") {
		return 0, misfitYear
	}
	t, err := time.Parse(layout, string(value))
	if err != nil {
		return 0, errMalformed
	}
	return t.UnixMicro(), nil
}

// printTime writes a time of day as the server would.
func printTime(row rows.Row, value []byte) (rows.Row, error) {
	if len(value) != 8 || binary.BigEndian.Uint64(value) > microsPerDay {
		return row, errMalformed
	}
	micros := int64(binary.BigEndian.Uint64(value))
	start, seconds := len(row), micros/microsPerSecond
	row = append(appendPadded(row, seconds/3600, 2), ':')
	row = append(appendPadded(row, seconds/60%60, 2), ':')
	row = appendPadded(row, seconds%60, 2)
	if fraction := micros % microsPerSecond; fraction != 0 {
		row = bytes.TrimRight(appendPadded(append(row, '.'), fraction, 6), "0")
	}
	return seal(row, start), nil
}
