package rows

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheBytesOfARow(t *testing.T) {
	row := AppendValue(Append64(Append32(AppendBool(AppendUnchanged(AppendNull(nil)), true), 0x0102), 3), "")
	assert.Equal(t, Row{0, 1, 3, 1, 6, 2, 1, 0, 0, 10, 3, 0, 0, 0, 0, 0, 0, 0, 2}, row)
	assert.Equal(t, Row{0x7f}, AppendHeader(nil, 125))
	assert.Equal(t, Row{0x80, 1}, AppendHeader(nil, 126))
}

// randomRow has values of the lengths at which the header grows, made of bytes that look like headers.
func randomRow(random *rand.Rand, columns int) (row Row, cells []Cell) {
	lengths := []int{0, 1, 125, 126, 16381, 16382}
	for range columns {
		cell := Cell{State: State(random.IntN(3))}
		if cell.State == Present {
			cell.Value = bytes.Repeat([]byte{byte(random.IntN(3))}, lengths[random.IntN(len(lengths))])
		}
		row, cells = AppendCell(row, cell), append(cells, cell)
	}
	return row, cells
}

func TestRowsReadBackAndFillFromOlderOnes(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		row, cells := randomRow(random, 1+random.IntN(6))
		require.Equal(t, cells, row.Cells(nil), "seed %d", seed)
		require.Equal(t, !slices.ContainsFunc(cells, func(c Cell) bool { return c.State == Unchanged }), row.Complete(), "seed %d", seed)

		older, olderCells := randomRow(random, len(cells))
		for i := range cells {
			if cells[i].State == Unchanged {
				cells[i] = olderCells[i]
			}
		}
		require.Equal(t, cells, AppendFilled(nil, row, older).Cells(nil), "seed %d", seed)
	}
}

func TestAppendingToAValueLeavesItsRowAlone(t *testing.T) {
	cell, rest := AppendNull(AppendValue(nil, "a")).Next()
	assert.Equal(t, "ab", string(append(cell.Value, 'b')))
	assert.Equal(t, AppendNull(nil), rest)
}
