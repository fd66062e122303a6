package columnar

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"sort"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/lakefeed/lakefeed/manifest"
)

// File is the footer of a Parquet file. It is safe for concurrent use, and each use brings its own reader.
type File struct {
	name    string
	schema  *manifest.Schema
	parquet *parquet.File
	// index is nil in a file that another program wrote.
	index []groupIndex
}

// source tells failures to read from failures to understand, which parquet-go reports alike.
type source struct {
	reader io.ReaderAt
	err    error
	// window, if set, holds the bytes from windowAt on.
	window   []byte
	windowAt int64
}

func (s *source) ReadAt(p []byte, offset int64) (int, error) {
	if at := offset - s.windowAt; at >= 0 && at+int64(len(p)) <= int64(len(s.window)) {
		return copy(p, s.window[at:]), nil
	}
	n, err := s.reader.ReadAt(p, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		s.err = err
	}
	return n, err
}

// load reads a range at once, and serves later reads from it.
func (s *source) load(offset, size int64) error {
	window := make([]byte, size)
	if _, err := s.ReadAt(window, offset); err != nil {
		return err
	}
	s.window, s.windowAt = window, offset
	return nil
}

// guard runs decode, and turns whatever goes wrong with the file's content into manifest.ErrDamaged.
func (s *source) guard(name string, decode func() error) (err error) {
	defer func() {
		// The cause stays out of the message, since it could quote a value.
		if recover() != nil || err != nil {
			if err = s.err; err == nil {
				err = fmt.Errorf("%w: %s is not the Parquet file that was written", manifest.ErrDamaged, name)
			}
		}
	}()
	return decode()
}

// Open reads the footer of a file that has the schema's columns.
func Open(name string, reader io.ReaderAt, size int64, schema *manifest.Schema) (*File, error) {
	f := &File{name: name, schema: schema}
	in := &source{reader: reader}
	err := in.guard(name, func() (err error) {
		// The library would read before the start of the file.
		if size < int64(3*len(magic)) {
			return errors.New("too short for a footer")
		}
		f.parquet, err = parquet.OpenFile(in, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true),
			parquet.SkipMagicBytes(true), parquet.OptimisticRead(true), parquet.ReadBufferSize(24<<10))
		if err != nil {
			return err
		}
		for _, group := range f.parquet.Metadata().RowGroups {
			if len(group.Columns) != len(schema.Columns) {
				return errors.New("other columns")
			}
			for i, column := range schema.Columns {
				if meta := &group.Columns[i].MetaData; meta.Type != physicalType(column.Type) || meta.PathInSchema[0] != column.Name {
					return errors.New("other columns")
				}
			}
		}
		if index, ok := f.parquet.Lookup(indexKey); ok {
			return json.Unmarshal([]byte(index), &f.index)
		}
		return nil
	})
	return f, err
}

// Groups is the number of row groups.
func (f *File) Groups() int { return len(f.parquet.RowGroups()) }

// Matches reports whether the file has the row groups that a list describes, and their index.
func (f *File) Matches(groups []manifest.Group) bool {
	if len(groups) != f.Groups() || len(groups) != len(f.index) {
		return false
	}
	for i, group := range f.parquet.Metadata().RowGroups {
		if group.NumRows != groups[i].Rows || group.TotalCompressedSize != groups[i].Size {
			return false
		}
	}
	return true
}

// Stride bounds the first row of a group whose key is not below key: it is from first to end, both included.
// Rows before end lie in one page of each key column.
func (f *File) Stride(group int, key []byte) (first, end int) {
	index := &f.index[group]
	next := sort.Search(len(index.Keys), func(i int) bool { return bytes.Compare(index.Keys[i], key) >= 0 })
	switch next {
	case 0:
		return 0, 0
	case len(index.Keys):
		return index.Rows[next-1], int(f.parquet.RowGroups()[group].NumRows())
	}
	return index.Rows[next-1], index.Rows[next]
}

// LastKey is the greatest key of a group.
func (f *File) LastKey(group int) []byte { return f.index[group].LastKey }

// Copy reads a group without decoding it.
func (f *File) Copy(reader io.ReaderAt, number int, info manifest.Group) (*Group, error) {
	group := &Group{Group: info, LastKey: f.index[number].LastKey, index: f.index[number]}
	in := &source{reader: reader}
	err := in.guard(f.name, func() error {
		rowGroup := &f.parquet.Metadata().RowGroups[number]
		if err := in.load(rowGroup.FileOffset, info.Size); err != nil {
			return err
		}
		for i, columnChunk := range f.parquet.RowGroups()[number].ColumnChunks() {
			offsets, err := columnChunk.(*parquet.FileColumnChunk).OffsetIndexFrom(in)
			if err != nil {
				return err
			}
			c := chunk{start: chunkStart(&rowGroup.Columns[i].MetaData) - rowGroup.FileOffset, meta: rowGroup.Columns[i].MetaData}
			for page := range offsets.NumPages() {
				c.pages = append(c.pages, format.PageLocation{
					Offset: offsets.Offset(page) - rowGroup.FileOffset, FirstRowIndex: offsets.FirstRowIndex(page),
					CompressedPageSize: int32(offsets.CompressedPageSize(page)),
				})
			}
			// Damage must not pass into a new file under a new hash.
			if err := checkPages(in.window[c.start:][:c.meta.TotalCompressedSize]); err != nil {
				return err
			}
			group.chunks = append(group.chunks, c)
		}
		return nil
	})
	group.data.list = [][]byte{in.window}
	group.digest = group.data.digest()
	return group, err
}

func chunkStart(meta *format.ColumnMetaData) int64 {
	if meta.DictionaryPageOffset != 0 {
		return meta.DictionaryPageOffset
	}
	return meta.DataPageOffset
}

func checkPages(data []byte) error {
	var protocol thrift.CompactProtocol
	for len(data) > 0 {
		var header format.PageHeader
		reader := protocol.NewReaderFromBytes(data)
		if err := thrift.NewDecoder(reader).Decode(&header); err != nil {
			return err
		}
		data = data[reader.BytesRead():]
		if int32(crc32.ChecksumIEEE(data[:header.CompressedPageSize])) != header.CRC {
			return errors.New("wrong checksum")
		}
		data = data[header.CompressedPageSize:]
	}
	return nil
}
