package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

const acknowledgeEvery = 4 * time.Second

var (
	errOtherShape = errors.New("the log has its rows in another shape")
	errStatement  = errors.New("a statement replaced or rewrote it")
	errHiddenRows = errors.New("a foreign-key action reached it in a way that the log does not show")
)

// follower is one call of Follow.
type follower struct {
	*connection
	stream  source.Stream
	handler source.Handler
	slot    *slot
}

func (c *connection) Follow(ctx context.Context, stream source.Stream, handler source.Handler) error {
	f := &follower{connection: c, stream: stream, handler: handler}
	err := c.ask(ctx, "follow", "", func() error {
		if err := c.db.continuity(stream.From); err != nil {
			return err
		}
		f.slot, c.db.slot.follower = c.db.slot, f
		return nil
	})
	if err != nil {
		return err
	}
	defer func() { _ = f.acknowledge(context.WithoutCancel(ctx)) }() // the contract asks only for a try
	for at := indexOf(stream.From); err == nil; {
		c.mu.Lock()
		history, grew := c.db.history, c.db.grew
		c.mu.Unlock()
		for ; at < len(history)-1 && err == nil; at++ {
			err = f.deliver(ctx, at+1, history[at+1])
		}
		if err == nil {
			err = handler.Progress(positionOf(at), true)
		}
		if err == nil {
			err = f.acknowledge(ctx)
		}
		if err == nil {
			select {
			case <-grew:
			case <-time.After(acknowledgeEvery):
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
	}
	return err
}

func (f *follower) connected() error {
	if f.db.slot != f.slot || f.slot.follower != f {
		return fmt.Errorf("%w: the slot is gone or has another follower", errInjected)
	}
	return nil
}

func (f *follower) acknowledge(ctx context.Context) error {
	position := indexOf(f.stream.Acknowledged())
	return f.ask(ctx, "acknowledge", "", func() error {
		if err := f.connected(); err != nil || position <= f.slot.acknowledged {
			return err
		}
		if f.slot.acknowledged = position; position > indexOf(f.lake.manifest.Source.Position) {
			f.failLocked("%s acknowledged %d, and the manifest is at %q", f.name, position, f.lake.manifest.Source.Position)
		}
		return nil
	})
}

// deliver may be cut off before a transaction or before its end.
func (f *follower) deliver(ctx context.Context, n int, tx *transaction) error {
	err := f.ask(ctx, "receive", "", f.connected)
	if err != nil || len(tx.events) == 0 {
		return err
	}
	if err := f.handler.Begin(source.Transaction{ID: strconv.Itoa(n), Position: positionOf(n), Time: tx.time}); err != nil {
		return err
	}
	for _, e := range tx.events {
		if err := errors.Join(f.deliverEvent(e), f.deliverActions(tx, e)); err != nil {
			return err
		}
	}
	if err := f.ask(ctx, "receive", "", f.connected); err != nil {
		return err
	}
	return f.handler.Commit(positionOf(n))
}

func (f *follower) indexOf(t *table) int {
	return slices.IndexFunc(f.stream.Tables, func(followed source.Followed) bool {
		if f.db.identified {
			return t.membership > 0 && followed.Table.ID == strconv.Itoa(t.id)
		}
		return followed.Table.FullName() == t.name
	})
}

func (f *follower) deliverEvent(e event) error {
	if e.op == 0 {
		return f.deliverStatement(e)
	}
	i, t := f.indexOf(e.table), e.table
	if i < 0 {
		return nil
	}
	d, before := f.stream.Tables[i].Table, f.stream.Tables[i].Before
	between := before != nil && t.rewrites == countsOf(d).rewrites && countsOf(before).reshapes <= t.reshapes && t.reshapes <= countsOf(d).reshapes
	switch {
	case !t.hasShape(d) && !between:
		return f.handler.Invalidate(i, errOtherShape)
	case slices.Contains(e.new, oversized):
		return f.handler.Invalidate(i, source.ErrRowTooLarge)
	case !t.keyed || !e.terse:
		return f.handler.Change(i, rows.Change{Op: e.op, Old: encodeRow(t, d, e.old, nil), New: encodeRow(t, d, e.new, nil)})
	}
	change := rows.Change{Op: e.op, New: encodeRow(t, d, e.new, func(c int) bool { return c != idColumn && e.old[c] == e.new[c] })}
	if e.new == nil || e.new[idColumn] != e.old[idColumn] {
		change.Old = encodeRow(t, d, e.old, func(c int) bool { return c != idColumn })
	}
	return f.handler.Change(i, change)
}

func (f *follower) deliverStatement(e event) error {
	if f.db.identified {
		return nil
	}
	rename := source.Rename{Table: e.table.name, To: e.renamedTo}
	for i, c := range e.table.columns {
		if e.reshaped != nil && len(e.reshaped.columns) == len(e.table.columns) && e.reshaped.columns[i].name != c.name {
			rename.Column, rename.To = c.name, e.reshaped.columns[i].name
		}
	}
	if rename.To != "" {
		if err := f.handler.Rename(rename); err != nil {
			return err
		}
	}
	switch i := f.indexOf(e.table); {
	case i < 0:
		return nil
	case e.reshaped == nil || !e.table.hasShape(f.stream.Tables[i].Table):
		return f.handler.Invalidate(i, errStatement)
	default:
		return f.handler.Reshape(i, f.shapeAfter(e, f.stream.Tables[i].Table))
	}
}

// shapeAfter describes a reshaped table with the column IDs that the stream was given.
func (f *follower) shapeAfter(e event, followed *manifest.SourceTable) *manifest.SourceTable {
	shape := &f.db.describe(e.reshaped).SourceTable
	for i, c := range e.reshaped.columns {
		if old := slices.IndexFunc(e.table.columns, func(old column) bool { return old.id == c.id }); old >= 0 {
			shape.Columns[i].ID = followed.Columns[old].ID
			continue
		}
		cell, _ := encodeValue(c.kind, c.backfill).Next()
		shape.Columns[i].ID, shape.Columns[i].Backfill = followed.Columns[len(followed.Columns)-1].ID+1, cell.Value
	}
	return shape
}

// deliverActions tells a changed row's children what to do. The exporter carries that on to theirs.
func (f *follower) deliverActions(tx *transaction, e event) (err error) {
	if e.op != rows.Delete && (e.op != rows.Update || e.old[idColumn] == e.new[idColumn]) {
		return nil
	}
	for _, child := range tx.children(e.table.name) {
		i, key := f.indexOf(child), child.reference[0]
		known := i >= 0 && key.Exact && child.hasReferenceOf(f.stream.Tables[i].Table)
		err = errors.Join(err, f.invalidateHidden(tx, child, !known))
		if !known {
			continue
		}
		cells := func(value string) (pattern rows.Row) {
			for column := range f.stream.Tables[i].Table.Columns {
				if column == key.Columns[0] {
					pattern = append(pattern, encodeValue(manifest.Bigint, value)...)
				} else {
					pattern = rows.AppendUnchanged(pattern)
				}
			}
			return pattern
		}
		change := rows.Change{Op: rows.UpdateWhere, Old: cells(e.old[idColumn]), New: cells(null)}
		if e.op == rows.Delete && key.OnDelete == manifest.Cascade {
			change.Op, change.New = rows.DeleteWhere, nil
		} else if e.op == rows.Update && key.OnUpdate == manifest.Cascade {
			change.New = cells(e.new[idColumn])
		}
		err = errors.Join(err, f.handler.Change(i, change))
	}
	return err
}

// invalidateHidden invalidates the tables that an action reaches by a way which the exporter cannot follow.
func (f *follower) invalidateHidden(tx *transaction, t *table, hidden bool) (err error) {
	i := f.indexOf(t)
	if hidden = hidden || i < 0 || !t.hasReferenceOf(f.stream.Tables[i].Table); hidden && i >= 0 {
		err = f.handler.Invalidate(i, errHiddenRows)
	}
	for _, child := range tx.children(t.name) {
		if child.name != t.name {
			err = errors.Join(err, f.invalidateHidden(tx, child, hidden))
		}
	}
	return err
}
