package postgres

import (
	"errors"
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
// K is the old key and O the whole old row.
type streamDecoder struct {
	relay  *source.Relay
	lookUp func(oid uint32) (lineage, error)

	tables, partitioned []*followedTable
	// byOID has the tables and their partitions.
	byOID  map[uint32]*followedTable
	routes map[uint32]*route

	// position is where the last transaction or keepalive ended.
	position lsn
	current  transaction
	tuples   tupleDecoder
}

type transaction struct {
	open, hasRows bool
	commit        lsn
	micros        int64
	xid           uint32
}

func (t *transaction) describe() source.Transaction {
	return source.Transaction{
		ID: strconv.FormatUint(uint64(t.xid), 10), Position: positionOf(t.commit), Time: time.UnixMicro(t.micros + epochMicros).UTC(),
	}
}

func newStreamDecoder(stream source.Stream, handler source.Handler, rawBytes bool, lookUp func(uint32) (lineage, error)) *streamDecoder {
	d := &streamDecoder{
		lookUp: lookUp, position: lsnOf(stream.From),
		byOID: map[uint32]*followedTable{}, routes: map[uint32]*route{},
	}
	d.relay = source.NewRelay(stream, handler, d.current.describe)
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
	return d.relay.Progress(positionOf(d.position), caughtUp)
}

func (d *streamDecoder) decode(message []byte) error {
	c := &cursor{data: message}
	kind := c.uint8()
	if d.current.open == (kind == 'B') {
		return errProtocol
	}
	switch kind {
	case 'B':
		d.current = transaction{open: true, commit: lsn(c.uint64()), micros: int64(c.uint64()), xid: c.uint32()}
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

func (d *streamDecoder) commit(end lsn) error {
	if d.current.open = false; d.current.hasRows {
		d.relay.Landmark(source.Landmark{Offset: uint64(d.current.commit), Time: d.current.micros})
	}
	d.position = max(d.position, end)
	return d.relay.End(positionOf(d.position))
}

func (d *streamDecoder) invalidate(cause error, tables ...*followedTable) error {
	for _, t := range tables {
		if err := d.relay.Invalidate(t.index, cause); err != nil {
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
	case d.relay.Invalid(r.table.index):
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
			err = d.relay.Change(t.index, rows.Change{Op: rows.Truncate})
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
	defer d.tuples.forget()
	change, err := d.tuples.decode(op, c, r)
	switch {
	case err == nil:
		return d.relay.Change(r.table.index, change)
	case errors.Is(err, errProtocol):
		return err
	}
	return d.invalidate(err, r.table)
}
