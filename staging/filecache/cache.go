// Package filecache keeps bounded local copies of a remote lake's immutable files: whole files that this process
// wrote, and blocks of those that it reads.
package filecache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/manifest"
)

const (
	blockSize = 128 << 10
	// Larger reads are whole row groups on their way into a new file, and are not kept.
	maxCachedRead = 4 * blockSize
	wholeFile     = -1
)

type piece struct {
	key   string
	block int64
}

type entry struct {
	path string
	size int64
}

// Cache reads a store's files. It is safe for concurrent use. Losing its files costs only reads.
type Cache struct {
	store objstore.Store
	dir   string
	limit int64

	mu      sync.Mutex
	entries *simplelru.LRU[piece, entry]
	size    int64
}

// New returns a cache of up to limit bytes in dir. With a limit of 0 it reads straight from the store.
func New(store objstore.Store, dir string, limit int64) *Cache {
	c := &Cache{store: store, dir: dir, limit: limit}
	c.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ piece, e entry) { // the size is valid
		c.size -= e.size
		_ = os.Remove(e.path) // a leftover goes when the folder is next cleared
	})
	return c
}

// Adopt takes over a local file that has the content of key.
func (c *Cache) Adopt(key, path string, size int64) { c.add(piece{key, wholeFile}, entry{path, size}) }

func (c *Cache) add(p piece, e entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(p)
	c.entries.Add(p, e)
	c.size += e.size
	for c.size > c.limit {
		c.entries.RemoveOldest()
	}
}

// Forget drops the copies of the files that gone reports.
func (c *Cache) Forget(gone func(key string) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.entries.Keys() {
		if gone(p.key) {
			c.entries.Remove(p)
		}
	}
}

func (c *Cache) readLocal(p piece, dst []byte, offset int64) bool {
	c.mu.Lock()
	e, ok := c.entries.Get(p)
	c.mu.Unlock()
	if !ok {
		return false
	}
	file, err := os.Open(e.path)
	if err != nil {
		return false
	}
	_, err = file.ReadAt(dst, offset)
	return errors.Join(err, file.Close()) == nil
}

func (c *Cache) keepBlock(p piece, data []byte) {
	file, err := os.CreateTemp(c.dir, "block-")
	if err != nil {
		return
	}
	_, err = file.Write(data)
	if errors.Join(err, file.Close()) != nil {
		_ = os.Remove(file.Name())
		return
	}
	c.add(p, entry{file.Name(), int64(len(data))})
}

// Reader reads a file of a known size. A file that is missing or too short gives manifest.ErrDamaged.
func (c *Cache) Reader(ctx context.Context, key string, size int64) io.ReaderAt {
	return io.NewSectionReader(&reader{ctx: ctx, cache: c, key: key, size: size}, 0, size)
}

type reader struct {
	ctx   context.Context
	cache *Cache
	key   string
	size  int64
}

func (r *reader) ReadAt(p []byte, offset int64) (int, error) {
	c := r.cache
	if len(p) == 0 || c.readLocal(piece{r.key, wholeFile}, p, offset) {
		return len(p), nil
	}
	if c.limit == 0 || len(p) > maxCachedRead {
		return r.fetch(p, offset)
	}
	for rest := p; len(rest) > 0; {
		block, within := offset/blockSize, offset%blockSize
		n := min(int64(len(rest)), blockSize-within)
		if !c.readLocal(piece{r.key, block}, rest[:n], within) {
			data := make([]byte, min(blockSize, r.size-block*blockSize))
			if _, err := r.fetch(data, block*blockSize); err != nil {
				return 0, err
			}
			copy(rest, data[within:])
			c.keepBlock(piece{r.key, block}, data)
		}
		rest, offset = rest[n:], offset+n
	}
	return len(p), nil
}

func (r *reader) fetch(p []byte, offset int64) (int, error) {
	err := r.cache.store.ReadAt(r.ctx, r.key, p, offset)
	if errors.Is(err, objstore.ErrNotFound) || errors.Is(err, io.ErrUnexpectedEOF) {
		return 0, fmt.Errorf("%w: %s", manifest.ErrDamaged, r.key)
	}
	if err != nil {
		return 0, err
	}
	return len(p), nil
}
