package manifest_test

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/manifest"
)

// Garbage collection deletes only objects that have a stamp.
func TestOnlyTheLakesOwnNamesHaveAStamp(t *testing.T) {
	hash := manifest.Hash([]byte("abc"))
	assert.Equal(t, "ba7816bf8f01cfea414140de5dae2223", hash)
	for _, stamp := range []manifest.Stamp{{}, {Epoch: 3, Commit: 7}, {Epoch: 1 << 40, Commit: 1 << 50}} {
		got, ours := manifest.StampOf(stamp.Key("s.t-1/data", hash, ".deletes.parquet"))
		assert.True(t, ours)
		assert.Equal(t, stamp, got)
	}
	for _, name := range []string{
		"notes.txt", "base_000000.parquet", "part-" + hash + "-current.parquet", "00000-1-" + hash + ".parquet",
		"0000000007-3-abc.parquet", "0000000007-x-" + hash + ".parquet", "backup0007-3-" + hash + ".parquet",
	} {
		_, ours := manifest.StampOf("s.t/data/" + name)
		assert.False(t, ours, name)
	}
}

func TestAFileListReadsBackOrIsDamaged(t *testing.T) {
	ctx, store := t.Context(), newStore(t)
	// An empty bound is the empty string, and a nil one is unknown.
	file := manifest.File{Key: "f", Rows: 1, Columns: []manifest.ColumnStats{{ID: 1, Lower: []byte{}}}, Groups: []manifest.Group{{FirstKey: []byte{0, 0xff}}}}
	list := &manifest.FileList{Data: []manifest.File{file}}
	for _, want := range []*manifest.FileList{{}, list} {
		require.NoError(t, want.Save(ctx, store, "s.t", manifest.Stamp{Commit: 1}))
		got, err := manifest.LoadFileList(ctx, store, want.Key)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}

	data, _, err := store.Get(ctx, list.Key)
	require.NoError(t, err)
	flipped := bytes.Clone(data)
	flipped[len(data)/2] ^= 1
	for _, damaged := range [][]byte{nil, data[:len(data)-1], flipped} {
		_, err := store.Put(ctx, list.Key, bytes.NewReader(damaged))
		require.NoError(t, err)
		_, err = manifest.LoadFileList(ctx, store, list.Key)
		assert.ErrorIs(t, err, manifest.ErrDamaged)
	}
	_, err = manifest.LoadFileList(ctx, store, "s.t/metadata/missing")
	assert.ErrorIs(t, err, manifest.ErrDamaged)
}

func TestEveryTableGetsASafeFolderOfItsOwn(t *testing.T) {
	taken, seen := map[string]bool{manifest.Key: true}, map[string]bool{}
	isTaken := func(path string) bool { return taken[path] }
	assert.Equal(t, "public.Orders", manifest.TablePath("public.Orders", isTaken))

	pieces := []string{"a", "A", "_", ".", "..", "/", `\`, " ", "*", "%", "-", "é", "\x00", manifest.Key, strings.Repeat("x", 100)}
	random := rand.New(rand.NewPCG(1, 0))
	for range 3000 {
		piece := func() string { return pieces[random.IntN(len(pieces))] }
		name := piece() + piece() + "." + piece()
		if seen[name] {
			continue
		}
		path := manifest.TablePath(name, isTaken)
		require.Regexp(t, `^[A-Za-z0-9-][\w.-]{0,128}$`, path, "%q", name)
		require.False(t, taken[strings.ToLower(path)], "%q", name)
		taken[strings.ToLower(path)], seen[name] = true, true
	}
	assert.NotEqual(t, "Manifest.json", manifest.TablePath("Manifest.json", func(string) bool { return false }))
}
