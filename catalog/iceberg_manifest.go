package catalog

import (
	"encoding/json"
	"strconv"

	"github.com/lakefeed/lakefeed/manifest"
)

// content is what a file or a manifest holds, by Iceberg's numbers.
type content int32

const (
	dataContent content = iota
	deleteContent
)

func (c content) String() string { return [...]string{"data", "deletes"}[c] }

// The statuses of a manifest entry.
const (
	existingEntry = 0
	addedEntry    = 1
)

// manifestFile is a record of manifest_file.avsc.
type manifestFile struct {
	Path              string  `avro:"manifest_path"`
	Length            int64   `avro:"manifest_length"`
	SpecID            int32   `avro:"partition_spec_id"`
	Content           content `avro:"content"`
	SequenceNumber    int64   `avro:"sequence_number"`
	MinSequenceNumber int64   `avro:"min_sequence_number"`
	SnapshotID        int64   `avro:"added_snapshot_id"`
	AddedFiles        int32   `avro:"added_files_count"`
	ExistingFiles     int32   `avro:"existing_files_count"`
	DeletedFiles      int32   `avro:"deleted_files_count"`
	AddedRows         int64   `avro:"added_rows_count"`
	ExistingRows      int64   `avro:"existing_rows_count"`
	DeletedRows       int64   `avro:"deleted_rows_count"`
	// Partitions is empty, and present because readers of unpartitioned tables still expect the list.
	Partitions []fieldSummary `avro:"partitions"`
}

type fieldSummary struct {
	ContainsNull bool `avro:"contains_null"`
}

// manifestEntry is a record of manifest_entry.avsc.
type manifestEntry struct {
	Status             int32    `avro:"status"`
	SnapshotID         int64    `avro:"snapshot_id"`
	SequenceNumber     int64    `avro:"sequence_number"`
	FileSequenceNumber int64    `avro:"file_sequence_number"`
	File               dataFile `avro:"data_file"`
}

type dataFile struct {
	Content   content          `avro:"content"`
	Path      string           `avro:"file_path"`
	Format    string           `avro:"file_format"`
	Partition struct{}         `avro:"partition"`
	Records   int64            `avro:"record_count"`
	Size      int64            `avro:"file_size_in_bytes"`
	Values    []metric[int64]  `avro:"value_counts"`
	Nulls     []metric[int64]  `avro:"null_value_counts"`
	NaNs      []metric[int64]  `avro:"nan_value_counts"`
	Lower     []metric[[]byte] `avro:"lower_bounds"`
	Upper     []metric[[]byte] `avro:"upper_bounds"`
}

type metric[V any] struct {
	FieldID int `avro:"key"`
	Value   V   `avro:"value"`
}

func (d *draft) addManifest(kind content, files []manifest.File, suffix string) (manifestFile, error) {
	commit, types := d.Stamp.Commit, fieldTypes(d.Schema)
	listed := manifestFile{Content: kind, SequenceNumber: commit, MinSequenceNumber: commit, SnapshotID: commit, Partitions: []fieldSummary{}}
	entries := make([]manifestEntry, len(files))
	for i := range files {
		file, entry := &files[i], &entries[i]
		*entry = manifestEntry{
			Status: existingEntry, SnapshotID: file.Commit, SequenceNumber: file.Commit, FileSequenceNumber: file.Commit,
			File: dataFile{Content: kind, Path: d.url(file.Key), Format: "PARQUET", Records: file.Rows, Size: file.Size},
		}
		for _, stats := range file.Columns {
			if t, known := types[stats.ID]; known {
				entry.File.addMetrics(t, stats)
			}
		}
		listed.MinSequenceNumber = min(listed.MinSequenceNumber, file.Commit)
		if d.adds(file) {
			entry.Status, entry.SnapshotID = addedEntry, commit
			listed.AddedFiles++
			listed.AddedRows += file.Rows
		} else {
			listed.ExistingFiles++
			listed.ExistingRows += file.Rows
		}
	}
	data, err := d.encodeManifest(kind, entries)
	if err != nil {
		return manifestFile{}, err
	}
	listed.Path, listed.Length = d.url(d.add(suffix, data)), int64(len(data))
	return listed, nil
}

func (f *dataFile) addMetrics(t manifest.Type, stats manifest.ColumnStats) {
	f.Values = append(f.Values, metric[int64]{stats.ID, f.Records})
	f.Nulls = append(f.Nulls, metric[int64]{stats.ID, stats.Nulls})
	if isFloat(t) {
		f.NaNs = append(f.NaNs, metric[int64]{stats.ID, stats.NaNs})
	}
	// Bounds leave NaN out, and an engine that sorts it last would skip a file with rows that match.
	if stats.NaNs > 0 {
		return
	}
	if lower := singleValue(t, stats.Lower, false); lower != nil {
		f.Lower = append(f.Lower, metric[[]byte]{stats.ID, lower})
	}
	if upper := singleValue(t, stats.Upper, true); upper != nil {
		f.Upper = append(f.Upper, metric[[]byte]{stats.ID, upper})
	}
}

func (d *draft) encodeManifest(kind content, entries []manifestEntry) ([]byte, error) {
	schema, err := json.Marshal(d.schema)
	if err != nil {
		return nil, err
	}
	return encodeAvro(manifestEntrySchema(), entries, map[string]string{
		"format-version": "2", "content": kind.String(),
		"schema": string(schema), "schema-id": strconv.Itoa(d.schema.ID),
		"partition-spec": "[]", "partition-spec-id": "0",
	})
}

func (d *draft) encodeManifestList(manifests []manifestFile) ([]byte, error) {
	commit, parentID := strconv.FormatInt(d.Stamp.Commit, 10), "null"
	if parent := d.previous.metadata.current(); parent != nil {
		parentID = strconv.FormatInt(parent.ID, 10)
	}
	return encodeAvro(manifestFileSchema(), manifests, map[string]string{
		"format-version": "2", "snapshot-id": commit, "sequence-number": commit, "parent-snapshot-id": parentID,
	})
}
