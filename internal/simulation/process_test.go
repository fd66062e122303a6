package simulation

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/lakefeed/lakefeed/exporter"
	"github.com/lakefeed/lakefeed/internal/monitor"
	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

type service string

const (
	storeService   service = "store"
	catalogService service = "catalog"
	sourceService  service = "source"

	publishOp = "publish"
	readOp    = "read"

	// maxRequests is far more than a schedule needs unless something spins.
	maxRequests = 100_000
)

var (
	errInjected = errors.New("injected failure")
	errKilled   = problem.New("the process is dead")
)

// process is one run of a command. The world's lock guards its fields.
type process struct {
	*world
	name, command string
	stop          context.CancelFunc
	dead          bool
	pausedUntil   time.Time
	// requests counts those of each kind and key.
	requests map[string]uint64
}

// run runs a command as a process of its own, with the state folder of a host.
func (w *world) run(ctx context.Context, host, command string, do func(context.Context, *exporter.Exporter) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	p := w.newProcess(host, command, stop)
	err := do(ctx, p.exporter(host, objstore.Intercept(&lakeClient{w.lake.store, p}, p.storeRequest)))
	w.mu.Lock()
	defer w.mu.Unlock()
	w.note("%s ends: %v", p.name, err)
	if p.dead {
		return errKilled
	}
	if err != nil && ctx.Err() == nil && !w.explains(command, err) {
		w.failLocked("%s failed for no good reason: %v", p.name, err)
	}
	return err
}

func (w *world) newProcess(host, command string, stop context.CancelFunc) *process {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.runs[host]++
	p := &process{world: w, name: fmt.Sprint(host, w.runs[host]), command: command, stop: stop, requests: map[string]uint64{}}
	w.note("%s runs %s", p.name, command)
	return p
}

func (p *process) exporter(host string, store objstore.Store) *exporter.Exporter {
	settings := p.settings
	settings.State.Path = filepath.Join(p.dir, host)
	return exporter.New(exporter.Options{
		Config: &settings, Log: slog.New(logHandler{p}), Tracker: monitor.NewTracker(), ScaleDown: p.scaleDown, Store: store,
		OpenSource: func(source.Options) (source.Source, error) {
			return &connection{process: p, described: map[string]*source.Table{}}, nil
		},
		OpenCatalog: func(context.Context, manifest.Catalog) (exporter.Catalog, error) { return catalogClient{p}, nil },
	})
}

// explains reports whether the faults, or the state of the lake, account for a command's error.
func (w *world) explains(command string, err error) bool {
	reasons := []string{errInjected.Error(), "torn down"}
	if w.slotLost {
		reasons = append(reasons, source.ErrContinuity.Error())
	}
	if command != "start" {
		reasons = append(reasons, manifest.ErrFenced.Error(), "lease could not be renewed")
		reasons = append(reasons, manifest.ErrNoLake.Error(), "already initialised", "already has a writer", "reply was removed", "has no table", " is dropped", " is excluded")
	}
	for _, reason := range reasons {
		if strings.Contains(err.Error(), reason) {
			return true
		}
	}
	return false
}

// dice returns the random numbers of the process's next request of a kind for a key.
func (p *process) dice(op, key string) *rand.Rand {
	name := p.name + op + key
	for _, prefix := range []string{manifest.RequestsFolder, manifest.RepliesFolder, manifest.ControlFolder + "probe"} {
		if strings.HasPrefix(key, prefix) {
			name = p.name + op + prefix // the rest is random
		}
	}
	p.requests[name]++
	return rand.New(rand.NewPCG(xxh3.HashStringSeed(name, p.seed), p.requests[name]*0x9e3779b97f4a7c15))
}

func (p *process) unlucky(op, key string) bool { return !p.calm && p.dice(op, key).IntN(10) == 0 }

// stalled reports whether the process has just woken from a pause, with requests that were sent before it.
func (p *process) stalled() bool { return time.Since(p.pausedUntil) < time.Second }

type fault string

const (
	noFault     fault = ""
	failBefore  fault = "failure"
	failAfter   fault = "failure after the effect"
	crashBefore fault = "crash"
	crashAfter  fault = "crash after the effect"
	pause       fault = "pause"
)

// weight steers faults to the rare requests that matter most, and away from polling.
func weight(op, key string) float64 {
	switch {
	case op == string(objstore.OpSwap) && key == manifest.Key, op == readOp, op == "attach", op == "detach", op == publishOp:
		return 8
	case op == string(objstore.OpDelete), op == string(objstore.OpCopy), op == "register":
		return 3
	case op == "discover", key == manifest.LeaseKey, key == manifest.RequestsFolder:
		return 0.3
	}
	return 1
}

// draw decides what happens to a request.
func (p *process) draw(to service, op, key string) (f fault, delay time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.requestCount++; p.requestCount == maxRequests {
		p.failLocked("%s does not come to rest", p.name)
	}
	dice := p.dice(op, key)
	delay = time.Duration(1 + dice.Int64N(int64(p.latency)))
	if op == readOp || dice.IntN(100) == 0 {
		delay *= 10
	}
	switch roll := dice.Float64() / weight(op, key); {
	case p.calm || p.dead:
	case time.Now().Before(p.downUntil[to]):
		return failBefore, delay
	case p.crashesLoads && op == readOp && strings.HasSuffix(key, "/13"):
		f, p.crashesLoads = crashBefore, false
	case roll < p.crashRate:
		f = pick(dice, crashBefore, crashAfter)
	case roll < p.crashRate+p.failureRate:
		f = pick(dice, failBefore, failAfter)
	case roll < p.crashRate+p.failureRate+p.pauseRate && time.Now().After(p.pausedUntil):
		f, p.pausedUntil = pause, time.Now().Add(10*time.Second+time.Duration(dice.Int64N(int64(30*time.Second))))
	}
	if f != noFault {
		p.note("%s: %s at %s %s", p.name, f, op, key)
		p.seen[string(f)+" at the "+string(to)]++
	}
	return f, delay
}

// request makes one request, with its delay and its fault. Once sent, it is not called back by its context.
func (p *process) request(ctx context.Context, to service, op, key string, call func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	f, delay := p.draw(to, op, key)
	for {
		// The exporter publishes under a mutex, and virtual time stands still while a goroutine waits for one.
		if op != publishOp {
			time.Sleep(delay)
		}
		p.mu.Lock()
		dead := p.dead
		delay = time.Until(p.pausedUntil)
		p.mu.Unlock()
		if dead {
			return errKilled
		}
		if delay <= 0 {
			break
		}
		if op == publishOp {
			return errInjected
		}
	}
	var err error
	if f != failBefore && f != crashBefore {
		err = call()
	}
	switch f {
	case failBefore, failAfter:
		return errInjected
	case crashBefore, crashAfter:
		p.kill()
		return errKilled
	}
	return err
}

func (p *process) storeRequest(ctx context.Context, op objstore.Op, key string, call func() error) error {
	return p.request(ctx, storeService, string(op), key, call)
}

func (p *process) kill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dead = true
	p.stop()
}

// logHandler adds a process's log to the trace. No schedule damages a file, so a report of damage is a fault.
type logHandler struct{ *process }

func (logHandler) Enabled(context.Context, slog.Level) bool { return true }

func (h logHandler) WithAttrs([]slog.Attr) slog.Handler { return h }

func (h logHandler) WithGroup(string) slog.Handler { return h }

func (h logHandler) Handle(_ context.Context, record slog.Record) error {
	line := record.Message
	record.Attrs(func(a slog.Attr) bool {
		line += " " + a.String()
		return true
	})
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.dead {
		return nil
	}
	h.note("%s: %s", h.name, line)
	if strings.Contains(line, manifest.ErrDamaged.Error()) && h.pausedUntil.IsZero() && !h.lake.wasSpoiled() {
		h.failLocked("%s sees damage: %s", h.name, line)
	}
	// A reload would hide that a change was lost or doubled.
	if strings.Contains(line, "the lake does not have") || strings.Contains(line, "the lake already has") && !strings.Contains(line, "a writer") {
		h.failLocked("%s has changes that do not fit its rows: %s", h.name, line)
	}
	return nil
}
