package exporter

import (
	"cmp"
	"slices"

	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

// Where tables have no ID and the log was not followed, only looks tell what was renamed. In doubt, a table or column
// falls under the rules for the name that it may have had.

func likenessOf(table *source.Table) manifest.Likeness {
	l := manifest.Likeness{Created: table.Created}
	for _, column := range table.Columns {
		l.Columns = append(l.Columns, column.Name)
	}
	slices.Sort(l.Columns)
	return l
}

// resemblance is the share of their column names that two tables have in common. The time of creation breaks a tie.
func resemblance(a, b manifest.Likeness) float64 {
	const tieBreak = 1e-9
	shared := 0
	for _, name := range a.Columns {
		if _, ok := slices.BinarySearch(b.Columns, name); ok {
			shared++
		}
	}
	score := float64(shared) / float64(max(len(a.Columns)+len(b.Columns)-shared, 1))
	if a.Created == b.Created {
		score += tieBreak
	}
	return score
}

// suspect is a table with something to hide, which may have another name by now.
type suspect struct {
	name string
	was  manifest.Likeness
	// stayed is how much it resembles the table that has its name, or negative if none has.
	stayed float64
}

// findSuspects takes the source's tables by name.
func findSuspects(m *manifest.Manifest, present map[string]*source.Table) (suspects []suspect) {
	for _, name := range m.TableNames() {
		entry, schema := m.Tables[name], cmp.Or(m.Schemas[name], &manifest.Schema{})
		hides := entry.Status == manifest.Excluded || len(schema.Omitted) > 0 ||
			slices.ContainsFunc(schema.Columns, func(c manifest.Column) bool { return c.Hashed })
		if !hides || entry.Status == manifest.Dropped || entry.Likeness.Columns == nil {
			continue
		}
		s := suspect{name: name, was: entry.Likeness, stayed: -1}
		if table := present[name]; table != nil {
			s.stayed = resemblance(s.was, likenessOf(table))
		}
		if s.stayed <= 1 {
			suspects = append(suspects, s)
		}
	}
	return suspects
}

// mayBe reports whether a table is as much like the suspect as like what had its name before. If the suspect's name is
// still in use, that takes more: a server that was loaded from a dump has made all tables anew.
func (s suspect) mayBe(table, before manifest.Likeness) bool {
	score, own := resemblance(table, s.was), resemblance(table, before)
	return s.stayed < 0 && score >= own || score > max(own, s.stayed)
}

// possibleFormerNames lists the older columns that a column may be. A new one may be any that has gone. One with a
// known name and another type or place may be one that had that type and place, and has gone or changed its type.
func possibleFormerNames(column manifest.SourceColumn, before, now *manifest.SourceTable) (names []string) {
	if sameColumns(before, now) {
		return nil
	}
	typeIn := func(table *manifest.SourceTable, name string) string {
		if i := slices.IndexFunc(table.Columns, func(c manifest.SourceColumn) bool { return c.Name == name }); i >= 0 {
			return table.Columns[i].SourceType
		}
		return ""
	}
	// place counts the other columns before one that both descriptions have.
	place := func(table, other *manifest.SourceTable, name string) (n int) {
		for i := 0; i < len(table.Columns) && table.Columns[i].Name != name; i++ {
			if c := table.Columns[i]; c.Name != column.Name && typeIn(other, c.Name) == c.SourceType {
				n++
			}
		}
		return n
	}
	fits := func(name string) bool {
		return typeIn(before, name) == column.SourceType && place(before, now, name) == place(now, before, column.Name)
	}
	if fits(column.Name) {
		return nil
	}
	isNew := typeIn(before, column.Name) == ""
	for _, old := range before.Columns {
		if typeNow := typeIn(now, old.Name); isNew && typeNow == "" || typeNow != old.SourceType && fits(old.Name) {
			names = append(names, old.Name)
		}
	}
	return names
}
