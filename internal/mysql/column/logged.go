package column

import (
	"encoding/hex"
	"errors"
	"math/bits"
	"net/netip"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/lakefeed/lakefeed/internal/mysql/jsonb"
	"github.com/lakefeed/lakefeed/internal/mysql/wire"
	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
)

// Layout says how a column's values lie in a row image.
type Layout struct {
	code byte
	// A value has size bytes, or as many as the prefix bytes before it say.
	size, prefix  int
	length, scale int
}

var fixedSizes = map[byte]int{
	mysql.MYSQL_TYPE_TINY: 1, mysql.MYSQL_TYPE_SHORT: 2, mysql.MYSQL_TYPE_INT24: 3, mysql.MYSQL_TYPE_LONG: 4,
	mysql.MYSQL_TYPE_LONGLONG: 8, mysql.MYSQL_TYPE_YEAR: 1, mysql.MYSQL_TYPE_DATE: 3,
	mysql.MYSQL_TYPE_TIME2: 3, mysql.MYSQL_TYPE_TIMESTAMP2: 4, mysql.MYSQL_TYPE_DATETIME2: 5,
}

// typedArray is the type of the hidden column behind a multi-valued index.
const typedArray = 20

// ReadLayout reads a column's share of a table map's metadata, and reports whether its type is known.
func ReadLayout(code byte, metadata *wire.Reader) (_ Layout, known bool) {
	l := Layout{code: code, size: fixedSizes[code]}
	switch code {
	case mysql.MYSQL_TYPE_FLOAT, mysql.MYSQL_TYPE_DOUBLE:
		l.size = metadata.Int(1)
	case mysql.MYSQL_TYPE_TIME2, mysql.MYSQL_TYPE_TIMESTAMP2, mysql.MYSQL_TYPE_DATETIME2:
		l.length = metadata.Int(1)
		l.size += (l.length + 1) / 2
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		l.length, l.scale = metadata.Int(1), metadata.Int(1)
		l.size = wire.DecimalSize(l.length, l.scale)
	case mysql.MYSQL_TYPE_BIT:
		l.length = metadata.Int(1) + 8*metadata.Int(1)
		l.size = (l.length + 7) / 8
	case mysql.MYSQL_TYPE_BLOB, mysql.MYSQL_TYPE_JSON, mysql.MYSQL_TYPE_GEOMETRY, mysql.MYSQL_TYPE_VECTOR:
		l.prefix = metadata.Int(1)
	case mysql.MYSQL_TYPE_VARCHAR:
		l.prefix = 1 + min(metadata.Int(2)>>8, 1)
	case mysql.MYSQL_TYPE_STRING:
		// The real type comes first, with the two high bits of the length folded into it.
		const lengthBits = 0x30
		folded, length := byte(metadata.Int(1)), metadata.Int(1)
		switch l.code = folded | lengthBits; {
		case l.code != mysql.MYSQL_TYPE_STRING:
			l.size = length
		case folded == l.code:
			l.prefix = 1
		default:
			l.prefix = 2
		}
	case typedArray:
		if element := byte(metadata.Int(1)); element == mysql.MYSQL_TYPE_VARCHAR {
			metadata.Bytes(3)
		} else if element != typedArray {
			ReadLayout(element, metadata)
		}
		l.prefix = 4
	}
	return l, l.size > 0 || l.prefix > 0
}

// Read takes one value off a row image.
func (l *Layout) Read(r *wire.Reader) []byte {
	if l.prefix > 0 {
		return r.Bytes(r.Int(l.prefix))
	}
	return r.Bytes(l.size)
}

// IsJSON reports whether the column can be updated partially.
func (l *Layout) IsJSON() bool { return l.code == mysql.MYSQL_TYPE_JSON }

// Matches reports whether a column of this type is logged in that layout.
func (s *Spec) Matches(l Layout) bool {
	switch s.Class {
	case Decimal, Bit, Datetime, Timestamp, Time:
		return l.code == s.logged && l.length == s.Length && l.scale == s.Scale
	case Float:
		return l.code == s.logged && l.size == s.size
	}
	// MariaDB logs a vector as VARBINARY.
	return l.code == s.logged || s.Base == "vector" && l.code == mysql.MYSQL_TYPE_VARCHAR
}

// AppendLogged appends a value that was read with a matching Layout.
func (c *Codec) AppendLogged(row rows.Row, raw []byte) (rows.Row, error) {
	switch c.Class {
	case Integer:
		return c.appendInteger(row, raw), nil
	case Year:
		if raw[0] == 0 {
			return c.appendSigned(row, 0), nil
		}
		return c.appendSigned(row, 1900+int64(raw[0])), nil
	case Float:
		return c.appendFloat(row, raw), nil
	case Bit:
		return c.appendUnsigned(row, wire.Big(raw)), nil
	case Decimal:
		return c.appendPackedDecimal(row, raw)
	case Date, Datetime, Timestamp, Time:
		moment := c.unpackMoment(raw)
		return c.appendMoment(row, &moment)
	case Text:
		return c.appendText(row, raw), nil
	case Enum, Set:
		return c.appendLabels(row, wire.Little(raw))
	case JSON:
		text, err := jsonb.AppendText(c.scratch[:0], raw)
		return c.appendJSON(row, text), err
	case Address:
		return c.appendAddress(row, raw), nil
	default:
		return c.appendBytes(row, raw), nil
	}
}

// AppendPatched appends a JSON document after a partial update.
func (c *Codec) AppendPatched(row rows.Row, document, diffs []byte) (rows.Row, error) {
	text, err := jsonb.AppendPatched(c.scratch[:0], document, diffs)
	return c.appendJSON(row, text), err
}

func (c *Codec) appendJSON(row rows.Row, text []byte) rows.Row {
	if !utf8.Valid(text) {
		return c.appendText(row, text)
	}
	return c.appendScratch(row, text)
}

func (c *Codec) appendPackedDecimal(row rows.Row, raw []byte) (rows.Row, error) {
	if c.Length <= 18 && c.Want.Kind == manifest.Decimal && int(c.Want.Scale) == c.Scale {
		unscaled, negative := wire.SmallDecimal(raw, c.Length, c.Scale)
		if row, ok := rows.AppendDecimal(row, c.Want, negative, rows.Unscaled{Low: unscaled}); ok {
			return row, nil
		}
	}
	c.scratch = wire.AppendDecimal(c.scratch[:0], raw, c.Length, c.Scale)
	return c.appendDecimalText(row, c.scratch)
}

// unpackMoment reads a value that, but for a date, is big-endian and ends in two digits of a fraction to a byte.
func (c *Codec) unpackMoment(raw []byte) wire.Moment {
	if c.Class == Date {
		n := wire.Little(raw)
		return wire.Moment{Year: n >> 9, Month: n >> 5 & 15, Day: n & 31}
	}
	fractionBytes := (c.Length + 1) / 2
	unit, fractionBits := wire.PowersOfTen[6-2*fractionBytes], 8*fractionBytes
	n := wire.Big(raw)
	if c.Class == Time {
		signed := int64(n) - 1<<(8*len(raw)-1)
		size := uint64(max(signed, -signed))
		moment := wire.UnpackTime(int64(size>>fractionBits<<24 | size&(1<<fractionBits-1)*unit))
		moment.Negative = signed < 0
		return moment
	}
	whole, micro := n>>fractionBits, n&(1<<fractionBits-1)*unit
	switch {
	case c.Class == Datetime:
		return wire.UnpackDatetime(whole&^(1<<39)<<24 | micro)
	case n == 0:
		return wire.Moment{}
	}
	return momentOf(time.Unix(int64(whole), int64(micro)*1e3).UTC())
}

// lostCharacter is what the catalog prints for a character of a label that takes four bytes in UTF-8.
const lostCharacter = "?"

var errLabel = errors.New("a row has an ENUM or SET label that its column's description lacks")

// appendLabels takes the number of an ENUM's label, or the bits of a SET's.
func (c *Codec) appendLabels(row rows.Row, n uint64) (rows.Row, error) {
	text := c.scratch[:0]
	for n != 0 {
		index := n - 1
		if c.Class == Set {
			index = uint64(bits.TrailingZeros64(n))
			n &= n - 1
		} else {
			n = 0
		}
		if index >= uint64(len(c.Labels)) {
			return row, errLabel
		}
		label := c.Labels[index]
		if c.LookUpLabel != nil && strings.Contains(label, lostCharacter) {
			var err error
			if label, err = c.LookUpLabel(int(index)); err != nil {
				return row, err
			}
		}
		if len(text) > 0 {
			text = append(text, ',')
		}
		text = append(text, label...)
	}
	return c.appendScratch(row, text), nil
}

func (c *Codec) appendAddress(row rows.Row, raw []byte) rows.Row {
	var address [16]byte
	copy(address[:], raw)
	text := c.scratch[:0]
	switch c.Base {
	case "uuid":
		for _, group := range [...][]byte{address[:4], address[4:6], address[6:8], address[8:10]} {
			text = append(hex.AppendEncode(text, group), '-')
		}
		text = hex.AppendEncode(text, address[10:])
	case "inet4":
		text = netip.AddrFrom4([4]byte(address[:4])).AppendTo(text)
	default:
		text = appendInet6(text, address)
	}
	return c.appendScratch(row, text)
}

// appendInet6 prints as MariaDB does, which unlike netip shortens a single zero group and keeps "::1.2.3.4".
func appendInet6(dst []byte, address [16]byte) []byte {
	group := func(i int) uint64 { return wire.Big(address[2*i : 2*i+2]) }
	gapStart, gapLength := -1, 0
	for i, run := 0, 0; i < 8; i++ {
		if run++; group(i) != 0 {
			run = 0
		} else if run > gapLength {
			gapStart, gapLength = i+1-run, run
		}
	}
	for i := 0; i < 8; i++ {
		switch {
		case i == gapStart:
			if i == 0 {
				dst = append(dst, ':')
			}
			dst = append(dst, ':')
			i += gapLength - 1
		case i == 6 && gapStart == 0 && (gapLength == 6 || gapLength == 5 && group(5) == 0xffff):
			return netip.AddrFrom4([4]byte(address[12:])).AppendTo(dst)
		default:
			if dst = strconv.AppendUint(dst, group(i), 16); i < 7 {
				dst = append(dst, ':')
			}
		}
	}
	return dst
}
