package objstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/zeebo/xxh3"
)

// scratchFolder holds drafts and locks. Its files are locked while in use, so an unlocked one was left by a crash.
const scratchFolder = ".lakefeed-scratch"

// Draft implements Store.
func (f *Folder) Draft(string) (draft *os.File, err error) {
	const key = scratchFolder + "/draft"
	err = f.place(key, func() (err error) {
		draft, err = f.newDraft()
		return err
	})
	return draft, f.explain("write", key, err)
}

func (f *Folder) newDraft() (*os.File, error) {
	f.swept.Do(f.sweep)
	draft, err := os.OpenFile(f.scratchName(), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(draft.Fd()), syscall.LOCK_EX); err != nil {
		release(draft)
		return nil, err
	}
	return draft, nil
}

// write has publish rename a draft of body to key. After an error key is untouched or complete, and the draft has
// lost its name, so that another try writes the bytes anew.
func (f *Folder) write(key string, body io.ReadSeeker, publish func(draft *os.File) error) error {
	return f.place(key, func() (err error) {
		draft, isFile := body.(*os.File)
		if !isFile || filepath.Dir(draft.Name()) != f.path(scratchFolder) || !stillNamed(draft) {
			if draft, err = f.newDraft(); err != nil {
				return err
			}
			defer discard(draft)
			err = fill(draft, body)
		}
		if err == nil {
			// The kernel's own timestamps are too coarse to tell two quick writes apart.
			err = os.Chtimes(draft.Name(), time.Time{}, time.Now())
		}
		if err == nil {
			err = publish(draft)
		}
		if err != nil {
			_ = os.Remove(draft.Name()) // or the next sweep does
		}
		return err
	})
}

func fill(draft *os.File, body io.ReadSeeker) error {
	if _, err := body.Seek(0, io.SeekStart); err != nil {
		return err
	}
	_, err := io.Copy(draft, body)
	return err
}

// place has create make the entry of key, with the folders that it needs.
func (f *Folder) place(key string, create func() error) (err error) {
	const attempts = 100
	folder := filepath.Dir(f.path(key))
	for range attempts {
		if err = errors.Join(f.makeFolder(f.path(scratchFolder)), f.makeFolder(folder)); err == nil {
			err = create()
		}
		if err == nil {
			f.unsynced.add(folder)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
		f.made.Clear()
	}
	return err
}

func (f *Folder) makeFolder(folder string) error {
	if _, ok := f.made.Load(folder); ok {
		return nil
	}
	if folder == f.anchor {
		return nil
	}
	parent := filepath.Dir(folder)
	if err := f.makeFolder(parent); err != nil {
		return err
	}
	if err := os.Mkdir(folder, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	f.unsynced.add(parent)
	f.made.Store(folder, struct{}{})
	return nil
}

// foldersAbove returns the folders whose entries lead to a key.
func (f *Folder) foldersAbove(key string) (folders []string) {
	for path := f.path(key); path != f.anchor; {
		path = filepath.Dir(path)
		folders = append(folders, path)
	}
	return folders
}

// prune removes a folder and those above it as far as they are empty, and returns the first that stays.
func (f *Folder) prune(folder string) string {
	for ; folder != f.anchor; folder = filepath.Dir(folder) {
		if err := syscall.Rmdir(folder); err != nil && !errors.Is(err, fs.ErrNotExist) {
			break
		}
		f.made.Delete(folder)
	}
	f.unsynced.add(folder)
	return folder
}

func (f *Folder) scratchName() string { return filepath.Join(f.root, scratchFolder, rand.Text()) }

// sweep removes the scratch files that nobody holds. What it cannot remove now waits for the next sweep.
func (f *Folder) sweep() {
	entries, _ := os.ReadDir(f.path(scratchFolder))
	for _, entry := range entries {
		if file, _ := tryLock(filepath.Join(f.root, scratchFolder, entry.Name()), 0); file != nil {
			release(file)
		}
	}
}

func (f *Folder) lockKey(ctx context.Context, key string) (*os.File, error) {
	const patience = 10 * time.Second
	name := filepath.Join(f.root, scratchFolder, fmt.Sprintf("%x.lock", xxh3.HashString(key)))
	for start := time.Now(); time.Since(start) < patience; time.Sleep(time.Millisecond) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if file, err := tryLock(name, os.O_CREATE); file != nil || err != nil {
			return file, err
		}
	}
	return nil, fmt.Errorf("another process has held %s for %s", name, patience)
}

// tryLock returns no file if someone else holds the lock. Only the holder of a lock removes its file.
func tryLock(name string, flag int) (*os.File, error) {
	file, err := os.OpenFile(name, os.O_RDWR|flag, 0o666)
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if err == nil && stillNamed(file) {
		return file, nil
	}
	discard(file)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		err = nil
	}
	return nil, err
}

func stillNamed(file *os.File) bool {
	opened, openedErr := file.Stat()
	named, namedErr := os.Stat(file.Name())
	return openedErr == nil && namedErr == nil && os.SameFile(opened, named)
}

func release(locked *os.File) {
	_ = os.Remove(locked.Name()) // or the next sweep does
	discard(locked)
}

// discard closes something that was only read, or is synced or closed already.
func discard(closer io.Closer) { _ = closer.Close() }
