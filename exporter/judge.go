package exporter

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/lakefeed/lakefeed/catalog"
	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/policies"
)

// onlineCopy matches the names that gh-ost and pt-online-schema-change give their copies of a table.
var onlineCopy = regexp.MustCompile(`^_(.+?)_(?:gho|new|old|(?:\d{14}_)?del)$`)

// verdict is what becomes of one source table.
type verdict struct {
	table    *source.Table
	ancestry ancestry
	tags     []string
	// A table is excluded with a reason, or has a plan, or has an error because none can be made.
	reason, try string
	plan        *plan
	err         error
}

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

// judge applies the policy to a table, and plans it if it is included.
func (p *planner) judge(table *source.Table, a ancestry) verdict {
	name := table.FullName()
	decision := p.policy.Decide(name, a.otherNames...)
	v := verdict{table: table, ancestry: a, tags: decision.Tags, reason: decision.Reason}
	switch {
	case !decision.Included() && decision.By != name:
		v.try = fmt.Sprintf("the table is known as %s too, and policies follow a rename; to publish it, let them include that name", decision.By)
	case !decision.Included():
	case table.Unfit != nil:
		v.reason, v.try = table.Unfit.Cause.Error(), table.Unfit.Try
	default:
		if v.err = p.checkPartitions(table); v.err == nil {
			v.plan, v.err = p.plan(&table.SourceTable, table.Omitted, a)
		}
	}
	return v
}

func (p *planner) checkPartitions(table *source.Table) error {
	ownRules := p.policy.ColumnRules(table.FullName())
	for _, partition := range table.Partitions {
		foreignRule := slices.ContainsFunc(p.policy.ColumnRules(partition), func(rule policies.ColumnRule) bool { return !slices.Contains(ownRules, rule) })
		if p.policy.Decide(partition).Explicit || foreignRule {
			return problem.Usage("the policy singles out %s, a partition of %s, which is published as one table", partition, table.FullName()).
				WithTry("apply the pattern to %s, or keep it from matching the partition", table.FullName())
		}
	}
	return nil
}

// checkRules refuses column rules and types that match nothing, since a typo in them would publish a secret.
func (p *planner) checkRules(verdicts []verdict, m *manifest.Manifest, unwatched bool) error {
	unmatched := slices.Clone(p.policy.AllColumnRules())
	columnsOf := map[string][]string{}
	note := func(tableNames, columnNames []string) {
		columnsOf[tableNames[0]] = append(columnsOf[tableNames[0]], columnNames...)
		for _, rule := range p.policy.ColumnRules(tableNames...) {
			if p.policy.Applies(rule, columnNames...) {
				unmatched = slices.DeleteFunc(unmatched, func(other policies.ColumnRule) bool { return other == rule })
			}
		}
	}
	for _, v := range verdicts {
		var names []string
		for _, column := range v.table.Columns {
			_, formerNames := v.ancestry.lineage(column, &v.table.SourceTable)
			names = append(append(names, column.Name), formerNames...)
		}
		for _, column := range v.table.Omitted {
			names = append(names, column.Name)
		}
		note(append([]string{v.table.FullName()}, v.ancestry.otherNames...), names)
	}
	// The catalog may be ahead of the log, which will tell of a rename; and a dropped table keeps its rules.
	for name, entry := range m.Tables {
		if entry.Source == nil || unwatched && entry.Status != manifest.Dropped {
			continue
		}
		var names []string
		for _, column := range entry.Source.Columns {
			_, all := ancestry{schema: m.Schemas[name]}.namesOf(column.Name)
			names = append(append(names, column.Name), all...)
		}
		note(append([]string{name}, entry.OtherNames...), names)
	}
	// One that has matched before is no typo: its column was dropped, which must not stop the export.
	proved := func(table, column string) bool { return slices.Contains(m.Settings.Rules, ruleDigest(table, column)) }
	unmatched = slices.DeleteFunc(unmatched, func(rule policies.ColumnRule) bool { return proved(rule.Table, rule.Column) })
	if len(unmatched) > 0 {
		return problem.Usage("tables.columns: the rule for %s in %s matches no column", unmatched[0].Column, unmatched[0].Table).
			WithTry("correct or remove it; lakefeed discover lists the tables")
	}
	for _, table := range sortedKeys(p.settings.Tables.Types) {
		for _, column := range sortedKeys(p.settings.Tables.Types[table]) {
			if !slices.Contains(columnsOf[table], column) && !proved(table, column) {
				return problem.Usage("tables.types: %s has no column %s", table, column).WithTry("correct or remove the line")
			}
		}
	}
	return nil
}

// namer gives tables folders and Glue names that no other table of the lake has.
type namer struct {
	defaultSchema string
	feeds         bool
	folders       map[string]bool
	catalogNames  map[string]string
}

func newNamer(m *manifest.Manifest, defaultSchema string, feeds bool) *namer {
	n := &namer{defaultSchema: defaultSchema, feeds: feeds, folders: map[string]bool{}, catalogNames: map[string]string{}}
	for name, entry := range m.Tables {
		n.folders[strings.ToLower(entry.Path)] = true
		if entry.HasData() || entry.Status == manifest.Loading {
			n.claim(name, entry.CatalogName)
		}
	}
	return n
}

func (n *namer) namesFor(catalogName string) []string {
	if n.feeds {
		return []string{catalogName, catalogName + manifest.FeedSuffix}
	}
	return []string{catalogName}
}

func (n *namer) claim(table, catalogName string) {
	for _, name := range n.namesFor(catalogName) {
		n.catalogNames[name] = table
	}
}

// name sets an entry's folder and Glue name, unless it has them.
func (n *namer) name(entry *manifest.Table, table *manifest.SourceTable) error {
	name := table.FullName()
	catalogName := cmp.Or(entry.CatalogName, catalog.TableName(table.Schema, table.Name, n.defaultSchema))
	for _, wanted := range n.namesFor(catalogName) {
		if owner, taken := n.catalogNames[wanted]; taken && owner != name {
			return problem.Usage("%s and %s would both be the Glue table %s", owner, name, wanted).
				WithTry("rename one of them, or add one to tables.exclude")
		}
	}
	n.claim(name, catalogName)
	if entry.CatalogName = catalogName; entry.Path == "" {
		entry.Path = manifest.TablePath(name, func(folder string) bool { return n.folders[folder] })
		n.folders[strings.ToLower(entry.Path)] = true
	}
	return nil
}
