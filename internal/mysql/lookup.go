package mysql

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"github.com/lakefeed/lakefeed/internal/mysql/binlog"
	"github.com/lakefeed/lakefeed/internal/mysql/column"
	"github.com/lakefeed/lakefeed/internal/mysql/position"
	"github.com/lakefeed/lakefeed/internal/mysql/statement"
	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
)

// Two things that rows need are in neither the binlog nor a description: the defaults that a minimal insert leaves
// out, and labels that the catalog prints with loss. The table is asked for them, and its answer holds for the
// stream's position only if no DDL lies in between.

var errLookup = errors.New("the binlog leaves out a default or a label that the table can no longer tell")

// lookahead knows the DDL that the stream has yet to reach.
type lookahead struct {
	scanned position.File
	// altered has the end of the last DDL on each table, by folded name, and redefined that of the last one that may
	// have given a column's bytes another meaning.
	altered, redefined map[string]position.File
}

func (f *follower) alteredLater(t *target) bool {
	return f.ahead.altered[f.server.fold(t.table.FullName())].Compare(f.dump.File) > 0
}

// predatesDescription reports whether the table's columns were changed between its rows at hand and its description.
// A table map shows neither signs nor labels nor character sets.
func (f *follower) predatesDescription(t *target) (bool, error) {
	if t.describedAt == "" || position.Reached(f.dump.Position(), t.describedAt) {
		t.describedAt = ""
		return false, nil
	}
	var err error
	if f.ahead.redefined == nil {
		err = f.lookAhead()
	}
	return f.ahead.redefined[f.server.fold(t.table.FullName())].Compare(f.dump.File) > 0, err
}

func (f *follower) lookAhead() error {
	at, err := f.source.logEnd(f.ctx, f.server, true)
	a := &f.ahead
	if a.scanned.Compare(f.dump.Transaction.Start) < 0 {
		*a = lookahead{scanned: f.dump.Transaction.Start, altered: map[string]position.File{}, redefined: map[string]position.File{}}
	}
	end, _ := position.AsFile(at)
	if err != nil || a.scanned.Compare(end) >= 0 {
		return err
	}
	return f.scan(a.scanned, func(d *dump, e *binlog.Event) (bool, error) {
		if is(e, statement.Alter) || is(e, statement.Replace) || is(e, statement.DropSchema) {
			for _, t := range f.named(e.Statement) {
				name := f.server.fold(t.table.FullName())
				if a.altered[name] = d.File; !is(e, statement.Alter) || len(e.Statement.Edits) > 0 {
					a.redefined[name] = d.File
				}
			}
		}
		if !d.InTransaction() && d.File.Compare(a.scanned) > 0 {
			a.scanned = d.File
		}
		return a.scanned.Compare(end) < 0, nil
	})
}

// lookUp returns a row of one cell from any row that meets a condition.
func (f *follower) lookUp(t *target, codec column.Codec, expression, condition string) (rows.Row, error) {
	if f.alteredLater(t) {
		return nil, errLookup
	}
	row, err := ask(f.ctx, f.source, func(c *conn) (row rows.Row, err error) {
		var decodeErr error
		err = c.scan(f.ctx, fmt.Sprintf("SELECT %s FROM %s WHERE %s LIMIT 1", expression, quoteTable(nameOf(t.table)), condition), func(payload []byte) {
			row, decodeErr = column.AppendResultRow(nil, []column.Codec{codec}, payload)
		})
		return row, cmp.Or(err, decodeErr)
	})
	if err == nil {
		err = f.lookAhead()
	}
	if err == nil && (row == nil || f.alteredLater(t)) {
		err = errLookup
	}
	return row, err
}

func (f *follower) appendDefault(row rows.Row, t *target, i int) (rows.Row, error) {
	if cell, known := t.defaults[i]; known {
		return append(row, cell...), nil
	}
	e, err := f.current(t)
	if err != nil || e == nil || e.extras[i].computed {
		return row, cmp.Or(err, errLookup)
	}
	cell, err := f.lookUp(t, t.codecs[i], "DEFAULT("+quoteName(e.Columns[i].Name)+")", "TRUE")
	if err != nil {
		return row, err
	}
	if t.defaults == nil {
		t.defaults = map[int][]byte{}
	}
	t.defaults[i] = cell
	return append(row, cell...), nil
}

func (f *follower) lookUpLabels(t *target) {
	for i, c := range t.table.Columns {
		codec := &t.codecs[i]
		if codec.Labels == nil || !losesLabels(c) {
			continue
		}
		labels := map[int]string{}
		codec.LookUpLabel = func(index int) (string, error) {
			if label, known := labels[index]; known {
				return label, nil
			}
			name := quoteName(c.Name)
			expression, condition := name, name+" + 0 = "+strconv.Itoa(index+1)
			if codec.Class == column.Set {
				expression = fmt.Sprintf("SUBSTRING_INDEX(SUBSTRING_INDEX(%s, ',', BIT_COUNT((%[1]s + 0) << %d)), ',', -1)", name, 63-index)
				condition = fmt.Sprintf("(%s + 0) >> %d & 1", name, index)
			}
			row, err := f.lookUp(t, *codec, expression, condition)
			if err != nil {
				return "", err
			}
			cell, _ := row.Next()
			labels[index] = string(cell.Value)
			return labels[index], nil
		}
	}
}

// losesLabels reports whether a column's character set has characters that the catalog's lacks.
func losesLabels(c manifest.SourceColumn) bool {
	_, unicode := column.UnicodeCharset(c.Detail)
	return unicode && c.Detail != "utf8mb3" && c.Detail != "ucs2"
}
