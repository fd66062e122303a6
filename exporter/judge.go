package exporter

import (
	"fmt"
	"slices"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/policies"
)

// verdict is what becomes of one source table.
type verdict struct {
	table    *source.Table
	ancestry ancestry
	tags     []string
	// A table is excluded with a reason, or has a plan, or has an error because none can be made.
	reason, try string
	plan        *plan
	err         error
	// hiddenPartition is set if the reason or the error is for one.
	hiddenPartition bool
}

// judge applies the policy to a table, and plans it if it is included.
func (p *planner) judge(table *source.Table, a ancestry) verdict {
	name := table.FullName()
	decision := p.policy.Decide(name, a.aliases()...)
	v := verdict{table: table, ancestry: a, tags: decision.Tags, reason: decision.Reason}
	switch {
	case !decision.Included() && decision.By != name:
		v.try = fmt.Sprintf("the table is known as %s too, and policies follow a rename or a detached partition; to publish it, let them include that name", decision.By)
	case !decision.Included():
	case table.Unfit != nil:
		v.reason, v.try = table.Unfit.Cause.Error(), table.Unfit.Try
	default:
		if v.plan, v.err = p.plan(&table.SourceTable, table.Omitted, a); v.err == nil {
			p.judgePartitions(&v)
			v.hiddenPartition = v.err != nil || v.reason != ""
		}
		if v.err != nil || v.hiddenPartition {
			v.plan = nil
		}
	}
	return v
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
			names = append(names, v.ancestry.everyName(column, &v.table.SourceTable)...)
		}
		for _, column := range v.table.Omitted {
			names = append(names, column.Name)
		}
		note(v.ancestry.judgedAs(v.table.FullName()), names)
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
		note(namesKeptIn(entry).judgedAs(name), names)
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
