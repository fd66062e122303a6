package binlog

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/lakefeed/lakefeed/internal/mysql/column"
	"github.com/lakefeed/lakefeed/internal/mysql/statement"
	"github.com/lakefeed/lakefeed/internal/mysql/wire"
	"github.com/lakefeed/lakefeed/internal/rows"
)

// Kind is what an event means to a follower.
type Kind uint8

// The kinds.
const (
	// Other events change no rows.
	Other Kind = iota
	Heartbeat
	TableMap
	Rows
	// Query events have a Statement.
	Query
	// Prepare ends the first phase of an XA transaction, or its only one.
	Prepare
	// Opaque events may stand for any change to any table.
	Opaque
)

// Event is one event. Its Body is valid until the next one is read.
type Event struct {
	Kind Kind
	// Begins and Ends mark the first and last event of a transaction.
	Begins, Ends bool
	// Abandons marks the end of a transaction that the server did not finish logging.
	Abandons bool
	// Cut is set if the Body is only the start of an event that is too large.
	Cut       bool
	Body      []byte
	Statement *statement.Statement

	code  replication.EventType
	flags uint16
}

const (
	headerSize  = replication.EventHeaderSize
	tableIDSize = 6
)

// TableID is the table of a TableMap or Rows event.
func (e *Event) TableID() uint64 { return wire.Little(e.Body[:min(len(e.Body), tableIDSize)]) }

// Table splits a table map into the table's name and the description of its columns.
func (e *Event) Table() (schema, table, columns []byte, err error) {
	r := wire.Reader{Rest: e.Body}
	r.Bytes(tableIDSize + 2)
	schema = r.Bytes(r.Int(1))
	r.Bytes(1)
	table = r.Bytes(r.Int(1))
	r.Bytes(1)
	return schema, table, r.Rest, r.Err()
}

// Layouts reads a table map's columns, and reports whether all are of known types.
func Layouts(columns []byte) (_ []column.Layout, known bool) {
	r := wire.Reader{Rest: columns}
	codes := r.Counted()
	metadata := wire.Reader{Rest: r.Counted()}
	layouts := make([]column.Layout, len(codes))
	for i, code := range codes {
		if layouts[i], known = column.ReadLayout(code, &metadata); !known {
			return nil, false
		}
	}
	return layouts, known && r.Err() == nil && metadata.Err() == nil
}

// XA returns the id of a Prepare event, spelled as a statement's Label.
func (e *Event) XA() (id string, onePhase bool, err error) {
	r := wire.Reader{Rest: e.Body}
	onePhase = r.Int(1) != 0
	format, globalSize, branchSize := r.Uint(4), r.Int(4), r.Int(4)
	global, branch := r.Bytes(globalSize), r.Bytes(branchSize)
	return hex.EncodeToString(global) + "," + hex.EncodeToString(branch) + "," + strconv.FormatUint(format, 10), onePhase, r.Err()
}

type rowsFormat struct {
	op                         rows.Op
	extra, compressed, partial bool
}

var rowsFormats = [256]rowsFormat{
	replication.WRITE_ROWS_EVENTv1:                      {op: rows.Insert},
	replication.UPDATE_ROWS_EVENTv1:                     {op: rows.Update},
	replication.DELETE_ROWS_EVENTv1:                     {op: rows.Delete},
	replication.WRITE_ROWS_EVENTv2:                      {op: rows.Insert, extra: true},
	replication.UPDATE_ROWS_EVENTv2:                     {op: rows.Update, extra: true},
	replication.DELETE_ROWS_EVENTv2:                     {op: rows.Delete, extra: true},
	replication.PARTIAL_UPDATE_ROWS_EVENT:               {op: rows.Update, extra: true, partial: true},
	replication.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1:  {op: rows.Insert, compressed: true},
	replication.MARIADB_UPDATE_ROWS_COMPRESSED_EVENT_V1: {op: rows.Update, compressed: true},
	replication.MARIADB_DELETE_ROWS_COMPRESSED_EVENT_V1: {op: rows.Delete, compressed: true},
}

// inflate undoes MariaDB's compression, whose header has the size of the result.
func inflate(data []byte) (_ []byte, tooLarge bool, err error) {
	r := wire.Reader{Rest: data}
	if wire.Big(r.Bytes(r.Int(1)&7)) > maxEvent {
		return nil, true, nil
	}
	if data, err = mysql.DecompressMariadbData(data); err != nil {
		return nil, false, fmt.Errorf("%w: %w", wire.ErrMalformed, err)
	}
	return data, false, nil
}

// query is a query event taken apart.
type query struct {
	text    []byte
	session statement.Session
	// collation is that of the client's character set.
	collation int
	failed    bool
}

func parseQuery(body []byte) (q query, err error) {
	r := wire.Reader{Rest: body}
	r.Bytes(8)
	schemaSize, errorCode, statusSize := r.Int(1), r.Int(2), r.Int(2)
	q.readStatus(wire.Reader{Rest: r.Bytes(statusSize)})
	schema := r.Bytes(schemaSize)
	r.Bytes(1)
	if q.text, q.failed = r.Rest, errorCode != 0; !bytes.Equal(q.text, []byte("BEGIN")) {
		q.session.Schema = string(schema)
	}
	return q, r.Err()
}

// readStatus reads the session's settings up to the character set; servers write them in a fixed order.
func (q *query) readStatus(r wire.Reader) {
	const (
		flags, sqlMode, autoIncrement, charset, catalog           = 0, 1, 3, 4, 6
		ansiQuotes, oracle, maxDB, noBackslashes, emptyTextIsNull = 1 << 2, 1 << 9, 1 << 12, 1 << 20, 1 << 32
	)
	for len(r.Rest) > 0 {
		switch r.Int(1) {
		case flags, autoIncrement:
			r.Bytes(4)
		case sqlMode:
			mode := r.Uint(8)
			q.session.ANSIQuotes, q.session.NoBackslashEscapes = mode&ansiQuotes != 0, mode&noBackslashes != 0
			q.session.Dialect = mode&(oracle|maxDB|emptyTextIsNull) != 0
		case catalog:
			r.Bytes(r.Int(1))
		case charset:
			q.collation = r.Int(2)
			return
		default:
			return
		}
	}
}
