package postgres

import (
	"net"
	"syscall"
	"time"
)

const (
	socketBufferBytes = 1 << 20
	localWindowBytes  = 128 << 10
)

// pace says which reads are short, and how long to pause after one.
type pace struct {
	shortRead int
	pause     time.Duration
}

var (
	usualPace = pace{shortRead: 128 << 10, pause: time.Millisecond}
	localPace = pace{shortRead: 32 << 10, pause: 10 * time.Millisecond}
)

// pacedConn reads in large pieces. A reader that keeps up with the server is woken for every few rows, which costs
// both sides more than the rows do; a pause after a short read lets them gather. It lies below TLS, whose records
// would make every read look short.
type pacedConn struct {
	net.Conn
	pace  pace
	paced bool
	// silence, if set, is how long a read may wait.
	silence        time.Duration
	buffer, unread []byte
	notBefore      time.Time
}

func (c *pacedConn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		if !c.paced {
			return c.Conn.Read(p)
		}
		if err := c.fill(); err != nil {
			return 0, err
		}
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

func (c *pacedConn) fill() error {
	if c.buffer == nil {
		c.buffer = make([]byte, socketBufferBytes)
	}
	if wait := time.Until(c.notBefore); wait > 0 {
		// Even while this goroutine sleeps, each packet would wake the runtime's poller.
		c.wakeAt(socketBufferBytes)
		time.Sleep(wait)
		c.wakeAt(1)
	}
	if c.silence > 0 {
		if err := c.SetReadDeadline(time.Now().Add(c.silence)); err != nil {
			return err
		}
	}
	n, err := c.Conn.Read(c.buffer)
	c.unread = c.buffer[:n]
	if n < c.pace.shortRead {
		c.notBefore = time.Now().Add(c.pace.pause)
	}
	return err
}

// wakeAt sets how many bytes make the socket readable. If that fails, reading is only slower.
func (c *pacedConn) wakeAt(bytes int) {
	if socket, ok := c.Conn.(syscall.Conn); ok {
		if raw, err := socket.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, bytes) })
		}
	}
}

// coalesce is for a server that sends each change by itself. On loopback, delivering those packets takes half of its
// time. With a window that fills early in a longer pause, they gather in its send buffer and leave together. Across a
// network, so small a window would cap the rate.
func (c *pacedConn) coalesce() {
	if tcp, ok := c.Conn.(*net.TCPConn); ok && tcp.RemoteAddr().(*net.TCPAddr).IP.IsLoopback() && tcp.SetReadBuffer(localWindowBytes) == nil {
		c.pace = localPace
	}
}
