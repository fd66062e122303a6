package simulation

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/lakefeed/lakefeed/exporter"
	"github.com/lakefeed/lakefeed/internal/config"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

// stormLength is how long a schedule has writes, commands and faults.
const stormLength = 75 * time.Second

// world is one schedule.
type world struct {
	seed uint64
	dir  string
	// These are fixed by the seed. The rates are by request.
	settings                          config.Config
	scaleDown                         int64
	rangeCount                        int
	latency                           time.Duration
	crashRate, failureRate, pauseRate float64
	// Ranges take turns at so many ids, so a width that covers all in one round gives ranges in key order.
	rangeWidth int
	// crashesLoads is set until a process has crashed in a late range of a load, which the next one can resume.
	crashesLoads bool

	// mu is never held while time passes.
	mu        sync.Mutex
	db        *database
	lake      *lake
	downUntil map[service]time.Time
	// refusedUntil has the tables that the catalog does not take.
	refusedUntil map[string]time.Time
	// calm is set once the faults have ended, and slotLost once the lake has been cut off from the log.
	calm, slotLost bool
	runs           map[string]int
	requestCount   int
	// unfinished has the operator's commands that have not ended, by number.
	unfinished map[int]string

	began time.Time
	abort context.CancelFunc
	outcome
}

// outcome is what a schedule showed.
type outcome struct {
	failure error
	trace   []string
	// seen counts the situations that came about.
	seen         map[string]int
	longestSpoil time.Duration
}

func (w *world) note(format string, args ...any) {
	if w.failure == nil {
		w.trace = append(w.trace, fmt.Sprintf("%8.3f ", time.Since(w.began).Seconds())+fmt.Sprintf(format, args...))
	}
}

// check ends the schedule at its first failure. The caller holds the lock.
func (w *world) check(err error) {
	if err != nil && w.failure == nil {
		w.failure, w.calm = err, true
		w.abort()
	}
}

func (w *world) failLocked(format string, args ...any) { w.check(fmt.Errorf(format, args...)) }

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

// random gives each actor numbers of its own, so that none depends on how far another has got.
func (w *world) random(actor uint64) *rand.Rand { return rand.New(rand.NewPCG(w.seed, actor)) }

func newWorld(seed uint64, dir string) (*world, *workload) {
	w := &world{seed: seed, dir: dir, lake: newLake(), downUntil: map[service]time.Time{}, runs: map[string]int{}, began: time.Now()}
	w.seen, w.unfinished, w.refusedUntil = map[string]int{}, map[int]string{}, map[string]time.Time{}
	r := w.random(0)
	load := &workload{Rand: w.random(1), identified: r.IntN(5) < 3}
	w.db = &database{identified: load.identified, history: []*transaction{{tables: map[string]*table{}}}, grew: make(chan struct{})}
	w.scaleDown, w.rangeCount, w.latency = pick[int64](r, 1, 1<<18, 1<<19, 1<<19), 1+r.IntN(3), pick[time.Duration](r, 5, 50, 300)*time.Millisecond
	w.rangeWidth = 1
	w.crashRate, w.failureRate, w.pauseRate = pick(r, 0, 0.001, 0.004), pick(r, 0, 0.005, 0.03), pick(r, 0, 0, 0.003)
	memory, tables, rowCount := pick[int64](r, 4<<10, 1<<20, 1<<20), 2+r.IntN(2), pick(r, 2, 8, 8)
	if r.IntN(8) == 0 {
		load.padding, w.scaleDown, w.rangeCount, w.crashRate = 150, 1<<15, 16, 0.002
		w.rangeWidth, w.crashesLoads = pick(r, 1, 11), true
		memory, tables, rowCount = 4<<10, 1+r.IntN(2), 40
	}
	w.settings = config.Config{
		Source:  config.Source{Kind: config.MySQL, URL: "model", MaxConns: 1 + r.IntN(2)},
		Storage: config.Storage{Bucket: "memory", Base: true, Current: true, Retention: pick[time.Duration](r, 12, 40) * time.Second, Compression: "none"},
		Flush:   config.Flush{Interval: pick[time.Duration](r, 2, 5, 10) * time.Second, FoldInterval: pick[time.Duration](r, 10, 40) * time.Second},
		State:   config.State{Memory: memory * w.scaleDown, Cache: pick[int64](r, 0, 4<<10, 1<<20)},
		Catalog: manifest.Catalog{Database: "model", Format: manifest.IcebergFormat},
		Changes: config.Changes{Enabled: r.IntN(3) == 0, Operations: []string{"insert", "update", "delete", "truncate"}, Retention: time.Hour},
	}
	if load.identified {
		w.settings.Source.Kind = config.Postgres
	}
	for _, name := range tableNames[:tables] {
		w.db.transact(func(tx *transaction) { load.create(tx, name, rowCount) })
	}
	return w, load
}

// runSchedule needs a synctest bubble.
func runSchedule(seed uint64, dir string) outcome {
	w, load := newWorld(seed, dir)
	ctx, abort := context.WithCancel(context.Background())
	defer abort()
	w.abort = abort
	w.note("%s, feed %v, sizes divided by %d, %+v", w.settings.Source.Kind, w.settings.Changes.Enabled, w.scaleDown, w.settings.Flush)
	storm, endStorm := context.WithTimeout(ctx, stormLength)
	defer endStorm()

	var hosts, commands sync.WaitGroup
	serving, stopServing := context.WithCancel(ctx)
	hosts.Go(func() { w.serve(serving, "A", w.random(2)) })
	if w.pauseRate > 0 || w.random(3).IntN(4) == 0 {
		hosts.Go(func() { w.serve(serving, "B", w.random(4)) })
	}
	commands.Go(func() { w.operate(storm, serving, &commands, w.random(5)) })
	w.write(storm, load)

	w.locked(func() {
		w.note("the faults end")
		w.calm = true
		w.db.transact(load.shorten)
	})
	err := w.settle(serving)
	stopServing()
	hosts.Wait()
	commands.Wait()
	if err == nil && ctx.Err() == nil {
		err = w.compareWithSnapshot(ctx)
	}
	w.locked(func() { w.check(err) })
	return w.outcome
}

// wait lets a random time of up to limit pass, and reports whether ctx goes on.
func wait(ctx context.Context, r *rand.Rand, limit time.Duration) bool {
	select {
	case <-time.After(time.Duration(1 + r.Int64N(int64(limit)))):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// write is the application. Its transactions come in bursts, which meet loads and commits half-way.
func (w *world) write(ctx context.Context, load *workload) {
	disruptions := pick(load.Rand, 0, 8, 25)
	for wait(ctx, load.Rand, pick(load.Rand, 100*time.Millisecond, time.Second, 12*time.Second)) {
		do := load.changeRows
		if load.IntN(100) < disruptions {
			do = load.disrupt
		}
		w.locked(func() {
			w.db.transact(do)
			var events []string
			for _, e := range w.db.history[w.db.end()].events {
				events = append(events, fmt.Sprint(e.table.name, " ", e.op, e.old, e.new))
			}
			w.note("transaction %d: %s", w.db.end(), strings.ReplaceAll(strings.Join(events, "; "), "xxx", ""))
		})
	}
}

// serve keeps a writer going on a host, as a supervisor and an operator would.
func (w *world) serve(ctx context.Context, host string, r *rand.Rand) {
	periodic := r.IntN(4) == 0
	for wait(ctx, r, 3*time.Second) {
		var calm, streaming, tornDown bool
		w.locked(func() {
			m := w.lake.manifest
			calm, streaming, tornDown = w.calm, m != nil && m.Phase == manifest.Streaming, m != nil && m.Phase == manifest.TornDown
		})
		if r.IntN(3) == 0 {
			err := os.RemoveAll(filepath.Join(w.dir, host))
			w.locked(func() {
				w.note("%s loses its state folder", host)
				w.check(err)
			})
		}
		run, stop := context.WithCancel(ctx)
		if !calm && r.IntN(4) == 0 {
			time.AfterFunc(time.Duration(r.Int64N(int64(pick(r, time.Second, 20*time.Second)))), stop)
		}
		command := "start"
		if tornDown || !streaming && r.IntN(2) == 0 {
			command = "init"
		} else if periodic && !calm {
			command = "start --once"
		}
		if err := w.command(run, host, command, nil); errors.Is(err, source.ErrContinuity) {
			_ = w.command(run, host, "resync", nil) // run has judged the error
		}
		stop()
		if periodic && !calm && streaming {
			wait(ctx, r, 15*time.Second)
		}
	}
}

// operate gives commands and causes outages until the storm ends.
func (w *world) operate(storm, ctx context.Context, commands *sync.WaitGroup, r *rand.Rand) {
	for i := 0; wait(storm, r, 40*time.Second); i++ {
		if r.IntN(4) == 0 {
			down, length := pick(r, storeService, catalogService, catalogService, sourceService), time.Duration(r.Int64N(int64(time.Minute)))
			w.locked(func() {
				w.note("the %s is down for %v", down, length)
				w.downUntil[down] = time.Now().Add(length)
			})
			continue
		}
		if name := pick(r, tableNames[:2]...); r.IntN(5) == 0 {
			w.locked(func() {
				w.note("the catalog refuses %s", name)
				w.refusedUntil[name] = time.Now().Add(time.Minute)
			})
		}
		command := pick(r, "resync", "resync", "compact", "compact --expire", "verify", "verify", "teardown")
		tables := pick(r, nil, []string{pick(r, tableNames[:2]...)})
		w.locked(func() { w.unfinished[i] = command })
		commands.Go(func() {
			_ = w.command(ctx, fmt.Sprint("laptop", i, "-"), command, tables) // run has judged the error
			w.locked(func() { delete(w.unfinished, i) })
		})
	}
}

func (w *world) command(ctx context.Context, host, command string, tables []string) error {
	return w.run(ctx, host, command, func(ctx context.Context, e *exporter.Exporter) (err error) {
		var before int
		w.locked(func() { before = w.db.end() })
		switch command {
		case "init":
			_, err = e.Init(ctx, exporter.RunOptions{})
		case "start":
			_, err = e.Start(ctx, exporter.RunOptions{})
		case "start --once":
			var m *manifest.Manifest
			if m, err = e.Start(ctx, exporter.RunOptions{Once: true}); err == nil && indexOf(m.Source.Position) < before {
				err = fmt.Errorf("it ended at %s, and the source was at %d when it began", m.Source.Position, before)
			}
		case "resync":
			_, err = e.Resync(ctx, tables)
		case "compact", "compact --expire":
			_, err = e.Compact(ctx, command != "compact")
		case "teardown":
			_, err = e.Teardown(ctx, false)
		case "verify":
			err = verify(ctx, e, tables)
		}
		if err == nil {
			w.locked(func() { w.seen["a finished "+command]++ })
		}
		return err
	})
}

// verify fails if the command finds a difference, since every commit is right.
func verify(ctx context.Context, e *exporter.Exporter, tables []string) error {
	result, err := e.Verify(ctx, tables)
	if err != nil {
		return err
	}
	if result == nil {
		return errors.New("it gave neither a result nor an error")
	}
	for _, t := range result.Tables {
		if t.Missing+t.Extra+t.Differing > 0 || strings.Contains(t.Problem, manifest.ErrDamaged.Error()) {
			return fmt.Errorf("it raised a false alarm at %s: %+v", result.Position, t)
		}
	}
	return nil
}
