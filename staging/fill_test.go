package staging_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/internal/objstore/memstore"
	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/staging"
	"github.com/lakefeed/lakefeed/staging/spill"
)

var numbered = schemaOf([]int{0}, "bigint", "string")

func numberedRows(count int) []rows.Row {
	all := make([]rows.Row, count)
	for i := range all {
		all[i] = rows.AppendValue(rows.Append64(nil, uint64(i)), fmt.Sprint("row ", i*i))
	}
	return all
}

func shuffle(r *rand.Rand, some []rows.Row) {
	r.Shuffle(len(some), func(i, j int) { some[i], some[j] = some[j], some[i] })
}

// disorders put rows that are in key order into an order that a source may store them in.
var disorders = map[string]func(r *rand.Rand, all []rows.Row){
	"none":     func(*rand.Rand, []rows.Row) {},
	"shuffled": shuffle,
	"reversed": func(_ *rand.Rand, all []rows.Row) { slices.Reverse(all) },
	"strays": func(r *rand.Rand, all []rows.Row) {
		for i := 0; i+20 < len(all); i += 1 + r.IntN(40) {
			all[i], all[i+20] = all[i+20], all[i]
		}
	},
	"one swap": func(r *rand.Rand, all []rows.Row) {
		i, j := r.IntN(len(all)), r.IntN(len(all))
		all[i], all[j] = all[j], all[i]
	},
	"one moved": func(r *rand.Rand, all []rows.Row) {
		to := r.IntN(len(all))
		from := r.IntN(to + 1)
		moved := all[from]
		copy(all[from:], all[from+1:to+1])
		all[to] = moved
	},
	"a shuffled middle": func(r *rand.Rand, all []rows.Row) { shuffle(r, all[len(all)/2:][:r.IntN(len(all)/2)]) },
}

// splitAtRandom makes so many ranges, of which some may be empty.
func splitAtRandom(r *rand.Rand, all []rows.Row, count int) (pieces [][]rows.Row) {
	ends := []int{len(all)}
	for range count - 1 {
		ends = append(ends, r.IntN(len(all)))
	}
	slices.Sort(ends)
	start := 0
	for _, end := range ends {
		pieces, start = append(pieces, all[start:end]), end
	}
	return pieces
}

// rangesOf leaves out the pieces that have a note, and fails once it has read limit rows.
func rangesOf(pieces [][]rows.Row, parallel int, noted []string, limit int64) staging.Ranges {
	ranges, read := staging.Ranges{Parallel: parallel, Shares: parallel}, new(atomic.Int64)
	var left [][]rows.Row
	for i, piece := range pieces {
		if note := fmt.Sprint(i); !slices.Contains(noted, note) {
			ranges.Notes, left = append(ranges.Notes, note), append(left, piece)
		}
	}
	ranges.Read = func(_ context.Context, number int, add func(rows.Row) error) error {
		for _, row := range left[number] {
			if read.Add(1) == limit {
				return errInterrupted
			}
			if err := add(row); err != nil {
				return err
			}
		}
		return nil
	}
	return ranges
}

var errInterrupted = errors.New("interrupted")

func smallParts(store objstore.Store, memory int64) staging.Options {
	return staging.Options{Store: store, Memory: memory, Workers: 2, GroupBytes: 1000, PartBytes: 5000}
}

func TestLoadsInAnyOrderAndWithInterruptionsEndInTheSortedFiles(t *testing.T) {
	for name, disorder := range disorders {
		for seed := range uint64(16) {
			t.Run(fmt.Sprint(name, " ", seed), func(t *testing.T) {
				t.Parallel()
				r, schema, all := rand.New(rand.NewPCG(seed, 5)), numbered, numberedRows(6000)
				interruptions := r.IntN(3)
				if seed%4 == 0 {
					schema, interruptions = schemaOf(nil, "bigint", "string"), 0
					for i := 1; i < len(all); i += 1 + r.IntN(5) {
						all[i] = all[i-1]
					}
				}
				want := load(t, newStage(t, smallParts(nil, 64<<20)), schema, all)
				disorder(r, all)
				pieces, dir := splitAtRandom(r, all, []int{1, 5, 20, 200}[r.IntN(4)]), t.TempDir()
				stage := newStage(t, smallParts(nil, []int64{40 << 10, 64 << 20}[r.IntN(2)]))
				for epoch := int64(1); ; epoch++ {
					set, err := stage.ResumeRowSet(schema, dir)
					require.NoError(t, err)
					_, _, noted := set.Resumed()
					limit, stamp := int64(-1), manifest.Stamp{Epoch: epoch}
					if epoch <= int64(interruptions) {
						limit = r.Int64N(int64(len(all)))
					}
					if err = stage.FillAhead(t.Context(), set, rangesOf(pieces, 1+r.IntN(4), noted, limit), "t", stamp); errors.Is(err, errInterrupted) {
						set.Close()
						continue
					}
					require.NoError(t, err)
					got, err := stage.Load(t.Context(), "t", set, &manifest.FileList{}, stamp)
					require.NoError(t, err)
					set.Close()
					require.Equal(t, hashes(want.Parts), hashes(got.Parts))
					require.Equal(t, sorted(all), sorted(readTable(t, stage.Store, got)))
					require.Empty(t, must(os.ReadDir(stage.Dir)))
					return
				}
			})
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestRowsNearlyInOrderAreNeitherSpilledNorUploadedTwice(t *testing.T) {
	all, store, dir := numberedRows(60_000), memstore.New(), t.TempDir()
	disorders["strays"](rand.New(rand.NewPCG(1, 6)), all)
	stage := newStage(t, smallParts(store, 1<<20))
	set := must(stage.ResumeRowSet(numbered, dir))
	defer set.Close()
	require.NoError(t, stage.FillAhead(t.Context(), set, rangesOf(slices.Collect(slices.Chunk(all, 1000)), 2, nil, -1), "t", manifest.Stamp{Epoch: 1}))
	uploaded := must(store.List(t.Context(), "t/"))
	table := must(stage.Load(t.Context(), "t", set, &manifest.FileList{}, manifest.Stamp{Epoch: 1}))
	require.EqualValues(t, len(all), table.Rows())
	require.Len(t, uploaded, len(table.Parts.Data))
	require.Len(t, must(store.List(t.Context(), "t/")), len(uploaded))
	require.Len(t, must(os.ReadDir(dir)), 1, "only the journal")
}

// fullDisk fails every other draft.
type fullDisk struct {
	objstore.Store
	drafts atomic.Int64
}

func (d *fullDisk) Draft(dir string) (*os.File, error) {
	if d.drafts.Add(1)%2 == 1 {
		return nil, syscall.ENOSPC
	}
	return d.Store.Draft(dir)
}

func TestAPartOutlastsAFullDisk(t *testing.T) {
	all, disk := numberedRows(6000), &fullDisk{Store: memstore.New()}
	options := smallParts(disk, 64<<20)
	options.Cache = 1 // so that even small parts are drafted
	options.Retry = func(_ context.Context, write func() error) (err error) {
		for err = write(); errors.Is(err, syscall.ENOSPC); {
			err = write()
		}
		return err
	}
	require.Equal(t, sorted(all), sorted(readTable(t, disk, load(t, newStage(t, options), numbered, all))))
	require.Positive(t, disk.drafts.Load())
}

func TestAKeyThatComesAgainAfterItsPartIsUploadedIsADuplicate(t *testing.T) {
	all, stage := numberedRows(6000), newStage(t, smallParts(nil, 64<<20))
	all[5000] = all[10]
	set := stage.NewRowSet(numbered)
	defer set.Close()
	require.NoError(t, stage.FillAhead(t.Context(), set, rangesOf(slices.Collect(slices.Chunk(all, 300)), 2, nil, -1), "t", manifest.Stamp{Epoch: 1}))
	_, err := stage.Load(t.Context(), "t", set, &manifest.FileList{}, manifest.Stamp{Epoch: 1})
	require.ErrorIs(t, err, staging.ErrDuplicateKey)
}

func TestAResumedLoadNoticesThatItsPartsAreGone(t *testing.T) {
	pieces, dir := slices.Collect(slices.Chunk(numberedRows(6000), 300)), t.TempDir()
	stage := newStage(t, smallParts(nil, 64<<20))
	first := must(stage.ResumeRowSet(numbered, dir))
	require.NoError(t, stage.FillAhead(t.Context(), first, rangesOf(pieces, 2, nil, -1), "t", manifest.Stamp{Epoch: 1}))
	first.Close()

	stage = newStage(t, smallParts(nil, 64<<20))
	second := must(stage.ResumeRowSet(numbered, dir))
	defer second.Close()
	_, count, noted := second.Resumed()
	require.EqualValues(t, 6000, count)
	require.ErrorIs(t, stage.FillAhead(t.Context(), second, rangesOf(pieces, 2, noted, -1), "t", manifest.Stamp{Epoch: 2}), spill.ErrCorrupt)
}
