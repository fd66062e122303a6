package columnar

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"sync"

	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// page is a compressed page after its header.
type page struct {
	data []byte
	// rawSize is the length of data before compression.
	rawSize  int64
	firstRow int64
	// err is a fault in the program, since no content fails to encode.
	err error
}

// pageWriter is scratch space for making one page after another.
type pageWriter struct {
	body, runs, compressed []byte
	indexes                []int32
	header                 bytes.Buffer
	protocol               thrift.CompactProtocol
	headerEncoder          *thrift.Encoder
	err                    error
}

var pageWriters = sync.Pool{New: func() any {
	w := new(pageWriter)
	w.headerEncoder = thrift.NewEncoder(w.protocol.NewWriter(&w.header))
	return w
}}

func (w *pageWriter) check(data []byte, err error) []byte {
	w.err = errors.Join(w.err, err)
	return data
}

func (w *pageWriter) appendLevels(bits int, levels []byte) {
	w.runs = w.check((&rle.Encoding{BitWidth: bits}).EncodeLevels(w.runs[:0], levels))
	w.body = append(binary.LittleEndian.AppendUint32(w.body, uint32(len(w.runs))), w.runs...)
}

func (w *pageWriter) appendIndexes() {
	w.runs = w.check(new(rle.DictionaryEncoding).EncodeInt32(w.runs[:0], w.indexes))
	w.body = append(w.body, w.runs...)
}

func (w *pageWriter) appendBooleans(values []byte) {
	start := len(w.body)
	w.body = append(w.body, make([]byte, (len(values)+7)/8)...)
	for i, value := range values {
		w.body[start+i/8] |= value << (i % 8)
	}
}

// finish compresses the body into p, and leaves the writer empty.
func (w *pageWriter) finish(p *page, codec compress.Codec, header *format.PageHeader) {
	w.compressed = w.check(codec.Encode(w.compressed[:0], w.body))
	header.UncompressedPageSize, header.CompressedPageSize = int32(len(w.body)), int32(len(w.compressed))
	header.CRC = int32(crc32.ChecksumIEEE(w.compressed))
	w.header.Reset()
	p.err = errors.Join(w.err, w.headerEncoder.Encode(header))
	p.data, p.rawSize = append(append(p.data[:0], w.header.Bytes()...), w.compressed...), int64(w.header.Len()+len(w.body))
	w.body, w.compressed, w.err = shrink(w.body), shrink(w.compressed), nil
}

// shrink empties a buffer, and lets go of one that a huge value has grown.
func shrink(buffer []byte) []byte {
	const maxKeptBuffer = 16 << 20
	if cap(buffer) > maxKeptBuffer {
		return nil
	}
	return buffer[:0]
}
