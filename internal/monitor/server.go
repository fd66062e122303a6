package monitor

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/lakefeed/lakefeed/internal/problem"
)

//go:embed page
var pageFiles embed.FS

// Server serves a tracker's endpoints and page. Nothing that it serves changes anything.
type Server struct {
	// Addr is the address that the server listens on.
	Addr string

	tracker *Tracker
	history history
	http    http.Server
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Listen serves until Close.
func Listen(address string, tracker *Tracker) (*Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, problem.New("serve the monitor: %w", err).WithTry("another address in monitor.listen")
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{Addr: listener.Addr().String(), tracker: tracker, stop: stop}
	s.http = http.Server{Handler: s.routes(), ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute}
	s.history.record(tracker)
	s.running.Go(func() { _ = s.http.Serve(listener) }) // it retries what can pass, and ends at Close
	s.running.Go(func() { s.keepSampling(ctx) })
	return s, nil
}

// Close drops open connections, so that no client holds up a stop.
func (s *Server) Close() {
	s.stop()
	_ = s.http.Close() // the listener is gone either way
	s.running.Wait()
}

func (s *Server) keepSampling(ctx context.Context) {
	for ticks := time.Tick(sampleInterval); ; {
		select {
		case <-ticks:
			s.history.record(s.tracker)
		case <-ctx.Done():
			return
		}
	}
}

func (s *Server) routes() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{s.tracker}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	page, _ := fs.Sub(pageFiles, "page") // the folder is embedded

	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(page))
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}))
	mux.HandleFunc("GET /healthz", s.serveHealth)
	mux.HandleFunc("GET /readyz", s.serveReadiness)
	mux.HandleFunc("GET /status.json", func(w http.ResponseWriter, _ *http.Request) { serveJSON(w, s.tracker.Status().Report(0)) })
	mux.HandleFunc("GET /history.json", func(w http.ResponseWriter, _ *http.Request) { serveJSON(w, s.history.list()) })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; img-src data:")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

// serveHealth passes whenever the process answers. A restart mends no outage or lag, and throws a load's work away.
func (s *Server) serveHealth(w http.ResponseWriter, _ *http.Request) {
	_, _ = fmt.Fprintln(w, s.tracker.latest().role)
}

// serveReadiness passes for a standby too: a rolling deploy stops the old writer only once its successor is ready.
func (s *Server) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	role := s.tracker.latest().role
	if role == Starting {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_, _ = fmt.Fprintln(w, role)
}

func serveJSON[T Report | []sample](w http.ResponseWriter, body T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // it fails only when the client has gone
}
