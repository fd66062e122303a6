package testserver

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// claims keeps sockets open until the process ends.
var claims sync.Map

// FreePort returns a loopback port that nothing listens on. It lies below the
// range from which systems pick the ports of outgoing connections, so none of
// those takes it while a server restarts.
func FreePort() (int, error) {
	var err error
	for range 100 {
		port := 10000 + rand.IntN(22000)
		if err = claim("127.0.0.1:" + strconv.Itoa(port)); err == nil {
			return port, nil
		}
	}
	return 0, fmt.Errorf("find a free port: %w", err)
}

// claim holds the UDP port of the same number, which keeps other tests off an address whose server is not up.
func claim(address string) error {
	held, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	claims.Store(address, held)
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	return listener.Close()
}
