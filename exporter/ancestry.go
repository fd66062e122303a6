package exporter

import (
	"maps"
	"slices"

	"github.com/lakefeed/lakefeed/manifest"
)

// ancestry is what the lake knows of a table from before.
type ancestry struct {
	// found and schema are nil for a new table.
	found  *manifest.SourceTable
	schema *manifest.Schema
	// byID is set if found has the same column IDs as the table has now. Otherwise names decide.
	byID bool
	// lastID is the highest field id that the lake's table has used.
	lastID int
	// otherNames are the table's own. rowsFrom are those of other tables, which only the policy looks at.
	otherNames, rowsFrom []string
	renamedColumns       map[string][]string
	partitions           []manifest.Partition
	// unwatched is set if columns may have been renamed without anyone seeing it.
	unwatched bool
	// misfits has the reason of each column that has to be a string, by name.
	misfits map[string]string
}

// aliases are the names whose rules apply to a table beside those for its own.
func (a ancestry) aliases() []string { return slices.Concat(a.otherNames, a.rowsFrom) }

func (a ancestry) judgedAs(name string) []string { return append([]string{name}, a.aliases()...) }

// namesKeptIn returns an ancestry with only the table names that an entry records.
func namesKeptIn(entry *manifest.Table) ancestry {
	return ancestry{otherNames: entry.OtherNames, rowsFrom: entry.RowsFrom}
}

// formerName is the name that a column had in the ancestry's schema, or "" for a new column.
func (a ancestry) formerName(column manifest.SourceColumn) string {
	if a.found == nil {
		return ""
	}
	for _, old := range a.found.Columns {
		if a.byID && old.ID == column.ID || !a.byID && old.Name == column.Name {
			return old.Name
		}
	}
	return ""
}

// namesOf returns a column of the ancestry's schema, if it is published, and all names that it has had.
func (a ancestry) namesOf(name string) (*manifest.Column, []string) {
	switch {
	case name == "":
		return nil, nil
	case a.schema == nil:
		return nil, []string{name}
	}
	for i, column := range a.schema.Columns {
		if column.Name == name {
			return &a.schema.Columns[i], append([]string{name}, column.FormerNames...)
		}
	}
	for _, column := range a.schema.Omitted {
		if column.Name == name {
			return nil, append([]string{name}, column.FormerNames...)
		}
	}
	return nil, []string{name}
}

// lineage returns the column that a source column was in the lake, if any, and its former names.
func (a ancestry) lineage(column manifest.SourceColumn, now *manifest.SourceTable) (before *manifest.Column, formerNames []string) {
	before, formerNames = a.namesOf(a.formerName(column))
	candidates := slices.Clone(a.renamedColumns[column.Name])
	if a.unwatched && !a.byID && a.found != nil {
		candidates = append(candidates, possibleFormerNames(column, a.found, now)...)
	}
	for _, name := range candidates {
		_, names := a.namesOf(name)
		formerNames = append(append(formerNames, name), names...)
	}
	return before, without(formerNames, column.Name)
}

// everyName returns a column's name and then its former ones.
func (a ancestry) everyName(column manifest.SourceColumn, now *manifest.SourceTable) []string {
	_, formerNames := a.lineage(column, now)
	return append([]string{column.Name}, formerNames...)
}

// without returns the distinct names other than one, in order.
func without(names []string, name string) []string {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	names = slices.DeleteFunc(names, func(other string) bool { return other == name })
	if len(names) == 0 {
		return nil
	}
	return names
}

// inherit adds the names that a table and its columns had as another table of the lake.
func (a *ancestry) inherit(m *manifest.Manifest, former string, table *manifest.SourceTable) {
	entry := m.Tables[former]
	a.otherNames, a.rowsFrom = slices.Concat(a.otherNames, entry.OtherNames, []string{former}), slices.Concat(a.rowsFrom, entry.RowsFrom)
	a.inheritColumns(m, former, table, a.unwatched)
}

// inheritColumns also goes by looks if renames may have been missed.
func (a *ancestry) inheritColumns(m *manifest.Manifest, former string, table *manifest.SourceTable, missed bool) {
	entry := m.Tables[former]
	old := ancestry{
		found: entry.Source, schema: m.Schemas[former], renamedColumns: entry.RenamedColumns, unwatched: missed,
		byID: table.ID != "" && entry.Source != nil && entry.Source.ID == table.ID,
	}
	renamed := maps.Clone(a.renamedColumns)
	for _, column := range table.Columns {
		if _, names := old.lineage(column, table); names != nil {
			renamed = withNames(renamed, column.Name, names...)
		}
	}
	a.renamedColumns = renamed
}

// withNames returns a copy of former names by present name, with more for one name.
func withNames(renamed map[string][]string, name string, formerNames ...string) map[string][]string {
	renamed = maps.Collect(maps.All(renamed))
	renamed[name] = without(slices.Concat(renamed[name], formerNames), name)
	return renamed
}
