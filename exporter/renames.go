package exporter

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

// noteRenames records the renames that the log tells of, and has every table judged again.
func (s *session) noteRenames(d *draft, got *received) {
	for name := range got.reshaped {
		delete(s.census.settled, name)
	}
	for _, rename := range got.renames {
		clear(s.census.settled)
		old := d.m.Tables[rename.Table]
		if rename.Column != "" {
			if old != nil || s.exportsSchemaOf(rename.Table) {
				entry := d.remember(rename.Table)
				entry.RenamedColumns = withNames(entry.RenamedColumns, rename.To, spellingsOf(rename.Column, entry)...)
			}
			continue
		}
		if old == nil && !s.concernsLake(d.m, rename) {
			continue
		}
		a := ancestry{otherNames: []string{rename.Table}}
		if old != nil {
			a.renamedColumns = old.RenamedColumns
			a.inherit(d.m, rename.Table, cmp.Or(old.Source, &manifest.SourceTable{}))
		}
		if rename.Partition {
			a.otherNames, a.rowsFrom = nil, a.judgedAs(rename.Table)
		}
		entry := d.remember(rename.To)
		entry.OtherNames = without(slices.Concat(entry.OtherNames, a.otherNames), rename.To)
		entry.RowsFrom = without(slices.Concat(entry.RowsFrom, a.rowsFrom), rename.To)
		for column, names := range a.renamedColumns {
			entry.RenamedColumns = withNames(entry.RenamedColumns, column, names...)
		}
	}
}

// remember is edit for a name in the log, which no table may have any more.
func (d *draft) remember(name string) *manifest.Table {
	entry := d.edit(name)
	if entry.Status == "" {
		d.setStatus(name, manifest.Dropped, reasonGone, "")
	}
	return entry
}

// spellingsOf returns the known names of a column that a statement may have spelled in another case.
func spellingsOf(column string, entry *manifest.Table) []string {
	names := []string{column, strings.ToLower(column)}
	for _, known := range cmp.Or(entry.Source, &manifest.SourceTable{}).Columns {
		if strings.EqualFold(known.Name, column) {
			names = append(names, known.Name)
		}
	}
	for known, formerNames := range entry.RenamedColumns {
		if strings.EqualFold(known, column) {
			names = append(append(names, known), formerNames...)
		}
	}
	return names
}

// concernsLake is false for the rename of a table that stays outside the exported schemas, and that no rule covers.
func (s *session) concernsLake(m *manifest.Manifest, rename source.Rename) bool {
	return s.exportsSchemaOf(rename.To) || m.Tables[rename.To] != nil ||
		s.policy.Decide(rename.Table).Explicit || len(s.policy.ColumnRules(rename.Table)) > 0
}

func (s *session) exportsSchemaOf(table string) bool {
	schemas := s.config.Source.Schemas
	if len(schemas) == 0 {
		schemas = []string{s.census.server.DefaultSchema}
	}
	return slices.ContainsFunc(schemas, func(schema string) bool {
		return strings.HasPrefix(strings.ToLower(table), strings.ToLower(schema)+".")
	})
}
