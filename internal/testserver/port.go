package testserver

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

// FreePort returns a loopback port that nothing listens on. It lies below the
// range from which systems pick the ports of outgoing connections, so none of
// those takes it while a server restarts.
func FreePort() (int, error) {
	var err error
	for range 100 {
		port := 10000 + rand.IntN(22000)
		var listener net.Listener
		if listener, err = net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port)); err == nil {
			return port, listener.Close()
		}
	}
	return 0, fmt.Errorf("find a free port: %w", err)
}
