package manifest

import "slices"

// Schema is the shape of a table's files. In Parquet and Iceberg every column is optional.
type Schema struct {
	Columns []Column `json:"columns"`
	// Key indexes Columns. A table without one is a multiset of rows.
	Key []int `json:"key,omitempty"`
	// LastID is the highest field id that the table has ever used; ids are never used again.
	LastID int `json:"last_column_id"`
	// Omitted lists the source's columns that the files do not hold.
	Omitted []OmittedColumn `json:"omitted,omitempty"`
}

// Column is one column of a table's files.
type Column struct {
	// ID is the Parquet and Iceberg field id. A list's element has ID+1.
	ID        int    `json:"id"`
	Name      string `json:"name"`
	PGType    string `json:"pg_type,omitempty"`
	MySQLType string `json:"mysql_type,omitempty"`
	Type      Type   `json:"parquet_type"`
	// Nullable repeats what the source declares.
	Nullable bool   `json:"nullable"`
	Comment  string `json:"comment,omitempty"`
	Hashed   bool   `json:"hashed,omitempty"`
	// Misfit says why the column became a string on its first load.
	Misfit string `json:"misfit,omitempty"`
	// FormerNames keeps column rules in force after a rename.
	FormerNames []string `json:"former_names,omitempty"`
}

// OmittedColumn is a source column that is left out, and why.
type OmittedColumn struct {
	Name        string   `json:"name"`
	Reason      string   `json:"reason"`
	FormerNames []string `json:"former_names,omitempty"`
}

// SameFiles reports whether the same rows make the same files under both schemas.
func (s *Schema) SameFiles(other *Schema) bool {
	return slices.Equal(s.Key, other.Key) && slices.EqualFunc(s.Columns, other.Columns, func(a, b Column) bool {
		return a.ID == b.ID && a.Name == b.Name && a.Type == b.Type && a.Hashed == b.Hashed
	})
}

// KeyNames names the key's columns in order.
func (s *Schema) KeyNames() []string {
	names := make([]string, len(s.Key))
	for i, column := range s.Key {
		names[i] = s.Columns[column].Name
	}
	return names
}
