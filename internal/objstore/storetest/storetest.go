// Package storetest is the contract that every objstore.Store has to meet.
package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/internal/problem"
)

// Run checks the contract. Each call of open must give an empty store.
func Run(t *testing.T, open func(t *testing.T) objstore.Store) {
	for name, check := range map[string]func(*testing.T, objstore.Store){
		"missing keys":     missingKeys,
		"put and get":      putAndGet,
		"put from a file":  putFromFile,
		"put from a draft": putFromDraft,
		"ranges":           ranges,
		"swap":             swap,
		"racing swaps":     racingSwaps,
		"copy":             copies,
		"list":             list,
		"more than a page": manyKeys,
		"odd keys":         oddKeys,
		"escaping keys":    escapingKeys,
		"cancelled":        cancelled,
		"preflight":        preflight,
	} {
		t.Run(name, func(t *testing.T) { check(t, open(t)) })
	}
}

func put(t *testing.T, store objstore.Store, key, content string) (tag string) {
	t.Helper()
	tag, err := store.Put(t.Context(), key, strings.NewReader(content))
	require.NoError(t, err)
	return tag
}

func get(t *testing.T, store objstore.Store, key string) string {
	t.Helper()
	data, _, err := store.Get(t.Context(), key)
	require.NoError(t, err)
	return string(data)
}

// Keys lists the keys below a folder.
func Keys(t *testing.T, store objstore.Store, folder string) (keys []string) {
	t.Helper()
	objects, err := store.List(t.Context(), folder)
	require.NoError(t, err)
	for _, object := range objects {
		keys = append(keys, object.Key)
	}
	return keys
}

func missingKeys(t *testing.T, store objstore.Store) {
	assert.Empty(t, Keys(t, store, ""))
	put(t, store, "a/b", "x")
	for _, key := range []string{"none", "a", "a/b/c"} {
		_, _, err := store.Get(t.Context(), key)
		assert.ErrorIs(t, err, objstore.ErrNotFound, key)
		assert.ErrorIs(t, store.ReadAt(t.Context(), key, make([]byte, 1), 0), objstore.ErrNotFound, key)
	}
	assert.ErrorIs(t, store.Copy(t.Context(), "none", "c/d"), objstore.ErrNotFound)
	assert.NoError(t, store.Delete(t.Context(), "none", "no/folder"))
	assert.NoError(t, store.Delete(t.Context()))
	assert.Empty(t, Keys(t, store, "z/"))
	assert.Equal(t, []string{"a/b"}, Keys(t, store, ""))
}

func putAndGet(t *testing.T, store objstore.Store) {
	var previous string
	for _, content := range []string{"one", "two", "", strings.Repeat("large", 1<<19)} {
		tag := put(t, store, "t/key", content)
		assert.NotEqual(t, previous, tag)
		assert.True(t, content == get(t, store, "t/key"))
		objects, err := store.List(t.Context(), "t/")
		require.NoError(t, err)
		require.Len(t, objects, 1)
		assert.Equal(t, tag, objects[0].Tag)
		assert.EqualValues(t, len(content), objects[0].Size)
		assert.False(t, objects[0].Modified.IsZero())
		previous = tag
	}
}

func putFromFile(t *testing.T, store objstore.Store) {
	file, err := os.Create(filepath.Join(t.TempDir(), "body"))
	require.NoError(t, err)
	_, err = file.WriteString("written, and not rewound")
	require.NoError(t, err)
	_, err = store.Put(t.Context(), "key", file)
	require.NoError(t, err)
	_, err = file.WriteAt([]byte("changed"), 0)
	require.NoError(t, err, "the file stays the caller's")
	require.NoError(t, file.Close())
	assert.Equal(t, "written, and not rewound", get(t, store, "key"))
}

// A draft may be put again, since a request that seems to fail may have landed.
func putFromDraft(t *testing.T, store objstore.Store) {
	draft, err := store.Draft(t.TempDir())
	require.NoError(t, err)
	_, err = draft.WriteString("drafted")
	require.NoError(t, err)
	require.Empty(t, Keys(t, store, ""))
	for _, key := range []string{"a/first", "a/first", "b/second"} {
		_, err = store.Put(t.Context(), key, draft)
		require.NoError(t, err)
	}
	require.NoError(t, errors.Join(draft.Close(), os.RemoveAll(draft.Name())))
	require.Equal(t, "drafted", get(t, store, "a/first"))
	require.Equal(t, "drafted", get(t, store, "b/second"))
}

func ranges(t *testing.T, store objstore.Store) {
	const content = "0123456789"
	put(t, store, "key", content)
	for _, r := range []struct{ from, to int }{{0, 10}, {0, 1}, {3, 7}, {9, 10}, {4, 4}, {0, 11}, {9, 11}, {10, 11}, {50, 60}} {
		p := make([]byte, r.to-r.from)
		err := store.ReadAt(t.Context(), "key", p, int64(r.from))
		if r.to > len(content) {
			assert.ErrorIs(t, err, io.ErrUnexpectedEOF, r)
		} else if assert.NoError(t, err, r) {
			assert.Equal(t, content[r.from:r.to], string(p))
		}
	}
}

func swap(t *testing.T, store objstore.Store) {
	ctx := t.Context()
	first, err := store.Swap(ctx, "key", []byte("first"), objstore.Absent)
	require.NoError(t, err)
	second, err := store.Swap(ctx, "key", []byte("second"), first)
	require.NoError(t, err)
	for _, stale := range []objstore.Version{objstore.Absent, first} {
		_, err = store.Swap(ctx, "key", []byte("rival"), stale)
		assert.ErrorIs(t, err, objstore.ErrConflict)
		again, err := store.Swap(ctx, "key", []byte("second"), stale)
		assert.NoError(t, err, "the retry of a write that landed")
		assert.Equal(t, second, again)
	}
	data, version, err := store.Get(ctx, "key")
	require.NoError(t, err)
	assert.Equal(t, "second", string(data))
	assert.Equal(t, second, version)

	require.NoError(t, store.Delete(ctx, "key"))
	_, err = store.Swap(ctx, "key", []byte("revived"), second)
	assert.ErrorIs(t, err, objstore.ErrConflict)
	assert.Empty(t, Keys(t, store, ""))
}

// AppendLines adds lines to an object by Get and Swap. Lines that are lost show a Swap that was not atomic.
func AppendLines(ctx context.Context, store objstore.Store, key, writer string, count int) error {
	for done := 0; done < count; {
		data, version, err := store.Get(ctx, key)
		if err != nil && !errors.Is(err, objstore.ErrNotFound) {
			return err
		}
		if _, err = store.Swap(ctx, key, fmt.Appendln(data, writer, done), version); err == nil {
			done++
		} else if !errors.Is(err, objstore.ErrConflict) {
			return err
		}
	}
	return nil
}

func racingSwaps(t *testing.T, store objstore.Store) {
	const writers, lines = 4, 10
	var group errgroup.Group
	for writer := range writers {
		group.Go(func() error { return AppendLines(t.Context(), store, "log", strconv.Itoa(writer), lines) })
	}
	require.NoError(t, group.Wait())
	assert.Equal(t, writers*lines, strings.Count(get(t, store, "log"), "\n"))
}

func copies(t *testing.T, store objstore.Store) {
	put(t, store, "data/a", "first")
	put(t, store, "data/b", "second")
	for _, from := range []string{"data/a", "data/b", "data/b"} {
		require.NoError(t, store.Copy(t.Context(), from, "current/part"))
		assert.Equal(t, get(t, store, from), get(t, store, "current/part"))
	}
	put(t, store, "data/b", "overwritten")
	require.NoError(t, store.Delete(t.Context(), "data/a", "data/b"))
	assert.Equal(t, "second", get(t, store, "current/part"))
	assert.Equal(t, []string{"current/part"}, Keys(t, store, ""))
}

func list(t *testing.T, store objstore.Store) {
	sorted := []string{"t-1/x", "t.json", "t/.hidden", "t/_SUCCESS", "t/a.b", "t/a/b", "t/a0", "t2/x"}
	for _, key := range slices.Backward(sorted) {
		put(t, store, key, key)
	}
	assert.Equal(t, sorted, Keys(t, store, ""))
	assert.Equal(t, sorted[2:7], Keys(t, store, "t/"))
	assert.Equal(t, sorted[:1], Keys(t, store, "t-1/"))
	_, err := store.List(t.Context(), "t")
	assert.ErrorContains(t, err, "slash")
}

func manyKeys(t *testing.T, store objstore.Store) {
	var keys []string
	var group errgroup.Group
	group.SetLimit(16)
	for i := range 1010 {
		key := fmt.Sprintf("many/%04d", i)
		keys = append(keys, key)
		group.Go(func() error {
			_, err := store.Put(t.Context(), key, strings.NewReader(key))
			return err
		})
	}
	require.NoError(t, group.Wait())
	put(t, store, "other", "x")
	assert.Equal(t, keys, Keys(t, store, "many/"))
	require.NoError(t, store.Delete(t.Context(), keys...))
	assert.Equal(t, []string{"other"}, Keys(t, store, ""))
}

func oddKeys(t *testing.T, store objstore.Store) {
	for _, key := range []string{"a b+c", "größe/日本", "100%25?x=1#y", "<&>'\"", "a..b"} {
		put(t, store, key, key)
		require.NoError(t, store.Copy(t.Context(), key, key+".copy"))
		assert.Equal(t, key, get(t, store, key+".copy"))
		assert.Equal(t, []string{key, key + ".copy"}, Keys(t, store, ""))
		assert.Equal(t, store.URL("")+key, store.URL(key))
		require.NoError(t, store.Delete(t.Context(), key, key+".copy"))
	}
}

func escapingKeys(t *testing.T, store objstore.Store) {
	ctx := t.Context()
	put(t, store, "inside", "x")
	for _, key := range []string{"", ".", "..", "../sibling", "a/../../sibling", "/rooted", "a//b", "a/"} {
		_, _, getErr := store.Get(ctx, key)
		_, putErr := store.Put(ctx, key, bytes.NewReader(nil))
		_, swapErr := store.Swap(ctx, key, nil, objstore.Absent)
		_, listErr := store.List(ctx, key+"/")
		for _, err := range []error{
			getErr, putErr, swapErr, listErr, store.ReadAt(ctx, key, make([]byte, 1), 0),
			store.Copy(ctx, "inside", key), store.Copy(ctx, key, "inside"), store.Delete(ctx, "inside", key),
		} {
			assert.True(t, problem.Is(err), "%q gave %v", key, err)
		}
	}
	assert.Equal(t, []string{"inside"}, Keys(t, store, ""))
}

func cancelled(t *testing.T, store objstore.Store) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := store.Put(ctx, "key", strings.NewReader("x"))
	assert.ErrorIs(t, err, context.Canceled)
	assert.False(t, problem.Is(err))
	assert.Empty(t, Keys(t, store, ""))
}

func preflight(t *testing.T, store objstore.Store) {
	checks := objstore.Preflight(t.Context(), store, "_control/")
	assert.Len(t, checks, 6)
	for _, check := range checks {
		assert.Equal(t, problem.Pass, check.Verdict, check)
	}
	assert.Empty(t, Keys(t, store, ""))
}
