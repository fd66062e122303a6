// Package manifest defines the format of a lake and its one commit point, manifest.json.
//
// A Manifest and all that it points to are immutable once committed: a change starts from Next and replaces the
// entries that it touches.
package manifest

import (
	"maps"
	"slices"
	"time"
)

// The format that this build reads and writes.
const (
	Format  = "lakefeed"
	Version = 1
)

// Phase is where a lake stands in its life.
type Phase string

// The phases.
const (
	Initialising Phase = "initialising"
	Streaming    Phase = "streaming"
	SnapshotOnly Phase = "snapshot_only"
	TornDown     Phase = "torn_down"
)

// Manifest describes a lake at one commit. It holds no credential.
type Manifest struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	LakeID  string `json:"lake_id"`
	// Epoch rises with each writer, which fences the one before.
	Epoch  int64 `json:"epoch"`
	Commit int64 `json:"commit"`
	// UpdatedAt rises strictly, in whole milliseconds, and is the timestamp of the commit's Iceberg snapshots.
	UpdatedAt time.Time `json:"updated_at"`
	Phase     Phase     `json:"phase"`
	// FoldedAt is the last commit at which every table was fully folded.
	FoldedAt    time.Time `json:"folded_at,omitzero"`
	CompactedAt time.Time `json:"compacted_at,omitzero"`
	// Erasing is set from a purge or an expiry until all files that this manifest does not list are deleted.
	Erasing bool `json:"erasing,omitempty"`
	// ChangesOnly marks a lake that holds feeds and no current state.
	ChangesOnly bool     `json:"changes_only,omitempty"`
	Settings    Settings `json:"settings,omitzero"`
	// ReviewedRules digests the table and column rules that all files were last found to meet, under every name.
	ReviewedRules string `json:"reviewed_rules,omitempty"`

	Source  Source             `json:"source"`
	Tables  map[string]*Table  `json:"tables"`
	Schemas map[string]*Schema `json:"schemas"`
	Roles   map[string]Role    `json:"roles,omitempty"`
}

// Settings is what the lake remembers of the configuration that it was last started with.
type Settings struct {
	// Digest changes with any setting that decides what is published.
	Digest string `json:"digest"`
	// Default is set if those are all as they are without a file.
	Default bool `json:"default,omitempty"`
	// WithoutCurrent is set if the lake keeps no current folders.
	WithoutCurrent bool `json:"without_current,omitempty"`
	// HashKeyCheck tells one hash key from another without giving it away.
	HashKeyCheck string `json:"hash_key_check,omitempty"`
	// Rules has a digest of each column rule and type, all of which have matched a column.
	Rules []string `json:"rules,omitempty"`
}

// Position is a point between two transactions in a source's log, in the source's own notation.
type Position string

// Source identifies the database and says how far the lake has followed it.
type Source struct {
	Kind    string `json:"kind"`
	Version string `json:"version"`
	// Identity tells this server and history from any other; its form is private to the source.
	Identity string `json:"identity"`
	// Slot and Publication are set while the lake has them in the source.
	Slot          string    `json:"slot,omitempty"`
	Publication   string    `json:"publication,omitempty"`
	InitPosition  Position  `json:"init_lsn,omitempty"`
	InitTimestamp time.Time `json:"init_timestamp,omitzero"`
	Position      Position  `json:"position,omitempty"`
	// PositionTime is when the source was at Position.
	PositionTime time.Time `json:"position_time,omitzero"`
	// Landmark goes with Position.
	Landmark Landmark `json:"landmark,omitzero"`
}

// Landmark is something in a source's log, near a position, that a restored or unrelated server does not have even
// once its log has passed that position. What the fields mean is private to the source.
type Landmark struct {
	Server string `json:"server,omitempty"`
	File   string `json:"file,omitempty"`
	Offset uint64 `json:"offset,omitempty"`
	Time   int64  `json:"time,omitempty"`
}

// Status says whether a table follows its source.
type Status string

// Only an active table is exact at the manifest's position. The others keep their last good data, if they have any.
const (
	Active   Status = "active"
	Excluded Status = "excluded"
	Loading  Status = "loading"
	Dropped  Status = "dropped"
	Failed   Status = "failed"
)

// LoadOutcome says how a table's rows last came into the lake.
type LoadOutcome string

// The outcomes.
const (
	Loaded   LoadOutcome = "loaded"   // read for the first time
	Resumed  LoadOutcome = "resumed"  // an interrupted read went on from its last finished range
	Reloaded LoadOutcome = "reloaded" // read again
	Kept     LoadOutcome = "kept"     // finished before an interruption, and not read again
	Reshaped LoadOutcome = "reshaped" // rewritten from the lake's own files for new columns
)

// Table is one table of the source, exported or not.
type Table struct {
	Status Status `json:"status"`
	Reason string `json:"reason,omitempty"`
	// Try is the statement or setting that mends what Reason says.
	Try           string   `json:"try,omitempty"`
	Tags          []string `json:"tags,omitempty"`
	PrimaryKey    []string `json:"primary_key,omitempty"`
	RowCount      int64    `json:"row_count"`
	Path          string   `json:"path,omitempty"`
	SchemaVersion int      `json:"schema_version,omitempty"`
	// CatalogName is the table's name in Glue.
	CatalogName string `json:"catalog_name,omitempty"`
	Iceberg

	// SourceID is the SourceTable.ID. With the table's OtherNames, it keeps policies in force after a rename.
	SourceID   string   `json:"source_id,omitempty"`
	OtherNames []string `json:"other_names,omitempty"`
	// RowsFrom has the names of the tables that it took a partition's rows from. With Partitions, it keeps policies in
	// force for such rows.
	RowsFrom   []string    `json:"rows_from,omitempty"`
	Partitions []Partition `json:"partitions,omitempty"`
	// Likeness stands in for a SourceID, under a policy that keeps anything out.
	Likeness Likeness `json:"likeness,omitzero"`
	// RenamedColumns has former names by present name, for renames that the schema does not show yet.
	RenamedColumns map[string][]string `json:"renamed_columns,omitempty"`
	// RetiredColumns are gone from the schema, but older files and the feed may hold them. A purge clears the list.
	RetiredColumns []Column `json:"retired_columns,omitempty"`
	// ExactUntil is the source's time up to which the data is complete, for a table that has stopped being active.
	ExactUntil time.Time `json:"exact_until,omitzero"`
	// DroppedIn is the commit that gave it the status Dropped.
	DroppedIn int64 `json:"dropped_in,omitempty"`
	// RenamedTo is the name that a dropped table went on under.
	RenamedTo string `json:"renamed_to,omitempty"`
	// Damaged is set from when a file is found to be missing or corrupt until the table has been loaded again.
	Damaged bool `json:"damaged,omitempty"`
	// FailedAs digests the columns and types that a failed table had. It is loaded again once they differ.
	FailedAs string `json:"failed_as,omitempty"`
	// Source describes the table that the files were read from.
	Source   *SourceTable `json:"source_table,omitempty"`
	LastLoad LoadOutcome  `json:"last_load,omitempty"`

	// Parts and Overlay are keys of file lists, which together hold the rows.
	Parts   string `json:"parts,omitempty"`
	Overlay string `json:"overlay,omitempty"`
	// Compression is that of the files.
	Compression string `json:"compression,omitempty"`
	// RawBytes is the size of the rows in both lists before encoding.
	RawBytes int64 `json:"raw_bytes,omitempty"`
	Base     Copy  `json:"base,omitzero"`
	Current  Copy  `json:"current,omitzero"`

	Staged *Staged `json:"staged,omitempty"`
	Feed   *Feed   `json:"changes,omitempty"`
}

// Iceberg points to the metadata of a table's newest Iceberg snapshot.
type Iceberg struct {
	// MetadataLocation is the URL of MetadataKey.
	MetadataLocation string `json:"metadata_location,omitempty"`
	MetadataKey      string `json:"metadata_key,omitempty"`
	// Objects has the keys of the snapshot's manifest list and manifests, which keeps them from being collected.
	Objects []string `json:"metadata_objects,omitempty"`
}

// Keys returns those of all the snapshot's objects.
func (i Iceberg) Keys() []string {
	if i.MetadataKey == "" {
		return nil
	}
	return append([]string{i.MetadataKey}, i.Objects...)
}

// Copy says which parts a table's base or current folder holds.
type Copy struct {
	Parts string `json:"parts"`
	Files int    `json:"files"`
	// Commit is the last one whose changes the parts hold.
	Commit   int64     `json:"commit"`
	Position Position  `json:"position"`
	Time     time.Time `json:"time"`
	// FirstNumber is the number in the name of the first base file.
	FirstNumber int `json:"first_number,omitempty"`
	// Outdated marks a current folder whose table has been loaded since. It waits for a full fold, which is due soon.
	Outdated bool `json:"outdated,omitempty"`
}

// Staged is a finished snapshot of a table that no reader sees yet. It lets an interrupted init keep its work.
type Staged struct {
	Parts  string       `json:"parts"`
	Schema *Schema      `json:"schema"`
	Source *SourceTable `json:"source_table"`
	// The rows were read at positions from From to Until, which differ after a resumed read.
	From    Position    `json:"from"`
	Until   Position    `json:"until"`
	Time    time.Time   `json:"time"`
	Outcome LoadOutcome `json:"outcome"`
	Origin  Origin      `json:"origin"`
}

// Origin is the server that rows were read from, as it was then. For rows from the lake's own position, whose
// history is proved anyway, it has only the Identity.
type Origin struct {
	Identity string   `json:"identity"`
	Started  int64    `json:"started,omitempty"`
	Landmark Landmark `json:"landmark,omitzero"`
}

// Feed is a table's append-only list of changes. In Glue its name is the table's with FeedSuffix.
type Feed struct {
	Iceberg
	Schema        *Schema `json:"schema"`
	SchemaVersion int     `json:"schema_version"`
	RowCount      int64   `json:"row_count"`
	NextSeq       int64   `json:"next_seq"`
	// Ended is set while its last row marks that the table is no longer followed.
	Ended bool `json:"ended,omitempty"`
	// Lists holds the files, oldest first.
	Lists []FeedList `json:"lists"`
}

// FeedSuffix ends the Glue name of a feed.
const FeedSuffix = "_changes"

// FeedList is a file list of a feed. It spans a short time, and expires as a whole.
type FeedList struct {
	Key  string `json:"key"`
	Rows int64  `json:"rows"`
	// Oldest and Newest are the times of the commits that added its first and last file.
	Oldest time.Time `json:"oldest"`
	Newest time.Time `json:"newest"`
}

// Role is what the source lets one role read. It describes the source's grants and enforces nothing.
type Role struct {
	Tables map[string]Access `json:"tables"`
}

// Next returns the manifest of the following commit. It shares its tables and schemas with m.
func (m *Manifest) Next(now time.Time) *Manifest {
	next := *m
	next.Commit++
	next.UpdatedAt = now.UTC().Truncate(time.Millisecond)
	if !next.UpdatedAt.After(m.UpdatedAt) {
		next.UpdatedAt = m.UpdatedAt.Add(time.Millisecond)
	}
	next.Tables = maps.Clone(m.Tables)
	next.Schemas = maps.Clone(m.Schemas)
	return &next
}

// Edit replaces a table's entry by a copy, or by a new entry, and returns it for changing.
func (m *Manifest) Edit(name string) *Table {
	table := new(Table)
	if old := m.Tables[name]; old != nil {
		*table = *old
	}
	m.Tables[name] = table
	return table
}

// Stamp marks the objects that are written for this commit.
func (m *Manifest) Stamp() Stamp { return Stamp{Epoch: m.Epoch, Commit: m.Commit} }

// TableNames lists the tables in order.
func (m *Manifest) TableNames() []string { return slices.Sorted(maps.Keys(m.Tables)) }

// HasData reports whether readers can query the table or its feed.
func (t *Table) HasData() bool { return t.Parts != "" || t.Feed != nil }
