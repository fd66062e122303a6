package filecache

import (
	"bytes"
	"context"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/internal/objstore/memstore"
	"github.com/lakefeed/lakefeed/manifest"
)

func TestTheCacheFetchesOnlyWhatIsReadAndStaysWithinItsLimit(t *testing.T) {
	fetches := 0
	store := objstore.Intercept(memstore.New(), func(_ context.Context, op objstore.Op, _ string, call func() error) error {
		if op == objstore.OpReadAt {
			fetches++
		}
		return call()
	})
	content := make([]byte, 20*blockSize+7)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	_, err := store.Put(t.Context(), "file", bytes.NewReader(content))
	require.NoError(t, err)
	dir := t.TempDir()
	cache := New(store, dir, 3*blockSize)
	read := func(offset, size int) {
		got := make([]byte, size)
		_, err := cache.Reader(t.Context(), "file", int64(len(content))).ReadAt(got, int64(offset))
		require.NoError(t, err)
		require.Equal(t, content[offset:offset+size], got)
	}
	cached := func() int {
		entries, err := os.ReadDir(dir)
		require.NoError(t, err)
		return len(entries)
	}

	read(blockSize-5, 10)
	read(100, 1000)
	require.Equal(t, 2, fetches)
	for offset := 7; offset < len(content); offset += blockSize {
		read(offset, blockSize)
	}
	require.Equal(t, 3, cached())
	cache.Forget(func(string) bool { return true })
	require.Zero(t, cached())

	require.NoError(t, store.Delete(t.Context(), "file"))
	_, err = cache.Reader(t.Context(), "file", int64(len(content))).ReadAt(make([]byte, 1), 0)
	require.ErrorIs(t, err, manifest.ErrDamaged)
}
