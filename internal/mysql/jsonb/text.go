// Package jsonb prints MySQL's binary JSON exactly as SELECT does.
//
// A document is a type byte and a value. Offsets count from the start of their container, and have two bytes in a
// small container and four in a large one:
//
//	object   count, size, count × (key offset, key length), count × (type, offset or small value), keys, values
//	array    count, size, count × (type, offset or small value), values
package jsonb

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"math"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/lakefeed/lakefeed/internal/mysql/wire"
)

const (
	smallObject = iota
	largeObject
	smallArray
	largeArray
	literal
	int16Value
	uint16Value
	int32Value
	uint32Value
	int64Value
	uint64Value
	doubleValue
	stringValue
	opaqueValue = 0x0f

	// maxDepth is above the server's limit of 100.
	maxDepth = 150
	// maxGrowth bounds the text of one byte. Only entries that share their bytes could print more.
	maxGrowth = 16
)

// value is a type and bytes that start with its content.
type value struct {
	kind byte
	data []byte
}

// root is a document's value. The server reads an empty document as null.
func root(document []byte) value {
	if len(document) == 0 {
		return value{literal, []byte{0}}
	}
	return value{document[0], document[1:]}
}

// container gives access to the entries of an object or array.
type container struct {
	data         []byte
	count, width int
	object       bool
}

func (v value) container() (container, error) {
	c := container{width: 2 + 2*int(v.kind&1), object: v.kind <= largeObject}
	r := wire.Reader{Rest: v.data}
	count, size := r.Int(c.width), r.Int(c.width)
	c.count = count
	if v.kind > largeArray || r.Err() != nil || size > len(v.data) || c.valueEntry(count) > size {
		return c, wire.ErrMalformed
	}
	c.data = v.data[:size]
	return c, nil
}

func (c *container) valueEntry(i int) int {
	at := 2*c.width + i*(1+c.width)
	if c.object {
		at += c.count * (c.width + 2)
	}
	return at
}

func (c *container) entry(i int) (key []byte, v value, err error) {
	if c.object {
		entry := c.data[2*c.width+i*(c.width+2):]
		r := wire.Reader{Rest: c.data}
		r.Bytes(int(wire.Little(entry[:c.width])))
		key, err = r.Bytes(int(binary.LittleEndian.Uint16(entry[c.width:]))), r.Err()
	}
	entry := c.data[c.valueEntry(i):]
	v = value{entry[0], entry[1 : 1+c.width]}
	if v.kind >= literal && (v.kind <= uint16Value || v.kind <= uint32Value && c.width == 4) {
		return key, v, err
	}
	offset := int(wire.Little(v.data))
	if offset > len(c.data) {
		return nil, v, wire.ErrMalformed
	}
	v.data = c.data[offset:]
	return key, v, err
}

// AppendText prints a document.
func AppendText(dst, document []byte) ([]byte, error) {
	return root(document).appendText(dst, 0, len(dst)+maxGrowth*(len(document)+1))
}

func (v value) appendText(dst []byte, depth, limit int) ([]byte, error) {
	if depth > maxDepth || len(dst) > limit {
		return dst, wire.ErrMalformed
	}
	if v.kind > largeArray {
		return v.appendScalar(dst)
	}
	c, err := v.container()
	if err != nil {
		return dst, err
	}
	dst = append(dst, brackets(c.object)[0])
	for i := range c.count {
		key, element, err := c.entry(i)
		if err != nil {
			return dst, err
		}
		if dst, err = element.appendText(appendLead(dst, i, c.object, key), depth+1, limit); err != nil {
			return dst, err
		}
	}
	return append(dst, brackets(c.object)[1]), nil
}

func brackets(object bool) string {
	if object {
		return "{}"
	}
	return "[]"
}

// appendLead prints what goes before a container's element.
func appendLead(dst []byte, i int, object bool, key []byte) []byte {
	if i > 0 {
		dst = append(dst, ", "...)
	}
	if object {
		dst = append(appendQuoted(dst, key), ": "...)
	}
	return dst
}

func (v value) appendScalar(dst []byte) ([]byte, error) {
	r := wire.Reader{Rest: v.data}
	switch v.kind {
	case literal:
		dst = append(dst, [...]string{"null", "true", "false"}[r.Int(1)%3]...)
	case int16Value, int32Value, int64Value:
		dst = strconv.AppendInt(dst, wire.Signed(r.Bytes(2<<((v.kind-int16Value)/2))), 10)
	case uint16Value, uint32Value, uint64Value:
		dst = strconv.AppendUint(dst, r.Uint(2<<((v.kind-uint16Value)/2)), 10)
	case doubleValue:
		dst = appendDouble(dst, math.Float64frombits(r.Uint(8)))
	case stringValue:
		dst = appendQuoted(dst, counted(&r))
	case opaqueValue:
		columnType := byte(r.Int(1))
		if content := counted(&r); r.Err() == nil {
			return appendOpaque(dst, columnType, content)
		}
	default:
		return dst, wire.ErrMalformed
	}
	return dst, r.Err()
}

func counted(r *wire.Reader) []byte {
	length, size := binary.Uvarint(r.Rest)
	if size == 0 {
		size = -1
	}
	r.Bytes(size)
	return r.Bytes(int(length))
}

func appendQuoted(dst, text []byte) []byte {
	const named, names, hexDigits = "\"\\\b\f\n\r\t", `"\bfnrt`, "0123456789abcdef"
	dst = append(dst, '"')
	done := 0
	for i, c := range text {
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		dst, done = append(dst, text[done:i]...), i+1
		if name := bytes.IndexByte([]byte(named), c); name >= 0 {
			dst = append(dst, '\\', names[name])
		} else {
			dst = append(dst, '\\', 'u', '0', '0', hexDigits[c>>4], hexDigits[c&15])
		}
	}
	return append(append(dst, text[done:]...), '"')
}

// appendDouble prints the shortest digits, with an exponent only if the point is more than 15 places from them.
func appendDouble(dst []byte, f float64) []byte {
	size := math.Abs(f)
	if size == 0 || size >= 1e-15 && (size < 1e15 || f != math.Trunc(f)) {
		if dst = strconv.AppendFloat(dst, f, 'f', -1, 64); f == math.Trunc(f) {
			dst = append(dst, ".0"...)
		}
		return dst
	}
	dst = strconv.AppendFloat(dst, f, 'e', -1, 64)
	if plus := bytes.LastIndexByte(dst, '+'); size >= 1 && plus >= 0 {
		dst = append(dst[:plus], dst[plus+1:]...)
	}
	return dst
}

// appendOpaque prints a value of an SQL type that JSON lacks.
func appendOpaque(dst []byte, columnType byte, content []byte) ([]byte, error) {
	r := wire.Reader{Rest: content}
	if columnType == mysql.MYSQL_TYPE_NEWDECIMAL {
		precision, scale := r.Int(1), r.Int(1)
		packed := r.Bytes(wire.DecimalSize(precision, scale))
		if r.Err() != nil {
			return dst, r.Err()
		}
		return wire.AppendDecimal(dst, packed, precision, scale), nil
	}
	dst = append(dst, '"')
	switch columnType {
	case mysql.MYSQL_TYPE_DATE:
		moment := wire.UnpackDatetime(r.Uint(8))
		dst = moment.AppendDate(dst)
	case mysql.MYSQL_TYPE_DATETIME, mysql.MYSQL_TYPE_TIMESTAMP:
		moment := wire.UnpackDatetime(r.Uint(8))
		dst = moment.AppendDatetime(dst, 6)
	case mysql.MYSQL_TYPE_TIME:
		moment := wire.UnpackTime(int64(r.Uint(8)))
		dst = moment.AppendTime(dst, 6)
	case mysql.MYSQL_TYPE_VAR_STRING:
		return appendQuoted(dst[:len(dst)-1], content), nil
	default:
		dst = append(strconv.AppendUint(append(dst, "base64:type"...), uint64(columnType), 10), ':')
		const bytesPerLine = 57
		for ; len(content) > bytesPerLine; content = content[bytesPerLine:] {
			dst = append(base64.StdEncoding.AppendEncode(dst, content[:bytesPerLine]), `\n`...)
		}
		dst = base64.StdEncoding.AppendEncode(dst, content)
	}
	return append(dst, '"'), r.Err()
}
