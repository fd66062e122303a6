package staging

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/lakefeed/lakefeed/internal/rows"
)

var (
	errCascadeUnsent = fmt.Errorf("%w: a foreign-key action depends on values that the source left out", ErrReload)
	errCascadeText   = fmt.Errorf("%w: only the source can tell which text a foreign-key action matches", ErrReload)
	errCascadeLarge  = fmt.Errorf("%w: foreign-key actions touch more rows than state.memory allows for", ErrReload)
)

// Action is a foreign-key action, as a rows.DeleteWhere or rows.UpdateWhere, with its place in the log.
type Action struct {
	rows.Change
	Transaction *Transaction
	Order       uint64
}

// Cascades says how foreign-key actions reach a table and go on from it.
type Cascades struct {
	// Inherited are the actions that the expanded changes of its parents cause.
	Inherited []Action
	// Columns are those that its children refer to. They are present in the changes that Caused gets.
	Columns []int
	// Collated are the columns of its own foreign keys that match as manifest.ForeignKey.Collated says.
	Collated []int
	// Caused returns the actions that one expanded change causes in the table itself, and may note those for
	// others. Reset, called before each pass over the changes, forgets what it noted.
	Caused func(expanded Action) (own []rows.Change, err error)
	Reset  func()
}

// Expand returns a batch of the changes with each foreign-key action replaced by changes to the rows it matches.
//
// It finds the stored rows that any action matches, by reading only the columns concerned, and then plays the
// changes in order while it keeps track of those rows. Actions that a table causes in itself may ask for further
// rows, and so for another pass.
func (s *Stage) Expand(ctx context.Context, t *Table, changes Changes, cascades Cascades) (*Batch, error) {
	e := &expander{
		table: t, cascades: cascades, keys: t.shape.keyMaker(), limit: s.Memory / 2,
		wanted: map[string]*condition{}, kept: make([]bool, len(t.Schema().Columns)),
	}
	slices.SortStableFunc(e.cascades.Inherited, func(a, b Action) int { return cmp.Compare(a.Order, b.Order) })
	for _, action := range cascades.Inherited {
		if _, err := e.want(action.Old); err != nil {
			return nil, err
		}
	}
	err := changes.each(t.Schema(), func(change *loggedChange) (err error) {
		if change.Op >= rows.DeleteWhere {
			_, err = e.want(change.Old)
		}
		return err
	})
	for err == nil {
		e.out, e.wantsMore = s.NewBatch(t.Schema()), false
		cascades.Reset()
		if err = e.trackStoredRows(ctx, s); err == nil {
			err = e.play(changes)
		}
		if err == nil && !e.wantsMore {
			return e.out, nil
		}
		e.out.Close()
	}
	return nil, err
}

// condition is a set of columns with the values that actions look for, and the tracked rows that have each.
type condition struct {
	columns []int
	rows    map[string]map[*trackedRow]bool
	// collated has the places of text among the columns, and folded the keys of rows in their folded form.
	collated []int
	folded   map[string]bool
}

// fold appends a form of the values that all which the source may find equal to them share.
func (c *condition) fold(to, values rows.Row) (rows.Row, error) {
	for i := range c.columns {
		var cell rows.Cell
		cell, values = values.Next()
		if cell.State != rows.Present || !slices.Contains(c.collated, i) {
			to = rows.AppendCell(to, cell)
			continue
		}
		text := bytes.TrimRight(cell.Value, " ")
		to = rows.AppendHeader(to, len(text))
		for _, b := range text {
			if b < ' ' || b > '~' {
				return nil, errCascadeText
			} else if 'A' <= b && b <= 'Z' {
				b += 'a' - 'A'
			}
			to = append(to, b)
		}
	}
	return to, nil
}

// lookUp returns the set for the values, or nil if no action looks for them. It fails if one might.
func (c *condition) lookUp(values rows.Row) (map[*trackedRow]bool, error) {
	if matching := c.rows[string(values)]; matching != nil || c.collated == nil {
		return matching, nil
	}
	var space [128]byte
	folded, err := c.fold(space[:0], values)
	if c.folded[string(folded)] {
		err = errCascadeText
	}
	return nil, err
}

// trackedRow has a row's key and the columns that actions use; its other cells are unchanged.
type trackedRow struct {
	key string
	row rows.Row
}

type expander struct {
	table    *Table
	cascades Cascades
	keys     *keyMaker
	// wanted is by column set, and kept marks the columns that tracked rows have.
	wanted      map[string]*condition
	kept        []bool
	wantsMore   bool
	tracked     map[string][]*trackedRow
	used, limit int64
	out         *Batch
}

// want registers what an action matches, and returns the tracked rows that do.
func (e *expander) want(pattern rows.Row) (map[*trackedRow]bool, error) {
	var columns []int
	var values rows.Row
	for i, cell := range pattern.Cells(nil) {
		if cell.State != rows.Unchanged {
			columns, values = append(columns, i), rows.AppendCell(values, cell)
		}
	}
	name := fmt.Sprint(columns)
	if e.wanted[name] == nil {
		if err := e.addCondition(name, columns); err != nil {
			return nil, err
		}
	}
	c := e.wanted[name]
	matching, err := c.lookUp(values)
	if matching != nil || err != nil {
		return matching, err
	}
	matching, e.wantsMore = map[*trackedRow]bool{}, true
	c.rows[string(values)] = matching
	if c.collated != nil {
		folded, _ := c.fold(nil, values) // it passed in lookUp
		c.folded[string(folded)] = true
	}
	return matching, nil
}

func (e *expander) addCondition(name string, columns []int) error {
	c := &condition{columns: columns, rows: map[string]map[*trackedRow]bool{}, folded: map[string]bool{}}
	for i, column := range columns {
		if !slices.Contains(e.cascades.Collated, column) {
			continue
		}
		c.collated = append(c.collated, i)
		if e.table.Schema().Columns[column].Hashed {
			return errCascadeText
		}
	}
	for _, column := range slices.Concat(columns, e.table.Schema().Key, e.cascades.Columns) {
		e.kept[column] = true
	}
	e.wanted[name] = c
	return nil
}

func (e *expander) keeps(column int) bool { return e.kept[column] || !e.table.shape.keyed() }

func (e *expander) trackStoredRows(ctx context.Context, s *Stage) error {
	e.forgetAll()
	var mu sync.Mutex
	conditions := slices.Collect(maps.Values(e.wanted))
	return s.scan(ctx, e.table, slices.Collect(e.table.dataFiles()), func(_ int, group liveGroup) error {
		var values rows.Row
		var err error
		cellAt := func(column, number int) (cell rows.Cell) {
			if err == nil {
				cell, err = group.Cell(column, number)
			}
			return cell
		}
		return group.eachLive(0, func(number int) (bool, error) {
			matches := slices.ContainsFunc(conditions, func(c *condition) bool {
				values = values[:0]
				for _, column := range c.columns {
					values = rows.AppendCell(values, cellAt(column, number))
				}
				matching, doubt := c.lookUp(values)
				return matching != nil || doubt != nil // which track reports
			})
			if !matches {
				return true, err
			}
			var row rows.Row
			for column := range e.kept {
				if e.keeps(column) {
					row = rows.AppendCell(row, cellAt(column, number))
				} else {
					row = rows.AppendUnchanged(row)
				}
			}
			if err != nil {
				return false, err
			}
			mu.Lock()
			defer mu.Unlock()
			return true, e.track(row)
		})
	})
}

func (e *expander) forgetAll() {
	e.tracked, e.used = map[string][]*trackedRow{}, 0
	for _, c := range e.wanted {
		for _, matching := range c.rows {
			clear(matching)
		}
	}
}

// setsOf returns the sets that a row belongs in. It fails if the row has only some cells of a condition.
func (e *expander) setsOf(cells []rows.Cell) (sets []map[*trackedRow]bool, err error) {
	for _, c := range e.wanted {
		var values rows.Row
		unsent := 0
		for _, column := range c.columns {
			values = rows.AppendCell(values, cells[column])
			if cells[column].State == rows.Unchanged {
				unsent++
			}
		}
		if unsent > 0 && unsent < len(c.columns) {
			return nil, errCascadeUnsent
		}
		if matching, err := c.lookUp(values); err != nil {
			return nil, err
		} else if matching != nil {
			sets = append(sets, matching)
		}
	}
	return sets, nil
}

// track keeps a row if an action may match it.
func (e *expander) track(row rows.Row) error {
	const overhead = 160
	cells := row.Cells(nil)
	sets, err := e.setsOf(cells)
	if len(sets) == 0 {
		return err
	}
	tracked := &trackedRow{key: string(e.keys.ofRow(row))}
	for column, cell := range cells {
		if !e.keeps(column) {
			cell.State = rows.Unchanged
		}
		tracked.row = rows.AppendCell(tracked.row, cell)
	}
	for _, set := range sets {
		set[tracked] = true
	}
	e.tracked[tracked.key] = append(e.tracked[tracked.key], tracked)
	e.used += int64(len(tracked.row) + overhead)
	if e.used > e.limit {
		return errCascadeLarge
	}
	return nil
}

// untrack forgets and returns one tracked row that has the key of row, or nil.
func (e *expander) untrack(row rows.Row) rows.Row {
	key := string(e.keys.ofRow(row))
	same := e.tracked[key]
	if len(same) == 0 {
		return nil
	}
	tracked := same[len(same)-1]
	e.tracked[key] = same[:len(same)-1]
	sets, _ := e.setsOf(tracked.row.Cells(nil)) // only a later want makes it fail, and then so does the next pass
	for _, set := range sets {
		delete(set, tracked)
	}
	return tracked.row
}

func (e *expander) play(changes Changes) error {
	inherited := e.cascades.Inherited
	inheritUpTo := func(order uint64) error {
		for ; len(inherited) > 0 && inherited[0].Order <= order; inherited = inherited[1:] {
			if changes.Skip != nil && changes.Skip(inherited[0].Transaction.Position) {
				continue
			}
			if err := e.step(inherited[0]); err != nil {
				return err
			}
		}
		return nil
	}
	err := changes.each(e.table.Schema(), func(change *loggedChange) error {
		if err := inheritUpTo(change.order); err != nil {
			return err
		}
		return e.step(Action{Change: change.Change, Transaction: change.transaction, Order: change.order})
	})
	if err != nil {
		return err
	}
	return inheritUpTo(math.MaxUint64)
}

// step plays one change or action.
func (e *expander) step(action Action) error {
	switch action.Op {
	case rows.DeleteWhere, rows.UpdateWhere:
		return e.expand(action)
	case rows.Truncate:
		e.forgetAll()
	case rows.Delete:
		e.untrack(action.Old)
	default:
		row, identity := action.New, action.Old
		if len(identity) == 0 {
			identity = row
		}
		if action.Op == rows.Update {
			if before := e.untrack(identity); before != nil {
				row = rows.AppendFilled(nil, row, before)
			}
		}
		if err := e.track(row); err != nil {
			return err
		}
	}
	return e.out.Add(action.Transaction, action.Order, action.Change)
}

func (e *expander) expand(action Action) error {
	matching, err := e.want(action.Old)
	if err != nil {
		return err
	}
	matched := slices.SortedFunc(maps.Keys(matching), func(a, b *trackedRow) int { return cmp.Compare(a.key, b.key) })
	var caused []rows.Change
	for _, tracked := range matched {
		expanded := action
		expanded.Change = rows.Change{Op: rows.Delete, Old: tracked.row}
		if action.Op == rows.UpdateWhere {
			expanded.Op, expanded.New = rows.Update, rows.AppendFilled(nil, action.New, tracked.row)
			if bytes.Equal(expanded.New, expanded.Old) {
				continue
			}
		}
		if err := e.step(expanded); err != nil {
			return err
		}
		own, err := e.cascades.Caused(expanded)
		if err != nil {
			return err
		}
		caused = append(caused, own...)
	}
	for _, action.Change = range caused {
		if err := e.expand(action); err != nil {
			return err
		}
	}
	return nil
}
