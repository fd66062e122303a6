package columnar

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/parquet-go/parquet-go/format"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
)

// Pages end only between strides of rows. Key columns end one with every stride, and others once they are full.
const (
	strideRows  = 2048
	strideBytes = 1 << 20
	// strideKeyBytes bounds what is decoded to find one key.
	strideKeyBytes = 32 << 10
	pageBytes      = 256 << 10
	pageValues     = 64 << 10

	maxBoundBytes     = 64
	maxPathBoundBytes = 2048
)

// Group is an encoded row group, which can be placed in any file of its layout.
type Group struct {
	manifest.Group
	LastKey []byte

	data   []byte
	digest [sha256.Size]byte
	chunks []chunk
	index  groupIndex
}

// chunk describes one column of a Group. Its offsets count from the start of the group.
type chunk struct {
	start int64
	meta  format.ColumnMetaData
	pages []format.PageLocation
}

// groupIndex is what the footer records about a row group beyond Parquet's own metadata.
type groupIndex struct {
	// Keys and Rows have the first key and row number of each stride.
	Keys    [][]byte `json:"keys"`
	Rows    []int    `json:"rows"`
	LastKey []byte   `json:"last"`
	// NaNs counts by column number.
	NaNs map[int]int64 `json:"nans,omitempty"`
}

// Encoder makes one row group after another.
type Encoder struct {
	columns []chunkEncoder
	writer  *pageWriter
	group   Group
	// The size of the open stride.
	strideRows, strideBytes, strideKeyBytes int
}

// NewEncoder returns an encoder with an empty group.
func NewEncoder(layout Layout) *Encoder {
	e := &Encoder{columns: make([]chunkEncoder, len(layout.Schema.Columns)), writer: newPageWriter(layout.Codec)}
	for i, column := range layout.Schema.Columns {
		elem := column.Type.Element()
		e.columns[i] = chunkEncoder{
			column: column, width: elem.Width(), list: column.Type.List,
			key: slices.Contains(layout.Schema.Key, i), required: layout.PositionDeletes,
			dictionary: dictionary{width: elem.Width()}, bounds: bounds{elem: elem, limit: maxBoundBytes},
		}
		if layout.PositionDeletes {
			e.columns[i].bounds.limit = maxPathBoundBytes
		}
		e.columns[i].reset()
	}
	return e
}

// Rows is the number of rows in the open group.
func (e *Encoder) Rows() int64 { return e.group.Rows }

// RawBytes is the size of the rows in the open group.
func (e *Encoder) RawBytes() int64 { return e.group.RawBytes }

// LastKey is the key of the last row in the open group.
func (e *Encoder) LastKey() []byte { return e.group.LastKey }

// Add appends a complete row. Keys do not fall; they are nil in a file that is never searched.
func (e *Encoder) Add(key []byte, row rows.Row) {
	if e.strideRows == 0 && key != nil {
		e.group.index.Keys = append(e.group.index.Keys, bytes.Clone(key))
		e.group.index.Rows = append(e.group.index.Rows, int(e.group.Rows))
	}
	e.group.LastKey = append(e.group.LastKey[:0], key...)
	e.group.Rows++
	e.group.RawBytes += int64(len(row))
	e.strideRows++
	e.strideBytes += len(row)
	e.strideKeyBytes += len(key)

	const header4, header8 = 4 + byte(rows.Present), 8 + byte(rows.Present)
	for i := range e.columns {
		c := &e.columns[i]
		switch header := row[0]; {
		case header == header4 && c.width == 4 && !c.list:
			c.levels = append(c.levels, levelValue)
			c.plain = binary.LittleEndian.AppendUint32(c.plain, binary.LittleEndian.Uint32(row[1:]))
			row = row[5:]
		case header == header8 && c.width == 8 && !c.list:
			c.levels = append(c.levels, levelValue)
			c.plain = binary.LittleEndian.AppendUint64(c.plain, binary.LittleEndian.Uint64(row[1:]))
			row = row[9:]
		case header == byte(rows.Null) && !c.list:
			c.levels = append(c.levels, levelNull)
			row = row[1:]
		default:
			var cell rows.Cell
			cell, row = row.Next()
			c.addCell(cell)
		}
	}
	if e.strideRows == strideRows || e.strideBytes >= strideBytes || e.strideKeyBytes >= strideKeyBytes {
		e.endStride(false)
	}
}

func (e *Encoder) endStride(last bool) {
	for i := range e.columns {
		if c := &e.columns[i]; last || c.key || len(c.plain) >= pageBytes || len(c.levels) >= pageValues {
			c.flushPage(e.writer, e.group.Rows)
		}
	}
	e.strideRows, e.strideBytes, e.strideKeyBytes = 0, 0, 0
}

// Finish returns the open group, which has rows, and starts another.
func (e *Encoder) Finish() (*Group, error) {
	e.endStride(true)
	group := e.group
	e.group = Group{}

	size := 0
	for i := range e.columns {
		size += len(e.columns[i].pages) + len(e.columns[i].dictionary.plain) + 64
	}
	group.data = make([]byte, 0, size)
	group.chunks = make([]chunk, len(e.columns))
	for i := range e.columns {
		c := &e.columns[i]
		group.data, group.chunks[i] = c.finish(e.writer, group.data)
		if c.bounds.nans > 0 {
			if group.index.NaNs == nil {
				group.index.NaNs = map[int]int64{}
			}
			group.index.NaNs[i] = c.bounds.nans
		}
		c.reset()
	}
	if len(group.index.Keys) > 0 {
		group.FirstKey, group.index.LastKey = group.index.Keys[0], group.LastKey
	}
	group.Size, group.digest = int64(len(group.data)), sha256.Sum256(group.data)
	return &group, e.writer.err
}
