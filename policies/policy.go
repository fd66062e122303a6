// Package policies decides which tables and columns leave the source. It does no I/O.
//
// A table or column is judged by all the names that it is known to have had, so a rename never uncovers data.
package policies

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gobwas/glob"
)

// Rules are the user's patterns. Table patterns match schema.table.
type Rules struct {
	Include, Exclude []string
	Tags             map[string][]string
	// ExcludedTags are those whose policy is exclude.
	ExcludedTags    []string
	ExcludeUntagged bool
	Columns         []ColumnRule
	HashKey         string
}

// Policy is compiled Rules.
type Policy struct {
	rules    Rules
	patterns map[string]*glob.Pattern
}

// New compiles the rules.
func New(rules Rules) (*Policy, error) {
	p := &Policy{rules: rules, patterns: map[string]*glob.Pattern{}}
	patterns := p.tablePatterns()
	for _, rule := range rules.Columns {
		patterns = append(patterns, rule.Table, rule.Column)
	}
	for _, pattern := range patterns {
		compiled, err := glob.Compile(pattern)
		if err != nil {
			return nil, fmt.Errorf("pattern %q: %w", pattern, err)
		}
		p.patterns[pattern] = compiled
	}
	return p, nil
}

func (p *Policy) tablePatterns() []string {
	patterns := slices.Concat(p.rules.Include, p.rules.Exclude)
	for _, tag := range slices.Sorted(maps.Keys(p.rules.Tags)) {
		patterns = append(patterns, p.rules.Tags[tag]...)
	}
	return patterns
}

// matches reports whether any pattern matches any name. A name also matches itself, whatever characters it has.
func (p *Policy) matches(patterns []string, names ...string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		return slices.Contains(names, pattern) || slices.ContainsFunc(names, p.patterns[pattern].Match)
	})
}

// Restricts reports whether the policy can keep anything out of the lake.
func (p *Policy) Restricts() bool {
	r := p.rules
	return len(r.Include)+len(r.Exclude)+len(r.ExcludedTags)+len(r.Columns) > 0 || r.ExcludeUntagged
}

// Decision is what the policy says of a table.
type Decision struct {
	// Reason is empty if the table is included.
	Reason string
	// By is the name that the reason applies to.
	By   string
	Tags []string
	// Explicit is set if a pattern excludes the table, rather than no pattern including it.
	Explicit bool
}

// Included reports whether the table may be published.
func (d Decision) Included() bool { return d.Reason == "" }

// Decide judges a table by its name and its other names.
func (p *Policy) Decide(name string, otherNames ...string) Decision {
	decision := p.decideName(name)
	// Whoever spells out a name means whatever table has it, as after a swap. That lifts no explicit exclusion.
	spelledOut := slices.Contains(p.rules.Include, name) ||
		slices.ContainsFunc(decision.Tags, func(tag string) bool { return slices.Contains(p.rules.Tags[tag], name) })
	for _, otherName := range otherNames {
		other := p.decideName(otherName)
		tags := slices.Compact(slices.Sorted(slices.Values(slices.Concat(decision.Tags, other.Tags))))
		if decision.Included() && (other.Explicit || !spelledOut) {
			decision = other
		}
		decision.Tags = tags
	}
	return decision
}

func (p *Policy) decideName(name string) Decision {
	d := Decision{By: name}
	for tag, patterns := range p.rules.Tags {
		if p.matches(patterns, name) {
			d.Tags = append(d.Tags, tag)
		}
	}
	slices.Sort(d.Tags)
	excludedTag := slices.IndexFunc(d.Tags, func(tag string) bool { return slices.Contains(p.rules.ExcludedTags, tag) })
	switch {
	case p.matches(p.rules.Exclude, name):
		d.Reason, d.Explicit = "explicit exclude", true
	case len(p.rules.Include) > 0 && !p.matches(p.rules.Include, name):
		d.Reason, d.Explicit = "not in tables.include", excludedTag >= 0
	case excludedTag >= 0:
		d.Reason, d.Explicit = "policy:"+d.Tags[excludedTag], true
	case len(d.Tags) == 0 && p.rules.ExcludeUntagged:
		d.Reason = "policy:untagged"
	}
	return d
}

// Unmatched returns the table patterns that match none of the names.
func (p *Policy) Unmatched(names []string) []string {
	return slices.DeleteFunc(p.tablePatterns(), func(pattern string) bool { return p.matches([]string{pattern}, names...) })
}
