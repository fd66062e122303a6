package objstore

import (
	"context"
	"maps"
	"os"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/lakefeed/lakefeed/internal/problem"
)

// unsynced has the files and folders whose changes may not be on disk yet.
type unsynced struct {
	mu    sync.Mutex
	paths map[string]bool
	// running is the sync under way, and next the one that will take paths. Callers share them.
	running, next *syncRound
	// failure is final, since the kernel reports a lost write only once.
	failure error
}

type syncRound struct {
	done chan struct{}
	err  error
}

func (u *unsynced) add(path string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.paths == nil {
		u.paths = map[string]bool{}
	}
	u.paths[path] = true
}

// Sync implements Store. Once it has failed, it always does.
func (f *Folder) Sync(context.Context) error {
	u := &f.unsynced
	u.mu.Lock()
	round, before := u.next, u.running
	leads := round == nil
	if leads {
		round = &syncRound{done: make(chan struct{})}
		u.next = round
	}
	u.mu.Unlock()
	if leads {
		if before != nil {
			<-before.done
		}
		f.runRound(round)
	}
	<-round.done
	return round.err
}

func (f *Folder) runRound(round *syncRound) {
	defer close(round.done)
	u := &f.unsynced
	u.mu.Lock()
	paths := slices.Collect(maps.Keys(u.paths))
	u.paths, u.running, u.next = nil, round, nil
	u.mu.Unlock()
	if u.failure == nil {
		if err := syncMany(f.root, paths); err != nil {
			u.failure = problem.New("cannot write %s to disk: %w", f.root, err).
				WithTry("check the disk and run the command again; the lake is at its last commit")
		}
	}
	round.err = u.failure
}

// syncEach passes over what has been deleted, which leaves its parent to be synced.
func syncEach(paths []string) error {
	const parallelSyncs = 16
	var syncs errgroup.Group
	syncs.SetLimit(parallelSyncs)
	for _, path := range paths {
		syncs.Go(func() error {
			file, err := os.Open(path)
			if isAbsent(err) {
				return nil
			}
			if err != nil {
				return err
			}
			defer discard(file)
			return file.Sync()
		})
	}
	return syncs.Wait()
}
