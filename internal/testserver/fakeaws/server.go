// Package fakeaws runs stand-ins for S3 and Glue inside the process, on loopback ports.
package fakeaws

import (
	"maps"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Region is the region that Variables sets.
const Region = "us-east-1"

// Variables keeps the AWS SDK away from real credentials and services.
func Variables() map[string]string {
	return map[string]string{
		"AWS_EC2_METADATA_DISABLED":   "true",
		"AWS_ACCESS_KEY_ID":           "testing",
		"AWS_SECRET_ACCESS_KEY":       "testing-secret",
		"AWS_SESSION_TOKEN":           "",
		"AWS_PROFILE":                 "",
		"AWS_REGION":                  Region,
		"AWS_CONFIG_FILE":             os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	}
}

// SetEnv puts Variables into the environment for the rest of the process.
func SetEnv() error {
	for name, value := range Variables() {
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return nil
}

// Env is SetEnv for a test, which may be a parallel one.
func Env(tb testing.TB) {
	tb.Helper()
	if err := SetEnv(); err != nil {
		tb.Fatal(err)
	}
}

// Server is what the stand-ins share: a port that can go away and come back, and counts of requests.
type Server struct {
	// URL is the endpoint, which stays the same across restarts.
	URL string

	handler   http.Handler
	operation func(*http.Request) string
	down      atomic.Bool
	latency   atomic.Int64

	mu       sync.Mutex
	address  string
	listener net.Listener
	running  *http.Server
	requests map[string]int
}

func listen(handler http.Handler, operation func(*http.Request) string) (*Server, error) {
	s := &Server{handler: handler, operation: operation, address: "127.0.0.1:0", requests: map[string]int{}}
	if err := s.Start(); err != nil {
		return nil, err
	}
	s.URL = "http://" + s.address
	return s, nil
}

// Start listens again after Stop, on the same port and with the same data.
func (s *Server) Start() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running != nil {
		return nil
	}
	listener, err := net.Listen("tcp", s.address)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: http.HandlerFunc(s.serve), ReadHeaderTimeout: time.Minute}
	s.address, s.listener, s.running = listener.Addr().String(), listener, server
	go func() { _ = server.Serve(listener) }() // ends with Stop
	return nil
}

// Stop closes the port and cuts every connection.
func (s *Server) Stop() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running == nil {
		return nil
	}
	err := s.running.Close()
	_ = s.listener.Close() // closed already, unless Serve has yet to begin
	s.running = nil
	return err
}

// Close is Stop for deferred calls.
func (s *Server) Close() { _ = s.Stop() }

// SetDown makes the server answer every request with 503.
func (s *Server) SetDown(down bool) { s.down.Store(down) }

// SetLatency delays every request.
func (s *Server) SetLatency(latency time.Duration) { s.latency.Store(int64(latency)) }

// Requests counts the requests so far by their AWS name, such as PutObject or UpdateTable.
func (s *Server) Requests() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.requests)
}

// ResetRequests sets the counts to zero.
func (s *Server) ResetRequests() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.requests)
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.requests[s.operation(r)]++
	s.mu.Unlock()
	time.Sleep(time.Duration(s.latency.Load()))
	if s.down.Load() {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	s.handler.ServeHTTP(w, r)
}
