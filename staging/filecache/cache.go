// Package filecache keeps bounded local copies of a remote lake's immutable files: whole files that this process
// wrote, and the blocks that it has read of others.
package filecache

import (
	"errors"
	"math"
	"os"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/lakefeed/lakefeed/internal/objstore"
)

const blockSize = 128 << 10

// blocks are those from first up to end.
type blocks struct{ first, end int64 }

func blocksOf(offset, size int64) blocks {
	return blocks{offset / blockSize, (offset + size + blockSize - 1) / blockSize}
}

// entry is a sparse copy of one file.
type entry struct {
	path string
	held *roaring.Bitmap
	size int64
}

// Cache reads a store's files. It is safe for concurrent use. Losing its files costs only reads.
type Cache struct {
	store objstore.Store
	dir   string
	limit int64

	prefetches singleflight.Group
	requests   *semaphore.Weighted

	mu      sync.Mutex
	entries *simplelru.LRU[string, *entry]
	size    int64
}

// New returns a cache of up to limit bytes in dir. With a limit of 0 it reads straight from the store.
func New(store objstore.Store, dir string, limit int64) *Cache {
	c := &Cache{store: store, dir: dir, limit: limit, requests: semaphore.NewWeighted(ParallelReads)}
	c.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ string, e *entry) { // the size is valid
		c.size -= e.size
		_ = os.Remove(e.path) // a leftover goes when the folder is next cleared
	})
	return c
}

// Adopt takes over a local file that has the content of key.
func (c *Cache) Adopt(key, path string, size int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := &entry{path: path, held: roaring.New()}
	c.entries.Remove(key)
	c.entries.Add(key, e)
	c.hold(e, 0, size)
}

// hold records bytes that an entry's file now has, and makes room for them. They are whole blocks, or end the file.
func (c *Cache) hold(e *entry, offset, size int64) {
	span := blocksOf(offset, size)
	for block := span.first; block < span.end; block++ {
		if e.held.CheckedAdd(uint32(block)) {
			added := min(blockSize, offset+size-block*blockSize)
			e.size, c.size = e.size+added, c.size+added
		}
	}
	for c.size > c.limit {
		c.entries.RemoveOldest()
	}
}

// Forget drops the copies of the files that gone reports.
func (c *Cache) Forget(gone func(key string) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range c.entries.Keys() {
		if gone(key) {
			c.entries.Remove(key)
		}
	}
}

// lookUp returns the path of a file's copy, if it has all of the blocks.
func (c *Cache) lookUp(key string, span blocks) (path string, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, ok := c.entries.Get(key)
	if !ok || int64(e.held.CardinalityInRange(uint64(span.first), uint64(span.end))) < span.end-span.first {
		return "", false
	}
	return e.path, true
}

func (c *Cache) has(key string, span blocks) bool {
	_, ok := c.lookUp(key, span)
	return ok
}

func (c *Cache) readLocal(key string, dst []byte, offset int64) bool {
	path, ok := c.lookUp(key, blocksOf(offset, int64(len(dst))))
	if !ok {
		return false
	}
	file, err := os.Open(path)
	if err == nil {
		_, err = file.ReadAt(dst, offset)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		c.Forget(func(other string) bool { return other == key })
	}
	return err == nil
}

// entryFor returns nil if no copy can be made.
func (c *Cache) entryFor(key string) *entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e, ok := c.entries.Get(key); ok {
		return e
	}
	file, err := os.CreateTemp(c.dir, "copy-")
	if err != nil {
		return nil
	}
	_ = file.Close() // nothing was written
	e := &entry{path: file.Name(), held: roaring.New()}
	c.entries.Add(key, e)
	return e
}

// keep stores blocks of a file, unless its copy is dropped meanwhile.
func (c *Cache) keep(key string, data []byte, offset int64) {
	e := c.entryFor(key)
	if e == nil {
		return
	}
	file, err := os.OpenFile(e.path, os.O_WRONLY, 0)
	if err == nil {
		_, err = file.WriteAt(data, offset)
		err = errors.Join(err, file.Close())
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch current, _ := c.entries.Peek(key); {
	case current != e:
	case err != nil:
		c.entries.Remove(key)
	default:
		c.hold(e, offset, int64(len(data)))
	}
}
