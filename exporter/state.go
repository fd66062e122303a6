package exporter

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/lakefeed/lakefeed/internal/problem"
)

// stateFolder is a lake's local cache. One process at a time uses it.
//
//	holder     the id under which its user holds the lease
//	scratch/   spills and cached files, cleared by each session
//	loads/     the rows that an unfinished init has read
type stateFolder struct {
	path   string
	lock   *flock.Flock
	holder string
}

// lockStateFolder returns nil if another process is using the folder.
func lockStateFolder(path string) (*stateFolder, error) {
	f := &stateFolder{path: path, lock: flock.New(filepath.Join(path, "lock"))}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, stateError(err)
	}
	if locked, err := f.lock.TryLock(); err != nil || !locked {
		return nil, stateError(err)
	}
	holderPath := filepath.Join(path, "holder")
	holder, err := os.ReadFile(holderPath)
	if len(holder) == 0 {
		holder = []byte(rand.Text())
		err = os.WriteFile(holderPath, holder, 0o600)
	}
	if err != nil {
		f.unlock()
		return nil, stateError(err)
	}
	f.holder = string(holder)
	return f, nil
}

func stateError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS), errors.Is(err, syscall.ENOTDIR):
		return problem.New("cannot use the state folder: %w", err).WithTry("set state.path to a folder that this user can write to")
	default:
		return fmt.Errorf("cannot use the state folder: %w", err)
	}
}

func (f *stateFolder) unlock() { _ = f.lock.Unlock() } // the end of the process unlocks it too

func (f *stateFolder) scratch() string { return filepath.Join(f.path, "scratch") }

func (f *stateFolder) loads() string { return filepath.Join(f.path, "loads") }

func (f *stateFolder) clearScratch() error {
	return stateError(errors.Join(os.RemoveAll(f.scratch()), os.MkdirAll(f.scratch(), 0o700)))
}

func (f *stateFolder) clearLoads() error { return stateError(os.RemoveAll(f.loads())) }
