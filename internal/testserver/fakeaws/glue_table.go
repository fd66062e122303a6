package fakeaws

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// storedTable keeps every field that a client sent. It is replaced, never changed.
type storedTable map[string]json.RawMessage

// Table is what tests look at in a Glue table.
type Table struct {
	Name, Description, TableType string
	VersionID                    string `json:"VersionId"`
	Parameters                   map[string]string
	// PartitionKeys is nil if the client sent none.
	PartitionKeys []Column
	Storage       `json:"StorageDescriptor"`
}

// Storage is a table's storage descriptor.
type Storage struct {
	Location, InputFormat, OutputFormat string
	Columns                             []Column
	NumberOfBuckets                     int
	SerdeInfo                           struct {
		SerializationLibrary string
		Parameters           map[string]string
	}
}

// Column is a column of a Table.
type Column struct {
	Name, Type, Comment string
	Parameters          map[string]string
}

// view leaves out fields of the wrong type, which the SDK cannot send.
func (s storedTable) view() (table Table) {
	text, _ := json.Marshal(s)
	_ = json.Unmarshal(text, &table)
	return table
}

func oneLine(text string, limit int) bool {
	return len(text) <= limit && !strings.ContainsFunc(text, func(r rune) bool {
		return r < ' ' && r != '\t' || r == 0xFFFE || r == 0xFFFF
	})
}

func validName(name string) bool { return name != "" && oneLine(name, 255) }

func (t Table) validate() error {
	if !validName(t.Name) || len(t.Description) > 2048 || len(t.Location) > 2056 {
		return errors.New("the table's name, description or location breaks its limits")
	}
	for key, value := range t.Parameters {
		if !validName(key) || len(value) > 512000 {
			return fmt.Errorf("the parameter %q breaks its limits", key)
		}
	}
	seen := map[string]bool{}
	for _, column := range t.Columns {
		name := strings.ToLower(column.Name)
		if !validName(name) || !oneLine(column.Comment, 255) || seen[name] {
			return fmt.Errorf("the column %q is doubled, or its name or comment breaks its limits", column.Name)
		}
		seen[name] = true
	}
	return nil
}
