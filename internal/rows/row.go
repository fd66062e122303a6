// Package rows is the one form that rows take between a source and Parquet.
//
// A row is its cells back to back. A cell is a uvarint header and a value:
//
//	0        null
//	1        unchanged: the source did not send it
//	2 + n    a value of n bytes follows
//
// Equal values have equal bytes, whether they come from a snapshot or the stream:
//
//	boolean                    1 byte, 0 or 1
//	int, date                  4 bytes, little-endian; dates are days since 1970
//	bigint, timestamp(tz)      8 bytes, little-endian; timestamps are microseconds since 1970
//	float, double              IEEE 754, little-endian
//	decimal                    the unscaled integer: as an int up to 9 digits, as a bigint up to 18,
//	                           and otherwise 16 bytes, big-endian, in two's complement
//	string, binary             the bytes; strings are UTF-8
//	list                       a row of its elements
package rows

import "encoding/binary"

// Row is an encoded row. A callee may not keep one past the call.
type Row []byte

// MaxBytes is the largest row that is accepted.
const MaxBytes = 256 << 20

// State tells the three kinds of cell apart.
type State uint8

// The states of a cell.
const (
	Null State = iota
	Unchanged
	Present
)

// Cell is one decoded cell. Value points into its row.
type Cell struct {
	State State
	Value []byte
}

// AppendNull appends a null cell.
func AppendNull(row Row) Row { return append(row, byte(Null)) }

// AppendUnchanged appends a cell that the source did not send.
func AppendUnchanged(row Row) Row { return append(row, byte(Unchanged)) }

// AppendHeader begins a cell whose n bytes the caller appends next.
func AppendHeader(row Row, n int) Row {
	if n < 0x80-int(Present) {
		return append(row, byte(n)+byte(Present))
	}
	return binary.AppendUvarint(row, uint64(n)+uint64(Present))
}

// AppendValue appends a cell with a canonical value.
func AppendValue[V ~[]byte | ~string](row Row, value V) Row {
	return append(AppendHeader(row, len(value)), value...)
}

// AppendBool appends a boolean.
func AppendBool(row Row, value bool) Row {
	if value {
		return append(row, 1+byte(Present), 1)
	}
	return append(row, 1+byte(Present), 0)
}

// Append32 appends an int, a date, a small decimal or the bits of a float.
func Append32(row Row, value uint32) Row {
	return binary.LittleEndian.AppendUint32(append(row, 4+byte(Present)), value)
}

// Append64 appends a bigint, a timestamp, a medium decimal or the bits of a double.
func Append64(row Row, value uint64) Row {
	return binary.LittleEndian.AppendUint64(append(row, 8+byte(Present)), value)
}

// AppendCell appends a decoded cell.
func AppendCell(row Row, cell Cell) Row {
	if cell.State != Present {
		return append(row, byte(cell.State))
	}
	return AppendValue(row, cell.Value)
}

// Next splits the first cell off a row that is not empty.
func (r Row) Next() (Cell, Row) {
	header, n := int(r[0]), 1
	if header < int(Present) {
		return Cell{State: State(header)}, r[1:]
	}
	if header >= 0x80 {
		long, size := binary.Uvarint(r)
		header, n = int(long), size
	}
	end := n + header - int(Present)
	return Cell{State: Present, Value: r[n:end:end]}, r[end:]
}

// Cells decodes the row into cells[:0].
func (r Row) Cells(cells []Cell) []Cell {
	cells = cells[:0]
	for len(r) > 0 {
		var cell Cell
		cell, r = r.Next()
		cells = append(cells, cell)
	}
	return cells
}

// Complete reports whether no cell is unchanged.
func (r Row) Complete() bool {
	for len(r) > 0 {
		if r[0] == byte(Unchanged) {
			return false
		}
		_, r = r.Next()
	}
	return true
}

// AppendFilled appends row with each unchanged cell taken from older.
func AppendFilled(dst, row, older Row) Row {
	for len(row) > 0 {
		var cell, olderCell Cell
		cell, row = row.Next()
		olderCell, older = older.Next()
		if cell.State == Unchanged {
			cell = olderCell
		}
		dst = AppendCell(dst, cell)
	}
	return dst
}
