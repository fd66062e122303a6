package exporter

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/lakefeed/lakefeed/catalog"
	"github.com/lakefeed/lakefeed/internal/config"
	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/policies"
	"github.com/lakefeed/lakefeed/staging"
)

var stringType = manifest.Type{Kind: manifest.String}

const excludedByPolicy = "policy:exclude"

// plan says how a source table becomes a lake table. It is immutable.
type plan struct {
	name string
	// found is the table as the source describes it, and read the same with the types to decode to.
	found, read *manifest.SourceTable
	// treatments has one for each of found's columns.
	treatments []policies.Treatment
	schema     *manifest.Schema
}

// planner makes plans by the configuration.
type planner struct {
	settings *config.Config
	policy   *policies.Policy
	source   source.Source
}

func (p *planner) plan(found *manifest.SourceTable, omitted []manifest.OmittedColumn, a ancestry) (*plan, error) {
	read := *found
	read.Columns = slices.Clone(found.Columns)
	result := &plan{name: found.FullName(), found: found, read: &read, schema: &manifest.Schema{LastID: a.lastID}}
	schema := result.schema
	schema.Omitted = slices.Clone(omitted)
	rules := p.policy.ColumnRules(a.judgedAs(result.name)...)

	for i, from := range found.Columns {
		before, formerNames := a.lineage(from, found)
		treatment := p.policy.Treat(rules, append([]string{from.Name}, formerNames...)...)
		result.treatments = append(result.treatments, treatment)
		if treatment == policies.Exclude {
			if slices.Contains(found.Key, i) {
				return nil, problem.Usage("%s.%s is part of the table's key, which cannot be excluded", result.name, from.Name).
					WithTry("hash it instead in tables.columns, or exclude the table")
			}
			// Every value fits a string, so an excluded column never fails its table.
			read.Columns[i].Type, read.Columns[i].Backfill = unfailingType(from.Type), nil
			schema.Omitted = append(schema.Omitted, manifest.OmittedColumn{Name: from.Name, Reason: excludedByPolicy, FormerNames: formerNames})
			continue
		}
		column, err := p.planColumn(result.name, &read.Columns[i], before, treatment, a.misfits[from.Name])
		if err != nil {
			return nil, err
		}
		// A field keeps its id only while its values mean the same.
		if before != nil && before.Type == column.Type && before.Hashed == column.Hashed {
			column.ID = before.ID
		} else {
			schema.LastID++
			column.ID = schema.LastID
			if column.Type.List {
				schema.LastID++
			}
		}
		column.FormerNames = formerNames
		schema.Columns = append(schema.Columns, column)
	}
	for _, column := range found.Key {
		schema.Key = append(schema.Key, result.lakeColumn(column))
	}
	return result, p.checkSchema(result)
}

// unfailingType is a type that all values of a column fit: a string, or its own where that is sure and cheaper.
func unfailingType(t manifest.Type) manifest.Type {
	if !t.List && (t.Kind == manifest.Int || t.Kind == manifest.Bigint || t.Kind == manifest.Boolean || t.Kind == manifest.Binary) {
		return t
	}
	return stringType
}

// planColumn sets the type to decode to, and returns the lake's column without its identity.
func (p *planner) planColumn(table string, read *manifest.SourceColumn, before *manifest.Column, treatment policies.Treatment, misfit string) (manifest.Column, error) {
	column := manifest.Column{Name: read.Name, Nullable: read.Nullable, Comment: read.Comment, PGType: read.SourceType}
	if p.settings.Source.Kind == config.MySQL {
		column.PGType, column.MySQLType = "", read.SourceType
	}
	if before != nil && before.PGType == column.PGType && before.MySQLType == column.MySQLType {
		misfit = cmp.Or(misfit, before.Misfit)
	}
	wanted, overridden := p.settings.Tables.Types[table][read.Name]
	switch {
	case treatment == policies.Hash:
		read.Type = unfailingType(read.Type)
		column.Type, column.Hashed = stringType, true
		return column, nil
	case overridden:
		if err := p.source.CheckType(*read, wanted); err != nil && wanted != read.Type {
			return column, problem.Usage("tables.types: %s.%s cannot be %s: %w", table, read.Name, wanted, err)
		}
		read.Type = wanted
	case misfit != "":
		read.Type, column.Misfit = stringType, misfit
	}
	column.Type = read.Type
	return column, nil
}

func (p *planner) checkSchema(result *plan) error {
	schema := result.schema
	if len(schema.Columns) == 0 {
		return problem.New("%s has no column to publish", result.name).WithTry("add it to tables.exclude")
	}
	if p.settings.Changes.Enabled {
		schema = staging.FeedSchema(schema)
	}
	if err := catalog.CheckColumns(schema); err != nil {
		return fmt.Errorf("%s: %w", result.name, err)
	}
	return nil
}

// lakeColumn is the place in the schema of one of found's columns, or -1 if it is excluded.
func (p *plan) lakeColumn(sourceColumn int) int {
	return slices.IndexFunc(p.schema.Columns, func(c manifest.Column) bool { return c.Name == p.found.Columns[sourceColumn].Name })
}

func (p *planner) mask(of *plan) *policies.Mask { return p.policy.Mask(of.read.Columns, of.treatments) }

// ancestry returns that of what follows a plan along the stream.
func (p *plan) ancestry(from ancestry) ancestry {
	from.found, from.schema, from.byID, from.lastID = p.found, p.schema, true, max(from.lastID, p.schema.LastID)
	return from
}

// withFormerNames returns a plan whose columns have more former names, given by their present ones.
func (p *plan) withFormerNames(renamed map[string][]string) *plan {
	if len(renamed) == 0 {
		return p
	}
	next, schema := *p, *p.schema
	next.schema, schema.Columns, schema.Omitted = &schema, slices.Clone(schema.Columns), slices.Clone(schema.Omitted)
	for i, c := range schema.Columns {
		schema.Columns[i].FormerNames = without(slices.Concat(c.FormerNames, renamed[c.Name]), c.Name)
	}
	for i, c := range schema.Omitted {
		schema.Omitted[i].FormerNames = without(slices.Concat(c.FormerNames, renamed[c.Name]), c.Name)
	}
	return &next
}

// backfill returns what the rows of an older plan have in the new columns, or false if they cannot tell: when a
// column changed its type or treatment, or is new and not decoded to its own type.
func (p *planner) backfill(older, newer *plan) (staging.Backfill, bool) {
	values := staging.Backfill{}
	var row, masked rows.Row
	for i, column := range newer.found.Columns {
		cell := rows.Cell{State: rows.Present, Value: column.Backfill}
		known := slices.ContainsFunc(older.found.Columns, func(old manifest.SourceColumn) bool { return old.ID == column.ID })
		if known || column.Backfill == nil {
			cell = rows.Cell{}
		}
		row = rows.AppendCell(row, cell)
		if at := newer.lakeColumn(i); at >= 0 && newer.schema.Columns[at].ID > older.schema.LastID {
			if known || cell.State == rows.Present && newer.read.Columns[i].Type != column.Type {
				return nil, false
			}
		}
	}
	for i, cell := range p.mask(newer).Apply(&masked, row).Cells(nil) {
		if cell.State == rows.Present {
			values[newer.schema.Columns[i].ID] = cell.Value
		}
	}
	return values, true
}

// digest changes with the table's identity, columns and types.
func (p *plan) digest() string {
	text := fmt.Appendln(nil, p.read.ID, p.read.Key, p.treatments)
	for _, column := range p.read.Columns {
		text = fmt.Appendln(text, column.Name, column.SourceType, column.Type)
	}
	return manifest.Hash(text)
}

// sameColumns reports whether two descriptions give the same rows. For a table without an ID, whose catalog is ahead
// of its log, every detail counts.
func sameColumns(a, b *manifest.SourceTable) bool {
	same := slices.Equal(a.Key, b.Key) && slices.EqualFunc(a.Columns, b.Columns, func(x, y manifest.SourceColumn) bool {
		return x.Name == y.Name && x.Type == y.Type && x.SourceType == y.SourceType && (a.ID != "" || x.Detail == y.Detail)
	})
	return same && (a.ID != "" || a.Fingerprint == b.Fingerprint) && (len(a.ForeignKeys)+len(b.ForeignKeys) == 0 || sameJSON(a.ForeignKeys, b.ForeignKeys))
}

// planAsCommitted plans a table by the description that its files were read with.
func (p *planner) planAsCommitted(m *manifest.Manifest, name string) (*plan, error) {
	entry, schema := m.Tables[name], m.Schemas[name]
	a := namesKeptIn(entry)
	a.found, a.schema, a.byID, a.lastID = entry.Source, schema, true, schema.LastID
	return p.plan(entry.Source, nil, a)
}

// sameJSON compares two values as the manifest would hold them.
func sameJSON[T any](a, b T) bool {
	x, errX := json.Marshal(a)
	y, errY := json.Marshal(b)
	return errX == nil && errY == nil && string(x) == string(y)
}
