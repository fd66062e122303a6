package manifest

import "encoding/json"

// Access is what a role may read of one table.
type Access struct {
	Columns ColumnSet `json:"columns"`
}

// ColumnSet is written as "*" or as a list of names.
type ColumnSet struct {
	All   bool
	Names []string
}

const allColumns = `"*"`

// MarshalJSON implements json.Marshaler.
func (s ColumnSet) MarshalJSON() ([]byte, error) {
	if s.All {
		return []byte(allColumns), nil
	}
	return json.Marshal(s.Names)
}

// UnmarshalJSON implements json.Unmarshaler.
func (s *ColumnSet) UnmarshalJSON(data []byte) error {
	*s = ColumnSet{All: string(data) == allColumns}
	if s.All {
		return nil
	}
	return json.Unmarshal(data, &s.Names)
}
