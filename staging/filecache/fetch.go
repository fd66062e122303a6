package filecache

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/manifest"
)

const (
	// An extent takes about as long to transfer as a request takes to begin.
	extentBlocks = 16
	// ParallelReads is how many reads of a remote store are worth having under way.
	ParallelReads = 16
	// Larger reads are whole row groups on their way into a new file, and are not kept.
	maxKeptRead = 4 * blockSize
)

// Reader reads a file of a known size. A file that is missing or too short gives manifest.ErrDamaged.
func (c *Cache) Reader(ctx context.Context, key string, size int64) io.ReaderAt {
	r := &reader{ctx: ctx, cache: c, key: key, size: size}
	if size > blockSize {
		return io.NewSectionReader(r, 0, size)
	}
	return &smallReader{file: r}
}

// smallReader reads a file whole when any of it is wanted, so that its footer and its rows cost one request.
type smallReader struct {
	file  *reader
	whole atomic.Pointer[bytes.Reader]
}

func (r *smallReader) ReadAt(p []byte, offset int64) (int, error) {
	if r.whole.Load() == nil {
		data := make([]byte, r.file.size)
		if _, err := r.file.ReadAt(data, 0); err != nil {
			return 0, err
		}
		r.whole.Store(bytes.NewReader(data))
	}
	return r.whole.Load().ReadAt(p, offset)
}

// Prefetch copies a file that is about to be read whole, with many requests at once. What it fails to fetch is left
// to those reads.
func (c *Cache) Prefetch(ctx context.Context, key string, size int64) {
	whole := blocksOf(0, size)
	if !c.Fits(size) || c.has(key, whole) {
		return
	}
	r := &reader{ctx: ctx, cache: c, key: key, size: size}
	if whole.end == 1 {
		_, _ = r.fetchBlocks(whole)
		return
	}
	var requests sync.WaitGroup
	defer requests.Wait()
	for first := int64(0); first < whole.end; first += extentBlocks {
		if c.requests.Acquire(ctx, 1) != nil {
			return
		}
		requests.Go(func() {
			defer c.requests.Release(1)
			_, _, _ = c.prefetches.Do(fmt.Sprint(first, " ", key), func() (any, error) {
				if extent := (blocks{first, min(first+extentBlocks, whole.end)}); !c.has(key, extent) {
					_, _ = r.fetchBlocks(extent)
				}
				return nil, nil
			})
		})
	}
}

// Fits reports whether files of so many bytes would stay cached while others are made from them.
func (c *Cache) Fits(bytes int64) bool { return 4*bytes < c.limit }

type reader struct {
	ctx   context.Context
	cache *Cache
	key   string
	size  int64
}

func (r *reader) ReadAt(p []byte, offset int64) (int, error) {
	c := r.cache
	if len(p) == 0 || c.readLocal(r.key, p, offset) {
		return len(p), nil
	}
	if c.limit == 0 || len(p) > maxKeptRead {
		return r.fetch(p, offset)
	}
	span := blocksOf(offset, int64(len(p)))
	// A read that goes on from a cached block is likely to be followed by more.
	if before := (offset - 1) / blockSize; offset > 0 && c.Fits(extentBlocks*blockSize) && c.has(r.key, blocks{before, before + 1}) {
		span.end = span.first + extentBlocks
	}
	data, err := r.fetchBlocks(span)
	if err != nil {
		return 0, err
	}
	return copy(p, data[offset-span.first*blockSize:]), nil
}

func (r *reader) fetchBlocks(span blocks) ([]byte, error) {
	offset := span.first * blockSize
	data := make([]byte, min(span.end*blockSize, r.size)-offset)
	if _, err := r.fetch(data, offset); err != nil {
		return nil, err
	}
	r.cache.keep(r.key, data, offset)
	return data, nil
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
