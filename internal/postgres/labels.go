package postgres

import (
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/lakefeed/lakefeed/internal/rows"
)

// labelPrefix begins the fact, among a type's spelling, that it has a label.
const labelPrefix = "label "

func labelDigest(label string) string { return digest(labelPrefix + label) }

// holdsLabels reports whether each value, or each element, of the type is an enum label.
func (t columnType) holdsLabels() bool { return t.base == pgtype.TextOID && len(t.spelling) > 0 }

// watchLabels has the table's codecs report the enum labels and objects' names that its description lacks.
func (t *followedTable) watchLabels(w *watch) {
	for i := range t.codecs {
		column := &t.table.Columns[i]
		described := typeOf(column)
		holdsNames := described.holdsNames()
		if !described.holdsLabels() && !holdsNames {
			continue
		}
		checked := map[string]bool{}
		check := func(label []byte) {
			if checked[string(label)] || holdsNames && namesNothing(label) {
				return
			}
			checked[string(label)] = true
			if fact := labelDigest(string(label)); !slices.Contains(described.spelling, fact) {
				w.add(sighting{table: parseOID(t.table.ID), label: fact})
			}
		}
		inspect := check
		if column.Type.List {
			inspect = eachElement(check)
		} else if described.lake.List {
			inspect = eachPrintedElement(check, described.delimiter)
		}
		c := &t.codecs[i]
		c.binary, c.text = inspecting(c.binary, inspect), inspecting(c.text, inspect)
	}
}

// inspecting shows each decoded value to inspect.
func inspecting(decode decoder, inspect func(value []byte)) decoder {
	if decode == nil {
		return nil
	}
	return func(row rows.Row, value []byte) (rows.Row, error) {
		start := len(row)
		row, err := decode(row, value)
		if err == nil {
			cell, _ := row[start:].Next()
			inspect(cell.Value)
		}
		return row, err
	}
}

// eachElement visits the elements of a list that are not null.
func eachElement(visit func([]byte)) func(list []byte) {
	return func(list []byte) {
		for rest := rows.Row(list); len(rest) > 0; {
			var cell rows.Cell
			if cell, rest = rest.Next(); cell.State == rows.Present {
				visit(cell.Value)
			}
		}
	}
}

// eachPrintedElement is eachElement for an array that is kept as text.
func eachPrintedElement(visit func([]byte), delimiter byte) func(array []byte) {
	parser := arrayParser{delimiter: delimiter}
	return func(array []byte) {
		// Only an unclosed quote fails, which the server never prints.
		_ = parser.each(array, func(text []byte, null bool) error {
			if !null {
				visit(text)
			}
			return nil
		})
	}
}
