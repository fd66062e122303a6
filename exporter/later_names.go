package exporter

import (
	"cmp"
	"slices"

	"github.com/lakefeed/lakefeed/manifest"
)

// laterNames are those that a table's rows and columns have got in the source since the lake's files were written.
// The zero value has none.
type laterNames struct {
	table []string
	// Both are by a column's name in the files. ofSchema leaves out renames that the table's schema shows already, since
	// a column there with the old name is another one.
	ofRetired, ofSchema map[string][]string
}

// noteColumn takes a column's present name and then its former ones, of which the schema shows some.
func (l *laterNames) noteColumn(names, shown []string) {
	for _, former := range names[1:] {
		l.ofRetired = withNames(l.ofRetired, former, names...)
		if !slices.Contains(shown, former) {
			l.ofSchema = withNames(l.ofSchema, former, names...)
		}
	}
}

// heir is a table that has the rows of earlier ones.
type heir struct {
	names, earlier []string
	columns        map[string][]string
}

// findLaterNames returns them by the name of the lake's table. One whose name another table has taken is that table.
func findLaterNames(m *manifest.Manifest, verdicts []verdict) map[string]laterNames {
	present, byID := map[string]laterNames{}, map[string][]string{}
	for name, entry := range m.Tables {
		byID[entry.SourceID] = append([]string{name}, entry.OtherNames...)
	}
	var heirs []heir
	for _, v := range verdicts {
		name, a := v.table.FullName(), v.ancestry
		own := laterNames{}
		if entry := m.Tables[name]; entry != nil && holdsOwnRows(entry) {
			own.table = namesKeptIn(entry).aliases()
		}
		for _, column := range v.table.Columns {
			_, shown := a.namesOf(column.Name)
			own.noteColumn(a.everyName(column, &v.table.SourceTable), shown)
		}
		earlier := slices.Clone(a.otherNames)
		for _, partition := range a.partitions {
			earlier = append(earlier, byID[partition.ID]...)
		}
		present[name], heirs = own, append(heirs, heir{append([]string{name}, a.otherNames...), earlier, own.ofRetired})
	}
	all := map[string]laterNames{}
	for name, entry := range m.Tables {
		if own, ok := present[name]; ok {
			all[name] = own
			continue
		}
		own := laterNames{table: slices.Concat(entry.RowsFrom, successors(m, entry))}
		for _, column := range cmp.Or(m.Schemas[name], &manifest.Schema{}).Columns {
			own.noteColumn(append([]string{column.Name}, column.FormerNames...), column.FormerNames)
		}
		all[name], heirs = own, append(heirs, heir{[]string{name}, entry.OtherNames, own.ofRetired})
	}
	for _, h := range heirs {
		for _, name := range h.earlier {
			gone, known := all[name]
			if _, taken := present[name]; taken || !known {
				continue
			}
			gone.table = append(gone.table, h.names...)
			for former, names := range h.columns {
				gone.ofRetired, gone.ofSchema = withNames(gone.ofRetired, former, names...), withNames(gone.ofSchema, former, names...)
			}
			all[name] = gone
		}
	}
	return all
}

// holdsOwnRows is false if an excluded table may have taken the name of the one that the files are from.
func holdsOwnRows(entry *manifest.Table) bool {
	return entry.Status != manifest.Excluded || entry.SourceID != "" && entry.Source != nil && entry.Source.ID == entry.SourceID
}

// successors follows a table from one rename to the next.
func successors(m *manifest.Manifest, entry *manifest.Table) (names []string) {
	for ; entry != nil && entry.RenamedTo != "" && !slices.Contains(names, entry.RenamedTo); entry = m.Tables[entry.RenamedTo] {
		names = append(names, entry.RenamedTo)
	}
	return names
}
