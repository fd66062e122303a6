package oracle

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/apache/iceberg-go"
)

// Fetch returns the object at a URL.
type Fetch func(url string) ([]byte, error)

// Snapshot is one snapshot of an Iceberg table.
type Snapshot struct {
	// Data and Deletes are the live entries of its manifests.
	Data, Deletes []iceberg.ManifestEntry

	fetch  Fetch
	schema *iceberg.Schema
}

type tableMetadata struct {
	FormatVersion     int               `json:"format-version"`
	CurrentSchemaID   int               `json:"current-schema-id"`
	Schemas           []*iceberg.Schema `json:"schemas"`
	CurrentSnapshotID int64             `json:"current-snapshot-id"`
	Snapshots         []struct {
		ID           int64  `json:"snapshot-id"`
		ManifestList string `json:"manifest-list"`
	} `json:"snapshots"`
	Log []struct {
		ID     int64 `json:"snapshot-id"`
		Millis int64 `json:"timestamp-ms"`
	} `json:"snapshot-log"`
}

// OpenIceberg opens a table's current snapshot, or the one that was current at asOf if that is set.
func OpenIceberg(fetch Fetch, metadataURL string, asOf time.Time) (*Snapshot, error) {
	data, err := fetch(metadataURL)
	if err != nil {
		return nil, err
	}
	var metadata tableMetadata
	if err := json.Unmarshal(data, &metadata); err != nil {
		return nil, fmt.Errorf("%s: %w", metadataURL, err)
	}
	current := slices.IndexFunc(metadata.Schemas, func(s *iceberg.Schema) bool { return s.ID == metadata.CurrentSchemaID })
	if metadata.FormatVersion != 2 || current < 0 {
		return nil, fmt.Errorf("%s is not Iceberg v2 with a current schema", metadataURL)
	}
	s := &Snapshot{fetch: fetch, schema: metadata.Schemas[current]}
	for _, snapshot := range metadata.Snapshots {
		if snapshot.ID == metadata.snapshotID(asOf) {
			return s, s.list(snapshot.ManifestList)
		}
	}
	return nil, fmt.Errorf("%s has no snapshot for the time %v", metadataURL, asOf)
}

func (m tableMetadata) snapshotID(asOf time.Time) (id int64) {
	if asOf.IsZero() {
		return m.CurrentSnapshotID
	}
	for _, entry := range m.Log {
		if entry.Millis <= asOf.UnixMilli() {
			id = entry.ID
		}
	}
	return id
}

func (s *Snapshot) list(manifestList string) error {
	data, err := s.fetch(manifestList)
	if err != nil {
		return err
	}
	manifests, err := iceberg.ReadManifestList(bytes.NewReader(data))
	if err != nil {
		return err
	}
	for _, manifest := range manifests {
		if data, err = s.fetch(manifest.FilePath()); err != nil {
			return err
		}
		entries, err := iceberg.ReadManifest(manifest, bytes.NewReader(data), true)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			switch entry.DataFile().ContentType() {
			case iceberg.EntryContentData:
				s.Data = append(s.Data, entry)
			case iceberg.EntryContentPosDeletes:
				s.Deletes = append(s.Deletes, entry)
			default:
				return fmt.Errorf("%s lists equality deletes", manifest.FilePath())
			}
		}
	}
	return nil
}

// Read returns the rows that no position delete hides, with columns matched by field id.
// It also checks the sizes, counts and bounds that the files are listed with.
func (s *Snapshot) Read() (Table, error) {
	deleted, err := s.deletedRows()
	if err != nil {
		return Table{}, err
	}
	var table Table
	for _, field := range s.schema.Fields() {
		table.Columns = append(table.Columns, Column{field.Name, icebergType(field.Type)})
	}
	for _, entry := range s.Data {
		rows, err := s.project(entry.DataFile())
		if err != nil {
			return Table{}, err
		}
		hidden := deleted[strconv.Quote(entry.DataFile().FilePath())]
		for position, row := range rows {
			// A delete applies only to data that is not newer than it.
			if sequence, ok := hidden[position]; !ok || sequence < entry.SequenceNum() {
				table.Rows = append(table.Rows, row)
			}
		}
	}
	return table, nil
}

// deletedRows has the sequence number of the newest delete, by quoted file path and position.
func (s *Snapshot) deletedRows() (map[string]map[int]int64, error) {
	deleted := map[string]map[int]int64{}
	for _, entry := range s.Deletes {
		table, _, err := s.readFile(entry.DataFile())
		if err != nil {
			return nil, err
		}
		if !slices.Equal(table.Columns, []Column{{"file_path", "string"}, {"pos", "bigint"}}) {
			return nil, fmt.Errorf("the delete file %s has the columns %v", entry.DataFile().FilePath(), table.Columns)
		}
		for _, row := range table.Rows {
			if deleted[row[0]] == nil {
				deleted[row[0]] = map[int]int64{}
			}
			position, _ := strconv.Atoi(row[1])
			deleted[row[0]][position] = max(deleted[row[0]][position], entry.SequenceNum())
		}
	}
	return deleted, nil
}

func (s *Snapshot) project(file iceberg.DataFile) ([][]string, error) {
	table, ids, err := s.readFile(file)
	if err != nil {
		return nil, err
	}
	var from []int
	for _, field := range s.schema.Fields() {
		c := slices.Index(ids, field.ID)
		if c >= 0 && table.Columns[c].Type != icebergType(field.Type) {
			return nil, fmt.Errorf("%s has %v for the field %v", file.FilePath(), table.Columns[c], field)
		}
		from = append(from, c)
	}
	for r, row := range table.Rows {
		table.Rows[r] = slices.Repeat([]string{Null}, len(from))
		for to, c := range from {
			if c >= 0 {
				table.Rows[r][to] = row[c]
			}
		}
	}
	return table.Rows, nil
}

func (s *Snapshot) readFile(file iceberg.DataFile) (Table, []int, error) {
	data, err := s.fetch(file.FilePath())
	if err != nil {
		return Table{}, nil, err
	}
	table, ids, err := readParquet(data)
	if err != nil {
		return Table{}, nil, fmt.Errorf("%s: %w", file.FilePath(), err)
	}
	if int64(len(data)) != file.FileSizeBytes() || int64(len(table.Rows)) != file.Count() {
		return Table{}, nil, fmt.Errorf("%s has %d bytes and %d rows, but is listed with %d and %d",
			file.FilePath(), len(data), len(table.Rows), file.FileSizeBytes(), file.Count())
	}
	return table, ids, checkStatistics(file, table, ids)
}

func icebergType(t iceberg.Type) string {
	switch t := t.(type) {
	case *iceberg.ListType:
		return listType(icebergType(t.Element))
	case iceberg.DecimalType:
		return decimalType(t.Precision(), t.Scale())
	case iceberg.Int64Type:
		return "bigint"
	}
	return t.String()
}
