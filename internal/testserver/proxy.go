package testserver

import (
	"io"
	"math"
	"net"
	"sync"
)

// Proxy forwards TCP connections to a server, and can cut, refuse or stall them.
type Proxy struct {
	listener net.Listener
	target   string

	mu      sync.Mutex
	changed *sync.Cond
	conns   map[net.Conn]bool
	down    bool
	sent    int64
	limit   int64
}

// StartProxy listens on a free loopback port and forwards to target, a host:port.
func StartProxy(target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, target: target, conns: map[net.Conn]bool{}, limit: math.MaxInt64}
	p.changed = sync.NewCond(&p.mu)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client)
		}
	}()
	return p, nil
}

// Addr is the proxy's host:port.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Sent counts the bytes that the server has sent to clients.
func (p *Proxy) Sent() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.sent
}

// Cut closes every open connection and ends a stall.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for conn := range p.conns {
		_ = conn.Close()
	}
	clear(p.conns)
	p.limit = math.MaxInt64
	p.changed.Broadcast()
}

// SetDown cuts the open connections, and while down is true the new ones too.
func (p *Proxy) SetDown(down bool) {
	p.mu.Lock()
	p.down = down
	p.mu.Unlock()
	p.Cut()
}

// StallAt holds back all that the server sends once Sent has reached total, until the next Cut.
func (p *Proxy) StallAt(total int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.limit = total
}

// Close cuts the connections and stops listening.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.SetDown(true)
}

func (p *Proxy) serve(client net.Conn) {
	defer p.drop(client)
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	defer p.drop(server)
	if !p.admit(client, server) {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		p.drop(server)
	}()
	_, _ = io.Copy(meteredWriter{p, client}, server)
}

func (p *Proxy) admit(client, server net.Conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns[client], p.conns[server] = true, true
	return !p.down
}

func (p *Proxy) drop(conn net.Conn) {
	_ = conn.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.conns, conn)
}

type meteredWriter struct {
	proxy  *Proxy
	client net.Conn
}

func (w meteredWriter) Write(data []byte) (int, error) {
	p := w.proxy
	p.mu.Lock()
	for p.sent >= p.limit {
		p.changed.Wait()
	}
	p.sent += int64(len(data))
	p.mu.Unlock()
	return w.client.Write(data)
}
