// Package oracle reads the rows of a source, of a lake and of a query engine
// into one text form, so that tests can compare them.
//
// It shares no code with lakefeed: it has its own mapping of types, its own
// MySQL driver and another Parquet library.
package oracle

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Null is the cell of a null. A string's cell is always quoted.
const Null = "NULL"

// Column has a lake type such as "bigint", "decimal(10,2)" or "list<string>".
type Column struct{ Name, Type string }

// Table is a multiset of rows. Two cells of one type are equal exactly if their values are.
type Table struct {
	Columns []Column
	Rows    [][]string
}

// Index is the position of a column, or -1.
func (t Table) Index(column string) int {
	return slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == column })
}

// Cells lists one column, which must exist.
func (t Table) Cells(column string) []string {
	i := t.Index(column)
	cells := make([]string, len(t.Rows))
	for r, row := range t.Rows {
		cells[r] = row[i]
	}
	return cells
}

// Sum adds up an integer column. Nulls count as 0.
func (t Table) Sum(column string) (sum int64) {
	for _, cell := range t.Cells(column) {
		n, _ := strconv.ParseInt(cell, 10, 64)
		sum += n
	}
	return sum
}

// Where keeps the rows whose cell in a column passes a test.
func (t Table) Where(column string, keep func(cell string) bool) Table {
	i := t.Index(column)
	t.Rows = slices.DeleteFunc(slices.Clone(t.Rows), func(row []string) bool { return !keep(row[i]) })
	return t
}

// Diff returns nil if the tables have the same columns and the same rows, each as often.
func Diff(want, got Table) error {
	if !slices.Equal(want.Columns, got.Columns) {
		return fmt.Errorf("the columns differ\nwant %v\n got %v", want.Columns, got.Columns)
	}
	surplus := make(map[string]int, len(want.Rows))
	for _, row := range want.Rows {
		surplus[strings.Join(row, " | ")]--
	}
	for _, row := range got.Rows {
		surplus[strings.Join(row, " | ")]++
	}
	maps.DeleteFunc(surplus, func(_ string, n int) bool { return n == 0 })
	if len(surplus) == 0 {
		return nil
	}
	var lines strings.Builder
	for _, row := range slices.Sorted(maps.Keys(surplus))[:min(len(surplus), 8)] {
		fmt.Fprintf(&lines, "\n%+d × %.1500s", surplus[row], row)
	}
	return fmt.Errorf("want %d rows, got %d; %d are missing (-) or extra (+), of %v:%s",
		len(want.Rows), len(got.Rows), len(surplus), want.Columns, &lines)
}
