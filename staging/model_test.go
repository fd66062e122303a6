package staging_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/objstore/memstore"
	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/staging"
)

func schemaOf(key []int, types ...string) *manifest.Schema {
	schema := &manifest.Schema{Key: key}
	for i, name := range types {
		t, err := manifest.ParseType(name)
		if err != nil {
			panic(err)
		}
		schema.Columns = append(schema.Columns, manifest.Column{ID: 2*i + 1, Name: fmt.Sprint("c", i), Type: t})
	}
	return schema
}

var modelSchemas = []*manifest.Schema{
	schemaOf([]int{0}, "bigint", "string", "int", "double", "boolean"),
	schemaOf([]int{2, 0}, "string", "list<string>", "int", "decimal(30,2)", "binary", "float"),
	schemaOf([]int{1}, "list<int>", "double", "list<boolean>", "string"),
	schemaOf(nil, "boolean", "int"),
	schemaOf(nil, "string", "date", "list<bigint>"),
}

func randomCell(r *rand.Rand, row rows.Row, t manifest.Type, spread int, nullable bool) rows.Row {
	n := r.IntN(spread) - spread/2
	switch {
	case nullable && r.IntN(8) == 0:
		return rows.AppendNull(row)
	case t.List:
		var list rows.Row
		for range r.IntN(4) {
			list = randomCell(r, list, t.Element(), spread, true)
		}
		return rows.AppendValue(row, list)
	case t.Kind == manifest.Boolean:
		return rows.AppendBool(row, n%2 == 0)
	case t.Kind == manifest.Decimal:
		row, _ = rows.AppendDecimalText(row, t, fmt.Sprint(n))
		return row
	case t.Kind == manifest.Double:
		return rows.Append64(row, math.Float64bits([]float64{math.NaN(), float64(n) / 4}[min(1, r.IntN(200))]))
	case t.Kind == manifest.Float:
		return rows.Append32(row, math.Float32bits(float32(n)))
	case t.Width() == 4:
		return rows.Append32(row, uint32(n))
	case t.Width() == 8:
		return rows.Append64(row, uint64(n))
	case n == 0:
		return rows.AppendValue(row, "")
	default:
		return rows.AppendValue(row, strings.Repeat("é\x00", n&3*n&31)+fmt.Sprint(n))
	}
}

// model is a table as a plain list of rows, and makes random changes to itself.
type model struct {
	r      *rand.Rand
	schema *manifest.Schema
	spread int
	rows   []rows.Row
	keys   map[string]bool
}

func (m *model) isKey(column int) bool { return slices.Contains(m.schema.Key, column) }

// pick returns the row with its cells unchanged unless keep says otherwise.
func pick(row rows.Row, keep func(column int) bool) (picked rows.Row) {
	for i, cell := range row.Cells(nil) {
		if !keep(i) {
			cell.State = rows.Unchanged
		}
		picked = rows.AppendCell(picked, cell)
	}
	return picked
}

func (m *model) identity(row rows.Row) rows.Row {
	if len(m.schema.Key) == 0 {
		return row
	}
	return pick(row, m.isKey)
}

func (m *model) freshRow() (row rows.Row) {
	for row == nil || len(m.schema.Key) > 0 && m.keys[string(m.identity(row))] {
		row = nil
		for i, column := range m.schema.Columns {
			spread := m.spread
			if m.isKey(i) {
				spread = 40_000
			}
			row = randomCell(m.r, row, column.Type, spread, !m.isKey(i))
		}
	}
	return row
}

func (m *model) insert(row rows.Row) {
	m.rows, m.keys[string(m.identity(row))] = append(m.rows, row), true
}

func (m *model) remove() rows.Row {
	// Recent rows are favoured, so that one batch often changes a row several times.
	i := len(m.rows) - 1 - m.r.IntN(min(len(m.rows), []int{3, 50, math.MaxInt}[m.r.IntN(3)]))
	row := m.rows[i]
	m.rows = slices.Delete(m.rows, i, i+1)
	delete(m.keys, string(m.identity(row)))
	return row
}

func (m *model) change() rows.Change {
	switch dice := m.r.IntN(3000); {
	case dice == 0:
		m.rows, m.keys = nil, map[string]bool{}
		return rows.Change{Op: rows.Truncate}
	case dice < 900 || len(m.rows) == 0:
		row := m.freshRow()
		m.insert(row)
		return rows.Change{Op: rows.Insert, New: row}
	case dice < 1600:
		return rows.Change{Op: rows.Delete, Old: m.identity(m.remove())}
	}
	old, sent := m.remove(), m.freshRow()
	change := rows.Change{Op: rows.Update, Old: m.identity(old), New: sent}
	if len(m.schema.Key) > 0 {
		if m.r.IntN(3) > 0 {
			sent, change.Old = rows.AppendFilled(nil, m.identity(old), sent), nil
		}
		partial := m.r.IntN(2) == 0
		change.New = pick(sent, func(column int) bool { return m.isKey(column) || !partial || m.r.IntN(2) == 0 })
	}
	m.insert(rows.AppendFilled(nil, change.New, old))
	return change
}

func newStage(t testing.TB, o staging.Options) *staging.Stage {
	o.Dir, o.Compression = t.TempDir(), "zstd"
	if o.Store == nil {
		o.Store = memstore.New()
	}
	stage, err := staging.New(o)
	require.NoError(t, err)
	return stage
}

func load(t testing.TB, stage *staging.Stage, schema *manifest.Schema, all []rows.Row) *staging.Table {
	set := stage.NewRowSet(schema)
	defer set.Close()
	writers := []*staging.RowWriter{set.Writer(2), set.Writer(2)}
	for i, row := range all {
		require.NoError(t, writers[i%2].Add(row))
	}
	table, err := stage.Load(t.Context(), "t", set, &manifest.FileList{}, manifest.Stamp{Epoch: 1})
	require.NoError(t, err)
	return table
}

func hashes(list *manifest.FileList) (all []string) {
	for _, file := range list.Data {
		all = append(all, file.Hash)
	}
	return all
}

func sorted(all []rows.Row) []rows.Row {
	return slices.SortedFunc(slices.Values(all), func(a, b rows.Row) int { return bytes.Compare(a, b) })
}

func digestOf(all ...rows.Row) (digest staging.Digest) {
	for _, row := range all {
		digest.Add(row)
	}
	return digest
}

func TestADigestCountsEqualRowsAndIgnoresTheirOrder(t *testing.T) {
	one, two := rows.Append64(nil, 1), rows.Append64(nil, 2)
	require.Equal(t, digestOf(one, two, two), digestOf(two, one, two))
	require.NotEqual(t, digestOf(one, one), digestOf(two, two))
	require.NotEqual(t, digestOf(one, two, two), digestOf(one, one, two))
}

func TestRandomHistoriesEndInTheModelsRowsAndASnapshotsFiles(t *testing.T) {
	for seed := range uint64(100) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			runHistory(t, seed)
		})
	}
}

func runHistory(t *testing.T, seed uint64) {
	r, ctx := rand.New(rand.NewPCG(seed, 1)), t.Context()
	oneOf := func(values ...int) int { return values[r.IntN(len(values))] }
	m := &model{r: r, schema: modelSchemas[seed%uint64(len(modelSchemas))], spread: oneOf(2, 30, 100_000), keys: map[string]bool{}}
	for range oneOf(0, 10, 1000, 6000) {
		m.insert(m.freshRow())
	}
	group := int64(oneOf(600, 4000, 1<<20))
	options := staging.Options{
		Store: memstore.New(), Memory: int64(oneOf(200<<10, 64<<20)), Cache: int64(oneOf(0, 200<<10, 1<<30)),
		Workers: oneOf(1, 2, 5), GroupBytes: group, PartBytes: group * int64(oneOf(2, 8)),
	}
	stage := newStage(t, options)
	reference := newStage(t, staging.Options{Memory: 64 << 20, Workers: 3, GroupBytes: options.GroupBytes, PartBytes: options.PartBytes})
	requireSnapshotFiles := func(parts *manifest.FileList, all []rows.Row) {
		require.Equal(t, hashes(load(t, reference, m.schema, all).Parts), hashes(parts))
	}

	table := load(t, stage, m.schema, m.rows)
	var fold *staging.Fold
	var checkFold func()
	const commits = 14
	for commit := int64(1); commit <= commits; commit++ {
		stamp := manifest.Stamp{Epoch: 1, Commit: commit}
		var err error
		if fold != nil && (r.IntN(3) == 0 || commit == commits) {
			require.NoError(t, fold.Run(ctx, stage, stamp))
			checkFold()
			table, err = stage.FinishFold(ctx, table, fold, stamp)
			require.NoError(t, err)
			fold = nil
		}
		batch, transaction := stage.NewBatch(m.schema), &staging.Transaction{}
		for i := range oneOf(0, 1, 20, 300, 1000) {
			require.NoError(t, batch.Add(transaction, uint64(i), m.change()))
		}
		changes := staging.Changes{Batches: []*staging.Batch{batch}}
		if r.IntN(4) == 0 {
			digest, err := stage.Digest(ctx, table, changes)
			require.NoError(t, err)
			require.Equal(t, digestOf(m.rows...), digest)
		}
		inline := commit == commits || fold == nil && r.IntN(6) == 0
		table, err = stage.Apply(ctx, table, changes, staging.ApplyOptions{Stamp: stamp, Fold: inline})
		require.NoError(t, err)
		batch.Close()
		require.NoError(t, stage.Save(ctx, table, stamp))

		require.Equal(t, int64(len(m.rows)), table.Rows())
		require.Equal(t, sorted(m.rows), sorted(readTable(t, options.Store, table)), "commit %d", commit)
		require.LessOrEqual(t, len(table.Overlay.Deletes), 4)
		if table.Folded() {
			requireSnapshotFiles(table.Parts, m.rows)
		}
		switch {
		case fold == nil && (table.Stale() || r.IntN(4) == 0):
			full, then := !table.Stale(), slices.Clone(m.rows)
			table, fold = table.BeginFold(full)
			checkFold = func() {
				if full {
					requireSnapshotFiles(fold.Parts, then)
				}
			}
		case fold == nil && r.IntN(4) == 0:
			stage = newStage(t, options)
			table, err = stage.Open(ctx, "t", m.schema, table.Parts.Key, table.Overlay.Key)
			require.NoError(t, err)
		}
	}
	require.True(t, table.Folded())
}

func TestAFoldDoesNotUndoATruncateThatBringsTheSameRowsBack(t *testing.T) {
	schema, store := schemaOf([]int{0}, "bigint"), memstore.New()
	stage := newStage(t, staging.Options{Store: store, Memory: 64 << 20, Workers: 1, GroupBytes: 1 << 20, PartBytes: 8 << 20})
	one, two := rows.Append64(nil, 1), rows.Append64(nil, 2)
	table, stamp := load(t, stage, schema, []rows.Row{one, two}), manifest.Stamp{Epoch: 1}
	apply := func(changes ...rows.Change) {
		batch := stage.NewBatch(schema)
		defer batch.Close()
		for i, change := range changes {
			require.NoError(t, batch.Add(&staging.Transaction{}, uint64(i), change))
		}
		var err error
		stamp.Commit++
		table, err = stage.Apply(t.Context(), table, staging.Changes{Batches: []*staging.Batch{batch}}, staging.ApplyOptions{Stamp: stamp})
		require.NoError(t, err)
	}

	apply(rows.Change{Op: rows.Delete, Old: two})
	table, fold := table.BeginFold(true)
	require.NoError(t, fold.Run(t.Context(), stage, stamp))
	apply(rows.Change{Op: rows.Truncate}, rows.Change{Op: rows.Insert, New: one}, rows.Change{Op: rows.Insert, New: two})
	table, err := stage.FinishFold(t.Context(), table, fold, stamp)
	require.NoError(t, err)
	require.Equal(t, []rows.Row{one, two}, sorted(readTable(t, store, table)))
}
