package spill

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

type record struct{ key, value string }

// randomRecords have keys that repeat and share long prefixes, and values that number them, a few of them huge.
func randomRecords(r *rand.Rand, n int) (all []record) {
	prefix := bytes.Repeat([]byte{0}, r.IntN(400))
	for i := range n {
		key := binary.BigEndian.AppendUint32(slices.Clone(prefix), uint32(r.IntN(n)))[:len(prefix)+2+r.IntN(3)]
		size := []int{0, 10, 200}[r.IntN(3)]
		if r.IntN(5000) == 0 {
			size = []int{blockSize, 2 * chunkSize}[r.IntN(2)]
		}
		all = append(all, record{string(key), fmt.Sprint(i, string(make([]byte, size)))})
	}
	return all
}

func drain(t *testing.T, it *Iterator) (all []record) {
	defer it.Close()
	for it.Next() {
		all = append(all, record{string(it.Key), string(it.Value)})
	}
	require.NoError(t, it.Err())
	return all
}

func TestASorterIsStableAndGivesAnyRange(t *testing.T) {
	for seed := range uint64(12) {
		r := rand.New(rand.NewPCG(seed, 2))
		dir, budget := t.TempDir(), NewBudget([]int64{16 << 10, 1 << 20, 1 << 30}[seed%3])
		sorter := NewSorter(dir, budget)
		writer, want := sorter.Writer(1), randomRecords(r, 15_000)
		for _, rec := range want {
			require.NoError(t, writer.Add([]byte(rec.key), []byte(rec.value)))
		}
		require.NoError(t, sorter.Finish(t.Context(), 2))
		require.LessOrEqual(t, overlap(sorter.runs), maxFanIn)

		slices.SortStableFunc(want, func(a, b record) int { return bytes.Compare([]byte(a.key), []byte(b.key)) })
		require.True(t, slices.Equal(want, drain(t, sorter.Range(nil, nil))), "seed %d", seed)
		for range 5 {
			from, to := want[r.IntN(len(want))].key, want[r.IntN(len(want))].key
			within := slices.DeleteFunc(slices.Clone(want), func(rec record) bool { return rec.key < from || rec.key >= to })
			require.True(t, slices.Equal(within, drain(t, sorter.Range([]byte(from), []byte(to)))), "seed %d", seed)
		}
		sorter.Close()
		require.Zero(t, budget.used.Load())
		left, _ := os.ReadDir(dir)
		require.Empty(t, left)
	}
}

func TestAResumedSorterHasTheRecordsBeforeEachNoteAndNoticesDamage(t *testing.T) {
	dir := t.TempDir()
	first, err := ResumeSorter(dir, NewBudget(64<<10))
	require.NoError(t, err)
	writer := first.Writer(1)
	for i := range 20_000 {
		require.NoError(t, writer.Add(binary.BigEndian.AppendUint32(nil, uint32(i)), []byte("value")))
		if i%1000 == 999 {
			writer.Note("a thousand")
		}
	}
	first.Close()

	second, err := ResumeSorter(dir, NewBudget(64<<10))
	require.NoError(t, err)
	require.NoError(t, second.Finish(t.Context(), 1))
	notes := len(second.Summary().Notes)
	require.Greater(t, notes, 10)
	require.GreaterOrEqual(t, len(drain(t, second.Range(nil, nil))), 1000*notes)

	runs, _ := filepath.Glob(filepath.Join(dir, "run-*"))
	data, err := os.ReadFile(runs[0])
	require.NoError(t, err)
	data[len(data)/2] ^= 1
	require.NoError(t, os.WriteFile(runs[0], data, 0o600))
	it := second.Range(nil, nil)
	defer it.Close()
	for it.Next() {
		require.Equal(t, "value", string(it.Value))
	}
	require.ErrorIs(t, it.Err(), ErrCorrupt)
}

func TestALogKeepsItsOrderAcrossMemoryAndDisk(t *testing.T) {
	budget := NewBudget(100 << 10)
	log, want := NewLog(t.TempDir(), budget), randomRecords(rand.New(rand.NewPCG(1, 3)), 20_000)
	for _, rec := range want {
		require.NoError(t, log.Append([]byte(rec.key), []byte(rec.value)))
	}
	require.Less(t, budget.used.Load(), int64(1<<20))
	require.NoError(t, log.Each(func(got []byte) error {
		require.True(t, want[0].key+want[0].value == string(got))
		want = want[1:]
		return nil
	}))
	require.Empty(t, want)
	log.Close()
	require.Zero(t, budget.used.Load())
}
