package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/internal/source"
)

const (
	statusInterval = 500 * time.Millisecond
	// silenceLimit is far above the half of wal_sender_timeout after which even a busy server answers.
	silenceLimit = time.Minute
	farewellTime = 2 * time.Second
	// walDataHeader is a kind, two positions and a time.
	walDataHeader = 25
)

var (
	errShuttingDown = errors.New("the source is shutting down")
	errStreamEnded  = errors.New("the source ended the stream")
)

// receiver takes what the server sends. An error ends the stream.
type receiver interface {
	decode(message []byte) error
	// refuse stands for a change to a relation that is too large to read.
	refuse(relation uint32) error
	progress(sent lsn, caughtUp bool) error
}

// follower is one replication connection. The goroutine that reads it may block in the handler, so others send the
// status and watch the server.
type follower struct {
	source       *Source
	wire         *wire
	receiver     receiver
	acknowledged func() source.Position
	binary       bool
	// flushed is where the server's WAL ended a moment ago.
	flushed atomic.Uint64
}

// Follow implements source.Source.
func (s *Source) Follow(ctx context.Context, stream source.Stream, handler source.Handler) error {
	f, err := s.startFollowing(ctx, stream, handler)
	for deadline := time.Now().Add(slotWait); hasCode(err, codeInUse) && time.Now().Before(deadline); {
		if err = source.Sleep(ctx, 5*slotRetry); err == nil {
			f, err = s.startFollowing(ctx, stream, handler)
		}
	}
	if err == nil {
		err = f.run(ctx)
	}
	return s.explainStream(ctx, err)
}

// explainStream says why a stream has ended.
func (s *Source) explainStream(ctx context.Context, err error) error {
	if own, ok := errors.AsType[callerError](err); ok {
		return own.error
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	s.provedStart.Store(0)
	switch {
	case lacksBinaryForm(err):
		s.textOnly.Store(true)
		return fmt.Errorf("the stream has to start again in text form: %w", err)
	case hasCode(err, codeNoObject):
		return publicationMissing.Problem(fmt.Sprintf("the log holds changes from a time without publication %s", s.options.Publication))
	}
	return s.explain("follow the changes", err)
}

func (s *Source) startFollowing(ctx context.Context, stream source.Stream, handler source.Handler) (*follower, error) {
	conn, err := s.connectReplication(ctx)
	if err != nil {
		return nil, err
	}
	defer hangUp(conn)
	end, err := s.proveContinuity(ctx, conn, stream)
	if err == nil && conn.IsClosed() {
		// The next connection needs no search for the landmark, unless it leads to a server that has started since.
		return s.startFollowing(ctx, stream, handler)
	}
	if err == nil {
		err = s.requireAsynchronous(ctx)
	}
	if err != nil {
		return nil, err
	}
	lookUp := func(oid uint32) (lineage, error) { return s.lookUpLineage(ctx, oid) }
	decoder := newStreamDecoder(stream, handler, holdsRawBytes(conn), lookUp)
	for _, met := range s.watch.sightings() {
		if met.partition != 0 {
			decoder.addPartition(met.partition, met.table)
		}
	}
	for _, table := range decoder.tables {
		table.watchLabels(&s.watch)
	}
	f := &follower{source: s, receiver: decoder, acknowledged: stream.Acknowledged}
	f.flushed.Store(uint64(end))
	f.binary = !s.textOnly.Load() && !slices.ContainsFunc(decoder.tables, (*followedTable).needsText)
	err = f.start(ctx, conn, lsnOf(stream.From))
	// Now that this connection holds the slot, nobody can move it after the check.
	if _, broken := s.checkSlot(ctx, stream.From); broken != nil {
		if err == nil {
			f.wire.close()
		}
		return nil, broken
	}
	return f, err
}

// start takes the connection over, and closes it if the server does not begin to send.
func (f *follower) start(ctx context.Context, conn *pgconn.PgConn, from lsn) (err error) {
	if f.wire, err = takeOver(ctx, conn); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, f.wire.cut)()
	o := f.source.options
	err = f.wire.send(&pgproto3.Query{String: fmt.Sprintf(
		"START_REPLICATION SLOT %s LOGICAL %s (proto_version '1', publication_names %s, binary '%t')",
		quoteName(o.Slot), from, quoteText(quoteName(o.Publication)), f.binary)})
	if err == nil {
		_, err = f.wire.await('W')
	}
	if err != nil {
		f.wire.close()
	}
	return err
}

func (f *follower) run(parent context.Context) error {
	defer f.wire.cut()
	f.wire.socket.paced, f.wire.socket.silence = true, silenceLimit
	f.wire.socket.coalesce()
	ctx, stop := context.WithCancelCause(parent)
	var helpers sync.WaitGroup
	helpers.Go(func() { f.report(ctx) })
	helpers.Go(func() {
		if f.awaitShutdown(ctx) {
			stop(errShuttingDown)
		}
	})
	err := f.receive(ctx)
	if _, own := errors.AsType[callerError](err); !own && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	stop(err)
	helpers.Wait()
	f.awaitHangUp()
	return err
}

// report sends the status until ctx ends, and then once more with the request to disconnect. The server's hanging up
// is what wakes a waiting reader.
func (f *follower) report(ctx context.Context) {
	for f.sendStatus() == nil && source.Sleep(ctx, statusInterval) == nil {
	}
	// If these fail, the reader finds the connection broken.
	_ = f.sendStatus()
	_ = f.wire.send(&pgproto3.Terminate{})
	time.AfterFunc(farewellTime, f.wire.cut)
}

// sendStatus gives the acknowledged position for written, flushed and applied alike, and asks for a keepalive. A server
// that has sent more than that also sends one by itself whenever it runs out of WAL.
func (f *follower) sendStatus() error {
	acknowledged := uint64(lsnOf(f.acknowledged()))
	status := []byte{'r'}
	for _, field := range []uint64{acknowledged, acknowledged, acknowledged, uint64(time.Now().UnixMicro() - epochMicros)} {
		status = binary.BigEndian.AppendUint64(status, field)
	}
	if err := f.wire.conn.SetWriteDeadline(time.Now().Add(cleanupTimeout)); err != nil {
		return err
	}
	return f.wire.send(&pgproto3.CopyData{Data: append(status, 1)})
}

// awaitHangUp lets the server read the last status and release the slot; closing first could discard that status.
// In the middle of a large transaction the server reads only when it cannot send, hence the breaks.
func (f *follower) awaitHangUp() {
	const turn = 100 * time.Millisecond
	socket := f.wire.socket.Conn
	for socket.SetReadDeadline(time.Now().Add(turn)) == nil {
		if _, err := io.Copy(io.Discard, socket); !errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
		time.Sleep(turn)
	}
}

// awaitShutdown keeps flushed current, and reports whether the server has begun to shut down. It would then wait until
// all that it has sent is acknowledged, and the stream cannot say so while the handler blocks.
func (f *follower) awaitShutdown(ctx context.Context) bool {
	for source.Sleep(ctx, statusInterval) == nil {
		var end source.Position
		err := f.source.pool.QueryRow(ctx, `SELECT pg_current_wal_flush_lsn()::text`).Scan(&end)
		if hasCode(err, codeNotAcceptingConns) {
			return true
		}
		if err == nil {
			f.flushed.Store(uint64(lsnOf(end)))
		}
	}
	return false
}

func (f *follower) receive(ctx context.Context) error {
	for ctx.Err() == nil {
		kind, size, err := f.wire.next()
		switch {
		case err != nil:
		case kind == 'd':
			err = f.receiveData(size)
		case kind == 'c', kind == 'C':
			err = errStreamEnded
		default:
			_, err = f.wire.control(kind, size)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *follower) receiveData(size int) error {
	if size > rows.MaxBytes {
		if refused, err := f.refuseOversized(size); refused || err != nil {
			return err
		}
	}
	message, err := f.wire.body(size)
	switch {
	case err != nil:
		return err
	case size > walDataHeader && message[0] == 'w':
		err = f.receiver.decode(message[walDataHeader:])
	case size > 8 && message[0] == 'k':
		sent := binary.BigEndian.Uint64(message[1:])
		err = f.receiver.progress(lsn(sent), sent >= f.flushed.Load())
	default:
		return errProtocol
	}
	if err != nil {
		return callerError{err}
	}
	return nil
}

// refuseOversized skips a change that cannot be within the limit, without holding it in memory.
func (f *follower) refuseOversized(size int) (refused bool, err error) {
	head, err := f.wire.in.Peek(walDataHeader + 6)
	if err != nil {
		return false, err
	}
	c := cursor{data: head[walDataHeader:]}
	kind, relation, firstTuple := c.uint8(), c.uint32(), c.uint8()
	limit := rows.MaxBytes + framingBytes
	if kind == 'U' && firstTuple != 'N' {
		limit *= 2 // The old row comes too.
	}
	if !f.binary {
		limit *= 2 // Bytes come as hexadecimal digits.
	}
	if size <= limit {
		return false, nil
	}
	if _, err := f.wire.in.Discard(size); err != nil {
		return true, err
	}
	if err := f.receiver.refuse(relation); err != nil {
		return true, callerError{err}
	}
	return true, nil
}
