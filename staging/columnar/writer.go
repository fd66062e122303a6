package columnar

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/lakefeed/lakefeed/manifest"
)

const (
	magic    = "PAR1"
	indexKey = "lakefeed.index"
	// createdBy has the form that parquet-java needs to trust statistics, and no build, which would change the bytes.
	createdBy = "lakefeed version 1.0.0 (build format-1)"
)

// Without this key Spark refuses dates before 1582 and timestamps before 1900.
var prolepticCalendar = format.KeyValue{Key: "org.apache.spark.version", Value: "3.0.0"}

// Writer places row groups in a file.
//
// A file's hash is that of the SHA-256 digests of its groups and of the rest after them, so that the goroutines
// which encode the groups also do the hashing.
type Writer struct {
	layout  Layout
	out     io.Writer
	file    manifest.File
	groups  []Group
	digests []byte
}

// NewWriter starts a file.
func NewWriter(layout Layout, out io.Writer) (*Writer, error) {
	w := &Writer{layout: layout, out: out}
	return w, w.write([]byte(magic))
}

func (w *Writer) write(data []byte) error {
	w.file.Size += int64(len(data))
	if _, err := w.out.Write(data); err != nil {
		return fmt.Errorf("write a Parquet file: %w", err)
	}
	return nil
}

// Size is the number of bytes written so far.
func (w *Writer) Size() int64 { return w.file.Size }

// Add writes a group, and takes its bytes away.
func (w *Writer) Add(group *Group) error {
	w.file.Rows += group.Rows
	w.file.Groups = append(w.file.Groups, group.Group)
	w.file.LastKey = group.LastKey
	w.digests = append(w.digests, group.digest[:]...)
	w.groups = append(w.groups, Group{Group: group.Group, chunks: group.chunks, index: group.index})
	defer group.data.release()
	for _, block := range group.data.list {
		if err := w.write(block); err != nil {
			return err
		}
	}
	return nil
}

// Close writes the footer and describes the file, which has no key yet.
func (w *Writer) Close() (manifest.File, error) {
	tail, err := w.tail()
	if err != nil {
		return manifest.File{}, fmt.Errorf("write a Parquet footer: %w", err)
	}
	digest := sha256.Sum256(tail)
	w.file.Hash = manifest.Hash(append(w.digests, digest[:]...))
	for i, column := range w.layout.Schema.Columns {
		if !column.Type.List {
			w.file.Columns = append(w.file.Columns, w.columnStats(i))
		}
	}
	err = w.write(tail)
	return w.file, err
}

// tail is the offset indexes and the footer.
func (w *Writer) tail() (tail []byte, err error) {
	var protocol thrift.CompactProtocol
	footer := format.FileMetaData{Version: 1, Schema: w.layout.schemaElements(), NumRows: w.file.Rows, CreatedBy: createdBy}
	for range w.layout.Schema.Columns {
		footer.ColumnOrders = append(footer.ColumnOrders, format.ColumnOrder{Value: &format.TypeDefinedOrder{}})
	}
	indexes := make([]groupIndex, len(w.groups))
	offset := int64(len(magic))
	for i, group := range w.groups {
		indexes[i] = group.index
		rowGroup := format.RowGroup{NumRows: group.Rows, FileOffset: offset, TotalCompressedSize: group.Size, Ordinal: int16(i)}
		for _, c := range group.chunks {
			meta, pages := c.placedAt(offset)
			offsetIndex, err := thrift.Marshal(&protocol, &format.OffsetIndex{PageLocations: pages})
			if err != nil {
				return nil, err
			}
			rowGroup.TotalByteSize += meta.TotalUncompressedSize
			rowGroup.Columns = append(rowGroup.Columns, format.ColumnChunk{
				MetaData: meta, OffsetIndexOffset: w.file.Size + int64(len(tail)), OffsetIndexLength: int32(len(offsetIndex)),
			})
			tail = append(tail, offsetIndex...)
		}
		footer.RowGroups = append(footer.RowGroups, rowGroup)
		offset += group.Size
	}
	index, err := json.Marshal(indexes)
	if err != nil {
		return nil, err
	}
	footer.KeyValueMetadata = []format.KeyValue{{Key: indexKey, Value: string(index)}, prolepticCalendar}
	encoded, err := thrift.Marshal(&protocol, &footer)
	return append(binary.LittleEndian.AppendUint32(append(tail, encoded...), uint32(len(encoded))), magic...), err
}

// placedAt gives the chunk's metadata and pages for a group that begins at offset.
func (c chunk) placedAt(offset int64) (format.ColumnMetaData, []format.PageLocation) {
	meta, pages := c.meta, slices.Clone(c.pages)
	for i := range pages {
		pages[i].Offset += offset
	}
	meta.DataPageOffset, meta.DictionaryPageOffset = pages[0].Offset, 0
	if c.start+offset < meta.DataPageOffset {
		meta.DictionaryPageOffset = c.start + offset
	}
	return meta, pages
}

func (w *Writer) columnStats(column int) manifest.ColumnStats {
	info := w.layout.Schema.Columns[column]
	stats := manifest.ColumnStats{ID: info.ID}
	total := bounds{elem: info.Type, limit: 2 * maxPathBoundBytes}
	bounded := true
	for _, group := range w.groups {
		chunkStats := group.chunks[column].meta.Statistics
		stats.Nulls += chunkStats.NullCount
		stats.NaNs += group.index.NaNs[column]
		if chunkStats.MaxValue != nil {
			total.include(chunkStats.MinValue, chunkStats.MaxValue)
		} else if chunkStats.NullCount < group.Rows {
			bounded = false
		}
	}
	if bounded {
		stats.Lower, stats.Upper = total.result()
	}
	return stats
}
