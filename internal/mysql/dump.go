package mysql

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"sync/atomic"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/lakefeed/lakefeed/internal/mysql/binlog"
	"github.com/lakefeed/lakefeed/internal/mysql/column"
	"github.com/lakefeed/lakefeed/internal/mysql/position"
	"github.com/lakefeed/lakefeed/internal/source"
)

const (
	heartbeatPeriod = 250 * time.Millisecond
	// silenceLimit is how long the server may send nothing, not even a heartbeat, before it counts as gone.
	silenceLimit = time.Minute
	// firstEvent is the offset of a binlog file's first event.
	firstEvent = 4
)

// dump is a connection that receives the binlog.
type dump struct {
	*binlog.Cursor
	ctx    context.Context
	source *Source
	server *server
	conn   *conn
	stop   context.CancelFunc
	// reads is odd while a packet is awaited.
	reads atomic.Uint64
}

// openDump asks for the binlog after a position, until ctx ends.
func (s *Source) openDump(ctx context.Context, v *server, from source.Position) (*dump, error) {
	c, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	d := &dump{source: s, server: v, conn: c}
	d.ctx, d.stop = context.WithCancel(ctx)
	if d.Cursor, err = binlog.NewCursor(d, from, c.mariaDB); err == nil {
		err = d.request(from)
	}
	if err != nil {
		d.close()
		return nil, fmt.Errorf("ask for the binlog: %w", err)
	}
	go d.watch()
	return d, nil
}

func (d *dump) close() {
	d.stop()
	d.conn.interrupt()
}

// watch ends a read that has no hope. A deadline would cost a timer for each event.
func (d *dump) watch() {
	defer d.conn.interrupt()
	for last := uint64(0); source.Sleep(d.ctx, silenceLimit) == nil; {
		reads := d.reads.Load()
		if reads == last && reads%2 == 1 {
			return
		}
		last = reads
	}
}

func (d *dump) request(from source.Position) error {
	settings := fmt.Sprintf(`SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', @mariadb_slave_capability = 4,
		@master_heartbeat_period = %d, @source_heartbeat_period = %[1]d`, heartbeatPeriod.Nanoseconds())
	// The server ends any other stream with the same id, so each takes its own from far above the usual ones.
	serverID := 1<<31 | rand.Uint32()
	gtids := string(from)
	if from == position.Start {
		gtids = ""
	}
	little := binary.LittleEndian
	file, byFile := position.AsFile(from)
	command := little.AppendUint32([]byte{gomysql.COM_BINLOG_DUMP}, uint32(max(file.Offset, firstEvent)))
	command = append(little.AppendUint32(append(command, 0, 0), serverID), file.Name...)
	switch {
	case file.Offset > math.MaxUint32:
		return source.LogPurged.Problem("the server cannot go on from more than 4 GiB into a file")
	case byFile:
	case d.conn.mariaDB:
		settings += ", @slave_gtid_strict_mode = 1, @slave_connect_state = " + quoteText(gtids)
	default:
		set, err := gomysql.ParseMysqlGTIDSet(gtids)
		if err != nil {
			return err
		}
		encoded := set.Encode()
		command = little.AppendUint32([]byte{gomysql.COM_BINLOG_DUMP_GTID, 0, 0}, serverID)
		command = little.AppendUint64(little.AppendUint32(command, 0), firstEvent)
		command = append(little.AppendUint32(command, uint32(len(encoded))), encoded...)
	}
	if err := d.conn.exec(d.ctx, settings); err != nil {
		return err
	}
	return d.conn.send(command)
}

// Packet implements binlog.Feed.
func (d *dump) Packet(limit int) ([]byte, bool, error) {
	d.reads.Add(1)
	defer d.reads.Add(1)
	return d.conn.packet(limit)
}

// Charset implements binlog.Feed.
func (d *dump) Charset(collation int) (*column.Charset, error) {
	return d.source.collationCharset(d.ctx, collation)
}

var (
	purgedMessage   = regexp.MustCompile(`(?i)purged|too old|could not find (first log|GTID state)`)
	divergedMessage = regexp.MustCompile(`(?i)not in the master's binlog|diverged|more GTIDs|missing the GTID|anonymous|GTID_MODE|position > file size|bogus data|exceeded max_allowed`)
)

// next returns the next event, or the reason why there is none in the exporter's terms.
func (d *dump) next() (*binlog.Event, error) {
	select {
	case <-d.ctx.Done():
		return nil, d.ctx.Err()
	default:
	}
	event, err := d.Next()
	switch refused := isCode(err, gomysql.ER_MASTER_FATAL_ERROR_READING_BINLOG); {
	case err == nil:
		return event, nil
	case d.ctx.Err() != nil:
		return nil, d.ctx.Err()
	case isDenied(err):
		return nil, d.server.needsReplicationGrants(err)
	case refused && divergedMessage.MatchString(err.Error()), errors.Is(err, binlog.ErrOrder):
		return nil, source.Rewound.Problem(err.Error())
	case refused && purgedMessage.MatchString(err.Error()):
		return nil, purged(d.Position())
	}
	return nil, fmt.Errorf("read the binlog: %w", err)
}
