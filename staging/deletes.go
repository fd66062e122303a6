package staging

import (
	"bytes"
	"context"
	"maps"
	"path"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/staging/columnar"
)

// positions are row numbers by the key of their data file. Once shared, the bitmaps do not change.
type positions map[string]*roaring.Bitmap

var noRows = roaring.New()

func (p positions) of(key string) *roaring.Bitmap {
	if bitmap := p[key]; bitmap != nil {
		return bitmap
	}
	return noRows
}

func (p positions) count(key string) int64 { return int64(p.of(key).GetCardinality()) }

func (p positions) total() (total int64) {
	for key := range p {
		total += p.count(key)
	}
	return total
}

func (p positions) add(key string, row uint32) {
	bitmap := p[key]
	if bitmap == nil {
		bitmap = roaring.New()
		p[key] = bitmap
	}
	bitmap.Add(row)
}

// with returns the union, and changes neither.
func (p positions) with(other positions) positions {
	union := make(positions, len(p))
	maps.Copy(union, p)
	for key, bitmap := range other {
		if known := union[key]; known != nil {
			bitmap = roaring.Or(known, bitmap)
		}
		union[key] = bitmap
	}
	return union
}

// within returns the positions in the table's data files.
func (p positions) within(t *Table) positions {
	kept := positions{}
	for file := range t.dataFiles() {
		if bitmap := p.of(file.Key); !bitmap.IsEmpty() {
			kept[file.Key] = bitmap
		}
	}
	return kept
}

var deleteSchema = &manifest.Schema{Columns: []manifest.Column{
	{ID: manifest.DeletePathID, Name: "file_path", Type: manifest.Type{Kind: manifest.String}},
	{ID: manifest.DeletePositionID, Name: "pos", Type: manifest.Type{Kind: manifest.Bigint}},
}}

// A delete file starts a row group with a data file once it has this many rows, so readers skip the others' deletes.
const deleteGroupRows = 32 << 10

// writeDeletes uploads an Iceberg position-delete file, which is sorted by path and position.
func (s *Stage) writeDeletes(ctx context.Context, tablePath string, deleted positions, stamp manifest.Stamp) (manifest.File, error) {
	layout := columnar.Layout{Schema: deleteSchema, Codec: s.codec, PositionDeletes: true}
	target := fileTarget{layout: layout, folder: manifest.DataFolder(tablePath), suffix: ".deletes.parquet", stamp: stamp}
	return s.writeFile(ctx, target, func(writer *columnar.Writer) error {
		encoder := columnar.NewEncoder(layout, nil)
		keys := slices.Sorted(maps.Keys(deleted))
		for i, key := range keys {
			row := rows.AppendValue(nil, s.Store.URL(key))
			pathEnd := len(row)
			deleted[key].Iterate(func(position uint32) bool {
				row = rows.Append64(row[:pathEnd], uint64(position))
				encoder.Add(nil, row)
				return true
			})
			if encoder.Rows() < deleteGroupRows && i < len(keys)-1 {
				continue
			}
			group, err := encoder.Finish()
			if err == nil {
				err = writer.Add(group)
			}
			if err != nil {
				return err
			}
		}
		encoder.Release()
		return nil
	})
}

func (s *Stage) readDeletes(ctx context.Context, t *Table, file *manifest.File) (positions, error) {
	opened, err := s.open(ctx, deleteSchema, file)
	if err != nil {
		return nil, err
	}
	deleted := positions{}
	var url []byte
	var key string
	readGroup := func(cursor *columnar.Cursor) error {
		defer cursor.Close()
		if err := cursor.Preload(); err != nil {
			return err
		}
		for row := range cursor.Rows() {
			pathCell, err := cursor.Cell(0, row)
			if err != nil {
				return err
			}
			if !bytes.Equal(pathCell.Value, url) {
				url = bytes.Clone(pathCell.Value)
				key = manifest.DataFolder(t.Path) + "/" + path.Base(string(url))
			}
			position, err := cursor.Cell(1, row)
			if err != nil {
				return err
			}
			deleted.add(key, uint32(rows.Integer(position.Value)))
		}
		return nil
	}
	for group := range opened.Groups() {
		if err := readGroup(opened.Cursor(opened.reader, group)); err != nil {
			return nil, err
		}
	}
	return deleted.within(t), nil
}
