package postgres

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"io"
	"net"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

const (
	messageBufferBytes = 128 << 10
	// maxControlBytes bounds the messages that hold no row.
	maxControlBytes = 16 << 20
)

// wire reads protocol messages in place from a connection that pgconn has set up. One goroutine may read while
// another sends.
type wire struct {
	conn   net.Conn
	socket *pacedConn
	pid    uint32
	in     *bufio.Reader
	// heapGrown is set once the server has run growHeap.
	heapGrown bool
}

func takeOver(ctx context.Context, conn *pgconn.PgConn) (*wire, error) {
	if err := conn.SyncConn(ctx); err != nil {
		return nil, err
	}
	taken, err := conn.Hijack()
	if err != nil {
		return nil, err
	}
	socket := taken.Conn
	if secure, ok := socket.(*tls.Conn); ok {
		socket = secure.NetConn()
	}
	return &wire{
		conn: taken.Conn, socket: socket.(*pacedConn), pid: taken.PID,
		in: bufio.NewReaderSize(taken.Conn, messageBufferBytes),
	}, nil
}

func (w *wire) send(message pgproto3.FrontendMessage) error {
	data, err := message.Encode(nil)
	if err == nil {
		_, err = w.conn.Write(data)
	}
	return err
}

// next reads a message's header. The caller then reads or discards size bytes.
func (w *wire) next() (kind byte, size int, err error) {
	header, err := w.body(5)
	if err != nil {
		return 0, 0, err
	}
	if size = int(int32(binary.BigEndian.Uint32(header[1:]))) - 4; size < 0 {
		return 0, 0, errProtocol
	}
	return header[0], size, nil
}

// body returns bytes that are valid until the next read. A large message gets memory of its own, which is not kept.
func (w *wire) body(size int) ([]byte, error) {
	if size > w.in.Size() {
		// A size alone, with nothing behind it, gets no memory.
		if _, err := w.in.Peek(w.in.Size()); err != nil {
			return nil, err
		}
		data := make([]byte, size)
		_, err := io.ReadFull(w.in, data)
		return data, err
	}
	data, err := w.in.Peek(size)
	if err == nil {
		_, err = w.in.Discard(size)
	}
	return data, err
}

// control reads a message that holds no row, and returns an ErrorResponse as an error.
func (w *wire) control(kind byte, size int) ([]byte, error) {
	if size > maxControlBytes {
		return nil, errProtocol
	}
	body, err := w.body(size)
	if err != nil || kind != 'E' {
		return body, err
	}
	var response pgproto3.ErrorResponse
	if err := response.Decode(body); err != nil {
		return nil, err
	}
	return nil, pgconn.ErrorResponseToPgError(&response)
}

// await skips to the next message of a kind.
func (w *wire) await(want byte) ([]byte, error) {
	for {
		kind, size, err := w.next()
		if err != nil {
			return nil, err
		}
		if body, err := w.control(kind, size); err != nil || kind == want {
			return body, err
		}
	}
}

// cut ends the connection at once, from any goroutine. Unlike a cancel request, this also stops a server process that
// is blocked in sending.
func (w *wire) cut() { _ = w.socket.Close() }

// close ends an idle connection.
func (w *wire) close() {
	_ = w.send(&pgproto3.Terminate{}) // It only spares the server's log a complaint.
	w.cut()
}

// cursor takes big-endian fields off a message. Past the end it gives zeros and sets short.
type cursor struct {
	data  []byte
	short bool
}

func (c *cursor) take(n int) []byte {
	if uint(n) > uint(len(c.data)) {
		c.data, c.short = nil, true
		return nil
	}
	field := c.data[:n]
	c.data = c.data[n:]
	return field
}

func (c *cursor) uint8() byte {
	if field := c.take(1); len(field) == 1 {
		return field[0]
	}
	return 0
}

func (c *cursor) uint16() uint16 {
	if field := c.take(2); len(field) == 2 {
		return binary.BigEndian.Uint16(field)
	}
	return 0
}

func (c *cursor) uint32() uint32 {
	if field := c.take(4); len(field) == 4 {
		return binary.BigEndian.Uint32(field)
	}
	return 0
}

func (c *cursor) uint64() uint64 {
	if field := c.take(8); len(field) == 8 {
		return binary.BigEndian.Uint64(field)
	}
	return 0
}

// name takes a string that ends in a zero byte.
func (c *cursor) name() string {
	text := string(c.take(bytes.IndexByte(c.data, 0)))
	c.take(1)
	return text
}
