package exporter

import (
	"slices"

	"github.com/lakefeed/lakefeed/manifest"
)

// laterNames are those that a table and its columns have got in the source since the lake's files were written.
// The zero value has none.
type laterNames struct {
	table []string
	// Both are by a column's name in the files. ofSchema leaves out renames that the table's schema shows already, since
	// a column there with the old name is another one.
	ofRetired, ofSchema map[string][]string
}

// findLaterNames returns them by the name of the lake's table.
func findLaterNames(m *manifest.Manifest, verdicts []verdict) map[string]laterNames {
	all, present := map[string]laterNames{}, map[string]bool{}
	for _, v := range verdicts {
		present[v.table.FullName()] = true
	}
	for _, v := range verdicts {
		name := v.table.FullName()
		own := laterNames{ofRetired: map[string][]string{}, ofSchema: map[string][]string{}}
		for _, column := range v.table.Columns {
			names := v.ancestry.everyName(column, &v.table.SourceTable)
			_, shown := v.ancestry.namesOf(column.Name)
			for _, former := range names[1:] {
				own.ofRetired[former] = append(own.ofRetired[former], names...)
				if !slices.Contains(shown, former) {
					own.ofSchema[former] = append(own.ofSchema[former], names...)
				}
			}
		}
		all[name] = own
		for _, former := range v.ancestry.otherNames {
			if present[former] || m.Tables[former] == nil {
				continue
			}
			gone := all[former]
			gone.table = append(gone.table, name)
			for column, names := range own.ofRetired {
				gone.ofRetired = withNames(gone.ofRetired, column, names...)
			}
			gone.ofSchema = gone.ofRetired
			all[former] = gone
		}
	}
	return all
}
