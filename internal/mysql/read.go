package mysql

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/lakefeed/lakefeed/internal/mysql/column"
	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

// drainLimit is how long a cancelled read may go on discarding rows to save its connection, which cannot be replaced.
const drainLimit = 3 * time.Second

// Read ends by rolling back to a savepoint, which on MySQL gives up the table's metadata lock and keeps the view.
func (snap *snapshot) Read(ctx context.Context, table *manifest.SourceTable, piece source.Range, emit func(rows.Row) error) error {
	e, err := snap.entry(table)
	if err != nil {
		return snap.explain(table, err)
	}
	r := rangeRead{ctx: ctx, emit: emit}
	if r.codecs, err = snap.source.codecs(ctx, table); err != nil {
		return err
	}
	c, err := snap.readers.acquire(ctx, nameOf(table))
	if err != nil {
		return err
	}
	defer snap.readers.release(c)
	finished := make(chan struct{})
	defer close(finished)
	defer context.AfterFunc(ctx, func() {
		select {
		case <-finished:
		case <-time.After(drainLimit):
			c.stop(errSnapshotLost)
		}
	})()

	r.check = func() error { return snap.checkUnchanged(c.ctx, e) }
	if err = c.scan(c.ctx, selectRange(table, piece), r.visit); err == nil {
		r.checkOnce()
	}
	err = cmp.Or(r.changed, err)
	// If this fails, so has the transaction, and the next query would see another state.
	if !c.lost && c.exec(c.ctx, "ROLLBACK TO unlocked") != nil {
		c.lost = true
	}
	if err != nil {
		err = cmp.Or(context.Cause(c.ctx), err)
	}
	return cmp.Or(r.err, ctx.Err(), snap.explain(table, err))
}

// checkUnchanged catches the DDL that InnoDB lets an older view read through: instant changes and renames.
func (snap *snapshot) checkUnchanged(ctx context.Context, e *entry) error {
	same, err := ask(ctx, snap.source, func(c *conn) (bool, error) { return c.isCurrent(ctx, e) })
	if err == nil && !same {
		return source.ErrChanged
	}
	return err
}

// definitionQuery runs for each range. Prepared, and without the table's statistics, it costs the server less than
// reading a small table does.
const definitionQuery = `
	SELECT CONCAT(ORDINAL_POSITION), COLUMN_NAME, COLUMN_TYPE, COLLATION_NAME FROM information_schema.COLUMNS
	WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?
	UNION ALL SELECT '0', '', CONCAT(CREATE_TIME), '' FROM information_schema.TABLES WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?`

// isCurrent reports whether a name still stands for the entry's table, with the same columns.
func (c *conn) isCurrent(ctx context.Context, e *entry) (bool, error) {
	records, err := c.queryPrepared(ctx, definitionQuery, e.Schema, e.Name, e.Schema, e.Name)
	slices.SortFunc(records, func(a, b record) int { return int(a.int(0) - b.int(0)) })
	return len(records) > 0 && records[0][2] == e.Created &&
		slices.EqualFunc(records[1:], e.defined, func(r record, was string) bool { return definition(r...) == was }), err
}

// rangeRead decodes rows until the first error, and discards the rest.
type rangeRead struct {
	ctx    context.Context
	codecs []column.Codec
	emit   func(rows.Row) error
	// check runs once the query has its lock and before any row is used, and changed is its result.
	check   func() error
	changed error
	row     rows.Row
	count   int
	err     error
}

func (r *rangeRead) checkOnce() {
	if r.check != nil {
		r.changed, r.check = r.check(), nil
	}
}

func (r *rangeRead) visit(payload []byte) {
	r.checkOnce()
	if r.count++; r.err == nil && r.count%1024 == 0 {
		r.err = r.ctx.Err()
	}
	switch {
	case r.err != nil, r.changed != nil:
	case payload == nil:
		r.err = source.ErrRowTooLarge
	default:
		if r.row, r.err = column.AppendResultRow(r.row[:0], r.codecs, payload); r.err == nil {
			r.err = r.emit(r.row)
		}
	}
}
