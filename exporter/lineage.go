package exporter

import (
	"cmp"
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
	// parents has the tables that list a partition, by its ID or else its name.
	parents   map[string][]parent
	foundByID map[string]*source.Table
	// unwatched is set if renames may have gone unseen. vanished then has the tables that the source no longer has.
	unwatched bool
	vanished  []string
	suspects  []suspect
}

func newLineages(m *manifest.Manifest, found []*source.Table, unwatched bool) *lineages {
	l := &lineages{m: m, byID: map[string]string{}, parents: map[string][]parent{}, foundByID: map[string]*source.Table{}, unwatched: unwatched}
	present := map[string]*source.Table{}
	for _, table := range found {
		present[table.FullName()], l.foundByID[table.ID] = table, table
	}
	if unwatched {
		l.suspects = findSuspects(m, present)
	}
	for _, name := range m.TableNames() {
		entry := m.Tables[name]
		if entry.SourceID != "" {
			l.byID[entry.SourceID] = name
		}
		for _, partition := range entry.Partitions {
			key := cmp.Or(partition.ID, partition.Name)
			l.parents[key] = append(l.parents[key], parent{name, partition})
		}
		if unwatched && entry.SourceID == "" && present[name] == nil && entry.Status != manifest.Dropped {
			l.vanished = append(l.vanished, name)
		}
	}
	return l
}

func (l *lineages) of(table *source.Table) ancestry {
	name := table.FullName()
	a := ancestry{unwatched: l.unwatched}
	entry := l.m.Tables[name]
	if schema := l.m.Schemas[name]; schema != nil {
		a.lastID = schema.LastID
	}
	if entry != nil {
		a.found, a.schema, a.renamedColumns = entry.Source, l.m.Schemas[name], entry.RenamedColumns
		a.byID = table.ID != "" && a.found != nil && a.found.ID == table.ID
		if entry.SourceID == table.ID || entry.SourceID == "" {
			a.otherNames, a.rowsFrom = entry.OtherNames, entry.RowsFrom
		}
	}
	var predecessors []string
	if former, ok := l.byID[table.ID]; ok && former != name {
		predecessors = []string{former}
	} else if entry == nil || entry.Status == manifest.Dropped {
		predecessors = slices.Clone(l.vanished)
	}
	predecessors = append(predecessors, l.lookalikes(table)...)
	if match := onlineCopy.FindStringSubmatch(table.Name); match != nil && table.ID == "" {
		if original := table.Schema + "." + match[1]; l.m.Tables[original] != nil {
			predecessors = append(predecessors, original)
		} else {
			a.otherNames = append(slices.Clone(a.otherNames), original)
		}
	}
	for _, former := range predecessors {
		a.inherit(l.m, former, &table.SourceTable)
	}
	l.followPartitions(&a, table)
	a.otherNames, a.rowsFrom = without(a.otherNames, name), without(a.rowsFrom, name)
	return a
}

// lookalikes lists the suspects that a table may be.
func (l *lineages) lookalikes(table *source.Table) (names []string) {
	if len(l.suspects) == 0 {
		return nil
	}
	name, now := table.FullName(), likenessOf(table)
	before := cmp.Or(l.m.Tables[name], &manifest.Table{}).Likeness
	for _, s := range l.suspects {
		if s.name != name && s.mayBe(now, before) {
			names = append(names, s.name)
		}
	}
	return names
}
