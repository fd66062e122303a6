// Package binlog reads a server's replication stream as transactions of events. It holds one event at a time and
// leaves rows packed until someone wants them.
package binlog

import (
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/google/uuid"

	"github.com/lakefeed/lakefeed/internal/mysql/column"
	"github.com/lakefeed/lakefeed/internal/mysql/position"
	"github.com/lakefeed/lakefeed/internal/mysql/statement"
	"github.com/lakefeed/lakefeed/internal/mysql/wire"
	"github.com/lakefeed/lakefeed/internal/rows"
)

// maxEvent has room for both images of the largest row.
const maxEvent = 2*rows.MaxBytes + 1<<20

// Feed is a connection that has asked for the binlog.
type Feed interface {
	// Packet returns the next packet, or only its start if it is longer than the limit.
	Packet(limit int) (payload []byte, cut bool, err error)
	// Charset returns the character set of a collation.
	Charset(collation int) (*column.Charset, error)
}

// Cursor reads events and keeps the position.
type Cursor struct {
	Transaction Transaction
	// File is where the last event ends.
	File position.File
	// FileBegun is when the server began that file, in Unix seconds, or 0 until it has said so.
	FileBegun int64

	feed Feed
	// gtids is nil when positions are files and offsets.
	gtids    *position.Set
	checksum bool
	payload  payload
	event    Event
	// again is an event that has to be read once more.
	again []byte
	// uuid and uuidText spare printing the same source for each transaction.
	uuid     uuid.UUID
	uuidText string
}

// NewCursor reads a feed that starts at a position.
func NewCursor(feed Feed, from position.Position, mariaDB bool) (c *Cursor, err error) {
	c = &Cursor{feed: feed}
	var isFile bool
	if c.File, isFile = position.AsFile(from); !isFile {
		c.gtids, err = position.ParseSet(from, mariaDB)
	}
	return c, err
}

// InTransaction reports whether the last event left a transaction unfinished.
func (c *Cursor) InTransaction() bool { return c.Transaction.open }

// Position is the position between transactions.
func (c *Cursor) Position() position.Position {
	if c.gtids == nil {
		return c.File.Position()
	}
	return c.gtids.Position()
}

// Locate returns the position that exactly those positions reach which include the transaction.
func (c *Cursor) Locate() position.Position {
	switch t := &c.Transaction; {
	case c.gtids == nil:
		return position.File{Name: t.Start.Name, Offset: t.Start.Offset + 1}.Position()
	case t.gtid.Source == "":
		return c.gtids.Position()
	default:
		return c.gtids.Locate(t.gtid)
	}
}

// Next returns the next event, which is valid until the following call.
func (c *Cursor) Next() (*Event, error) {
	raw, cut, err := c.read()
	if err != nil {
		return nil, err
	}
	e := &c.event
	*e = Event{Body: raw[headerSize:], Cut: cut, code: replication.EventType(raw[4]), flags: uint16(wire.Little(raw[17:headerSize]))}
	if err := c.classify(raw); err != nil {
		return nil, err
	}
	t := &c.Transaction
	if !t.open && e.Kind > Heartbeat {
		// An incident comes without a GTID.
		*t = Transaction{Start: position.File{Name: c.File.Name, Offset: c.File.Offset - 1}, Time: eventTime(raw), open: true, single: true}
		e.Begins = true
	}
	if e.Ends = t.open && (e.Ends || t.single && (e.Kind == Query || e.Kind == Opaque)); e.Ends {
		if t.open = false; c.gtids != nil && t.gtid.Source != "" {
			c.gtids.Add(t.gtid)
		}
	}
	return e, nil
}

func eventTime(raw []byte) time.Time { return time.Unix(int64(wire.Little(raw[:4])), 0) }

// read returns an event with its header and without its checksum.
func (c *Cursor) read() (raw []byte, cut bool, err error) {
	if raw, c.again = c.again, nil; raw != nil {
		return raw, false, nil
	}
	if c.payload.events != nil {
		if raw, cut, err = c.payload.next(); raw != nil || err != nil {
			return raw, cut, err
		}
	}
	packet, cut, err := c.feed.Packet(maxEvent)
	switch {
	case err != nil:
		return nil, false, err
	case packet[0] == mysql.EOF_HEADER:
		return nil, false, errors.New("the server ended the binlog stream")
	case len(packet) <= headerSize:
		return nil, false, wire.ErrMalformed
	}
	raw = packet[1:]
	if !cut {
		if raw, err = c.verify(raw); err != nil {
			return nil, false, err
		}
	}
	code, size, end := replication.EventType(raw[4]), wire.Little(raw[9:13]), wire.Little(raw[13:17])
	if end != 0 && code != replication.HEARTBEAT_EVENT && code != replication.HEARTBEAT_LOG_EVENT_V2 {
		// The header's offset wraps at 4 GiB, which one large transaction can pass.
		if next := c.File.Offset + size; next>>32 != 0 {
			end += next &^ (1<<32 - 1)
		}
		c.File.Offset = max(c.File.Offset, end)
	}
	return raw, cut, nil
}

func (c *Cursor) verify(raw []byte) ([]byte, error) {
	code, end := replication.EventType(raw[4]), len(raw)-crc32.Size
	if code == replication.FORMAT_DESCRIPTION_EVENT {
		c.checksum = raw[end-1] == byte(replication.BINLOG_CHECKSUM_ALG_CRC32)
		return raw, nil
	}
	// A rotation comes before the description that says whether it has a checksum.
	if !c.checksum && code != replication.ROTATE_EVENT {
		return raw, nil
	}
	switch {
	case end >= headerSize && uint64(crc32.ChecksumIEEE(raw[:end])) == wire.Little(raw[end:]):
		return raw[:end], nil
	case code == replication.ROTATE_EVENT, code == replication.HEARTBEAT_EVENT:
		return raw, nil
	}
	return nil, fmt.Errorf("%w: a wrong checksum after %s", wire.ErrMalformed, c.File.Position())
}

func (c *Cursor) classify(raw []byte) error {
	switch e := &c.event; e.code {
	case replication.GTID_EVENT, replication.ANONYMOUS_GTID_EVENT, replication.GTID_TAGGED_LOG_EVENT, replication.MARIADB_GTID_EVENT:
		if c.Transaction.open {
			c.again, e.Ends, e.Abandons = raw, true, true
			c.File.Offset -= wire.Little(raw[9:13])
			return nil
		}
		return c.begin(raw)
	case replication.TABLE_MAP_EVENT:
		e.Kind = TableMap
	case replication.XID_EVENT:
		e.Ends = true
	case replication.XA_PREPARE_LOG_EVENT:
		e.Kind, e.Ends = Prepare, true
	case replication.QUERY_EVENT, replication.MARIADB_QUERY_COMPRESSED_EVENT:
		return c.query()
	case replication.TRANSACTION_PAYLOAD_EVENT:
		if !e.Cut && c.payload.events == nil {
			return c.payload.open(e.Body)
		}
		e.Kind, e.Ends = Opaque, true
	case replication.ROTATE_EVENT:
		r := wire.Reader{Rest: e.Body}
		c.File.Offset = r.Uint(8)
		c.File.Name, c.FileBegun = string(r.Rest), 0
		return r.Err()
	case replication.HEARTBEAT_EVENT, replication.HEARTBEAT_LOG_EVENT_V2:
		e.Kind = Heartbeat
	case replication.FORMAT_DESCRIPTION_EVENT:
		c.FileBegun = eventTime(raw).Unix()
	case replication.STOP_EVENT, replication.PREVIOUS_GTIDS_EVENT,
		replication.INTVAR_EVENT, replication.RAND_EVENT, replication.USER_VAR_EVENT, replication.ROWS_QUERY_EVENT,
		replication.BEGIN_LOAD_QUERY_EVENT, replication.APPEND_BLOCK_EVENT, replication.DELETE_FILE_EVENT,
		replication.IGNORABLE_EVENT, replication.TRANSACTION_CONTEXT_EVENT, replication.VIEW_CHANGE_EVENT,
		replication.MARIADB_ANNOTATE_ROWS_EVENT, replication.MARIADB_BINLOG_CHECKPOINT_EVENT,
		replication.MARIADB_GTID_LIST_EVENT, replication.MARIADB_START_ENCRYPTION_EVENT:
	default:
		if rowsFormats[e.code].op != 0 {
			e.Kind = Rows
		} else if e.flags&replication.LOG_EVENT_IGNORABLE_F == 0 {
			e.Kind = Opaque
		}
	}
	return nil
}

func (c *Cursor) query() error {
	e, t := &c.event, &c.Transaction
	q, err := parseQuery(e.Body)
	if err == nil && e.code == replication.MARIADB_QUERY_COMPRESSED_EVENT && !e.Cut {
		q.text, e.Cut, err = inflate(q.text)
	}
	if e.Kind = Opaque; err != nil || e.Cut {
		return err
	}
	if string(q.text) == "BEGIN" {
		e.Kind, t.single = Other, false
		return nil
	}
	if !column.IsASCII(q.text) {
		charset, err := c.feed.Charset(q.collation)
		if err != nil {
			return err
		}
		q.text = charset.Convert(q.text, new([]byte))
	}
	s := statement.Parse(string(q.text), q.session)
	e.Kind, e.Statement = Query, &s
	switch {
	case t.rehearsal:
		s = statement.Statement{Kind: statement.Harmless}
	case s.Kind == statement.Begin, s.Kind == statement.XAStart:
		t.single, t.XA = false, s.Kind == statement.XAStart
	case s.Kind == statement.Commit, s.Kind == statement.Rollback:
		e.Ends = true
	case (s.Kind == statement.Truncate || s.Kind == statement.Alter) && (q.failed || e.flags&replication.LOG_EVENT_THREAD_SPECIFIC_F != 0):
		// It did part of its work, or did it to a temporary table of that name.
		s.Kind = statement.Replace
	}
	return nil
}
