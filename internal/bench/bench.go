package main

import (
	"cmp"
	"errors"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lakefeed/lakefeed/internal/testserver/fakeaws"
)

// bench holds what the scenarios of a run share.
type bench struct {
	options
	work      string
	databases map[kind]database
	closers   []func()
	lakes     int

	results []result
	table   markdown
	failed  int
}

func (b *bench) setUp(scenarios []scenario) (err error) {
	if b.work, err = os.MkdirTemp("", "lakefeed-bench-"); err != nil {
		return err
	}
	b.closers = append(b.closers, func() { _ = os.RemoveAll(b.work) })
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-interrupts
		_ = os.RemoveAll(b.work) // the servers end with this process
		log.Fatal("interrupted")
	}()
	for _, folder := range []*string{&b.data, &b.profiles} {
		if *folder == "" {
			continue
		}
		if *folder, err = filepath.Abs(*folder); err == nil {
			err = os.MkdirAll(*folder, 0o755)
		}
		if err != nil {
			return err
		}
	}
	if err := errors.Join(fakeaws.SetEnv(), b.build()); err != nil {
		return err
	}
	var sets []dataset
	for _, s := range scenarios {
		for _, d := range s.data {
			if !slices.Contains(sets, d) {
				sets = append(sets, d)
			}
		}
	}
	if err := b.startDatabases(sets); err != nil {
		return err
	}
	return b.loadAll(sets)
}

func (b *bench) build() error {
	if b.binary != "" || b.loadOnly {
		return nil
	}
	b.binary = filepath.Join(b.work, "lakefeed")
	_, err := output(exec.Command("go", "build", "-o", b.binary, "github.com/lakefeed/lakefeed/cmd/lakefeed"))
	return err
}

func (b *bench) startDatabases(sets []dataset) error {
	start := map[kind]func(data string) (database, error){postgres: startPostgres, mysql: startMySQL}
	b.databases = map[kind]database{}
	for _, d := range sets {
		if b.databases[d.kind] != nil {
			continue
		}
		db, err := start[d.kind](b.data)
		if err != nil {
			return err
		}
		b.databases[d.kind] = db
		b.closers = append(b.closers, db.close)
	}
	return nil
}

// loadAll loads the longest datasets first, so that both loaders end together.
func (b *bench) loadAll(sets []dataset) error {
	slices.SortStableFunc(sets, func(x, y dataset) int { return cmp.Compare(y.totalRows(), x.totalRows()) })
	var loaders errgroup.Group
	loaders.SetLimit(2)
	for _, d := range sets {
		loaders.Go(func() error { return b.load(d) })
	}
	err := loaders.Wait()
	if err != nil && !b.loadOnly {
		log.Print(err) // the scenarios that need this dataset fail, and the others run
		return nil
	}
	return err
}

func (b *bench) close() { closeAll(b.closers) }

func closeAll(closers []func()) {
	for _, closer := range slices.Backward(closers) {
		closer()
	}
}

// trial is one run of a scenario. Scenarios read as scripts: a source or a lake keeps its first error, does nothing
// after it, and hands it to every later figure, so that only the cases which depend on it fail.
type trial struct {
	*bench
	name     string
	rounds   int
	minio    *minio
	cleanups []func()
}

func (b *bench) try(s scenario) {
	t := &trial{bench: b, name: s.name, rounds: cmp.Or(b.rounds, s.rounds)}
	began := time.Now()
	s.run(t)
	closeAll(t.cleanups)
	log.Printf("%s took %.1f s", s.name, time.Since(began).Seconds())
}

// best runs every round and returns the fastest.
func (t *trial) best(run func(round int) usage) (best usage) {
	syscall.Sync() // the set-up's writes must not slow the rounds down
	for round := range t.rounds {
		u := run(round)
		if u.err != nil {
			return u
		}
		if round == 0 || u.Wall < best.Wall {
			best = u
		}
	}
	return best
}

// record prints a case and saves it.
func (t *trial) record(name string, u usage, checks ...check) {
	r := result{Scenario: t.name, Case: name, Scale: float64(t.scale), Rounds: t.rounds, Usage: u, Checks: checks}
	err := u.err
	for _, c := range checks {
		err = cmp.Or(err, c.err)
	}
	if err != nil {
		r.Usage, r.Checks, r.Error = usage{}, nil, err.Error()
		t.failed++
		log.Printf("%s %s failed: %v", t.name, name, err)
	}
	t.table.row(r)
	t.results = merge(t.results, r)
	if err := writeResults(t.out, t.results); err != nil {
		t.failed++
		log.Print(err)
	}
}
