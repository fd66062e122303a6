package exporter

import (
	"cmp"
	"fmt"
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
		a.rowsFrom = slices.Concat(a.rowsFrom, l.leave(a, table, l.parents[table.ID]))
	}
	present := map[string]bool{}
	for _, partition := range table.Partitions {
		present[partition.ID] = true
		noted := manifest.Partition{ID: partition.ID, RowsFrom: l.rowsFrom(a, table, partition)}
		if noted.RowsFrom != nil {
			noted.Name = partition.Name
		}
		a.partitions = append(a.partitions, noted)
	}
	for _, partition := range cmp.Or(l.m.Tables[own], &manifest.Table{}).Partitions {
		if !present[partition.ID] && len(a.partitions) < len(present)+maxGonePartitions {
			partition.Gone = true
			a.partitions = append(a.partitions, partition)
		}
	}
}

// rowsFrom returns the names that a partition's rows went by before it was attached to the table.
func (l *lineages) rowsFrom(a *ancestry, table *source.Table, partition source.Partition) []string {
	parents := slices.Concat(l.parents[partition.ID], l.parents[partition.Name])
	if i := slices.IndexFunc(parents, func(p parent) bool { return p.name == l.byID[table.ID] && !p.partition.Gone }); i >= 0 {
		return parents[i].partition.RowsFrom
	}
	if former, ok := l.byID[partition.ID]; ok {
		parents = append(parents, parent{name: former})
	}
	return without(l.leave(a, table, parents), "")
}

// leave returns the names that a partition went by in its former parents, and gives the table those of their columns.
func (l *lineages) leave(a *ancestry, table *source.Table, parents []parent) (names []string) {
	for _, p := range parents {
		entry := l.m.Tables[p.name]
		names = slices.Concat(names, namesKeptIn(entry).judgedAs(p.name), p.partition.RowsFrom)
		// Column IDs differ from the parent's. Looks decide only for a table whose columns the lake does not know yet.
		a.inheritColumns(l.m, p.name, &table.SourceTable, a.found == nil)
		if now := l.foundByID[entry.SourceID]; now != nil {
			a.inheritColumns(l.m, p.name, &now.SourceTable, false)
		}
	}
	return names
}

// judgePartitions keeps a planned table out if the policy hides more of one of its partitions.
func (p *planner) judgePartitions(v *verdict) {
	rowsFrom := map[string][]string{}
	for _, partition := range v.ancestry.partitions {
		rowsFrom[partition.ID] = partition.RowsFrom
	}
	hidesMore := func(name string) bool { return p.hidesMore(name, v) }
	for _, partition := range v.table.Partitions {
		if hidesMore(partition.Name) {
			v.reason, v.try, v.err = "", "", problem.Usage("the policy singles out %s, a partition of %s, which is published as one table", partition.Name, v.plan.name).
				WithTry("apply the pattern to %s, or keep it from matching the partition", v.plan.name)
			return
		}
		if i := slices.IndexFunc(rowsFrom[partition.ID], hidesMore); i >= 0 {
			v.reason = fmt.Sprintf("its partition %s has rows of %s, which the policy hides more of", partition.Name, rowsFrom[partition.ID][i])
			v.try = "detach the partition, or give both names the same rules"
		}
	}
}

// holdBack is for a table with a hidden partition, whose rows may be among the changes received.
func (r *reconciler) holdBack(table *source.Table) {
	name := table.FullName()
	r.got.discard(name)
	// Rules have to follow its columns though it was never loaded.
	if r.d.m.Tables[name].Source == nil {
		r.d.edit(name).Source = &table.SourceTable
	}
}

// withoutIDs returns what is worth knowing of partitions on another server, where they go by name.
func withoutIDs(partitions []manifest.Partition) (named []manifest.Partition) {
	for _, partition := range partitions {
		if partition.Name != "" && !partition.Gone {
			partition.ID = ""
			named = append(named, partition)
		}
	}
	return named
}

// hidesMore reports whether a pattern excludes a name, or treats a column more tightly than the verdict's plan does.
func (p *planner) hidesMore(name string, v *verdict) bool {
	if rules := p.policy.ColumnRules(name); len(rules) > 0 {
		for i, column := range v.table.Columns {
			if p.policy.Treat(rules, v.ancestry.everyName(column, &v.table.SourceTable)...) > v.plan.treatments[i] {
				return true
			}
		}
	}
	return p.policy.Decide(name).Explicit
}
