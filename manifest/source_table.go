package manifest

// SourceTable is a table as its database describes it. The manifest keeps it to notice changes that send no rows.
type SourceTable struct {
	Schema string `json:"schema"`
	Name   string `json:"name"`
	// ID survives a rename and differs for another table of the same name. It is empty if the source has none.
	ID string `json:"id,omitempty"`
	// Columns are those that both a snapshot and the stream deliver, in the order of a row's cells.
	Columns []SourceColumn `json:"columns"`
	// Key indexes Columns. Without one, updates and deletes carry the whole old row.
	Key []int `json:"key,omitempty"`
	// ForeignKeys holds only those whose actions the source leaves out of its log.
	ForeignKeys []ForeignKey `json:"foreign_keys,omitempty"`
	// Fingerprint is private to the source, and holds no row value. While it stays the same, so do the table's
	// snapshot ranges.
	Fingerprint string `json:"fingerprint,omitempty"`
}

// FullName is the table's name in the manifest and in globs.
func (t *SourceTable) FullName() string { return t.Schema + "." + t.Name }

// Partition is one that a table has, or has lately had.
type Partition struct {
	ID string `json:"id"`
	// Name is set only beside RowsFrom, to find that again on another server.
	Name string `json:"name,omitempty"`
	// RowsFrom has the names of the tables that it was, or was a part of, before.
	RowsFrom []string `json:"rows_from,omitempty"`
	Gone     bool     `json:"gone,omitempty"`
}

// Likeness is what a table without an ID is recognised by under another name.
type Likeness struct {
	Created string `json:"created"`
	// Columns has the names in order.
	Columns []string `json:"columns"`
}

// SourceColumn is one column of a SourceTable.
type SourceColumn struct {
	// ID is positive and survives a rename. In a table without an ID, it does so only along the stream.
	ID   int    `json:"id"`
	Name string `json:"name"`
	// SourceType is the type as the database prints it.
	SourceType string `json:"source_type"`
	// Type is the lake type that values are decoded to.
	Type     Type   `json:"type"`
	Nullable bool   `json:"nullable,omitempty"`
	Comment  string `json:"-"`
	// Detail is private to the source.
	Detail string `json:"detail,omitempty"`
	// Backfill is the canonical value, or nil for null, that rows older than the column have.
	// It is a row value, so it is never stored.
	Backfill []byte `json:"-"`
}

// ForeignKey says how rows of the table that has it follow their parent row.
type ForeignKey struct {
	// Columns indexes the child's columns; ParentColumns names their counterparts.
	Columns       []int    `json:"columns"`
	Parent        string   `json:"parent"`
	ParentColumns []string `json:"parent_columns"`
	OnDelete      Action   `json:"on_delete,omitempty"`
	OnUpdate      Action   `json:"on_update,omitempty"`
	// Exact is set when the source matches these columns exactly if their canonical values are equal.
	Exact bool `json:"exact,omitempty"`
	// Collated limits Exact: text also matches if it differs only in case or trailing spaces, and whether text
	// outside printable ASCII matches is not known.
	Collated bool `json:"collated,omitempty"`
}

// Action is what a foreign key does to child rows. The zero value changes none.
type Action string

// The actions that change rows.
const (
	Cascade Action = "cascade"
	SetNull Action = "set null"
)
