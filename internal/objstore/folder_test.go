package objstore_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/internal/objstore/storetest"
	"github.com/lakefeed/lakefeed/internal/problem"
)

func openFolder(tb testing.TB, path string) *objstore.Folder {
	tb.Helper()
	store, err := objstore.NewFolder(path)
	require.NoError(tb, err)
	return store
}

func assertEmptyFolder(t *testing.T, path string) {
	t.Helper()
	entries, err := os.ReadDir(path)
	require.NoError(t, err)
	assert.Empty(t, entries)
}

func TestFolderContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) objstore.Store { return openFolder(t, filepath.Join(t.TempDir(), "new", "lake")) })
}

func TestFolderLeavesNothingBehind(t *testing.T) {
	parent := t.TempDir()
	store := openFolder(t, filepath.Join(parent, "new", "lake"))
	assert.Empty(t, storetest.Keys(t, store, ""))
	assertEmptyFolder(t, parent)
	objstore.Preflight(t.Context(), store, "_control/")
	assertEmptyFolder(t, parent)
}

func TestFolderCopyIsALinkWithTheSameTag(t *testing.T) {
	store := openFolder(t, t.TempDir())
	tag, err := store.Put(t.Context(), "data/a", strings.NewReader("rows"))
	require.NoError(t, err)
	require.NoError(t, store.Copy(t.Context(), "data/a", "current/a"))
	copies, err := store.List(t.Context(), "current/")
	require.NoError(t, err)
	assert.Equal(t, tag, copies[0].Tag)
}

// hookedBody calls its hook while a Put is under way.
type hookedBody struct{ hook func() error }

func (hookedBody) Seek(int64, int) (int64, error) { return 0, nil }
func (b hookedBody) Read([]byte) (int, error)     { return 0, b.hook() }

func TestFolderSweepsOnlyAbandonedDrafts(t *testing.T) {
	root := t.TempDir()
	abandoned := filepath.Join(root, ".lakefeed-scratch", "abandoned")
	require.NoError(t, os.Mkdir(filepath.Dir(abandoned), 0o777))
	require.NoError(t, os.WriteFile(abandoned, []byte("rows"), 0o666))

	attempts := 0
	_, err := openFolder(t, root).Put(t.Context(), "key", hookedBody{func() error {
		attempts++
		other := openFolder(t, root)
		assert.Empty(t, storetest.Keys(t, other, ""))
		assert.NoError(t, other.Delete(t.Context(), "none"))
		return io.EOF
	}})
	require.NoError(t, err)
	assert.Equal(t, 1, attempts)
	assert.NoFileExists(t, abandoned)
}

func TestFolderErrors(t *testing.T) {
	root := t.TempDir()
	store := openFolder(t, root)
	for errno, want := range map[syscall.Errno]string{syscall.ENOSPC: "is full", syscall.EACCES: "Try: let user", syscall.EROFS: "Try: let user"} {
		_, err := store.Put(t.Context(), "key", hookedBody{func() error { return errno }})
		assert.ErrorContains(t, err, want)
		assert.Equal(t, errno != syscall.ENOSPC, problem.Is(err))
		assertEmptyFolder(t, filepath.Join(root, ".lakefeed-scratch"))
	}
	require.NoError(t, os.WriteFile(filepath.Join(root, "file"), nil, 0o666))
	_, err := objstore.NewFolder(filepath.Join(root, "file", "lake"))
	assert.True(t, problem.IsUsage(err), err)
	_, err = store.Put(t.Context(), "file/key", strings.NewReader("x"))
	assert.ErrorContains(t, err, "in its place")
}

func TestFolderWritesSurviveThePruningOfTheirFolder(t *testing.T) {
	root := t.TempDir()
	// All open before any writes: a store neither makes nor removes a folder that it found there.
	var stores []objstore.Store
	for range 4 {
		stores = append(stores, openFolder(t, filepath.Join(root, "lake")))
	}
	var group errgroup.Group
	for writer, store := range stores {
		key := fmt.Sprint("a/b/", writer)
		group.Go(func() (err error) {
			for i := 0; i < 100 && err == nil; i++ {
				if _, err = store.Put(t.Context(), key, strings.NewReader("x")); err == nil {
					err = store.Copy(t.Context(), key, "c/"+key)
				}
				if err == nil {
					err = store.Delete(t.Context(), key, "c/"+key)
				}
			}
			return err
		})
	}
	require.NoError(t, group.Wait())
	assertEmptyFolder(t, root)
}

func TestFolderSwapAcrossProcesses(t *testing.T) {
	const processes, lines, rootVariable = 3, 40, "LAKEFEED_TEST_SWAP_ROOT"
	if root := os.Getenv(rootVariable); root != "" {
		require.NoError(t, storetest.AppendLines(t.Context(), openFolder(t, root), "log", strconv.Itoa(os.Getpid()), lines))
		return
	}
	root := t.TempDir()
	var group errgroup.Group
	for range processes {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), rootVariable+"="+root)
		group.Go(child.Run)
	}
	require.NoError(t, group.Wait())
	log, _, err := openFolder(t, root).Get(t.Context(), "log")
	require.NoError(t, err)
	assert.Equal(t, processes*lines, strings.Count(string(log), "\n"))
}

// BenchmarkFolderSmallTable writes the objects of one small table per iteration.
func BenchmarkFolderSmallTable(b *testing.B) {
	store, body := openFolder(b, b.TempDir()), strings.Repeat("x", 2000)
	var group errgroup.Group
	group.SetLimit(16)
	for i := range b.N {
		table := fmt.Sprint("table", i)
		group.Go(func() error {
			for _, key := range []string{"/data/a", "/metadata/a", "/metadata/b", "/metadata/c", "/metadata/d", "/current/_SUCCESS"} {
				if _, err := store.Put(b.Context(), table+key, strings.NewReader(body)); err != nil {
					return err
				}
			}
			if err := store.Copy(b.Context(), table+"/data/a", table+"/base/a"); err != nil {
				return err
			}
			return store.Copy(b.Context(), table+"/data/a", table+"/current/a")
		})
	}
	require.NoError(b, group.Wait())
	b.StopTimer()
}
