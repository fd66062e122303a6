// Package memstore is an object store in memory, for tests and simulations.
package memstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/lakefeed/lakefeed/internal/objstore"
)

// Store implements objstore.Store. As in S3, tags and versions depend on the content alone.
type Store struct {
	// Now gives the Modified time of objects. Replace it before the first use.
	Now func() time.Time

	mu      sync.RWMutex
	objects map[string]object
}

type object struct {
	data     []byte
	tag      string
	modified time.Time
}

// New returns an empty store.
func New() *Store { return &Store{Now: time.Now, objects: map[string]object{}} }

// URL implements objstore.Store.
func (s *Store) URL(key string) string { return "s3://memory/" + key }

// Draft implements objstore.Store.
func (s *Store) Draft(dir string) (*os.File, error) { return os.CreateTemp(dir, "draft-") }

// Sync implements objstore.Store.
func (s *Store) Sync(context.Context) error { return nil }

func (s *Store) find(ctx context.Context, key string) (object, error) {
	if err := errors.Join(ctx.Err(), objstore.CheckKeys(key)); err != nil {
		return object{}, err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	found, ok := s.objects[key]
	if !ok {
		return object{}, fmt.Errorf("cannot read %s: %w", s.URL(key), objstore.ErrNotFound)
	}
	return found, nil
}

// keep takes over data, provided that the key is at the expected version if one is given.
func (s *Store) keep(ctx context.Context, key string, data []byte, expected *objstore.Version) (string, error) {
	if err := errors.Join(ctx.Err(), objstore.CheckKeys(key)); err != nil {
		return "", err
	}
	next := object{data: data, tag: fmt.Sprintf("%016x", xxh3.Hash(data)), modified: s.Now()}
	s.mu.Lock()
	defer s.mu.Unlock()
	if current := s.objects[key].tag; expected != nil && current != string(*expected) && current != next.tag {
		return "", fmt.Errorf("cannot write %s: %w", s.URL(key), objstore.ErrConflict)
	}
	s.objects[key] = next
	return next.tag, nil
}

// Get implements objstore.Store.
func (s *Store) Get(ctx context.Context, key string) ([]byte, objstore.Version, error) {
	found, err := s.find(ctx, key)
	return bytes.Clone(found.data), objstore.Version(found.tag), err
}

// ReadAt implements objstore.Store.
func (s *Store) ReadAt(ctx context.Context, key string, p []byte, offset int64) error {
	found, err := s.find(ctx, key)
	if err != nil {
		return err
	}
	if n, _ := bytes.NewReader(found.data).ReadAt(p, offset); n < len(p) {
		return io.ErrUnexpectedEOF
	}
	return nil
}

// Put implements objstore.Store.
func (s *Store) Put(ctx context.Context, key string, body io.ReadSeeker) (string, error) {
	if _, err := body.Seek(0, io.SeekStart); err != nil {
		return "", err
	}
	var data bytes.Buffer
	if _, err := io.Copy(&data, body); err != nil {
		return "", err
	}
	return s.keep(ctx, key, data.Bytes(), nil)
}

// Swap implements objstore.Store.
func (s *Store) Swap(ctx context.Context, key string, data []byte, expected objstore.Version) (objstore.Version, error) {
	tag, err := s.keep(ctx, key, bytes.Clone(data), &expected)
	return objstore.Version(tag), err
}

// Copy implements objstore.Store.
func (s *Store) Copy(ctx context.Context, from, to string) error {
	found, err := s.find(ctx, from)
	if err == nil {
		_, err = s.keep(ctx, to, found.data, nil)
	}
	return err
}

// List implements objstore.Store.
func (s *Store) List(ctx context.Context, folder string) ([]objstore.Object, error) {
	if err := errors.Join(ctx.Err(), objstore.CheckFolder(folder)); err != nil {
		return nil, err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	var listed []objstore.Object
	for key, found := range s.objects {
		if strings.HasPrefix(key, folder) {
			listed = append(listed, objstore.Object{Key: key, Size: int64(len(found.data)), Modified: found.modified, Tag: found.tag})
		}
	}
	slices.SortFunc(listed, func(a, b objstore.Object) int { return strings.Compare(a.Key, b.Key) })
	return listed, nil
}

// Delete implements objstore.Store.
func (s *Store) Delete(ctx context.Context, keys ...string) error {
	if err := errors.Join(ctx.Err(), objstore.CheckKeys(keys...)); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range keys {
		delete(s.objects, key)
	}
	return nil
}
