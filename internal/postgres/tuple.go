package postgres

import (
	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/internal/source"
)

// tupleDecoder turns the tuples of a pgoutput message into rows. A tuple is a count and then its fields: n for null,
// u for unchanged, or t (text) or b (binary) with a length and the bytes.
type tupleDecoder struct {
	oldFields, newFields []field
	oldRow, newRow       rows.Row
}

type field struct {
	kind  byte
	value []byte
}

// decode returns rows that are valid until forget. Any error but errProtocol concerns the table alone.
func (d *tupleDecoder) decode(op rows.Op, c *cursor, r *route) (_ rows.Change, err error) {
	oldKind, ok := d.split(op, c, r.width)
	if !ok {
		return rows.Change{}, errProtocol
	}
	if oldKind != 0 {
		d.oldRow, err = r.decodeRow(d.oldRow, d.oldFields, nil, oldKind == 'K', false)
	}
	if err == nil && op != rows.Delete {
		d.newRow, err = r.decodeRow(d.newRow, d.newFields, d.oldFields, false, op == rows.Insert)
	}
	return rows.Change{Op: op, Old: d.oldRow, New: d.newRow}, err
}

// forget lets go of a large message and its rows.
func (d *tupleDecoder) forget() {
	clear(d.oldFields)
	clear(d.newFields)
	d.oldFields, d.newFields, d.oldRow, d.newRow = d.oldFields[:0], d.newFields[:0], release(d.oldRow), release(d.newRow)
}

func (d *tupleDecoder) split(op rows.Op, c *cursor, width int) (oldKind byte, ok bool) {
	kind := c.uint8()
	if op != rows.Insert && (kind == 'K' || kind == 'O') {
		oldKind = kind
		if d.oldFields, ok = splitTuple(d.oldFields, c, width); !ok || op == rows.Delete {
			return oldKind, ok
		}
		kind = c.uint8()
	}
	d.newFields, ok = splitTuple(d.newFields, c, width)
	return oldKind, ok && kind == 'N' && op != rows.Delete
}

func splitTuple(fields []field, c *cursor, width int) ([]field, bool) {
	if int(c.uint16()) != width {
		return fields, false
	}
	for range width {
		switch kind := c.uint8(); kind {
		case 'n', 'u':
			fields = append(fields, field{kind: kind})
		case 't', 'b':
			fields = append(fields, field{kind: kind, value: c.take(int(c.uint32()))})
		default:
			return fields, false
		}
	}
	return fields, !c.short
}

// decodeRow takes unchanged values from older where that has them. An unchanged value is never null, so a null there
// only means that it was not logged.
func (r *route) decodeRow(row rows.Row, fields, older []field, keyOnly, complete bool) (_ rows.Row, err error) {
	size := cellGrowth * len(r.cells)
	for i := range fields {
		if fields[i].kind == 'u' && len(older) > 0 && older[i].kind != 'n' {
			fields[i] = older[i]
		}
		size += len(fields[i].value)
	}
	row = reuse(row, min(size, rows.MaxBytes))
	for i := range r.cells {
		cell := &r.cells[i]
		switch {
		case keyOnly && !cell.identity:
			row = rows.AppendUnchanged(row)
		case cell.field < 0:
			row = rows.AppendCell(row, cell.backfill)
		default:
			if row, err = cell.decode(row, &fields[cell.field], complete); err != nil {
				return row, err
			}
		}
	}
	if len(row) > rows.MaxBytes {
		return row, source.ErrRowTooLarge
	}
	return row, nil
}

func (c *cellSource) decode(row rows.Row, f *field, complete bool) (_ rows.Row, err error) {
	switch {
	case f.kind == 'b' && c.codec.binary != nil:
		row, err = c.codec.binary(row, f.value)
	case f.kind == 't':
		row, err = c.codec.text(row, f.value)
	case f.kind == 'n':
		return rows.AppendNull(row), nil
	case f.kind == 'u' && !c.key && !complete:
		return rows.AppendUnchanged(row), nil
	default:
		return row, errIncompleteRow
	}
	if err != nil {
		return row, c.codec.blame(err)
	}
	return row, nil
}
