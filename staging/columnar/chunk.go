package columnar

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
)

// dictionaryEncoding is what version 1 pages call it, and what older readers know.
const dictionaryEncoding = format.PlainDictionary //nolint:staticcheck // see above

// openPage collects one column's cells: a definition level for each value or gap, and the values in plain form
// (booleans a byte each).
type openPage struct {
	levels, plain []byte
	width         int // of a value or element, or 0 for byte arrays
	list          bool
	repeats       []byte
}

func (p *openPage) addValue(value []byte) {
	if p.width == 0 {
		p.plain = binary.LittleEndian.AppendUint32(p.plain, uint32(len(value)))
	}
	p.plain = append(p.plain, value...)
}

func (p *openPage) addList(cell rows.Cell) {
	switch {
	case cell.State != rows.Present:
		p.levels, p.repeats = append(p.levels, levelNull), append(p.repeats, 0)
	case len(cell.Value) == 0:
		p.levels, p.repeats = append(p.levels, levelEmptyList), append(p.repeats, 0)
	}
	for repeat, elements := byte(0), rows.Row(cell.Value); len(elements) > 0; repeat = 1 {
		var element rows.Cell
		element, elements = elements.Next()
		p.repeats = append(p.repeats, repeat)
		if element.State == rows.Present {
			p.levels = append(p.levels, levelElement)
			p.addValue(element.Value)
		} else {
			p.levels = append(p.levels, levelNullElement)
		}
	}
}

func (p *openPage) clear() {
	p.levels, p.repeats, p.plain = p.levels[:0], p.repeats[:0], shrink(p.plain)
}

// chunkEncoder encodes one column of a row group. Its pages go through the dictionary in order, and are then
// compressed apart.
type chunkEncoder struct {
	column        manifest.Column
	codec         compress.Codec
	key, required bool

	// pages keeps the buffers of earlier groups beyond its length.
	pages          []*page
	dictionaryPage page
	nextRow        int64

	// inOrder is held from when a page is ended until it has passed what follows.
	inOrder       sync.Mutex
	handedOver    openPage
	dictionary    dictionary
	useDictionary bool
	bounds        bounds
	values, nulls int64
	// pageCounts is by encoding: plain, dictionary.
	pageCounts [2]int32
}

func (c *chunkEncoder) reset() {
	c.pages, c.nextRow, c.values, c.nulls, c.pageCounts = c.pages[:0], 0, 0, 0, [2]int32{}
	c.bounds.seen, c.bounds.nans = false, 0
	if c.useDictionary = !c.key && c.dictionary.width != 1; c.useDictionary {
		c.dictionary.reset()
	}
}

// addPage reserves the place of a page that ends before a row of the group.
func (c *chunkEncoder) addPage(end int64) *page {
	c.pages = slices.Grow(c.pages, 1)[:len(c.pages)+1]
	last := &c.pages[len(c.pages)-1]
	if *last == nil {
		*last = new(page)
	}
	(*last).firstRow, c.nextRow = c.nextRow, end
	return *last
}

// encode empties cells into p, and gives up inOrder as soon as it can.
func (c *chunkEncoder) encode(cells *openPage, p *page) {
	w := pageWriters.Get().(*pageWriter)
	defer pageWriters.Put(w)
	valueLevel := byte(levelValue)
	switch {
	case cells.list:
		valueLevel = levelElement
		w.appendLevels(1, cells.repeats)
		w.appendLevels(2, cells.levels)
	case !c.required:
		w.appendLevels(1, cells.levels)
	}
	header := format.DataPageHeader{
		NumValues: int32(len(cells.levels)), Encoding: c.appendValues(w, cells.plain),
		DefinitionLevelEncoding: format.RLE, RepetitionLevelEncoding: format.RLE,
		Statistics: format.Statistics{NullCount: int64(len(cells.levels) - bytes.Count(cells.levels, []byte{valueLevel}))},
	}
	c.values += int64(header.NumValues)
	c.nulls += header.Statistics.NullCount
	cells.clear()
	c.inOrder.Unlock()
	w.finish(p, c.codec, &format.PageHeader{Type: format.DataPage, DataPageHeader: thrift.New(header)})
}

// appendValues adds a page's values to its body, through the dictionary for as long as that pays.
func (c *chunkEncoder) appendValues(w *pageWriter, plain []byte) format.Encoding {
	if c.useDictionary && len(plain) > 0 {
		known := len(c.dictionary.plain)
		if w.indexes, c.useDictionary = c.dictionary.encode(w.indexes[:0], plain); c.useDictionary {
			if kind := c.column.Type.Kind; kind == manifest.Float || kind == manifest.Double {
				c.bounds.scan(plain) // counts every NaN
			} else {
				c.bounds.scan(c.dictionary.plain[known:])
			}
			w.appendIndexes()
			c.pageCounts[1]++
			return dictionaryEncoding
		}
	}
	// Some readers cannot go back to the dictionary after a plain page.
	c.useDictionary = false
	c.bounds.scan(plain)
	if c.dictionary.width == 1 {
		w.appendBooleans(plain)
	} else {
		w.body = append(w.body, plain...)
	}
	c.pageCounts[0]++
	return format.Plain
}

// encodeDictionary follows the last page.
func (c *chunkEncoder) encodeDictionary() {
	c.inOrder.Lock()
	defer c.inOrder.Unlock()
	if c.dictionaryPage.data = c.dictionaryPage.data[:0]; c.pageCounts[1] == 0 {
		return
	}
	w := pageWriters.Get().(*pageWriter)
	defer pageWriters.Put(w)
	w.body = append(w.body, c.dictionary.plain...)
	w.finish(&c.dictionaryPage, c.codec, &format.PageHeader{
		Type:                 format.DictionaryPage,
		DictionaryPageHeader: thrift.New(format.DictionaryPageHeader{NumValues: int32(len(c.dictionary.hashes)), Encoding: dictionaryEncoding}),
	})
}

// appendTo appends the chunk to its group's data, and returns its metadata with offsets into that data.
func (c *chunkEncoder) appendTo(data *blocks) (result chunk, err error) {
	result = chunk{start: data.size, pages: make([]format.PageLocation, len(c.pages))}
	meta := &result.meta
	meta.Type, meta.Codec, meta.PathInSchema = physicalType(c.column.Type), c.codec.CompressionCodec(), leafPath(c.column)
	meta.Encoding, meta.NumValues, meta.Statistics.NullCount = []format.Encoding{format.RLE}, c.values, c.nulls
	meta.Statistics.MinValue, meta.Statistics.MaxValue = c.bounds.result()
	add := func(p *page) {
		data.append(p.data)
		err = errors.Join(err, p.err)
		meta.TotalCompressedSize += int64(len(p.data))
		meta.TotalUncompressedSize += p.rawSize
		p.data = shrink(p.data)
	}
	if c.pageCounts[1] > 0 {
		add(&c.dictionaryPage)
		meta.EncodingStats = append(meta.EncodingStats, format.PageEncodingStats{PageType: format.DictionaryPage, Encoding: dictionaryEncoding, Count: 1})
	}
	for i, encoding := range slices.Backward([]format.Encoding{format.Plain, dictionaryEncoding}) {
		if c.pageCounts[i] > 0 {
			meta.Encoding = append(meta.Encoding, encoding)
			meta.EncodingStats = append(meta.EncodingStats, format.PageEncodingStats{PageType: format.DataPage, Encoding: encoding, Count: c.pageCounts[i]})
		}
	}
	for i, p := range c.pages {
		result.pages[i] = format.PageLocation{Offset: data.size, CompressedPageSize: int32(len(p.data)), FirstRowIndex: p.firstRow}
		add(p)
	}
	return result, err
}
