package postgres

import (
	"slices"
	"strconv"
	"time"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/internal/source"
)

// streamDecoder turns version 1 of pgoutput into calls of a handler, without allocating for a row. The messages are:
//
//	B  commit start, time, xid            R  relation, schema, name, identity, columns
//	C  flags, commit start, end, time     T  count, flags, relations
//	I  relation, N tuple                  U  relation, [K or O tuple], N tuple
//	D  relation, K or O tuple
//
// K is the old key and O the whole old row. A tuple is a count and then its fields: n for null, u for unchanged, or
// t (text) or b (binary) with a length and the bytes.
type streamDecoder struct {
	handler source.Handler
	lookUp  func(oid uint32) (lineage, error)

	tables, partitioned []*followedTable
	// byOID has the tables and their partitions.
	byOID  map[uint32]*followedTable
	routes map[uint32]*route

	// position is where the last transaction or keepalive ended.
	position lsn
	current  transaction

	oldFields, newFields []field
	oldRow, newRow       rows.Row
}

type transaction struct {
	number uint64
	// announced is set once the handler knows of it, which it never does of one without wanted changes.
	open, announced bool
	hasRows         bool
	commit          lsn
	micros          int64
	xid             uint32
}

type field struct {
	kind  byte
	value []byte
}

func newStreamDecoder(stream source.Stream, handler source.Handler, rawBytes bool, lookUp func(uint32) (lineage, error)) *streamDecoder {
	d := &streamDecoder{
		handler: handler, lookUp: lookUp, position: lsnOf(stream.From),
		byOID: map[uint32]*followedTable{}, routes: map[uint32]*route{},
	}
	for i, followed := range stream.Tables {
		d.follow(i, followed, rawBytes)
	}
	return d
}

// progress never moves back, as the server does while it reads up to the starting position.
func (d *streamDecoder) progress(at lsn, caughtUp bool) error {
	if d.current.open {
		return nil
	}
	d.position = max(d.position, at)
	return d.handler.Progress(positionOf(d.position), caughtUp)
}

func (d *streamDecoder) decode(message []byte) error {
	c := &cursor{data: message}
	kind := c.uint8()
	if d.current.open == (kind == 'B') {
		return errProtocol
	}
	switch kind {
	case 'B':
		d.current = transaction{number: d.current.number + 1, open: true, commit: lsn(c.uint64()), micros: int64(c.uint64()), xid: c.uint32()}
		if !c.short {
			return nil
		}
	case 'C':
		c.take(1 + 8)
		if end := lsn(c.uint64()); !c.short {
			return d.commit(end)
		}
	case 'R':
		return d.relation(c)
	case 'I':
		return d.change(rows.Insert, c)
	case 'U':
		return d.change(rows.Update, c)
	case 'D':
		return d.change(rows.Delete, c)
	case 'T':
		return d.truncate(c)
	case 'Y', 'O': // A type's name, and the origin of a transaction.
		return nil
	}
	return errProtocol
}

func (d *streamDecoder) announce() error {
	if d.current.announced {
		return nil
	}
	d.current.announced = true
	return d.handler.Begin(source.Transaction{
		ID: strconv.FormatUint(uint64(d.current.xid), 10), Position: positionOf(d.current.commit),
		Time: time.UnixMicro(d.current.micros + epochMicros).UTC(),
	})
}

func (d *streamDecoder) commit(end lsn) error {
	if d.current.open = false; d.current.hasRows {
		d.handler.Landmark(source.Landmark{Offset: uint64(d.current.commit), Time: d.current.micros})
	}
	if !d.current.announced {
		return d.progress(end, false)
	}
	d.position = end
	return d.handler.Commit(positionOf(end))
}

func (d *streamDecoder) deliver(t *followedTable, change rows.Change) error {
	if err := d.announce(); err != nil {
		return err
	}
	return d.handler.Change(t.index, change)
}

// invalidate tells the handler once in a transaction.
func (d *streamDecoder) invalidate(cause error, tables ...*followedTable) error {
	for _, t := range tables {
		if t.invalidIn == d.current.number {
			continue
		}
		t.invalidIn = d.current.number
		if err := d.announce(); err != nil {
			return err
		}
		if err := d.handler.Invalidate(t.index, cause); err != nil {
			return err
		}
	}
	return nil
}

func (d *streamDecoder) relation(c *cursor) error {
	oid, _, _, identity := c.uint32(), c.name(), c.name(), c.uint8()
	var sent []sentColumn
	for n := c.uint16(); n > 0 && !c.short; n-- {
		sent = append(sent, sentColumn{identity: c.uint8()&1 != 0, name: c.name(), typeOID: c.uint32()})
		c.take(4)
	}
	if c.short {
		return errProtocol
	}
	r, err := d.newRoute(oid, string(identity) == identityFull, sent)
	if err != nil {
		return err
	}
	d.routes[oid] = r
	// Where rows are published as those of the partitioned table, this message is the only sign of their partition.
	return d.invalidate(errPartitionGone, r.orphanOf...)
}

// routeOf returns nil if there is nothing to deliver for a relation.
func (d *streamDecoder) routeOf(oid uint32) (*route, error) {
	d.current.hasRows = true
	r := d.routes[oid]
	switch {
	case r == nil:
		return nil, errProtocol
	case r.table == nil:
		return nil, d.invalidate(errPartitionGone, r.orphanOf...)
	case r.broken != nil:
		return nil, d.invalidate(r.broken, r.table)
	case r.table.invalidIn == d.current.number:
		return nil, nil
	}
	return r, nil
}

func (d *streamDecoder) refuse(oid uint32) error {
	r, err := d.routeOf(oid)
	if r == nil {
		return err
	}
	return d.invalidate(source.ErrRowTooLarge, r.table)
}

// truncate gets the leaves of a partitioned table, or else the table alone.
func (d *streamDecoder) truncate(c *cursor) error {
	count, _ := c.uint32(), c.uint8()
	if c.short || len(c.data) != 4*int(count) {
		return errProtocol
	}
	var tables []*followedTable
	truncated := map[*followedTable][]uint32{}
	for range count {
		oid := c.uint32()
		r, err := d.routeOf(oid)
		if err != nil {
			return err
		}
		if r == nil {
			continue
		}
		if truncated[r.table] == nil {
			tables = append(tables, r.table)
		}
		truncated[r.table] = append(truncated[r.table], oid)
	}
	for _, t := range tables {
		var err error
		if slices.Contains(truncated[t], parseOID(t.table.ID)) || containsAll(truncated[t], t.leaves) {
			err = d.deliver(t, rows.Change{Op: rows.Truncate})
		} else {
			err = d.invalidate(errPartitionTruncated, t)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *streamDecoder) change(op rows.Op, c *cursor) error {
	r, err := d.routeOf(c.uint32())
	if r == nil {
		return err
	}
	defer d.forgetRows()
	oldKind, ok := d.splitTuples(op, c, r.width)
	if !ok {
		return errProtocol
	}
	if oldKind != 0 {
		d.oldRow, err = r.decodeRow(d.oldRow, d.oldFields, nil, oldKind == 'K', false)
	}
	if err == nil && op != rows.Delete {
		d.newRow, err = r.decodeRow(d.newRow, d.newFields, d.oldFields, false, op == rows.Insert)
	}
	if err != nil {
		return d.invalidate(err, r.table)
	}
	return d.deliver(r.table, rows.Change{Op: op, Old: d.oldRow, New: d.newRow})
}

// forgetRows lets go of a large message and its rows.
func (d *streamDecoder) forgetRows() {
	clear(d.oldFields)
	clear(d.newFields)
	d.oldFields, d.newFields, d.oldRow, d.newRow = d.oldFields[:0], d.newFields[:0], release(d.oldRow), release(d.newRow)
}

func (d *streamDecoder) splitTuples(op rows.Op, c *cursor, width int) (oldKind byte, ok bool) {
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
