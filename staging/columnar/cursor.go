package columnar

import (
	"encoding/binary"
	"io"
	"sort"

	"github.com/parquet-go/parquet-go"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
)

// Cursor reads the cells of one row group, and decodes only the pages that it is asked for.
type Cursor struct {
	file    *File
	group   int
	in      source
	columns []columnCursor
}

// columnCursor holds one decoded page, with the rows from first up to end.
type columnCursor struct {
	first, end int
	// slots has each row's number in values, or -1 for null. It is nil if those are the row numbers.
	slots  []int32
	values values

	chunk       *parquet.FileColumnChunk
	pages       *parquet.FilePages
	page        parquet.Page
	slotSpace   []int32
	listData    []byte
	listOffsets []uint32
}

// values are canonical values, of one width or between offsets.
type values struct {
	data    []byte
	width   int
	offsets []uint32
}

func (v *values) at(i int) []byte {
	if v.width != 0 {
		return v.data[i*v.width : (i+1)*v.width]
	}
	return v.data[v.offsets[i]:v.offsets[i+1]]
}

// Cursor opens a row group.
func (f *File) Cursor(reader io.ReaderAt, group int) *Cursor {
	return &Cursor{file: f, group: group, in: source{reader: reader}, columns: make([]columnCursor, len(f.schema.Columns))}
}

// Rows is the number of rows in the group.
func (c *Cursor) Rows() int { return int(c.file.parquet.RowGroups()[c.group].NumRows()) }

// maxPreload is above any group of ordinary rows, however badly it compresses. One of huge values is better read page
// by page.
const maxPreload = 72 << 20

// preloadRange is empty for a group that is too large.
func (c *Cursor) preloadRange() (start, size int64) {
	columns := c.file.parquet.Metadata().RowGroups[c.group].Columns
	start, last := chunkStart(&columns[0].MetaData), &columns[len(columns)-1].MetaData
	if size = chunkStart(last) + last.TotalCompressedSize - start; size < 0 || size > maxPreload {
		return 0, 0
	}
	return start, size
}

// PreloadBytes is the memory that Preload takes.
func (c *Cursor) PreloadBytes() int64 {
	_, size := c.preloadRange()
	return size
}

// Preload fetches the whole group in one read, for a caller that wants most of it.
func (c *Cursor) Preload() error {
	return c.in.guard(c.file.name, func() error { return c.in.load(c.preloadRange()) })
}

// Cell returns one cell. It is valid until another page of its column is read.
func (c *Cursor) Cell(column, row int) (rows.Cell, error) {
	col := &c.columns[column]
	if row < col.first || row >= col.end {
		if err := c.seek(column, row); err != nil {
			return rows.Cell{}, err
		}
	}
	slot := row - col.first
	if col.slots != nil {
		if slot = int(col.slots[slot]); slot < 0 {
			return rows.Cell{}, nil
		}
	}
	return rows.Cell{State: rows.Present, Value: col.values.at(slot)}, nil
}

// AppendRow appends a whole row.
func (c *Cursor) AppendRow(dst rows.Row, row int) (rows.Row, error) {
	for i := range c.columns {
		col := &c.columns[i]
		if row < col.first || row >= col.end {
			if err := c.seek(i, row); err != nil {
				return nil, err
			}
		}
		slot := row - col.first
		if col.slots != nil {
			slot = int(col.slots[slot])
		}
		switch {
		case slot < 0:
			dst = rows.AppendNull(dst)
		case col.values.width == 4:
			dst = rows.Append32(dst, binary.LittleEndian.Uint32(col.values.data[4*slot:]))
		case col.values.width == 8:
			dst = rows.Append64(dst, binary.LittleEndian.Uint64(col.values.data[8*slot:]))
		default:
			dst = rows.AppendValue(dst, col.values.at(slot))
		}
	}
	return dst, nil
}

// seek decodes the page that has a row.
func (c *Cursor) seek(column, row int) error {
	return c.in.guard(c.file.name, func() error {
		col, t := &c.columns[column], c.file.schema.Columns[column].Type
		if col.pages == nil {
			col.chunk = c.file.parquet.RowGroups()[c.group].ColumnChunks()[column].(*parquet.FileColumnChunk)
			col.pages = col.chunk.PagesFrom(&c.in)
			// parquet-go checks a dictionary's checksum only when it reads it on the way to the first page.
			if c.file.parquet.Metadata().RowGroups[c.group].Columns[column].MetaData.DictionaryPageOffset != 0 {
				if err := col.readPage(t); err != nil || row < col.end {
					return err
				}
			}
		}
		if row != col.end && c.file.index != nil {
			offsets, err := col.chunk.OffsetIndexFrom(&c.in)
			if err != nil {
				return err
			}
			page := sort.Search(offsets.NumPages(), func(i int) bool { return offsets.FirstRowIndex(i) > int64(row) }) - 1
			col.end = int(offsets.FirstRowIndex(page))
			if err := col.pages.SeekToRow(int64(col.end)); err != nil {
				return err
			}
		}
		for {
			if err := col.readPage(t); err != nil || row < col.end {
				return err
			}
		}
	})
}

func (c *columnCursor) readPage(t manifest.Type) (err error) {
	parquet.Release(c.page)
	c.first, c.page = c.end, nil
	if c.page, err = c.pages.ReadPage(); err != nil {
		return err
	}
	var indexes []int32
	holder := c.page
	if dictionary := c.page.Dictionary(); dictionary != nil {
		data := c.page.Data()
		indexes, holder = data.Int32(), dictionary.Page()
	}
	c.values = valuesOf(holder, t.Element())
	c.slots = indexes
	switch levels := c.page.DefinitionLevels(); {
	case t.List:
		c.assembleLists(levels, c.page.RepetitionLevels(), indexes)
	case c.page.NumNulls() > 0:
		c.slotSpace = c.slotSpace[:0]
		next := 0
		for _, level := range levels {
			if level == levelNull {
				c.slotSpace = append(c.slotSpace, -1)
				continue
			}
			c.slotSpace = append(c.slotSpace, slotOf(indexes, next))
			next++
		}
		c.slots = c.slotSpace
	}
	c.end += int(c.page.NumRows())
	return nil
}

func slotOf(indexes []int32, value int) int32 {
	if indexes != nil {
		return indexes[value]
	}
	return int32(value)
}

func valuesOf(page parquet.Page, elem manifest.Type) values {
	raw := page.Data()
	data, offsets := raw.Data()
	if elem.Kind != manifest.Boolean {
		return values{data: data, width: elem.Width(), offsets: offsets}
	}
	booleans := make([]byte, 8*len(data))
	for i := range booleans {
		booleans[i] = data[i/8] >> (i % 8) & 1
	}
	return values{data: booleans, width: 1}
}

// assembleLists replaces the page's elements by the canonical value of each row's list.
func (c *columnCursor) assembleLists(levels, repeats []byte, indexes []int32) {
	data, offsets, slots := rows.Row(c.listData[:0]), c.listOffsets[:0], c.slotSpace[:0]
	next := 0
	for i, level := range levels {
		if repeats[i] == 0 {
			slot := int32(len(offsets))
			if level == levelNull {
				slot = -1
			}
			slots, offsets = append(slots, slot), append(offsets, uint32(len(data)))
		}
		switch level {
		case levelNullElement:
			data = rows.AppendNull(data)
		case levelElement:
			data = rows.AppendValue(data, c.values.at(int(slotOf(indexes, next))))
			next++
		}
	}
	c.listData, c.listOffsets, c.slotSpace = data, append(offsets, uint32(len(data))), slots
	c.values, c.slots = values{data: data, offsets: c.listOffsets}, slots
}

// Close returns the cursor's buffers.
func (c *Cursor) Close() {
	for i := range c.columns {
		if col := &c.columns[i]; col.pages != nil {
			parquet.Release(col.page)
			_ = col.pages.Close() // it only returns buffers
		}
	}
	c.columns, c.in.window = nil, nil
}
