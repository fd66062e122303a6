package postgres

import (
	"crypto/rand"
	"maps"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
)

// labelWatch catches an enum label that is added, used and renamed between two descriptions of a table, which then
// show no more than a new label. Like partitionWatch, it need not outlive the process.
type labelWatch struct {
	mu sync.Mutex
	// met has the labels that the stream delivered although its description lacked them.
	met map[tableLabel]bool
	// lost has, by table ID, a mark of the last time that one of those went away.
	lost map[string]string
}

// tableLabel is a table's ID and a label's digest.
type tableLabel struct{ table, label string }

// labelPrefix begins the fact, among a type's spelling, that it has a label.
const labelPrefix = "label "

// holdsLabels reports whether each value, or each element, of the type is an enum label.
func (t columnType) holdsLabels() bool { return t.base == pgtype.TextOID && len(t.spelling) > 0 }

// observe has a table's codecs report the labels that its description lacks.
func (w *labelWatch) observe(t *followedTable) {
	for i := range t.codecs {
		column := &t.table.Columns[i]
		described := typeOf(column)
		if !described.holdsLabels() || described.lake.List != column.Type.List {
			continue
		}
		checked := map[string]bool{}
		check := func(cell rows.Cell) {
			if cell.State != rows.Present || checked[string(cell.Value)] {
				return
			}
			checked[string(cell.Value)] = true
			if label := digest(labelPrefix + string(cell.Value)); !slices.Contains(described.spelling, label) {
				w.add(tableLabel{t.table.ID, label})
			}
		}
		c := &t.codecs[i]
		c.binary, c.text = inspecting(c.binary, column.Type.List, check), inspecting(c.text, column.Type.List, check)
	}
}

// inspecting shows each decoded value, or each element of a list, to inspect.
func inspecting(decode decoder, list bool, inspect func(rows.Cell)) decoder {
	return func(row rows.Row, value []byte) (rows.Row, error) {
		start := len(row)
		row, err := decode(row, value)
		if err != nil {
			return row, err
		}
		cells := row[start:]
		if list {
			whole, _ := cells.Next()
			cells = whole.Value
		}
		for len(cells) > 0 {
			var cell rows.Cell
			cell, cells = cells.Next()
			inspect(cell)
		}
		return row, nil
	}
}

func (w *labelWatch) add(label tableLabel) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.met == nil {
		w.met, w.lost = map[tableLabel]bool{}, map[string]string{}
	}
	w.met[label] = true
}

func (w *labelWatch) streamed() map[tableLabel]bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return maps.Clone(w.met)
}

// noteLosses reports whether a catalog lacks any of the labels that were streamed before it was read.
func (w *labelWatch) noteLosses(streamed map[tableLabel]bool, c *catalog) (found bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for met := range streamed {
		hasLabel := func(column manifest.SourceColumn) bool { return slices.Contains(typeOf(&column).spelling, met.label) }
		if table := c.byID[met.table].table; table == nil || !slices.ContainsFunc(table.Columns, hasLabel) {
			delete(w.met, met)
			w.lost[met.table], found = rand.Text(), true
		}
	}
	return found
}

func (w *labelWatch) lastLoss(table string) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.lost[table]
}
