package staging

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/lakefeed/lakefeed/internal/rows"
)

// trackedRow has a row's key and the columns that actions use; its other cells are unchanged.
type trackedRow struct {
	key string
	row rows.Row
}

// tracker keeps the rows that foreign-key actions may match, as changes move them.
type tracker struct {
	table *Table
	// collated and referenced are the Collated and Columns of the table's Cascades.
	collated, referenced []int
	keys                 *keyMaker
	// wanted is by column set, and kept marks the columns that tracked rows have.
	wanted      map[string]*condition
	kept        []bool
	wantsMore   bool
	tracked     map[string][]*trackedRow
	used, limit int64
}

// want registers what an action matches, and returns the tracked rows that do.
func (t *tracker) want(pattern rows.Row) (map[*trackedRow]bool, error) {
	var columns []int
	var values rows.Row
	for i, cell := range pattern.Cells(nil) {
		if cell.State != rows.Unchanged {
			columns, values = append(columns, i), rows.AppendCell(values, cell)
		}
	}
	name := fmt.Sprint(columns)
	if t.wanted[name] == nil {
		if err := t.addCondition(name, columns); err != nil {
			return nil, err
		}
	}
	c := t.wanted[name]
	matching, err := c.lookUp(values)
	if matching != nil || err != nil {
		return matching, err
	}
	matching, t.wantsMore = map[*trackedRow]bool{}, true
	c.rows[string(values)] = matching
	if c.collated != nil {
		folded, _ := c.fold(nil, values) // it passed in lookUp
		c.folded[string(folded)] = true
	}
	return matching, nil
}

func (t *tracker) addCondition(name string, columns []int) error {
	c := &condition{columns: columns, rows: map[string]map[*trackedRow]bool{}, folded: map[string]bool{}}
	for i, column := range columns {
		if !slices.Contains(t.collated, column) {
			continue
		}
		c.collated = append(c.collated, i)
		if t.table.Schema().Columns[column].Hashed {
			return errCascadeText
		}
	}
	for _, column := range slices.Concat(columns, t.table.Schema().Key, t.referenced) {
		t.kept[column] = true
	}
	t.wanted[name] = c
	return nil
}

func (t *tracker) keeps(column int) bool { return t.kept[column] || !t.table.shape.keyed() }

func (t *tracker) trackStoredRows(ctx context.Context, s *Stage) error {
	t.forgetAll()
	var mu sync.Mutex
	conditions := slices.Collect(maps.Values(t.wanted))
	return s.scan(ctx, t.table, slices.Collect(t.table.dataFiles()), func(_ int, group liveGroup) error {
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
			for column := range t.kept {
				if t.keeps(column) {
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
			return true, t.track(row)
		})
	})
}

func (t *tracker) forgetAll() {
	t.tracked, t.used = map[string][]*trackedRow{}, 0
	for _, c := range t.wanted {
		for _, matching := range c.rows {
			clear(matching)
		}
	}
}

// setsOf returns the sets that a row belongs in. It fails if the row has only some cells of a condition.
func (t *tracker) setsOf(cells []rows.Cell) (sets []map[*trackedRow]bool, err error) {
	for _, c := range t.wanted {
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
func (t *tracker) track(row rows.Row) error {
	const overhead = 160
	cells := row.Cells(nil)
	sets, err := t.setsOf(cells)
	if len(sets) == 0 {
		return err
	}
	tracked := &trackedRow{key: string(t.keys.ofRow(row))}
	for column, cell := range cells {
		if !t.keeps(column) {
			cell.State = rows.Unchanged
		}
		tracked.row = rows.AppendCell(tracked.row, cell)
	}
	for _, set := range sets {
		set[tracked] = true
	}
	t.tracked[tracked.key] = append(t.tracked[tracked.key], tracked)
	t.used += int64(len(tracked.row) + overhead)
	if t.used > t.limit {
		return errCascadeLarge
	}
	return nil
}

// untrack forgets and returns one tracked row that has the key of row, or nil.
func (t *tracker) untrack(row rows.Row) rows.Row {
	key := string(t.keys.ofRow(row))
	same := t.tracked[key]
	if len(same) == 0 {
		return nil
	}
	tracked := same[len(same)-1]
	t.tracked[key] = same[:len(same)-1]
	sets, _ := t.setsOf(tracked.row.Cells(nil)) // only a later want makes it fail, and then so does the next pass
	for _, set := range sets {
		delete(set, tracked)
	}
	return tracked.row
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
