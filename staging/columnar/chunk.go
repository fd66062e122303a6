package columnar

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"

	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
)

// dictionaryEncoding is what version 1 pages call it, and what older readers know.
const dictionaryEncoding = format.PlainDictionary //nolint:staticcheck // see above

// chunkEncoder encodes one column of a row group.
type chunkEncoder struct {
	// The open page: a definition level for each value or gap, and the values in plain form (booleans a byte each).
	levels, plain []byte
	width         int // of a value or element, or 0 for byte arrays
	list          bool
	repeats       []byte
	firstRow      int64

	column        manifest.Column
	key, required bool
	dictionary    dictionary
	useDictionary bool
	bounds        bounds

	pages     []byte
	locations []format.PageLocation
	meta      format.ColumnMetaData
	// pageCounts is by encoding: plain, dictionary.
	pageCounts [2]int32
}

func (c *chunkEncoder) reset() {
	c.pages, c.locations, c.meta, c.pageCounts, c.firstRow = c.pages[:0], nil, format.ColumnMetaData{}, [2]int32{}, 0
	c.bounds.seen, c.bounds.nans = false, 0
	if c.useDictionary = !c.key && c.width != 1; c.useDictionary {
		c.dictionary.reset()
	}
}

func (c *chunkEncoder) addValue(value []byte) {
	if c.width == 0 {
		c.plain = binary.LittleEndian.AppendUint32(c.plain, uint32(len(value)))
	}
	c.plain = append(c.plain, value...)
}

func (c *chunkEncoder) addCell(cell rows.Cell) {
	if !c.list {
		if cell.State == rows.Present {
			c.levels = append(c.levels, levelValue)
			c.addValue(cell.Value)
		} else {
			c.levels = append(c.levels, levelNull)
		}
		return
	}
	switch {
	case cell.State != rows.Present:
		c.levels, c.repeats = append(c.levels, levelNull), append(c.repeats, 0)
	case len(cell.Value) == 0:
		c.levels, c.repeats = append(c.levels, levelEmptyList), append(c.repeats, 0)
	}
	for repeat, elements := byte(0), rows.Row(cell.Value); len(elements) > 0; repeat = 1 {
		var element rows.Cell
		element, elements = elements.Next()
		c.repeats = append(c.repeats, repeat)
		if element.State == rows.Present {
			c.levels = append(c.levels, levelElement)
			c.addValue(element.Value)
		} else {
			c.levels = append(c.levels, levelNullElement)
		}
	}
}

// pageWriter holds the scratch space that an encoder's columns share.
type pageWriter struct {
	codec                   compress.Codec
	body, runs, compressed  []byte
	indexes                 []int32
	header                  bytes.Buffer
	protocol                thrift.CompactProtocol
	headerEncoder           *thrift.Encoder
	oneBitRuns, twoBitRuns  rle.Encoding
	dictionaryIndexEncoding rle.DictionaryEncoding
	// err is sticky: encoding fails only on a fault in the program.
	err error
}

func newPageWriter(codec compress.Codec) *pageWriter {
	w := &pageWriter{codec: codec, oneBitRuns: rle.Encoding{BitWidth: 1}, twoBitRuns: rle.Encoding{BitWidth: 2}}
	w.headerEncoder = thrift.NewEncoder(w.protocol.NewWriter(&w.header))
	return w
}

func (w *pageWriter) check(data []byte, err error) []byte {
	if err != nil && w.err == nil {
		w.err = err
	}
	return data
}

func (w *pageWriter) appendLevels(encoding *rle.Encoding, levels []byte) {
	w.runs = w.check(encoding.EncodeLevels(w.runs[:0], levels))
	w.body = append(binary.LittleEndian.AppendUint32(w.body, uint32(len(w.runs))), w.runs...)
}

// appendPage compresses body and appends it after its header. It also returns the page's size before compression.
func (w *pageWriter) appendPage(dst []byte, header *format.PageHeader, body []byte) ([]byte, int64) {
	w.compressed = w.check(w.codec.Encode(w.compressed[:0], body))
	header.UncompressedPageSize, header.CompressedPageSize = int32(len(body)), int32(len(w.compressed))
	header.CRC = int32(crc32.ChecksumIEEE(w.compressed))
	w.header.Reset()
	w.err = errors.Join(w.err, w.headerEncoder.Encode(header))
	dst = append(append(dst, w.header.Bytes()...), w.compressed...)
	w.compressed = shrink(w.compressed)
	return dst, int64(w.header.Len() + len(body))
}

// shrink empties a buffer, and lets go of one that a huge value has grown.
func shrink(buffer []byte) []byte {
	const maxKeptBuffer = 16 << 20
	if cap(buffer) > maxKeptBuffer {
		return nil
	}
	return buffer[:0]
}

// flushPage ends the open page before row nextRow of the group.
func (c *chunkEncoder) flushPage(w *pageWriter, nextRow int64) {
	if len(c.levels) == 0 {
		return
	}
	w.body = w.body[:0]
	valueLevel := byte(levelValue)
	switch {
	case c.list:
		valueLevel = levelElement
		w.appendLevels(&w.oneBitRuns, c.repeats)
		w.appendLevels(&w.twoBitRuns, c.levels)
	case !c.required:
		w.appendLevels(&w.oneBitRuns, c.levels)
	}
	encoding := c.appendValues(w)
	c.plain = shrink(c.plain)

	offset := len(c.pages)
	var rawSize int64
	c.pages, rawSize = w.appendPage(c.pages, &format.PageHeader{
		Type: format.DataPage,
		DataPageHeader: thrift.New(format.DataPageHeader{
			NumValues: int32(len(c.levels)), Encoding: encoding,
			DefinitionLevelEncoding: format.RLE, RepetitionLevelEncoding: format.RLE,
			Statistics: format.Statistics{NullCount: c.countNulls(valueLevel)},
		}),
	}, w.body)
	c.locations = append(c.locations, format.PageLocation{
		Offset: int64(offset), CompressedPageSize: int32(len(c.pages) - offset), FirstRowIndex: c.firstRow,
	})
	c.meta.NumValues += int64(len(c.levels))
	c.meta.TotalUncompressedSize += rawSize
	c.levels, c.repeats, c.firstRow, w.body = c.levels[:0], c.repeats[:0], nextRow, shrink(w.body)
}

func (c *chunkEncoder) countNulls(valueLevel byte) int64 {
	nulls := int64(len(c.levels) - bytes.Count(c.levels, []byte{valueLevel}))
	c.meta.Statistics.NullCount += nulls
	return nulls
}

// appendValues adds the open page's values to the body, through the dictionary for as long as that pays.
func (c *chunkEncoder) appendValues(w *pageWriter) format.Encoding {
	if c.useDictionary && len(c.plain) > 0 {
		known := len(c.dictionary.plain)
		if w.indexes, c.useDictionary = c.dictionary.encode(w.indexes[:0], c.plain); c.useDictionary {
			if kind := c.column.Type.Kind; kind == manifest.Float || kind == manifest.Double {
				c.bounds.scan(c.plain) // counts every NaN
			} else {
				c.bounds.scan(c.dictionary.plain[known:])
			}
			w.runs = w.check(w.dictionaryIndexEncoding.EncodeInt32(w.runs[:0], w.indexes))
			w.body = append(w.body, w.runs...)
			c.pageCounts[1]++
			return dictionaryEncoding
		}
	}
	// Some readers cannot go back to the dictionary after a plain page.
	c.useDictionary = false
	c.bounds.scan(c.plain)
	if c.width == 1 {
		start := len(w.body)
		w.body = append(w.body, make([]byte, (len(c.plain)+7)/8)...)
		for i, value := range c.plain {
			w.body[start+i/8] |= value << (i % 8)
		}
	} else {
		w.body = append(w.body, c.plain...)
	}
	c.pageCounts[0]++
	return format.Plain
}

// finish appends the chunk to its group's data, and returns its metadata with offsets into that data.
func (c *chunkEncoder) finish(w *pageWriter, data []byte) ([]byte, chunk) {
	meta, start := c.meta, len(data)
	meta.Type, meta.Codec, meta.PathInSchema = physicalType(c.column.Type), w.codec.CompressionCodec(), leafPath(c.column)
	meta.Encoding = []format.Encoding{format.RLE}
	if c.pageCounts[1] > 0 {
		var rawSize int64
		data, rawSize = w.appendPage(data, &format.PageHeader{
			Type: format.DictionaryPage,
			DictionaryPageHeader: thrift.New(format.DictionaryPageHeader{
				NumValues: int32(len(c.dictionary.hashes)), Encoding: dictionaryEncoding,
			}),
		}, c.dictionary.plain)
		meta.TotalUncompressedSize += rawSize
		meta.EncodingStats = append(meta.EncodingStats, format.PageEncodingStats{PageType: format.DictionaryPage, Encoding: dictionaryEncoding, Count: 1})
	}
	for i, encoding := range slices.Backward([]format.Encoding{format.Plain, dictionaryEncoding}) {
		if c.pageCounts[i] > 0 {
			meta.Encoding = append(meta.Encoding, encoding)
			meta.EncodingStats = append(meta.EncodingStats, format.PageEncodingStats{PageType: format.DataPage, Encoding: encoding, Count: c.pageCounts[i]})
		}
	}
	meta.Statistics.MinValue, meta.Statistics.MaxValue = c.bounds.result()
	for i := range c.locations {
		c.locations[i].Offset += int64(len(data))
	}
	data = append(data, c.pages...)
	meta.TotalCompressedSize = int64(len(data) - start)
	result := chunk{start: int64(start), meta: meta, pages: c.locations}
	c.pages = shrink(c.pages)
	return data, result
}
