package column

import (
	"github.com/lakefeed/lakefeed/internal/mysql/wire"
	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/internal/source"
)

// AppendResultRow decodes a row of the binary protocol: a zero, a bitmap of nulls that starts at its third bit, and
// the other values. Text is in the column's own character set, and timestamps are in UTC.
func AppendResultRow(row rows.Row, codecs []Codec, payload []byte) (_ rows.Row, err error) {
	r := wire.Reader{Rest: payload}
	r.Bytes(1)
	nulls := r.Bytes((len(codecs) + 9) / 8)
	for i := range codecs {
		if wire.Bit(nulls, i+2) {
			row = rows.AppendNull(row)
		} else if row, err = codecs[i].appendResult(row, &r); err != nil {
			return row, err
		}
	}
	switch {
	case len(r.Rest) > 0:
		return row, wire.ErrMalformed
	case len(row) > rows.MaxBytes:
		return row, source.ErrRowTooLarge
	}
	return row, r.Err()
}

func (c *Codec) appendResult(row rows.Row, r *wire.Reader) (rows.Row, error) {
	switch c.Class {
	case Integer, Year:
		if c.size == 3 {
			return c.appendInteger(row, r.Bytes(4)), nil
		}
		return c.appendInteger(row, r.Bytes(c.size)), nil
	case Float:
		return c.appendFloat(row, r.Bytes(c.size)), nil
	case Bit:
		return c.appendUnsigned(row, wire.Big(r.Counted())), nil
	case Decimal:
		return c.appendDecimalText(row, r.Counted())
	case Date, Datetime, Timestamp:
		// The server leaves out trailing fields that are zero, and a read past the end gives just that.
		f := wire.Reader{Rest: r.Counted()}
		return c.appendMoment(row, &wire.Moment{
			Year: f.Uint(2), Month: f.Uint(1), Day: f.Uint(1), Hour: f.Uint(1), Minute: f.Uint(1), Second: f.Uint(1), Micro: f.Uint(4),
		})
	case Time:
		f := wire.Reader{Rest: r.Counted()}
		return c.appendMoment(row, &wire.Moment{
			Negative: f.Uint(1) != 0, Hour: f.Uint(4)*24 + f.Uint(1), Minute: f.Uint(1), Second: f.Uint(1), Micro: f.Uint(4),
		})
	case Bytes:
		return c.appendBytes(row, r.Counted()), nil
	default:
		return c.appendText(row, r.Counted()), nil
	}
}
