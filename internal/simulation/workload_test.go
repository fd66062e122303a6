package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
)

var tableNames = []string{"app.a", "app.b", "app.c", "app.d"}

// workload makes random transactions. They depend on its seed alone.
type workload struct {
	*rand.Rand
	identified bool
	// padding lengthens text, so that loads spill and can be resumed.
	padding int
	// serial keeps ids, names and values from repeating.
	serial int
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (w *workload) next() int {
	w.serial++
	return w.serial
}

func (w *workload) value(kind manifest.Kind) string {
	switch {
	case w.IntN(6) == 0:
		return null
	case kind == manifest.String:
		return fmt.Sprint("v", w.next(), strings.Repeat("x", w.padding))
	default:
		return strconv.Itoa(w.next())
	}
}

func (w *workload) newColumn() column {
	id, kind := firstPayload+w.next(), pick(w.Rand, manifest.String, manifest.Bigint)
	return column{id: id, name: fmt.Sprint("c", id), kind: kind, backfill: pick(w.Rand, null, w.value(kind))}
}

func (w *workload) create(tx *transaction, name string, rowCount int) {
	t := &table{name: name, id: w.next(), keyed: w.IntN(4) > 0}
	t.columns = []column{{id: 1, name: "id", kind: manifest.Bigint}, {id: 2, name: "ref", kind: manifest.Bigint}, w.newColumn()}
	t.columns[firstPayload].kind, t.columns[firstPayload].backfill = manifest.String, null
	tx.tables[name] = t
	// The latest name is the likeliest parent, which makes chains.
	parents := slices.DeleteFunc(tx.names(), func(other string) bool { return !tx.tables[other].keyed })
	if others := slices.DeleteFunc(slices.Clone(parents), func(other string) bool { return other == name }); !w.identified && len(others) > 0 {
		t.reference = w.reference(t, pick(w.Rand, others[len(others)-1], pick(w.Rand, parents...)))
	} else if !w.identified && t.keyed && w.IntN(2) == 0 {
		t.reference = w.reference(t, name)
	}
	tx.events = append(tx.events, event{table: t})
	for range rowCount {
		w.insert(tx, name)
	}
}

func (w *workload) reference(t *table, parent string) []manifest.ForeignKey {
	key := manifest.ForeignKey{
		Columns: []int{refColumn}, Parent: parent, ParentColumns: []string{"id"}, Exact: w.IntN(10) > 0,
		OnDelete: pick(w.Rand, manifest.Cascade, manifest.Cascade, manifest.SetNull), OnUpdate: pick(w.Rand, manifest.Cascade, manifest.SetNull),
	}
	switch {
	case parent == t.name:
		key.OnUpdate = "" // InnoDB refuses these
	case t.keyed && w.IntN(4) == 0:
		key.Columns, key.OnDelete, key.OnUpdate = []int{idColumn}, manifest.Cascade, manifest.Cascade
	}
	return []manifest.ForeignKey{key}
}

// keyCell returns a value for the id or ref column that the table's constraints allow, if it finds one.
func (w *workload) keyCell(tx *transaction, t *table, column int) (value string, ok bool) {
	value = strconv.Itoa(w.IntN(24 + w.padding))
	if len(t.reference) > 0 && t.reference[0].Columns[0] == column {
		parents := tx.tables[t.reference[0].Parent].rows
		if len(parents) == 0 {
			return null, column == refColumn
		}
		value = pick(w.Rand, parents...)[idColumn]
	}
	return value, column == refColumn || !t.keyed || t.find(value) < 0
}

func (w *workload) insert(tx *transaction, name string) {
	t := tx.tables[name]
	id, ok := w.keyCell(tx, t, idColumn)
	ref, _ := w.keyCell(tx, t, refColumn)
	if !ok {
		return
	}
	added := row{id, ref}
	for _, c := range t.columns[firstPayload:] {
		added = append(added, w.value(c.kind))
	}
	if !t.keyed && len(t.rows) > 0 && w.IntN(3) == 0 {
		added = pick(w.Rand, t.rows...)
	}
	edited := tx.edit(name)
	edited.rows = append(edited.rows, added)
	tx.events = append(tx.events, event{table: t, op: rows.Insert, new: added})
}

func (w *workload) replace(tx *transaction, name string, i int, next row) {
	e := event{table: tx.tables[name], op: rows.Update, old: tx.tables[name].rows[i], new: next, terse: w.IntN(2) == 0}
	if next == nil {
		e.op = rows.Delete
	}
	tx.events = append(tx.events, e)
	tx.change(name, i, next)
}

func (w *workload) changeRow(tx *transaction, name string) {
	t := tx.tables[name]
	kind := w.IntN(100)
	if kind < 35 || len(t.rows) == 0 {
		w.insert(tx, name)
		return
	}
	i := w.IntN(len(t.rows))
	old, column := t.rows[i], firstPayload+w.IntN(len(t.columns)-firstPayload)
	switch {
	case kind < 53:
		w.replace(tx, name, i, nil)
	case kind < 60:
		w.replace(tx, name, i, old) // files of the same content then come about in several ways
	case kind < 75:
		w.replace(tx, name, i, old.with(column, w.value(t.columns[column].kind)))
	case kind < 98:
		column = pick(w.Rand, idColumn, idColumn, refColumn)
		restricted := column == idColumn && len(t.reference) > 0 && t.reference[0].Parent == name
		if value, ok := w.keyCell(tx, t, column); ok && !restricted {
			w.replace(tx, name, i, old.with(column, value))
		}
	case len(tx.children(name)) == 0:
		tx.edit(name).rows = nil
		tx.events = append(tx.events, event{table: t, op: rows.Truncate})
	}
}

func (w *workload) changeRows(tx *transaction) {
	for range 1 + w.IntN(5) {
		w.changeRow(tx, pick(w.Rand, tx.names()...))
	}
}

// disrupt does one thing that plain changes do not cover.
func (w *workload) disrupt(tx *transaction) {
	name, other := pick(w.Rand, tx.names()...), pick(w.Rand, tableNames...)
	t, childless := tx.tables[name], len(tx.children(name)) == 0
	switch kind := w.IntN(14); {
	case kind < 6:
		tx.events = append(tx.events, event{table: t, reshaped: w.reshape(tx.edit(name))})
	case kind < 8:
		w.rewrite(tx.edit(name))
		tx.events = append(tx.events, event{table: t})
	case kind < 10 && tx.tables[other] == nil:
		w.create(tx, other, w.IntN(5))
	case kind == 10 && childless && len(tx.tables) > 1:
		delete(tx.tables, name)
		if tx.events = append(tx.events, event{table: t}); w.IntN(2) == 0 {
			w.create(tx, name, 3)
		}
	case kind == 11 && childless && tx.tables[other] == nil:
		renamed := tx.edit(name)
		delete(tx.tables, name)
		renamed.name, tx.tables[other] = other, renamed
		tx.events = append(tx.events, event{table: t, renamedTo: other}, event{table: renamed})
	case kind == 12 && w.identified:
		tx.edit(name).unfit = !t.unfit
	case kind == 13 && len(t.rows) > 0 && t.columns[firstPayload].kind == manifest.String:
		w.replace(tx, name, 0, t.rows[0].with(firstPayload, oversized))
	}
}

func (w *workload) reshape(t *table) *table {
	t.reshapes++
	switch at := firstPayload + w.IntN(len(t.columns)-firstPayload); {
	case w.IntN(3) == 0:
		t.columns[at].name = fmt.Sprint("renamed", w.next())
	case len(t.columns) > firstPayload+1 && w.IntN(3) > 0:
		t.columns = slices.Delete(t.columns, at, at+1)
		for i, r := range t.rows {
			t.rows[i] = slices.Concat(r[:at], r[at+1:])
		}
	default:
		added := w.newColumn()
		t.columns = append(t.columns, added)
		for i, r := range t.rows {
			t.rows[i] = slices.Concat(r, row{added.backfill})
		}
	}
	return t
}

// rewrite gives a column other values, and perhaps another type, without logging any row.
func (w *workload) rewrite(t *table) {
	t.rewrites++
	c := &t.columns[firstPayload]
	c.kind, c.backfill = pick(w.Rand, manifest.String, manifest.Bigint), null
	for i, r := range t.rows {
		t.rows[i] = r.with(firstPayload, w.value(c.kind))
	}
}

// shorten removes the values that fail a table.
func (w *workload) shorten(tx *transaction) {
	for _, name := range tx.names() {
		for i, r := range tx.tables[name].rows {
			if column := slices.Index(r, oversized); column >= 0 {
				w.replace(tx, name, i, r.with(column, null))
			}
		}
	}
}
