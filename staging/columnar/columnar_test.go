package columnar

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/semaphore"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
)

func layoutOf(kinds ...manifest.Kind) Layout {
	schema := &manifest.Schema{}
	for i, kind := range kinds {
		schema.Columns = append(schema.Columns, manifest.Column{ID: i + 1, Name: fmt.Sprint("c", i), Type: manifest.Type{Kind: kind}})
	}
	return Layout{Schema: schema, Codec: codecs["zstd"]}
}

func write(t *testing.T, layout Layout, all []rows.Row) ([]byte, manifest.File) {
	encoder := NewEncoder(layout, nil)
	defer encoder.Release()
	for i, row := range all {
		encoder.Add(binary.BigEndian.AppendUint32(nil, uint32(i)), row)
	}
	group, err := encoder.Finish()
	require.NoError(t, err)
	var out bytes.Buffer
	writer, err := NewWriter(layout, &out)
	require.NoError(t, err)
	require.NoError(t, writer.Add(group))
	file, err := writer.Close()
	require.NoError(t, err)
	return out.Bytes(), file
}

func TestBoundsHoldEveryValueOrAreLeftOut(t *testing.T) {
	double := func(f float64) string { return string(binary.LittleEndian.AppendUint64(nil, math.Float64bits(f))) }
	long := strings.Repeat("a", maxBoundBytes-1)
	for name, c := range map[string]struct {
		kind         manifest.Kind
		values, want []string
	}{
		"zero has both signs":        {manifest.Double, []string{double(0)}, []string{double(math.Copysign(0, -1)), double(0)}},
		"NaN has none":               {manifest.Double, []string{double(1), double(math.NaN())}, nil},
		"the empty string is one":    {manifest.String, []string{"b", ""}, []string{"", "b"}},
		"a cut spares a character":   {manifest.String, []string{long + "é"}, []string{long, long[1:] + "b"}},
		"the last byte has no next":  {manifest.Binary, []string{long + "\xff\xff"}, []string{long + "\xff", long[1:] + "b"}},
		"nothing is above all bytes": {manifest.Binary, []string{strings.Repeat("\xff", 100)}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			all := []rows.Row{rows.AppendNull(nil)}
			for _, value := range c.values {
				all = append(all, rows.AppendValue(nil, value))
			}
			_, file := write(t, layoutOf(c.kind), all)
			var got []string
			if stats := file.Columns[0]; stats.Upper != nil {
				got = []string{string(stats.Lower), string(stats.Upper)}
			}
			require.Equal(t, c.want, got)
			require.EqualValues(t, 1, file.Columns[0].Nulls)
		})
	}
}

// manyPages has a column that keeps its dictionary, one that gives it up half-way, and one that never has one.
func manyPages() (Layout, []rows.Row) {
	const n = 300_000
	r := rand.New(rand.NewPCG(1, 4))
	all := make([]rows.Row, n)
	for i := range all {
		row := rows.AppendNull(nil)
		if r.IntN(10) > 0 {
			row = rows.Append32(nil, uint32(r.IntN(300)))
		}
		all[i] = rows.Append64(rows.AppendValue(row, fmt.Sprint(max(i%7, i-n/2))), r.Uint64())
	}
	return layoutOf(manifest.Int, manifest.String, manifest.Bigint), all
}

func TestPagesOfEveryEncodingReadBackInAnyOrder(t *testing.T) {
	layout, all := manyPages()
	data, described := write(t, layout, all)
	table, err := pqarrow.ReadTable(t.Context(), bytes.NewReader(data), parquet.NewReaderProperties(nil), pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
	require.NoError(t, err)
	for i, row := range all {
		for column, cell := range row.Cells(nil) {
			want := strings.Replace(string(rows.AppendText(nil, layout.Schema.Columns[column].Type, cell)), "NULL", "(null)", 1)
			if got := table.Column(column).Data().Chunk(0).ValueStr(i); got != want {
				t.Fatalf("Arrow reads row %d, column %d as %s, not %s", i, column, got, want)
			}
		}
	}

	file, err := Open("f", bytes.NewReader(data), described.Size, layout.Schema)
	require.NoError(t, err)
	cursor := file.Cursor(bytes.NewReader(data), 0)
	defer cursor.Close()
	for _, i := range rand.New(rand.NewPCG(2, 4)).Perm(len(all))[:300] {
		row, err := cursor.AppendRow(nil, i)
		require.NoError(t, err)
		require.Equal(t, all[i], row)
	}
}

type countedReader struct {
	io.ReaderAt
	reads int
}

func (r *countedReader) ReadAt(p []byte, offset int64) (int, error) {
	r.reads++
	return r.ReaderAt.ReadAt(p, offset)
}

func TestTheLargestGroupOfNoiseTakesOneRead(t *testing.T) {
	layout, all := layoutOf(manifest.Binary), make([]rows.Row, 64<<10)
	noise, value := rand.NewChaCha8([32]byte{}), make([]byte, 1<<10)
	for i := range all {
		_, _ = noise.Read(value)
		all[i] = rows.AppendValue(nil, value)
	}
	data, described := write(t, layout, all)
	file, err := Open("f", bytes.NewReader(data), described.Size, layout.Schema)
	require.NoError(t, err)
	reader := &countedReader{ReaderAt: bytes.NewReader(data)}
	cursor := file.Cursor(reader, 0)
	defer cursor.Close()
	require.NoError(t, cursor.Preload())
	for i, want := range all {
		row, err := cursor.AppendRow(nil, i)
		require.NoError(t, err)
		require.True(t, bytes.Equal(want, row))
	}
	require.Equal(t, 1, reader.reads)
}

func TestIdleProcessorsLeaveNoTraceInTheBytes(t *testing.T) {
	layout, all := manyPages()
	encode := func(encoder *Encoder) *Group {
		for _, row := range all {
			encoder.Add(nil, row)
		}
		group, err := encoder.Finish()
		require.NoError(t, err)
		return group
	}
	alone := encode(NewEncoder(layout, nil))
	for _, idle := range []int64{1, 8} {
		helped := NewEncoder(layout, semaphore.NewWeighted(idle))
		require.Equal(t, alone, encode(helped))
		require.Equal(t, alone, encode(helped))
	}
}

func TestADamagedPageIsNeitherReadNorCopied(t *testing.T) {
	layout, all := manyPages()
	data, described := write(t, layout, all)
	require.NoError(t, CheckHash(t.Context(), bytes.NewReader(data), &described, semaphore.NewWeighted(2)))
	data[len(data)/2] ^= 1
	require.ErrorIs(t, CheckHash(t.Context(), bytes.NewReader(data), &described, semaphore.NewWeighted(2)), manifest.ErrDamaged)

	file, err := Open("f", bytes.NewReader(data), described.Size, layout.Schema)
	require.NoError(t, err)
	_, err = file.Copy(bytes.NewReader(data), 0, described.Groups[0])
	require.ErrorIs(t, err, manifest.ErrDamaged)
	cursor := file.Cursor(bytes.NewReader(data), 0)
	defer cursor.Close()
	err = nil
	for i := 0; i < len(all) && err == nil; i++ {
		_, err = cursor.AppendRow(nil, i)
	}
	require.ErrorIs(t, err, manifest.ErrDamaged)
}
