package staging

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/staging/spill"
)

// RowSet collects complete rows in any order, and gives them back in key order. It marks the rows that start a row
// group, which splits the set into ranges that can be encoded apart.
type RowSet struct {
	shape  *shape
	sorter *spill.Sorter
	// parts hold the rows that FillAhead has uploaded instead of sorting them.
	parts []manifest.File
	// resumed is set if rows may have been added twice, by reads at two positions. earlierParts then has those that
	// the earlier set had uploaded.
	resumed      bool
	earlierParts []manifest.File
}

// NewRowSet returns an empty set.
func (s *Stage) NewRowSet(schema *manifest.Schema) *RowSet { return s.rowSetOf(s.shapeOf(schema)) }

func (s *Stage) rowSetOf(sh *shape) *RowSet {
	return &RowSet{shape: sh, sorter: spill.NewSorter(s.Dir, s.sortMemory)}
}

// Bytes is the size of the rows. No writer may be in use.
func (r *RowSet) Bytes() int64 {
	total := r.sorter.Bytes()
	for _, part := range slices.Concat(r.parts, r.earlierParts) {
		total += part.RawBytes()
	}
	return total
}

// Close frees the set.
func (r *RowSet) Close() { r.sorter.Close() }

// RowWriter adds rows from one goroutine.
type RowWriter struct {
	writer *spill.Writer
	keys   *keyMaker
}

// Writer returns one of so many writers that share the memory.
func (r *RowSet) Writer(shares int) *RowWriter {
	return &RowWriter{writer: r.sorter.Writer(shares), keys: r.shape.keyMaker()}
}

// Add copies a row.
func (w *RowWriter) Add(row rows.Row) error { return w.addKeyed(w.keys.ofRow(row), row) }

func (w *RowWriter) addKeyed(key []byte, row rows.Row) error {
	if err := w.writer.Add(key, row); err != nil {
		return err
	}
	if w.keys.shape.cut(key, len(row)) != manifest.NoCut {
		w.writer.Mark(key)
	}
	return nil
}

// Note leaves a text for a resumed set, which has it only if it has every row that this writer added before.
func (w *RowWriter) Note(note string) { w.writer.Note(note) }

// rowIterator stands on a row while more is set.
type rowIterator struct {
	more bool
	key  []byte
	row  rows.Row

	records *spill.Iterator
	// With distinct set, key and row are copies, and records is one ahead while ahead is set.
	distinct, ahead bool
}

// between needs a finished sorter.
func (r *RowSet) between(from, to []byte) *rowIterator {
	it := &rowIterator{records: r.sorter.Range(from, to), distinct: r.resumed}
	it.ahead = it.distinct && it.records.Next()
	it.next()
	return it
}

// moveTo adds a finished set's rows from a key on to another, and closes it.
func (r *RowSet) moveTo(w *RowWriter, from []byte) (err error) {
	defer r.Close()
	it := r.between(from, nil)
	for ; it.more && err == nil; it.next() {
		err = w.addKeyed(it.key, it.row)
	}
	return errors.Join(err, it.close())
}

func (it *rowIterator) next() {
	if !it.distinct {
		it.more = it.records.Next()
		it.key, it.row = it.records.Key, it.records.Value
		return
	}
	it.more = it.ahead
	if !it.more {
		return
	}
	it.key, it.row = append(it.key[:0], it.records.Key...), it.row[:0]
	for ; it.ahead && bytes.Equal(it.records.Key, it.key); it.ahead = it.records.Next() {
		// If any of the rows was marked as starting a group, the largest does.
		if len(it.records.Value) > len(it.row) {
			it.row = append(it.row[:0], it.records.Value...)
		}
	}
}

func (it *rowIterator) close() error {
	it.records.Close()
	return it.records.Err()
}

// Load makes a folded table of a set's rows. Parts that are among the listed ones are not uploaded again.
func (s *Stage) Load(ctx context.Context, path string, set *RowSet, listed *manifest.FileList, stamp manifest.Stamp) (*Table, error) {
	blank := &Table{Path: path, shape: set.shape}
	return s.foldAll(ctx, blank.withParts(set.parts, &manifest.FileList{}), set, listed, stamp)
}
