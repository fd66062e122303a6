package binlog

import (
	"math/bits"
	"slices"

	"github.com/lakefeed/lakefeed/internal/mysql/column"
	"github.com/lakefeed/lakefeed/internal/mysql/wire"
	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/internal/source"
)

// Cell is one column of a row image. It is unchanged if the image leaves it out.
type Cell struct {
	Raw   []byte
	State rows.State
	// Diffs is set if Raw is a partial update of a JSON document.
	Diffs bool
}

// Images goes through the rows of a Rows event.
type Images struct {
	Op rows.Op
	// Cascades is set if foreign keys took their actions, and the log leaves those out.
	Cascades bool
	// Before and After have a cell for each column, if the operation has that image.
	Before, After []Cell

	layouts       []column.Layout
	before, after columnSet
	partial       bool
	rest          wire.Reader
}

// columnSet says which columns an image holds.
type columnSet struct {
	bitmap []byte
	count  int
}

func readColumnSet(r *wire.Reader, columns int) columnSet {
	set := columnSet{bitmap: r.Bytes((columns + 7) / 8)}
	for i, b := range set.bitmap {
		set.count += bits.OnesCount8(b & byte(1<<min(columns-8*i, 8)-1))
	}
	return set
}

// Reset starts on an event, and keeps the memory of the last one.
func (im *Images) Reset(e *Event, layouts []column.Layout) error {
	const noForeignKeyChecks, loggedCascades = 0x02, 0x10
	format := rowsFormats[e.code]
	r := wire.Reader{Rest: e.Body}
	r.Bytes(tableIDSize)
	flags := r.Int(2)
	if format.extra {
		r.Bytes(r.Int(2) - 2)
	}
	*im = Images{
		Op: format.op, layouts: layouts, partial: format.partial,
		// Only MySQL, whose events have the extra header, gives that meaning to the second flag.
		Cascades: flags&noForeignKeyChecks == 0 && (flags&loggedCascades == 0 || !format.extra),
		Before:   slices.Grow(im.Before[:0], len(layouts))[:len(layouts)],
		After:    slices.Grow(im.After[:0], len(layouts))[:len(layouts)],
	}
	// An event that is far past the usual 8 KiB has one row.
	if e.Cut || im.Op != rows.Update && len(e.Body) > rows.MaxBytes+1<<20 {
		return source.ErrRowTooLarge
	}
	if r.Length() != len(layouts) {
		return wire.ErrMalformed
	}
	if im.Op != rows.Insert {
		im.before = readColumnSet(&r, len(layouts))
	}
	if im.Op != rows.Delete {
		im.after = readColumnSet(&r, len(layouts))
	}
	im.rest = r
	if im.before.count+im.after.count == 0 {
		// Rows of nothing but defaults take no bytes, so there is no telling how many there are.
		return wire.ErrMalformed
	}
	if format.compressed && r.Err() == nil {
		data, tooLarge, err := inflate(r.Rest)
		if im.rest.Rest = data; tooLarge {
			return source.ErrRowTooLarge
		}
		return err
	}
	return r.Err()
}

// HasAfter reports whether the images after the change hold a column.
func (im *Images) HasAfter(cell int) bool { return wire.Bit(im.after.bitmap, cell) }

// HasAllAfter reports whether they hold every column.
func (im *Images) HasAllAfter() bool { return im.after.count == len(im.layouts) }

// Next moves to the next row, and reports false at the end or on an error.
func (im *Images) Next() bool {
	if len(im.rest.Rest) == 0 {
		return false
	}
	if im.Op != rows.Insert {
		im.read(im.Before, im.before)
	}
	if im.partial && im.rest.Length()&1 != 0 {
		im.readPartial()
	} else if im.Op != rows.Delete {
		im.read(im.After, im.after)
	}
	return im.Err() == nil
}

// Err reports a malformed row.
func (im *Images) Err() error { return im.rest.Err() }

func (im *Images) read(cells []Cell, set columnSet) {
	nulls, held := im.rest.Bytes((set.count+7)/8), 0
	for i := range cells {
		switch {
		case !wire.Bit(set.bitmap, i):
			cells[i] = Cell{State: rows.Unchanged}
			continue
		case wire.Bit(nulls, held):
			cells[i] = Cell{State: rows.Null}
		default:
			cells[i] = Cell{State: rows.Present, Raw: im.layouts[i].Read(&im.rest)}
		}
		held++
	}
}

// readPartial reads an image that starts with a bit for each JSON column of the table.
func (im *Images) readPartial() {
	documents := 0
	for i := range im.layouts {
		if im.layouts[i].IsJSON() {
			documents++
		}
	}
	partial := im.rest.Bytes((documents + 7) / 8)
	im.read(im.After, im.after)
	document := 0
	for i := range im.layouts {
		if im.layouts[i].IsJSON() {
			im.After[i].Diffs = wire.Bit(partial, document)
			document++
		}
	}
}
