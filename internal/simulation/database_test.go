package simulation

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
)

// Every table begins with these two columns, which are never altered.
const (
	idColumn = iota
	refColumn
	firstPayload
)

const (
	null = ""
	// oversized stands for a value that makes its row too large to export.
	oversized = "oversized"
)

// row has its values as text. It is immutable.
type row []string

func (r row) with(column int, value string) row {
	r = slices.Clone(r)
	r[column] = value
	return r
}

type column struct {
	id       int
	name     string
	kind     manifest.Kind
	backfill string
}

// table is immutable once its transaction is committed.
type table struct {
	name    string
	id      int
	columns []column
	keyed   bool
	rows    []row
	// reference has at most one key, from the id or the ref column to its parent's id.
	reference []manifest.ForeignKey
	unfit     bool
	// reshapes and rewrites count DDL, and membership is zero outside the publication.
	reshapes, rewrites, membership int
}

func (t *table) find(id string) int {
	return slices.IndexFunc(t.rows, func(r row) bool { return r[idColumn] == id })
}

// event is one entry of the log: a change to a row, or with no op a statement.
type event struct {
	// table is the shape before the event, and reshaped the one after a change of columns.
	table, reshaped *table
	op              rows.Op
	old, new        row
	// terse leaves out the cells that a reader can do without.
	terse     bool
	renamedTo string
}

// transaction is a point of the database's history, with the events that led to it.
type transaction struct {
	tables map[string]*table
	events []event
	time   time.Time
}

// database keeps all its history for the checks. A position is an index of it. The world's lock guards it.
type database struct {
	// identified is set if tables have IDs and DDL shows only in the catalog, as in PostgreSQL. Otherwise DDL is in
	// the log and foreign-key actions are not, as in MySQL.
	identified bool
	history    []*transaction
	// grew is closed by the next transaction.
	grew chan struct{}
	// slot is nil while no log is kept.
	slot *slot
}

// slot keeps the log from a position on, for one follower at a time.
type slot struct {
	acknowledged int
	follower     *follower
}

func positionOf(n int) manifest.Position { return manifest.Position(strconv.Itoa(n)) }

func indexOf(position manifest.Position) int {
	n, err := strconv.Atoi(string(position))
	if err != nil {
		return -1
	}
	return n
}

func (db *database) end() int { return len(db.history) - 1 }

func (db *database) tables() map[string]*table { return db.history[db.end()].tables }

func (db *database) transact(do func(*transaction)) {
	tx := &transaction{tables: maps.Clone(db.tables()), time: time.Now()}
	do(tx)
	db.history = append(db.history, tx)
	close(db.grew)
	db.grew = make(chan struct{})
}

func (tx *transaction) names() []string { return slices.Sorted(maps.Keys(tx.tables)) }

// edit replaces a table by a copy, and returns it for changing.
func (tx *transaction) edit(name string) *table {
	t := *tx.tables[name]
	t.rows, t.columns = slices.Clone(t.rows), slices.Clone(t.columns)
	tx.tables[name] = &t
	return &t
}

func (tx *transaction) children(parent string) (children []*table) {
	for _, name := range tx.names() {
		if t := tx.tables[name]; len(t.reference) > 0 && t.reference[0].Parent == parent {
			children = append(children, t)
		}
	}
	return children
}

// change replaces a row, or with nil deletes it, and takes the foreign-key actions that follow. It logs nothing.
func (tx *transaction) change(name string, i int, next row) {
	t := tx.edit(name)
	id := t.rows[i][idColumn]
	if t.rows[i] = next; next == nil {
		t.rows = slices.Delete(t.rows, i, i+1)
	} else if next[idColumn] == id {
		return
	}
	for _, child := range tx.children(name) {
		key := child.reference[0]
		action, column := key.OnUpdate, key.Columns[0]
		if next == nil {
			action = key.OnDelete
		}
		for action != "" {
			held := tx.tables[child.name].rows
			at := slices.IndexFunc(held, func(r row) bool { return r[column] == id })
			switch {
			case at < 0:
				action = ""
			case action == manifest.SetNull:
				tx.change(child.name, at, held[at].with(column, null))
			case next == nil:
				tx.change(child.name, at, nil)
			default:
				tx.change(child.name, at, held[at].with(column, next[idColumn]))
			}
		}
	}
}
