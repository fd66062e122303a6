package catalog

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/zeebo/xxh3"

	"github.com/lakefeed/lakefeed/manifest"
)

// The whole history is written again with every commit, so its length is bounded.
const (
	maxSnapshots       = 100
	maxPinnedSnapshots = 1000
)

// tableMetadata is the metadata file of an unpartitioned, unsorted table with one branch.
type tableMetadata struct {
	FormatVersion      int                    `json:"format-version"`
	UUID               uuid.UUID              `json:"table-uuid"`
	Location           string                 `json:"location"`
	LastSequenceNumber int64                  `json:"last-sequence-number"`
	LastUpdated        int64                  `json:"last-updated-ms"`
	LastColumnID       int                    `json:"last-column-id"`
	CurrentSchemaID    int                    `json:"current-schema-id"`
	Schemas            []icebergSchema        `json:"schemas"`
	DefaultSpecID      int                    `json:"default-spec-id"`
	PartitionSpecs     json.RawMessage        `json:"partition-specs"`
	LastPartitionID    int                    `json:"last-partition-id"`
	DefaultSortOrderID int                    `json:"default-sort-order-id"`
	SortOrders         json.RawMessage        `json:"sort-orders"`
	Properties         map[string]string      `json:"properties"`
	CurrentSnapshotID  int64                  `json:"current-snapshot-id"`
	Refs               map[string]snapshotRef `json:"refs"`
	Snapshots          []snapshotEntry        `json:"snapshots"`
	SnapshotLog        []logEntry             `json:"snapshot-log"`
}

type snapshotRef struct {
	ID   int64  `json:"snapshot-id"`
	Type string `json:"type"`
}

type logEntry struct {
	ID        int64 `json:"snapshot-id"`
	Timestamp int64 `json:"timestamp-ms"`
}

type snapshotEntry struct {
	logEntry
	ParentID       *int64  `json:"parent-snapshot-id,omitempty"`
	SequenceNumber int64   `json:"sequence-number"`
	SchemaID       int     `json:"schema-id"`
	ManifestList   string  `json:"manifest-list"`
	Summary        summary `json:"summary"`
}

// summary counts records as Iceberg does: those in data files, whether or not they are deleted.
type summary struct {
	Operation            string `json:"operation"`
	AddedDataFiles       int64  `json:"added-data-files,string"`
	AddedRecords         int64  `json:"added-records,string"`
	AddedDeleteFiles     int64  `json:"added-delete-files,string,omitempty"`
	AddedPositionDeletes int64  `json:"added-position-deletes,string,omitempty"`
	TotalDataFiles       int64  `json:"total-data-files,string"`
	TotalRecords         int64  `json:"total-records,string"`
	TotalDeleteFiles     int64  `json:"total-delete-files,string"`
	TotalPositionDeletes int64  `json:"total-position-deletes,string"`
	TotalEqualityDeletes int64  `json:"total-equality-deletes,string"`
	TotalFilesSize       int64  `json:"total-files-size,string"`
	// FileSum adds up the hashes of all file keys, by which the next snapshot tells whether it kept them all.
	FileSum uint64 `json:"lakefeed.file-sum,string"`
}

func (m tableMetadata) current() *snapshotEntry {
	if len(m.Snapshots) == 0 {
		return nil
	}
	return &m.Snapshots[len(m.Snapshots)-1]
}

// continues reports whether the draft can extend a history without changing what its snapshots mean.
func (d *draft) continues(m tableMetadata) bool {
	redefined := slices.ContainsFunc(m.Schemas, func(s icebergSchema) bool { return s.ID == d.schema.ID && !s.sameColumns(d.schema) })
	return !redefined && m.Location == d.url(d.Path) && m.LastSequenceNumber < d.Stamp.Commit && m.LastUpdated <= d.Time.UnixMilli()
}

func (d *draft) metadata(manifestList string) tableMetadata {
	next := snapshotEntry{
		logEntry:       logEntry{ID: d.Stamp.Commit, Timestamp: d.Time.UnixMilli()},
		SequenceNumber: d.Stamp.Commit, SchemaID: d.schema.ID, ManifestList: manifestList, Summary: d.summary(),
	}
	if parent := d.previous.metadata.current(); parent != nil {
		next.ParentID = new(parent.ID)
	}
	m := tableMetadata{
		FormatVersion:      2,
		UUID:               uuid.NewSHA1(uuid.NameSpaceURL, []byte(d.LakeID+"/"+d.Path)),
		Location:           d.url(d.Path),
		LastSequenceNumber: next.SequenceNumber,
		LastUpdated:        next.Timestamp,
		LastColumnID:       max(d.Schema.LastID, d.previous.metadata.LastColumnID),
		CurrentSchemaID:    d.schema.ID,
		PartitionSpecs:     json.RawMessage(`[{"spec-id":0,"fields":[]}]`),
		LastPartitionID:    999,
		SortOrders:         json.RawMessage(`[{"order-id":0,"fields":[]}]`),
		// Without gc.enabled, Spark's table maintenance would delete files that the lake still needs.
		Properties:        map[string]string{"gc.enabled": "false", lakeParameter: d.LakeID},
		CurrentSnapshotID: next.ID,
		Refs:              map[string]snapshotRef{"main": {ID: next.ID, Type: "branch"}},
		Snapshots:         d.trim(slices.Concat(d.previous.metadata.Snapshots, []snapshotEntry{next})),
	}
	for _, snapshot := range m.Snapshots {
		m.SnapshotLog = append(m.SnapshotLog, snapshot.logEntry)
	}
	for _, schema := range d.previous.metadata.Schemas {
		if schema.ID != d.schema.ID && slices.ContainsFunc(m.Snapshots, func(s snapshotEntry) bool { return s.SchemaID == schema.ID }) {
			m.Schemas = append(m.Schemas, schema)
		}
	}
	m.Schemas = append(m.Schemas, d.schema)
	return m
}

// trim drops only the oldest snapshots: with a gap, a query by time would get an older snapshot instead of an error.
func (d *draft) trim(history []snapshotEntry) []snapshotEntry {
	for ; len(history) > 1; history = history[1:] {
		replaced := history[1].Timestamp
		recent := len(history) <= maxSnapshots && replaced >= d.KeepSince.UnixMilli()
		pinned := len(history) <= maxPinnedSnapshots && !d.Pinned.IsZero() && replaced > d.Pinned.UnixMilli()
		if recent || pinned {
			break
		}
	}
	return history
}

func (d *draft) summary() (s summary) {
	var keptSum uint64
	for _, list := range d.Lists {
		for kind, files := range byContent(list) {
			for i := range files {
				file, added := &files[i], d.adds(&files[i])
				s.count(content(kind), file, added)
				hash := xxh3.HashString(file.Key)
				s.FileSum += hash
				if !added {
					keptSum += hash
				}
			}
		}
	}
	parent := d.previous.metadata.current()
	keptAll := parent == nil || parent.Summary.FileSum == keptSum
	// Incremental readers skip all but appends, and must not miss new changes because old ones expired beside them.
	isFeed := strings.HasSuffix(d.Path, manifest.FeedPath(""))
	switch {
	case s.AddedDeleteFiles == 0 && keptAll, isFeed && s.AddedDataFiles > 0:
		s.Operation = "append"
	case isFeed:
		s.Operation = "delete"
	default:
		s.Operation = "overwrite"
	}
	return s
}

func (s *summary) count(kind content, file *manifest.File, added bool) {
	files, records, addedFiles, addedRecords := &s.TotalDataFiles, &s.TotalRecords, &s.AddedDataFiles, &s.AddedRecords
	if kind == deleteContent {
		files, records, addedFiles, addedRecords = &s.TotalDeleteFiles, &s.TotalPositionDeletes, &s.AddedDeleteFiles, &s.AddedPositionDeletes
	}
	s.TotalFilesSize += file.Size
	*files++
	*records += file.Rows
	if added {
		*addedFiles++
		*addedRecords += file.Rows
	}
}
