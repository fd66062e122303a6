// Package objstore keeps a lake's objects in a folder or in S3, behind one interface.
package objstore

import (
	"context"
	"errors"
	"io"
	"os"
	"time"
)

var (
	// ErrNotFound means that the key does not exist.
	ErrNotFound = errors.New("no such object")
	// ErrConflict means that a conditional write met another version than the expected one.
	ErrConflict = errors.New("the object was changed by someone else")
)

// Version identifies one content of a key. Absent stands for no object.
type Version string

// Absent is the version of a key that does not exist.
const Absent Version = ""

// Object is one entry of a listing.
type Object struct {
	Key      string
	Size     int64
	Modified time.Time
	// Tag changes when the content does. It equals what Put returned until then.
	Tag string
}

// Store holds objects under slash-separated keys, relative to the lake's root. It is safe for concurrent use.
// A write is atomic, and seen by all once it returns nil; after an error it may or may not have happened. A power cut
// can undo it, or leave the object empty or cut short, until a Sync has followed.
type Store interface {
	// Get returns a whole object and the version that Swap expects.
	Get(ctx context.Context, key string) ([]byte, Version, error)
	// ReadAt fills p from the given offset; it returns io.ErrUnexpectedEOF if the object ends first.
	ReadAt(ctx context.Context, key string, p []byte, offset int64) error
	// Put writes body from its start, and returns the object's Tag.
	Put(ctx context.Context, key string, body io.ReadSeeker) (tag string, err error)
	// Draft returns an empty file for a large object whose key is not known yet: in dir, or where Put can take it over
	// without a copy. The caller closes it, and removes its name if that is still there.
	Draft(dir string) (*os.File, error)
	// Swap writes data only if the key is at the expected version, and otherwise returns ErrConflict.
	// Finding exactly data there counts as success, since a retried write may have landed. It needs no Sync.
	Swap(ctx context.Context, key string, data []byte, expected Version) (Version, error)
	// Copy makes a copy without moving the bytes through this process, replacing any object at to.
	Copy(ctx context.Context, from, to string) error
	// List returns every object below a folder ("" or a key prefix that ends in a slash), sorted by key.
	List(ctx context.Context, folder string) ([]Object, error)
	// Delete removes the keys; missing ones are no error.
	Delete(ctx context.Context, keys ...string) error
	// Sync makes durable all writes that this store has finished.
	Sync(ctx context.Context) error
	// URL is the absolute address that readers use for a key: s3://bucket/prefix/key or file:///folder/key.
	URL(key string) string
}
