package staging

import (
	"bytes"
	"context"
	"sort"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
)

// finder looks up rising keys in files that have disjoint key ranges. It reads one page of the key columns a key.
type finder struct {
	stage *Stage
	table *Table
	files []manifest.File
	keys  *keyMaker

	// The open row group, if group.Cursor is set. Its rows before floor have lesser keys than any still to come.
	group  liveGroup
	opened openFile
	number int
	floor  int
}

// match is a live row that has the wanted key.
type match struct {
	group *liveGroup
	row   int
}

func (m match) markIn(deleted positions) { deleted.add(m.group.file.Key, m.group.base+uint32(m.row)) }

// appendFilled appends a row with its unchanged cells taken from the match, whose other columns it does not read.
// It has to be called before the finder looks for another key.
func (m match) appendFilled(dst, row rows.Row) (_ rows.Row, err error) {
	for column := 0; len(row) > 0; column++ {
		var cell rows.Cell
		if cell, row = row.Next(); cell.State == rows.Unchanged {
			if cell, err = m.group.Cell(column, m.row); err != nil {
				return nil, err
			}
		}
		dst = rows.AppendCell(dst, cell)
	}
	return dst, nil
}

// reach opens the one row group that may have the key, if there is one.
func (f *finder) reach(ctx context.Context, key []byte) (ok bool, err error) {
	if f.group.Cursor != nil && bytes.Compare(key, f.opened.LastKey(f.number)) <= 0 {
		return true, nil
	}
	for len(f.files) > 0 && bytes.Compare(f.files[0].LastKey, key) < 0 {
		f.files = f.files[1:]
	}
	if len(f.files) == 0 {
		return false, nil
	}
	file := &f.files[0]
	number := sort.Search(len(file.Groups), func(i int) bool { return bytes.Compare(file.Groups[i].FirstKey, key) > 0 }) - 1
	if number < 0 || f.group.file == file && f.number == number {
		return false, nil
	}
	f.close()
	if f.opened, err = f.stage.open(ctx, f.table.Schema(), file); err != nil {
		return false, err
	}
	f.number, f.floor = number, 0
	f.group = liveGroup{Cursor: f.opened.Cursor(f.opened.reader, number), file: file, deleted: f.table.deleted.of(file.Key)}
	for _, before := range file.Groups[:number] {
		f.group.base += uint32(before.Rows)
	}
	return bytes.Compare(key, f.opened.LastKey(number)) <= 0, nil
}

// lowerBound returns the first row of a group, from floor on, whose key is not below key.
func lowerBound(opened openFile, number int, group liveGroup, keys *keyMaker, key []byte, floor int) (int, error) {
	low, high := opened.Stride(number, key)
	for low = max(low, floor); low < high; {
		middle := (low + high) / 2
		found, err := keys.at(group.Cursor, middle)
		if err != nil {
			return 0, err
		}
		if bytes.Compare(found, key) < 0 {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low, nil
}

// appendMatches appends live rows that have the key, until there are limit matches.
func (f *finder) appendMatches(ctx context.Context, matches []match, key []byte, limit int) ([]match, error) {
	ok, err := f.reach(ctx, key)
	if !ok || err != nil {
		return matches, err
	}
	if f.floor, err = lowerBound(f.opened, f.number, f.group, f.keys, key, f.floor); err != nil {
		return matches, err
	}
	end := f.group.Rows()
	if f.table.shape.keyed() {
		end = min(end, f.floor+1)
	}
	for row := f.floor; row < end && len(matches) < limit; row++ {
		if f.group.deleted.Contains(f.group.base + uint32(row)) {
			continue
		}
		found, err := f.keys.at(f.group.Cursor, row)
		if err != nil || !bytes.Equal(found, key) {
			return matches, err
		}
		matches = append(matches, match{&f.group, row})
	}
	return matches, nil
}

func (f *finder) close() {
	if f.group.Cursor != nil {
		f.group.Close()
		f.group = liveGroup{}
	}
}

// locator looks up rising keys in a whole table: in the parts, where most rows are, and then in the overlay.
type locator struct {
	finders []*finder
	matches []match
}

func (s *Stage) locator(t *Table) *locator {
	l := &locator{}
	add := func(files []manifest.File) {
		l.finders = append(l.finders, &finder{stage: s, table: t, files: files, keys: t.shape.keyMaker()})
	}
	add(t.Parts.Data)
	for i := len(t.Overlay.Data); i > 0; i-- {
		add(t.Overlay.Data[i-1 : i])
	}
	return l
}

// find returns up to limit live rows that have the key. They are valid until the next call.
func (l *locator) find(ctx context.Context, key []byte, limit int) (matches []match, err error) {
	l.matches = l.matches[:0]
	for _, f := range l.finders {
		if len(l.matches) == limit || err != nil {
			break
		}
		l.matches, err = f.appendMatches(ctx, l.matches, key, limit)
	}
	return l.matches, err
}

func (l *locator) close() {
	for _, f := range l.finders {
		f.close()
	}
}

// delete marks so many live rows that have the key.
func (l *locator) delete(ctx context.Context, key []byte, count int, deleted positions) error {
	matches, err := l.find(ctx, key, count)
	if err == nil && len(matches) < count {
		return errRowMissing
	}
	for _, m := range matches {
		m.markIn(deleted)
	}
	return err
}
