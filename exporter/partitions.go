package exporter

import (
	"cmp"
	"slices"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

// Attaching or detaching a partition gives its rows another table's name, so policies follow that as they do a rename.

// maxGonePartitions is how many a table remembers. Most were dropped, but one that is being detached is in no table
// for a while.
const maxGonePartitions = 64

// parent is a table of the lake with a partition that it lists.
type parent struct {
	name      string
	partition manifest.Partition
}

// followPartitions adds what the table was as a partition, and what its partitions were before they were attached.
func (l *lineages) followPartitions(a *ancestry, table *source.Table) {
	own, known := l.byID[table.ID]
	if !known || l.m.Tables[own].Status == manifest.Dropped {
		a.otherNames = slices.Concat(a.otherNames, l.leave(a, table, l.parents[table.ID]))
	}
	present := map[string]bool{}
	for _, partition := range table.Partitions {
		present[partition.ID] = true
		parents := l.parents[partition.ID]
		if i := slices.IndexFunc(parents, func(p parent) bool { return p.name == own && !p.partition.Gone }); i >= 0 {
			a.partitions = append(a.partitions, parents[i].partition)
			continue
		}
		if former, ok := l.byID[partition.ID]; ok {
			parents = append(slices.Clone(parents), parent{name: former})
		}
		a.partitions = append(a.partitions, manifest.Partition{ID: partition.ID, OtherNames: without(l.leave(a, table, parents), "")})
	}
	for _, partition := range cmp.Or(l.m.Tables[own], &manifest.Table{}).Partitions {
		if !present[partition.ID] && len(a.partitions) < len(present)+maxGonePartitions {
			partition.Gone = true
			a.partitions = append(a.partitions, partition)
		}
	}
}

// leave returns the names that a partition went by in its former parents, and gives the table those of their columns.
func (l *lineages) leave(a *ancestry, table *source.Table, parents []parent) (names []string) {
	for _, p := range parents {
		names = slices.Concat(names, allNames(l.m, p.name), p.partition.OtherNames)
		a.inheritColumns(l.m, p.name, &table.SourceTable, true)
	}
	return names
}

// checkPartitions refuses a table with a partition that the policy hides more of than of the table.
func (p *planner) checkPartitions(table *source.Table, a ancestry, of *plan) error {
	for i, partition := range table.Partitions {
		for _, name := range append([]string{partition.Name}, a.partitions[i].OtherNames...) {
			switch {
			case !p.hidesMore(name, a, of):
			case name == partition.Name:
				return problem.Usage("the policy singles out %s, a partition of %s, which is published as one table", name, of.name).
					WithTry("apply the pattern to %s, or keep it from matching the partition", of.name)
			default:
				return problem.Usage("the policy singles out %s, whose rows are now in %s, a partition of %s", name, partition.Name, of.name).
					WithTry("apply the pattern to %s too, keep it from matching %s, or detach the partition", of.name, name)
			}
		}
	}
	return nil
}

func (p *planner) hidesMore(name string, a ancestry, than *plan) bool {
	if rules := p.policy.ColumnRules(name); len(rules) > 0 {
		for i, column := range than.found.Columns {
			if p.policy.Treat(rules, a.everyName(column, than.found)...) > than.treatments[i] {
				return true
			}
		}
	}
	return p.policy.Decide(name).Explicit
}
