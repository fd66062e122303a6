package filecache

import (
	"bytes"
	"context"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/internal/objstore/memstore"
	"github.com/lakefeed/lakefeed/manifest"
)

const fileSize = 4*extentBlocks*blockSize + 7

// fixture is a cache of a store whose files "a" and "b" have the same content.
type fixture struct {
	*Cache
	t       *testing.T
	content []byte
	fetches atomic.Int64
}

func newFixture(t *testing.T, limit int64) *fixture {
	f := &fixture{t: t, content: make([]byte, fileSize)}
	store := objstore.Intercept(memstore.New(), func(_ context.Context, op objstore.Op, _ string, call func() error) error {
		if op == objstore.OpReadAt {
			f.fetches.Add(1)
		}
		return call()
	})
	_, _ = rand.NewChaCha8([32]byte{}).Read(f.content)
	for _, key := range []string{"a", "b"} {
		_, err := store.Put(t.Context(), key, bytes.NewReader(f.content))
		require.NoError(t, err)
	}
	f.Cache = New(store, t.TempDir(), limit)
	return f
}

func (f *fixture) read(key string, offset, size int) {
	got := make([]byte, min(size, fileSize-offset))
	_, err := f.Reader(f.t.Context(), key, fileSize).ReadAt(got, int64(offset))
	assert.NoError(f.t, err)
	assert.True(f.t, bytes.Equal(f.content[offset:][:len(got)], got), "%d bytes at %d", size, offset)
}

func (f *fixture) copies() int {
	entries, err := os.ReadDir(f.dir)
	require.NoError(f.t, err)
	return len(entries)
}

func TestScatteredReadsFetchOnlyTheirBlocks(t *testing.T) {
	f := newFixture(t, 1<<30)
	f.read("a", blockSize-5, 10)
	f.read("a", 100, 1000)
	f.read("a", 9*blockSize+1, 1000)
	require.EqualValues(t, 2, f.fetches.Load())
	require.EqualValues(t, 3*blockSize, f.size)
}

func TestReadingOnFetchesAhead(t *testing.T) {
	f := newFixture(t, 1<<30)
	for offset := 0; offset < fileSize; offset += 10_000 {
		f.read("a", offset, 10_000)
	}
	require.LessOrEqual(t, f.fetches.Load(), int64(6))
}

func TestAPrefetchedFileIsFetchedOnce(t *testing.T) {
	f := newFixture(t, 1<<30)
	var readers sync.WaitGroup
	for range 4 {
		readers.Go(func() {
			f.Prefetch(t.Context(), "a", fileSize)
			f.read("a", 0, fileSize)
		})
	}
	readers.Wait()
	require.EqualValues(t, 5, f.fetches.Load())
	f.Forget(func(string) bool { return true })
	require.Zero(t, f.copies())
}

func TestRandomReadsAreRightAndStayWithinTheLimit(t *testing.T) {
	for _, limit := range []int64{0, 3 * blockSize, fileSize + blockSize} {
		f := newFixture(t, limit)
		var readers sync.WaitGroup
		for seed := range uint64(4) {
			readers.Go(func() {
				r := rand.New(rand.NewPCG(seed, 2))
				for range 200 {
					f.read([]string{"a", "b"}[r.IntN(2)], r.IntN(fileSize), 1+r.IntN(5*blockSize))
				}
			})
		}
		readers.Wait()
		require.LessOrEqual(t, f.size, limit)
		require.Equal(t, f.entries.Len(), f.copies())
	}
}

func TestALostCopyCostsAReadAndALostFileIsDamage(t *testing.T) {
	f := newFixture(t, 1<<30)
	f.read("a", 0, 10)
	require.NoError(t, os.RemoveAll(f.dir))
	f.read("a", 0, 10)

	require.NoError(t, f.store.Delete(t.Context(), "a"))
	_, err := f.Reader(t.Context(), "a", fileSize).ReadAt(make([]byte, 1), 0)
	require.ErrorIs(t, err, manifest.ErrDamaged)
}
