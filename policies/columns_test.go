package policies

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
)

func columnsOf(kinds ...manifest.Kind) (columns []manifest.SourceColumn) {
	for _, kind := range kinds {
		columns = append(columns, manifest.SourceColumn{Type: manifest.Type{Kind: kind}})
	}
	return columns
}

func TestTheTightestRuleForAnyNameWins(t *testing.T) {
	p := compile(t, Rules{Columns: []ColumnRule{{"s.users", "email", Exclude}, {"s.*", "*mail", Hash}}})
	renamed := p.ColumnRules("t.people", "s.users")
	assert.Equal(t, Exclude, p.Treat(renamed, "contact", "email"))
	assert.Equal(t, Hash, p.Treat(renamed, "work_mail"))
	assert.Equal(t, Keep, p.Treat(renamed, "id"))
	assert.Equal(t, Hash, p.Treat(p.ColumnRules("s.orders"), "email"))
	assert.Empty(t, p.ColumnRules("t.people"))
}

func TestTheHashIsHMACSHA256(t *testing.T) {
	// Test case 2 of RFC 4231.
	mask := compile(t, Rules{HashKey: "Jefe"}).Mask(columnsOf(manifest.String), []Treatment{Hash})
	cell, _ := mask.Apply(new(rows.Row), rows.AppendValue(nil, "what do ya want for nothing?")).Next()
	assert.Equal(t, "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843", string(cell.Value))
}

func TestEqualTextJoinsAcrossTypes(t *testing.T) {
	mask := compile(t, Rules{HashKey: "k"}).Mask(columnsOf(manifest.Int, manifest.Bigint, manifest.String), []Treatment{Hash, Hash, Hash})
	cells := mask.Apply(new(rows.Row), rows.AppendValue(rows.Append64(rows.Append32(nil, 42), 42), "42")).Cells(nil)
	assert.Equal(t, []rows.Cell{cells[2], cells[2], cells[2]}, cells)
}

func TestTheKeyCheckTellsKeysApart(t *testing.T) {
	check := func(key string) string { return compile(t, Rules{HashKey: key}).HashKeyCheck() }
	assert.Empty(t, check(""))
	assert.Len(t, check("a"), 16)
	assert.NotEqual(t, check("a"), check("b"))
}

func TestAMaskTreatsEachCellByItsColumn(t *testing.T) {
	p := compile(t, Rules{HashKey: "k"})
	var space rows.Row
	for seed := range uint64(1000) {
		random := rand.New(rand.NewPCG(seed, 0))
		var columns []manifest.SourceColumn
		var treatments []Treatment
		var row, want rows.Row
		hides := false
		for range 1 + random.IntN(6) {
			treatment := Treatment(random.IntN(3))
			cell := rows.Cell{State: rows.State(random.IntN(3)), Value: []byte(strings.Repeat("x", random.IntN(200)))}
			columns, treatments, row = append(columns, columnsOf(manifest.String)...), append(treatments, treatment), rows.AppendCell(row, cell)
			if treatment == Hash {
				mac := hmac.New(sha256.New, []byte("k"))
				mac.Write(cell.Value)
				cell.Value = hex.AppendEncode(nil, mac.Sum(nil))
			}
			if treatment != Exclude {
				want = rows.AppendCell(want, cell)
			}
			hides = hides || treatment == Exclude && cell.State != rows.Unchanged
		}
		mask, before := p.Mask(columns, treatments), string(row)
		require.Equal(t, string(want), string(mask.Apply(&space, row)), "seed %d", seed)
		require.Equal(t, before, string(row), "seed %d", seed)
		require.Equal(t, hides, mask.Hides(row), "seed %d", seed)
		require.Empty(t, mask.Apply(&space, nil), "seed %d", seed)
	}
}
