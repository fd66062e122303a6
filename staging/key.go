package staging

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/staging/columnar"
)

// shape is a schema with what follows from it.
type shape struct {
	schema *manifest.Schema
	layout columnar.Layout
	// keyCells is how many of a row's cells it takes to have the key.
	keyCells              int
	partBytes, groupBytes uint64
}

func (s *Stage) shapeOf(schema *manifest.Schema) *shape {
	sh := &shape{
		schema: schema, layout: columnar.Layout{Schema: schema, Codec: s.codec},
		partBytes: uint64(s.PartBytes), groupBytes: uint64(s.GroupBytes),
	}
	if sh.keyed() {
		sh.keyCells = slices.Max(schema.Key) + 1
	}
	return sh
}

func (sh *shape) keyed() bool { return len(sh.schema.Key) > 0 }

// cut says whether a row starts a part or a row group: it does with a chance of its size in the target size,
// drawn from its key.
func (sh *shape) cut(key []byte, rowBytes int) manifest.Cut {
	hash := xxh3.Hash(key)
	if draw, _ := bits.Mul64(hash, sh.groupBytes); draw >= uint64(rowBytes) {
		return manifest.NoCut
	}
	if draw, _ := bits.Mul64(hash, sh.partBytes); draw >= uint64(rowBytes) {
		return manifest.GroupCut
	}
	return manifest.PartCut
}

// startsGroup and startsPart add the cap to a row's cut, given the bytes since the last boundary.
func (sh *shape) startsGroup(cut manifest.Cut, before int64) bool {
	return cut != manifest.NoCut || uint64(before) >= capFactor*sh.groupBytes
}

func (sh *shape) startsPart(cut manifest.Cut, before int64) bool {
	return cut == manifest.PartCut || uint64(before) >= capFactor*sh.partBytes
}

// keyMaker builds keys, whose bytes sort as their values do. A key is valid until the next one is made.
type keyMaker struct {
	shape *shape
	key   []byte
	cells []rows.Cell
	row   rows.Row
}

func (sh *shape) keyMaker() *keyMaker {
	return &keyMaker{shape: sh, cells: make([]rows.Cell, sh.keyCells)}
}

// ofRow needs the row's key cells, or all of them in a table without a key.
func (m *keyMaker) ofRow(row rows.Row) []byte {
	schema := m.shape.schema
	if !m.shape.keyed() {
		// A digest stands for the row, after a little of its first column, which keeps appended rows together.
		const prefixBytes, digestBytes = 16, 16
		first, _ := row.Next()
		first.Value = first.Value[:min(len(first.Value), prefixBytes)]
		digest := sha256.Sum256(row)
		m.key = append(appendKeyCell(m.key[:0], schema.Columns[0].Type, first), digest[:digestBytes]...)
		return m.key
	}
	for i := range m.cells {
		m.cells[i], row = row.Next()
	}
	m.key = m.key[:0]
	for _, column := range schema.Key {
		m.key = appendKeyCell(m.key, schema.Columns[column].Type, m.cells[column])
	}
	return m.key
}

// at reads only the columns that make the key.
func (m *keyMaker) at(cursor *columnar.Cursor, row int) (key []byte, err error) {
	schema := m.shape.schema
	if !m.shape.keyed() {
		if m.row, err = cursor.AppendRow(m.row[:0], row); err != nil {
			return nil, err
		}
		return m.ofRow(m.row), nil
	}
	m.key = m.key[:0]
	for _, column := range schema.Key {
		cell, err := cursor.Cell(column, row)
		if err != nil {
			return nil, err
		}
		m.key = appendKeyCell(m.key, schema.Columns[column].Type, cell)
	}
	return m.key, nil
}

// changeKeys builds both keys of a change, which are valid until the next change.
type changeKeys struct{ before, after *keyMaker }

func (sh *shape) changeKeys() changeKeys { return changeKeys{sh.keyMaker(), sh.keyMaker()} }

// of gives nil for a row that the change does not have.
func (k changeKeys) of(change rows.Change) (oldKey, newKey []byte, changed bool) {
	if len(change.Old) > 0 {
		oldKey = k.before.ofRow(change.Old)
	}
	if len(change.New) > 0 {
		newKey = k.after.ofRow(change.New)
	}
	return oldKey, newKey, oldKey != nil && newKey != nil && !bytes.Equal(oldKey, newKey)
}

// appendKeyCell writes 0 for null, and otherwise 1 and the value: numbers big-endian with their sign flipped, and
// other values with each zero byte followed by 0xff, and 0 1 at the end.
func appendKeyCell(key []byte, t manifest.Type, cell rows.Cell) []byte {
	if cell.State != rows.Present {
		return append(key, 0)
	}
	key = append(key, 1)
	value := cell.Value
	switch width := t.Width(); width {
	case 0:
		for {
			zero := bytes.IndexByte(value, 0)
			if zero < 0 {
				return append(append(key, value...), 0, 1)
			}
			key, value = append(append(key, value[:zero+1]...), 0xff), value[zero+1:]
		}
	case 4, 8:
		number := uint64(rows.Integer(value)) << (64 - 8*width)
		if (t.Kind == manifest.Float || t.Kind == manifest.Double) && int64(number) < 0 {
			number = ^number
		} else {
			number ^= 1 << 63
		}
		return binary.BigEndian.AppendUint64(key, number)[:len(key)+width]
	default:
		return append(append(key, value[0]^0x80), value[1:]...)
	}
}
