package exporter

import (
	"maps"
	"regexp"
	"slices"

	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

// onlineCopy matches the names that gh-ost and pt-online-schema-change give their copies of a table.
var onlineCopy = regexp.MustCompile(`^_(.+?)_(?:gho|new|old|(?:\d{14}_)?del)$`)

// lineages finds what the lake knows of the source's tables, under whatever names.
type lineages struct {
	m    *manifest.Manifest
	byID map[string]string
	// vanished has the lake's tables that the source no longer has, if renames may have gone unseen.
	vanished []string
}

func newLineages(m *manifest.Manifest, found []*source.Table, unwatched bool) *lineages {
	l := &lineages{m: m, byID: map[string]string{}}
	present := map[string]bool{}
	for _, table := range found {
		present[table.FullName()] = true
	}
	for _, name := range m.TableNames() {
		entry := m.Tables[name]
		if entry.SourceID != "" {
			l.byID[entry.SourceID] = name
		}
		if unwatched && entry.SourceID == "" && !present[name] && entry.Status != manifest.Dropped {
			l.vanished = append(l.vanished, name)
		}
	}
	return l
}

func (l *lineages) of(table *manifest.SourceTable, unwatched bool) ancestry {
	name := table.FullName()
	a := ancestry{unwatched: unwatched}
	entry := l.m.Tables[name]
	if schema := l.m.Schemas[name]; schema != nil {
		a.lastID = schema.LastID
	}
	if entry != nil {
		a.found, a.schema, a.renamedColumns = entry.Source, l.m.Schemas[name], entry.RenamedColumns
		a.byID = table.ID != "" && a.found != nil && a.found.ID == table.ID
		if entry.SourceID == table.ID || entry.SourceID == "" {
			a.otherNames = entry.OtherNames
		}
	}
	var predecessors []string
	if former, ok := l.byID[table.ID]; ok && former != name {
		predecessors = []string{former}
	} else if entry == nil || entry.Status == manifest.Dropped {
		predecessors = slices.Clone(l.vanished)
	}
	if match := onlineCopy.FindStringSubmatch(table.Name); match != nil && table.ID == "" {
		if original := table.Schema + "." + match[1]; l.m.Tables[original] != nil {
			predecessors = append(predecessors, original)
		} else {
			a.otherNames = append(slices.Clone(a.otherNames), original)
		}
	}
	for _, former := range predecessors {
		a.inherit(l.m, former, table)
	}
	a.otherNames = without(a.otherNames, name)
	return a
}

// inherit adds the names that a table and its columns had as another table of the lake.
func (a *ancestry) inherit(m *manifest.Manifest, former string, table *manifest.SourceTable) {
	entry := m.Tables[former]
	a.otherNames = slices.Concat(a.otherNames, entry.OtherNames, []string{former})
	old := ancestry{
		found: entry.Source, schema: m.Schemas[former], renamedColumns: entry.RenamedColumns, unwatched: a.unwatched,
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
