package objstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/zeebo/xxh3"

	"github.com/lakefeed/lakefeed/internal/problem"
)

// Folder is a Store in a local folder.
//
// An object is a file that is written in the scratch folder, renamed into place, and never changed after that.
// Folders exist only while they hold something, so any step of a write may find its folder gone, and then starts again.
type Folder struct {
	root string
	// anchor is the nearest folder at or above root that existed at the start. It is never removed.
	anchor string
	// made holds the folders that are known to exist.
	made     sync.Map
	unsynced unsynced
	swept    sync.Once
}

// NewFolder opens the store at a path, which need not exist until something is written.
func NewFolder(path string) (*Folder, error) {
	root, err := filepath.Abs(path)
	if err != nil {
		return nil, fmt.Errorf("find the folder %s: %w", path, err)
	}
	for anchor := root; ; anchor = filepath.Dir(anchor) {
		info, err := os.Stat(anchor)
		if err == nil && !info.IsDir() {
			return nil, problem.Usage("%s is a file, so %s cannot be the lake's folder", anchor, root).
				WithTry("another storage.path or --to")
		}
		if err == nil || anchor == filepath.Dir(anchor) {
			return &Folder{root: root, anchor: anchor}, nil
		}
	}
}

// URL implements Store. The path is not escaped, because Iceberg readers take locations literally.
func (f *Folder) URL(key string) string {
	return "file://" + strings.TrimSuffix(filepath.ToSlash(f.root), "/") + "/" + key
}

func (f *Folder) path(key string) string { return filepath.Join(f.root, filepath.FromSlash(key)) }

// Get implements Store.
func (f *Folder) Get(ctx context.Context, key string) ([]byte, Version, error) {
	if err := errors.Join(ctx.Err(), CheckKeys(key)); err != nil {
		return nil, Absent, err
	}
	data, err := os.ReadFile(f.path(key))
	if err != nil {
		return nil, Absent, f.explainRead(key, err)
	}
	return data, versionOf(data), nil
}

func versionOf(data []byte) Version { return Version(fmt.Sprintf("%x", xxh3.Hash128(data).Bytes())) }

// ReadAt implements Store.
func (f *Folder) ReadAt(ctx context.Context, key string, p []byte, offset int64) error {
	if err := errors.Join(ctx.Err(), CheckKeys(key)); err != nil {
		return err
	}
	file, err := os.Open(f.path(key))
	if err != nil {
		return f.explainRead(key, err)
	}
	defer discard(file)
	if _, err = file.ReadAt(p, offset); errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return f.explainRead(key, err)
}

const largeFileBytes = 1 << 20

// Put implements Store.
func (f *Folder) Put(ctx context.Context, key string, body io.ReadSeeker) (tag string, err error) {
	if err := errors.Join(ctx.Err(), CheckKeys(key)); err != nil {
		return "", err
	}
	err = f.write(key, body, func(draft *os.File) error {
		info, err := draft.Stat()
		if err != nil {
			return err
		}
		tag = tagOf(info)
		// Either call has a network file system report a full disk. A large file goes to disk now, beside other work,
		// instead of holding up the commit; the caller's own draft has to stay open.
		flush := draft.Close
		if info.Size() >= largeFileBytes || io.ReadSeeker(draft) == body {
			flush = draft.Sync
		}
		if err := flush(); err != nil {
			return err
		}
		defer f.unsynced.add(f.path(key))
		return syscall.Rename(draft.Name(), f.path(key))
	})
	return tag, f.explain("write", key, err)
}

func tagOf(info fs.FileInfo) string {
	return fmt.Sprintf("%x-%x", info.Size(), info.ModTime().UnixNano())
}

// Swap implements Store. A file lock, held only to compare and rename, orders it with other processes.
func (f *Folder) Swap(ctx context.Context, key string, data []byte, expected Version) (Version, error) {
	if err := errors.Join(ctx.Err(), CheckKeys(key)); err != nil {
		return Absent, err
	}
	next := versionOf(data)
	err := f.write(key, bytes.NewReader(data), func(draft *os.File) error {
		if err := draft.Sync(); err != nil {
			return err
		}
		lock, err := f.lockKey(ctx, key)
		if err != nil {
			return err
		}
		defer release(lock)
		_, current, err := f.Get(ctx, key)
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
		if current != expected && current != next {
			return ErrConflict
		}
		return os.Rename(draft.Name(), f.path(key))
	})
	if err == nil {
		err = syncEach(f.foldersAbove(key))
	}
	if err != nil {
		return Absent, f.explain("write", key, err)
	}
	return next, nil
}

// Copy implements Store with a hard link, which has the Tag and the Modified time of the original.
func (f *Folder) Copy(ctx context.Context, from, to string) error {
	if err := errors.Join(ctx.Err(), CheckKeys(from, to)); err != nil {
		return err
	}
	if _, err := os.Stat(f.path(from)); err != nil {
		return f.explainRead(from, err)
	}
	err := f.place(to, func() error {
		err := os.Link(f.path(from), f.path(to))
		if !errors.Is(err, fs.ErrExist) {
			return err
		}
		draft := f.scratchName()
		if err := os.Link(f.path(from), draft); err != nil {
			return err
		}
		// A rename between two links to one file leaves both.
		defer func() { _ = os.Remove(draft) }()
		return os.Rename(draft, f.path(to))
	})
	return f.explain("link", to, err)
}

// List implements Store.
func (f *Folder) List(ctx context.Context, folder string) ([]Object, error) {
	if err := CheckFolder(folder); err != nil {
		return nil, err
	}
	objects, err := f.appendObjects(ctx, nil, folder)
	sortByKey(objects)
	return objects, f.explain("list", folder, err)
}

func (f *Folder) appendObjects(ctx context.Context, objects []Object, folder string) ([]Object, error) {
	entries, err := os.ReadDir(f.path(folder))
	if isAbsent(err) {
		return objects, nil
	}
	if err := errors.Join(ctx.Err(), err); err != nil {
		return nil, err
	}
	for _, entry := range entries {
		key := folder + entry.Name()
		// The root of a volume has a lost+found that only its administrator can read.
		if key == scratchFolder || key == "lost+found" {
			continue
		}
		if entry.IsDir() {
			if objects, err = f.appendObjects(ctx, objects, key+"/"); err != nil {
				return nil, err
			}
			continue
		}
		if info, err := entry.Info(); err == nil {
			objects = append(objects, Object{Key: key, Size: info.Size(), Modified: info.ModTime(), Tag: tagOf(info)})
		} else if !isAbsent(err) {
			return nil, err
		}
	}
	return objects, nil
}

// Delete implements Store. It also removes the folders that it empties, and what crashed writers left behind.
func (f *Folder) Delete(ctx context.Context, keys ...string) error {
	if err := CheckKeys(keys...); err != nil {
		return err
	}
	folders := map[string]bool{}
	for _, key := range keys {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := syscall.Unlink(f.path(key)); err != nil && !isAbsent(err) {
			return f.explain("delete", key, err)
		}
		folders[filepath.Dir(f.path(key))] = true
	}
	reachedRoot := false
	for folder := range folders {
		if len(f.prune(folder)) <= len(f.root) {
			reachedRoot = true
		}
	}
	// The scratch folder may be all that is left.
	if reachedRoot {
		f.sweep()
		f.prune(f.path(scratchFolder))
	}
	return nil
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.EISDIR)
}

func (f *Folder) explainRead(key string, err error) error {
	if isAbsent(err) {
		err = ErrNotFound
	}
	return f.explain("read", key, err)
}

func (f *Folder) explain(action, key string, err error) error {
	if err == nil || problem.Is(err) {
		return err
	}
	failure := problem.New("cannot %s %s: %w", action, f.path(key), err)
	errno, _ := errors.AsType[syscall.Errno](err)
	switch {
	case errno == syscall.ENOSPC, errno == syscall.EDQUOT:
		return fmt.Errorf("the disk that holds %s is full: %w", f.root, errno)
	case action == "link" && (errno == syscall.EPERM || errno == syscall.EXDEV || errors.Is(err, errors.ErrUnsupported)):
		return failure.WithTry("a folder on one file system with hard links, or storage.base and storage.current set to false")
	case errors.Is(err, fs.ErrPermission), errno == syscall.EROFS:
		return failure.WithTry("let user %d read and write %s, or choose another folder", os.Getuid(), f.root)
	case errno == syscall.ENOTDIR, errno == syscall.EISDIR, errno == syscall.EEXIST:
		return failure.WithTry("move away the file or folder that is in its place")
	}
	return failure.Cause
}
