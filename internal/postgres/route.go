package postgres

import (
	"errors"
	"slices"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

// Reasons for a reload.
var (
	errOtherColumns       = errors.New("its changes have other columns than the lake")
	errOtherIdentity      = errors.New("its changes do not carry its key")
	errIncompleteRow      = errors.New("the source left out a value that the lake needs")
	errPartitionGone      = errors.New("a partition was detached or dropped")
	errPartitionTruncated = errors.New("a partition was truncated")
)

// followedTable is a table of the stream.
type followedTable struct {
	index       int
	table       *manifest.SourceTable
	before      *manifest.SourceTable
	codecs      []codec
	partitioned bool
	// leaves has every partition that the lake may hold rows of.
	leaves []uint32
}

func (t *followedTable) needsText() bool {
	return slices.ContainsFunc(t.codecs, func(c codec) bool { return c.binary == nil })
}

// route says what becomes of the rows of a relation, as its last Relation message describes it.
type route struct {
	// table is nil if nobody wants the rows.
	table *followedTable
	// broken, if set, is why the rows cannot be delivered.
	broken error
	// orphanOf has the partitioned tables that a relation may have been a partition of.
	orphanOf []*followedTable
	width    int
	// cells has an entry for each of the table's columns.
	cells []cellSource
}

type cellSource struct {
	// field indexes the tuple, and is negative for a column that is newer than the row.
	field         int
	identity, key bool
	codec         *codec
	backfill      rows.Cell
}

func (d *streamDecoder) follow(index int, followed source.Followed, rawBytes bool) {
	t := &followedTable{index: index, table: followed.Table, before: followed.Before, codecs: newCodecs(followed.Table, rawBytes)}
	if t.before == nil {
		t.before = t.table
	}
	root := parseOID(t.table.ID)
	d.tables = append(d.tables, t)
	d.byOID[root] = t
	for _, s := range fingerprintOf(t.table).Storage {
		switch {
		case s.OID == root && s.File == 0:
			t.partitioned = true
			d.partitioned = append(d.partitioned, t)
		case s.OID != root && s.File != 0:
			d.addPartition(s.OID, root)
		}
	}
}

func (d *streamDecoder) addPartition(partition, root uint32) {
	if t := d.byOID[root]; t != nil && d.byOID[partition] != t {
		d.byOID[partition] = t
		t.leaves = append(t.leaves, partition)
	}
}

// newRoute asks the catalog about a relation that may be a new partition.
func (d *streamDecoder) newRoute(oid uint32, full bool, sent []sentColumn) (*route, error) {
	if d.byOID[oid] == nil && len(d.partitioned) > 0 {
		l, err := d.lookUp(oid)
		if err != nil {
			return nil, err
		}
		if l.root == 0 && !l.published {
			return d.orphanRoute(sent), nil
		}
		d.addPartition(oid, l.root)
	}
	t := d.byOID[oid]
	if t == nil {
		return &route{}, nil
	}
	align := history.align
	if oid != parseOID(t.table.ID) {
		align = history.alignPartition
	}
	positions := align(newHistory(t.before, t.table), sent)
	if positions == nil {
		return &route{table: t, broken: errOtherColumns}, nil
	}
	return t.route(full, sent, positions), nil
}

// orphanRoute is for a relation that the catalog no longer places. Only its columns show where it may have belonged.
func (d *streamDecoder) orphanRoute(sent []sentColumn) *route {
	r := new(route)
	for _, t := range d.partitioned {
		if newHistory(t.before, t.table).alignPartition(sent) != nil {
			r.orphanOf = append(r.orphanOf, t)
		}
	}
	return r
}

func (t *followedTable) route(full bool, sent []sentColumn, positions []int) *route {
	r := &route{table: t, width: len(sent), cells: make([]cellSource, len(t.codecs))}
	for i, column := range t.table.Columns {
		r.cells[i] = cellSource{field: -1, codec: &t.codecs[i], key: len(t.table.Key) == 0 || slices.Contains(t.table.Key, i)}
		if column.Backfill != nil {
			r.cells[i].backfill = rows.Cell{State: rows.Present, Value: column.Backfill}
		}
	}
	for field, position := range positions {
		if position >= 0 {
			r.cells[position].field, r.cells[position].identity = field, sent[field].identity
		}
	}
	if !full && (len(t.table.Key) == 0 || slices.ContainsFunc(r.cells, func(c cellSource) bool { return c.key && !c.identity })) {
		r.broken = errOtherIdentity
	}
	return r
}
