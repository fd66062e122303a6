package columnar

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"sync"

	"github.com/parquet-go/parquet-go/format"
	"golang.org/x/sync/semaphore"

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
	// minSharedBytes is a page that is worth waking another processor for.
	minSharedBytes = 32 << 10

	maxBoundBytes     = 64
	maxPathBoundBytes = 2048
)

// Group is an encoded row group, which can be placed in any file of its layout.
type Group struct {
	manifest.Group
	LastKey []byte

	data   blocks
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
	idle    *semaphore.Weighted
	open    []openPage
	columns []chunkEncoder
	helpers sync.WaitGroup
	group   Group
	// The size of the open stride.
	strideRows, strideBytes, strideKeyBytes int
}

// encoders lets tables share buffers, which for a small one cost more than encoding it.
var encoders = sync.Pool{New: func() any { return new(Encoder) }}

// NewEncoder returns an encoder with an empty group. idle, if set, has a unit for each processor that may take over
// a page, which does not show in the bytes.
func NewEncoder(layout Layout, idle *semaphore.Weighted) *Encoder {
	e, count := encoders.Get().(*Encoder), len(layout.Schema.Columns)
	e.idle, e.open, e.columns = idle, slices.Grow(e.open[:0], count)[:count], slices.Grow(e.columns[:0], count)[:count]
	for i, column := range layout.Schema.Columns {
		elem, c := column.Type.Element(), &e.columns[i]
		e.open[i].width, e.open[i].list = elem.Width(), column.Type.List
		c.column, c.codec, c.key, c.required = column, layout.Codec, slices.Contains(layout.Schema.Key, i), layout.PositionDeletes
		c.dictionary.width, c.bounds = elem.Width(), bounds{elem: elem, limit: maxBoundBytes}
		if layout.PositionDeletes {
			c.bounds.limit = maxPathBoundBytes
		}
		c.reset()
	}
	return e
}

// Release passes on the buffers of an encoder whose last group is finished.
func (e *Encoder) Release() { encoders.Put(e) }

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
	spread(e.open, row)
	if e.strideRows == strideRows || e.strideBytes >= strideBytes || e.strideKeyBytes >= strideKeyBytes {
		e.endStride(false)
	}
}

// spread adds each cell of a row to its column's page. The commonest cells take no call.
func spread(pages []openPage, row rows.Row) {
	const present, longHeader = int(rows.Present), 0x80
	at := 0
	for i := range pages {
		p := &pages[i]
		switch size := int(row[at]) - present; {
		case p.list || size >= longHeader-present:
			cell, rest := row[at:].Next()
			if p.list {
				p.addList(cell)
			} else {
				p.levels = append(p.levels, levelValue)
				p.addValue(cell.Value)
			}
			at = len(row) - len(rest)
		case size < 0:
			p.levels = append(p.levels, levelNull)
			at++
		case p.width == 4:
			p.levels = append(p.levels, levelValue)
			p.plain = binary.LittleEndian.AppendUint32(p.plain, binary.LittleEndian.Uint32(row[at+1:]))
			at += 5
		case p.width == 8:
			p.levels = append(p.levels, levelValue)
			p.plain = binary.LittleEndian.AppendUint64(p.plain, binary.LittleEndian.Uint64(row[at+1:]))
			at += 9
		default:
			p.levels = append(p.levels, levelValue)
			p.addValue(row[at+1:][:size])
			at += 1 + size
		}
	}
}

func (e *Encoder) endStride(last bool) {
	for i := range e.open {
		open, c := &e.open[i], &e.columns[i]
		if len(open.levels) > 0 && (last || c.key || len(open.plain) >= pageBytes || len(open.levels) >= pageValues) {
			e.endPage(open, c)
		} else if cap(open.plain)-len(open.plain) < len(open.plain)/4 {
			open.plain = slices.Grow(open.plain, len(open.plain)) // append alone would grow it in many small steps
		}
	}
	e.strideRows, e.strideBytes, e.strideKeyBytes = 0, 0, 0
}

// endPage hands the page to an idle processor if there is one, so that one large group does not leave the others
// waiting.
func (e *Encoder) endPage(open *openPage, c *chunkEncoder) {
	p := c.addPage(e.group.Rows)
	c.inOrder.Lock()
	if e.idle == nil || len(open.plain) < minSharedBytes || !e.idle.TryAcquire(1) {
		c.encode(open, p)
		return
	}
	c.handedOver.width, c.handedOver.list = open.width, open.list
	*open, c.handedOver = c.handedOver, *open
	e.helpers.Go(func() {
		defer e.idle.Release(1)
		c.encode(&c.handedOver, p)
	})
}

// Finish returns the open group, which has rows, and starts another.
func (e *Encoder) Finish() (_ *Group, err error) {
	e.endStride(true)
	for i := range e.columns {
		e.columns[i].encodeDictionary()
	}
	e.helpers.Wait()
	group := e.group
	e.group = Group{}

	group.chunks = make([]chunk, len(e.columns))
	for i := range e.columns {
		c := &e.columns[i]
		if group.chunks[i], err = c.appendTo(&group.data); err != nil {
			return nil, err
		}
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
	group.Size, group.digest = group.data.size, group.data.digest()
	return &group, nil
}
