package binlog

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/google/uuid"

	"github.com/lakefeed/lakefeed/internal/mysql/position"
	"github.com/lakefeed/lakefeed/internal/mysql/wire"
)

// ErrOrder means that GTIDs no longer tell transactions apart.
var ErrOrder = errors.New("the binlog has a transaction without a GTID, or with one that does not rise")

// Transaction is the transaction that a cursor is in, or has last been in.
type Transaction struct {
	// Start is where its first event is.
	Start position.File
	Time  time.Time
	// XA is set once it is known to be the first phase of an XA transaction.
	XA bool
	// MayRollBack is set if the server has logged it whether or not it committed.
	MayRollBack bool

	gtid position.GTID
	// single is set while its next statement is also its last.
	single bool
	// rehearsal marks the start or rollback of an ALTER that MariaDB logs in two phases.
	rehearsal bool
	open      bool
}

func (c *Cursor) begin(raw []byte) (err error) {
	e, t := &c.event, &c.Transaction
	*t = Transaction{Start: c.File, Time: eventTime(raw), open: true, single: true}
	t.Start.Offset -= wire.Little(raw[9:13])
	e.Begins = true
	switch e.code {
	case replication.MARIADB_GTID_EVENT:
		err = t.readMariaDB(e.Body, uint32(wire.Little(raw[5:9])))
	case replication.GTID_TAGGED_LOG_EVENT:
		err = t.readTagged(e.Body)
	default:
		err = c.readGTID(e)
	}
	if err == nil && c.gtids != nil && (t.gtid.Source == "" || c.gtids.Has(t.gtid)) {
		return ErrOrder
	}
	return err
}

func (c *Cursor) readGTID(e *Event) error {
	const logicalClock, hasOriginalTime = 17, 1 << 55
	t, r := &c.Transaction, wire.Reader{Rest: e.Body}
	r.Bytes(1)
	source, number := r.Bytes(len(c.uuid)), r.Uint(8)
	if err := r.Err(); err != nil {
		return err
	}
	if e.code == replication.GTID_EVENT {
		if c.uuidText == "" || !bytes.Equal(source, c.uuid[:]) {
			c.uuid = uuid.UUID(source)
			c.uuidText = c.uuid.String()
		}
		t.gtid = position.GTID{Source: c.uuidText, Number: number}
	}
	r.Bytes(logicalClock)
	if micros := r.Uint(7) &^ hasOriginalTime; micros != 0 {
		t.Time = time.UnixMicro(int64(micros))
	}
	return nil
}

func (t *Transaction) readTagged(body []byte) (err error) {
	// The library's decoder trusts its input.
	defer func() {
		if recover() != nil {
			err = wire.ErrMalformed
		}
	}()
	var event replication.GtidTaggedLogEvent
	if err := event.Decode(body); err != nil {
		return fmt.Errorf("%w: %w", wire.ErrMalformed, err)
	}
	t.gtid = position.GTID{Source: uuid.UUID(event.SID).String() + ":" + event.Tag.String(), Number: uint64(event.GNO)}
	t.Time = time.UnixMicro(int64(event.ImmediateCommitTimestamp))
	return nil
}

func (t *Transaction) readMariaDB(body []byte, server uint32) error {
	const (
		standalone, hasCommitID, transactional, preparesXA, completesXA = 1, 2, 4, 64, 128
		startsAlter, rollsBackAlter                                     = 2, 8
	)
	r := wire.Reader{Rest: body}
	number, domain, flags := r.Uint(8), r.Uint(4), r.Int(1)
	t.gtid = position.GTID{Source: strconv.FormatUint(domain, 10), Server: server, Number: number}
	t.single, t.XA = flags&(standalone|completesXA) != 0, flags&preparesXA != 0
	t.MayRollBack = !t.single && flags&transactional == 0
	err := r.Err()
	if flags&hasCommitID != 0 {
		r.Bytes(8)
	}
	t.rehearsal = flags&(preparesXA|completesXA) == 0 && r.Int(1)&(startsAlter|rollsBackAlter) != 0
	return err
}
