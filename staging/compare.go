package staging

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
)

// Comparison is how a table differs from the rows that it should have.
type Comparison struct {
	Missing, Extra, Differing int64
	// Examples has the first differences in key order.
	Examples []Difference
}

// Difference is one row that is missing, extra or differing.
type Difference struct {
	Kind string `json:"kind"`
	// Key is the row's key as text, or the whole row in a table without one.
	Key     string   `json:"key"`
	Columns []string `json:"columns,omitempty"`
}

const maxExamples = 20

// WithSizes returns the table with its files at the sizes that they have in the store, by key.
func (t *Table) WithSizes(sizes map[string]int64) *Table {
	stored := *t
	stored.Parts, stored.Overlay = &manifest.FileList{Data: slices.Clone(t.Parts.Data)}, &manifest.FileList{Data: slices.Clone(t.Overlay.Data)}
	for file := range stored.dataFiles() {
		file.Size = sizes[file.Key]
	}
	return &stored
}

// Compare checks the table, after the changes, against the expected rows. It trusts neither the order of the files'
// rows nor their writer, and writes nothing.
func (s *Stage) Compare(ctx context.Context, t *Table, changes Changes, expected *RowSet) (Comparison, error) {
	out, err := s.resolve(ctx, t, changes, ApplyOptions{})
	if err != nil {
		return Comparison{}, err
	}
	actual := out.added
	defer actual.Close()
	if err := s.pour(ctx, out.table, slices.Collect(out.table.dataFiles()), actual, takeAll); err != nil {
		return Comparison{}, err
	}
	if err := errors.Join(actual.sorter.Finish(ctx, s.Workers), expected.sorter.Finish(ctx, s.Workers)); err != nil {
		return Comparison{}, err
	}

	summary := expected.sorter.Summary()
	ranges := keyRange{}.split(summary.Marks)
	results := make([]Comparison, len(ranges))
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.SetLimit(s.Workers)
	if summary.Largest > hugeRow {
		tasks.SetLimit(1)
	}
	for i, keys := range ranges {
		tasks.Go(func() error {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			want, have := expected.between(keys.from, keys.to), actual.between(keys.from, keys.to)
			results[i].compare(t.Schema(), want, have)
			return errors.Join(want.close(), have.close())
		})
	}
	err = tasks.Wait()
	var total Comparison
	for _, r := range results {
		total.Missing, total.Extra, total.Differing = total.Missing+r.Missing, total.Extra+r.Extra, total.Differing+r.Differing
		total.Examples = append(total.Examples, r.Examples[:min(len(r.Examples), maxExamples-len(total.Examples))]...)
	}
	return total, err
}

func (c *Comparison) compare(schema *manifest.Schema, want, have *rowIterator) {
	for want.more || have.more {
		order := bytes.Compare(want.key, have.key)
		switch {
		case !have.more || want.more && order < 0:
			c.Missing++
			c.note(schema, "missing", want.row, nil)
			want.next()
		case !want.more || order > 0:
			c.Extra++
			c.note(schema, "extra", have.row, nil)
			have.next()
		default:
			if !bytes.Equal(want.row, have.row) {
				c.Differing++
				c.note(schema, "differing", want.row, have.row)
			}
			want.next()
			have.next()
		}
	}
}

func (c *Comparison) note(schema *manifest.Schema, kind string, row, other rows.Row) {
	if len(c.Examples) == maxExamples {
		return
	}
	const maxValueBytes = 200
	difference := Difference{Kind: kind}
	cells, otherCells := row.Cells(nil), other.Cells(nil)
	var key []string
	for i, column := range schema.Columns {
		if len(schema.Key) == 0 || slices.Contains(schema.Key, i) {
			text := rows.AppendText(nil, column.Type, cells[i])
			key = append(key, column.Name+"="+strings.ToValidUTF8(string(text[:min(len(text), maxValueBytes)]), ""))
		}
		if other != nil && (cells[i].State != otherCells[i].State || !bytes.Equal(cells[i].Value, otherCells[i].Value)) {
			difference.Columns = append(difference.Columns, column.Name)
		}
	}
	difference.Key = strings.Join(key, ", ")
	c.Examples = append(c.Examples, difference)
}
