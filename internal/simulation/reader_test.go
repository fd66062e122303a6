package simulation

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/manifest"
)

// record is a row by column name, with its values as text.
type record map[string]string

// reader reads a lake with Arrow's Parquet reader, which shares no code with the product's. It reads each immutable
// object once.
type reader struct {
	store objstore.Store
	lists map[string]*manifest.FileList
	files map[string][]record
}

func newReader(store objstore.Store) *reader {
	return &reader{store: store, lists: map[string]*manifest.FileList{}, files: map[string][]record{}}
}

func (r *reader) list(key string) (list *manifest.FileList, err error) {
	if r.lists[key] == nil {
		r.lists[key], err = manifest.LoadFileList(context.Background(), r.store, key)
	}
	return r.lists[key], err
}

func (r *reader) file(key string) (records []record, err error) {
	if known, ok := r.files[key]; ok {
		return known, nil
	}
	data, _, err := r.store.Get(context.Background(), key)
	if err != nil {
		return nil, err
	}
	opened, err := file.NewParquetReader(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	for i := range opened.NumRowGroups() {
		group, first := opened.RowGroup(i), len(records)
		for range group.NumRows() {
			records = append(records, record{})
		}
		for j := range group.NumColumns() {
			if err := readColumn(group, j, records[first:]); err != nil {
				return nil, fmt.Errorf("%s: %w", key, err)
			}
		}
	}
	r.files[key] = records
	return records, nil
}

// readColumn leaves out lists, and the columns of a feed that no check needs.
func readColumn(group *file.RowGroupReader, i int, into []record) error {
	described := group.MetaData().Schema.Column(i)
	if described.MaxRepetitionLevel() > 0 || slices.Contains([]string{"__txid", "__position", "__committed_at"}, described.Name()) {
		return nil
	}
	column, err := group.Column(i)
	if err != nil {
		return err
	}
	defer column.Close()
	levels, texts := make([]int16, len(into)), []string{}
	switch column := column.(type) {
	case *file.Int64ColumnChunkReader:
		values := make([]int64, len(into))
		_, _, err = column.ReadBatch(int64(len(into)), values, levels, nil)
		for _, value := range values {
			texts = append(texts, strconv.FormatInt(value, 10))
		}
	case *file.ByteArrayColumnChunkReader:
		values := make([]parquet.ByteArray, len(into))
		_, _, err = column.ReadBatch(int64(len(into)), values, levels, nil)
		for _, value := range values {
			texts = append(texts, string(value))
		}
	}
	for i, r := range into {
		if r[described.Name()] = null; levels[i] == described.MaxDefinitionLevel() {
			r[described.Name()], texts = texts[0], texts[1:]
		}
	}
	return err
}

// live reads the rows of some file lists as an Iceberg reader would.
func (r *reader) live(listKeys ...string) (live []record, err error) {
	var data []manifest.File
	deletedAt := map[string]int64{}
	for _, key := range listKeys {
		list, err := r.list(key)
		if err != nil {
			return nil, err
		}
		data = append(data, list.Data...)
		for _, deletes := range list.Deletes {
			positions, err := r.file(deletes.Key)
			if err != nil {
				return nil, err
			}
			for _, position := range positions {
				at := position["file_path"] + "#" + position["pos"]
				deletedAt[at] = max(deletedAt[at], deletes.Commit)
			}
		}
	}
	for i, f := range data {
		if slices.ContainsFunc(data[:i], func(other manifest.File) bool { return other.Key == f.Key }) {
			return nil, fmt.Errorf("%s is listed twice", f.Key)
		}
		records, err := r.file(f.Key)
		if err != nil {
			return nil, err
		}
		for i, record := range records {
			if commit, deleted := deletedAt[r.store.URL(f.Key)+"#"+strconv.Itoa(i)]; !deleted || commit < f.Commit {
				live = append(live, record)
			}
		}
	}
	return live, nil
}

func (r record) text(schema *manifest.Schema) string {
	var cells []string
	for _, column := range schema.Columns {
		value, ok := r[column.Name]
		if !ok {
			value = "(no such column)"
		}
		cells = append(cells, cmp.Or(value, "null"))
	}
	return strings.Join(cells, ",")
}

// texts gives rows in a form to compare.
func texts(records []record, schema *manifest.Schema) (all []string) {
	for _, r := range records {
		all = append(all, r.text(schema))
	}
	slices.Sort(all)
	return all
}
