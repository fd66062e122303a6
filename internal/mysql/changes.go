package mysql

import (
	"bytes"
	"errors"
	"slices"

	"github.com/lakefeed/lakefeed/internal/mysql/binlog"
	"github.com/lakefeed/lakefeed/internal/mysql/column"
	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/internal/source"
)

var (
	errOtherShape = errors.New("the binlog has rows with other columns than the table is known to have")
	errPartialRow = errors.New("the binlog leaves out columns that are needed to find or rebuild a row; binlog_row_image = FULL avoids this")
)

func (f *follower) applyRows(t *target, e *binlog.Event) error {
	im := &f.images
	cause := im.Reset(e, t.layouts)
	if early, err := f.predatesDescription(t); err != nil {
		return err
	} else if early || !t.fits {
		cause = errOtherShape
	}
	if cause == nil && im.Op == rows.Update && f.server.mariaDB && t.isFollowed() && !im.HasAllAfter() {
		if exact, err := f.absentIsUnchanged(t); err != nil {
			return err
		} else if !exact {
			if err := f.invalidate(t, errPartialRow); err != nil {
				return err
			}
		}
	}
	var routes []route
	if im.Cascades && im.Op != rows.Insert {
		var err error
		if routes, err = f.routesFrom(t); err != nil {
			return err
		}
	}
	for cause == nil && (t.isFollowed() || len(routes) > 0) && im.Next() {
		if err := f.applyRow(t); err != nil {
			return err
		}
		for i := range routes {
			if err := f.cascade(t, &routes[i]); err != nil {
				return err
			}
		}
	}
	const keptRow = 4 << 20
	if cap(f.old)+cap(f.new) > keptRow {
		f.old, f.new = nil, nil
	}
	if cause == nil {
		if cause = im.Err(); cause == nil {
			return nil
		}
	}
	for i := range routes {
		if routes[i].on == im.Op {
			if err := f.abandon(&routes[i]); err != nil {
				return err
			}
		}
	}
	return f.invalidate(t, cause)
}

// absentIsUnchanged reports whether the columns that an update leaves out have kept their values. MariaDB also leaves
// out virtual columns, and those that REPLACE resets to their defaults; a REPLACE looks like an update that sets the key.
func (f *follower) absentIsUnchanged(t *target) (bool, error) {
	if t.entry == nil {
		var err error
		if t.entry, err = f.current(t); t.entry == nil {
			return false, err
		}
	}
	absent := func(i int) bool { return !f.images.HasAfter(t.cells[i]) }
	for i, extra := range t.entry.extras {
		if absent(i) && (extra.virtual || !slices.ContainsFunc(t.table.Key, absent)) {
			return false, nil
		}
	}
	return true, nil
}

func (f *follower) applyRow(t *target) error {
	if !t.isFollowed() || f.relay.Invalid(t.index) {
		return nil
	}
	change, err := f.decode(t)
	if err == nil && max(len(change.Old), len(change.New)) > rows.MaxBytes {
		err = source.ErrRowTooLarge
	}
	if err != nil {
		return f.invalidate(t, err)
	}
	return f.relay.Change(t.index, change)
}

func (f *follower) decode(t *target) (change rows.Change, err error) {
	im := &f.images
	change.Op = im.Op
	if im.Op != rows.Insert && !t.identifies(im.Before) {
		return change, errPartialRow
	}
	if im.Op == rows.Delete || im.Op == rows.Update && (len(t.table.Key) == 0 || t.changes(im, t.table.Key)) {
		if f.old, err = t.appendBefore(f.old[:0], im.Before); err != nil {
			return change, err
		}
		change.Old = f.old
	}
	if im.Op != rows.Delete {
		f.new, err = f.appendAfter(f.new[:0], t)
		change.New = f.new
	}
	return change, err
}

// identifies reports whether an image has the key or, where there is none, every column.
func (t *target) identifies(image []binlog.Cell) bool {
	absent := func(cell int) bool { return image[cell].State == rows.Unchanged }
	if len(t.table.Key) == 0 {
		return !slices.ContainsFunc(t.cells, absent)
	}
	return !slices.ContainsFunc(t.table.Key, func(i int) bool { return absent(t.cells[i]) })
}

// changes reports whether an update may have changed any of these columns.
func (t *target) changes(im *binlog.Images, columns []int) bool {
	return slices.ContainsFunc(columns, func(i int) bool {
		before, after := &im.Before[t.cells[i]], &im.After[t.cells[i]]
		return after.State != rows.Unchanged && (before.State != after.State || !bytes.Equal(before.Raw, after.Raw))
	})
}

func appendCell(row rows.Row, codec *column.Codec, cell *binlog.Cell) (rows.Row, error) {
	if cell.State != rows.Present {
		return rows.AppendCell(row, rows.Cell{State: cell.State}), nil
	}
	return codec.AppendLogged(row, cell.Raw)
}

func (t *target) appendBefore(row rows.Row, image []binlog.Cell) (_ rows.Row, err error) {
	for i := 0; i < len(t.cells) && err == nil; i++ {
		row, err = appendCell(row, &t.codecs[i], &image[t.cells[i]])
	}
	return row, err
}

// appendAfter completes the image as far as it can: an update's from the image before, and an insert's from defaults.
func (f *follower) appendAfter(row rows.Row, t *target) (_ rows.Row, err error) {
	im := &f.images
	for i := 0; i < len(t.cells) && err == nil; i++ {
		codec, before, after := &t.codecs[i], &im.Before[t.cells[i]], &im.After[t.cells[i]]
		switch {
		case after.State == rows.Present && after.Diffs:
			if before.State != rows.Present {
				return row, errPartialRow
			}
			row, err = codec.AppendPatched(row, before.Raw, after.Raw)
		case after.State != rows.Unchanged:
			row, err = appendCell(row, codec, after)
		case im.Op == rows.Update:
			row, err = appendCell(row, codec, before)
		default:
			row, err = f.appendDefault(row, t, i)
		}
	}
	return row, err
}
