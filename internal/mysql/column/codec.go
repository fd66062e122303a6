package column

import (
	"bytes"
	"encoding/hex"
	"math"
	"strconv"
	"time"

	"github.com/lakefeed/lakefeed/internal/mysql/wire"
	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

// Codec appends one column's values to rows. It is not safe for concurrent use.
type Codec struct {
	Spec
	// Name is for errors.
	Name string
	// Want is a type that the Spec allows.
	Want    manifest.Type
	Charset *Charset
	// LookUpLabel, if set, is asked for each label, by its index, that the catalog may have printed with loss.
	LookUpLabel func(index int) (string, error)

	scratch []byte
}

// keptScratch bounds the memory that one large value leaves behind.
const keptScratch = 1 << 20

// appendScratch appends text that was built in c.scratch.
func (c *Codec) appendScratch(row rows.Row, text []byte) rows.Row {
	if c.scratch = text[:0]; cap(text) > keptScratch {
		c.scratch = nil
	}
	return rows.AppendValue(row, text)
}

func (c *Codec) appendInteger(row rows.Row, raw []byte) rows.Row {
	if c.Unsigned {
		return c.appendUnsigned(row, wire.Little(raw))
	}
	return c.appendSigned(row, wire.Signed(raw))
}

func (c *Codec) appendSigned(row rows.Row, n int64) rows.Row {
	switch c.Want.Kind {
	case manifest.Int:
		return rows.Append32(row, uint32(n))
	case manifest.Bigint:
		return rows.Append64(row, uint64(n))
	}
	return c.appendScratch(row, strconv.AppendInt(c.scratch[:0], n, 10))
}

func (c *Codec) appendUnsigned(row rows.Row, n uint64) rows.Row {
	switch c.Want.Kind {
	case manifest.Decimal:
		row, _ = rows.AppendDecimal(row, c.Want, false, rows.Unscaled{Low: n})
		return row
	case manifest.String:
		return c.appendScratch(row, strconv.AppendUint(c.scratch[:0], n, 10))
	}
	return c.appendSigned(row, int64(n))
}

func (c *Codec) appendFloat(row rows.Row, raw []byte) rows.Row {
	if c.Want.Kind != manifest.String {
		return rows.AppendValue(row, raw)
	}
	f := math.Float64frombits(wire.Little(raw))
	if c.size == 4 {
		f = float64(math.Float32frombits(uint32(wire.Little(raw))))
	}
	return c.appendScratch(row, strconv.AppendFloat(c.scratch[:0], f, 'g', -1, 8*c.size))
}

func (c *Codec) appendDecimalText(row rows.Row, text []byte) (rows.Row, error) {
	if c.Want.Kind == manifest.String {
		for len(text) > 1 && text[0] == '0' && text[1] != '.' { // ZEROFILL
			text = text[1:]
		}
		return rows.AppendValue(row, text), nil
	}
	row, ok := rows.AppendDecimalText(row, c.Want, text)
	if !ok {
		return row, &source.MisfitError{Column: c.Name, Reason: "more digits than " + c.Want.String()}
	}
	return row, nil
}

func (c *Codec) appendText(row rows.Row, text []byte) rows.Row {
	row = rows.AppendValue(row, c.Charset.Convert(text, &c.scratch))
	if cap(c.scratch) > keptScratch {
		c.scratch = nil
	}
	return row
}

// appendBytes restores the zeros at the end of a BINARY value, which the binlog leaves out.
func (c *Codec) appendBytes(row rows.Row, raw []byte) rows.Row {
	padding := 0
	if c.Base == "binary" {
		padding = max(c.Length-len(raw), 0)
	}
	if c.Want.Kind == manifest.String {
		return c.appendScratch(row, append(hex.AppendEncode(c.scratch[:0], raw), bytes.Repeat([]byte("00"), padding)...))
	}
	return append(append(rows.AppendHeader(row, len(raw)+padding), raw...), make([]byte, padding)...)
}

func (c *Codec) appendMoment(row rows.Row, m *wire.Moment) (rows.Row, error) {
	switch {
	case c.Class == Time:
		return c.appendScratch(row, m.AppendTime(c.scratch[:0], c.Length)), nil
	case m.Year|m.Month|m.Day|m.Hour|m.Minute|m.Second|m.Micro == 0:
		return rows.AppendNull(row), nil
	case c.Want.Kind == manifest.String && c.Class == Date:
		return c.appendScratch(row, m.AppendDate(c.scratch[:0])), nil
	case c.Want.Kind == manifest.String:
		return c.appendScratch(row, m.AppendDatetime(c.scratch[:0], c.Length)), nil
	}
	const secondsPerDay = 24 * 60 * 60
	midnight := time.Date(int(m.Year), time.Month(m.Month), int(m.Day), 0, 0, 0, 0, time.UTC)
	if m.Month < 1 || m.Month > 12 || m.Day < 1 || m.Day > 28 && midnight.Day() != int(m.Day) {
		return row, &source.MisfitError{Column: c.Name, Reason: "a date that is not in the calendar"}
	}
	if c.Class == Date {
		return rows.Append32(row, uint32(midnight.Unix()/secondsPerDay)), nil
	}
	return rows.Append64(row, (uint64(midnight.Unix())+m.Hour*3600+m.Minute*60+m.Second)*1e6+m.Micro), nil
}

func momentOf(t time.Time) wire.Moment {
	year, month, day := t.Date()
	hour, minute, second := t.Clock()
	return wire.Moment{
		Year: uint64(year), Month: uint64(month), Day: uint64(day),
		Hour: uint64(hour), Minute: uint64(minute), Second: uint64(second), Micro: uint64(t.Nanosecond() / 1e3),
	}
}
