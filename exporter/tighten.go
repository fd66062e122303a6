package exporter

import (
	"slices"
	"strings"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/policies"
	"github.com/lakefeed/lakefeed/staging"
)

// enforcePolicy refuses a policy that is tighter than what the lake holds, or purges the tables concerned.
func (s *session) enforcePolicy(d *draft) error {
	var findings []string
	for _, name := range d.m.TableNames() {
		finding := s.forbiddenContent(d.m, name)
		if finding == "" {
			continue
		}
		findings = append(findings, "  "+name+": "+finding)
		if s.PurgeExcluded {
			s.log.Warn("purging a table's files", "table", name, "cause", finding)
			d.purge(name)
		}
	}
	if len(findings) > 0 && !s.PurgeExcluded {
		return problem.New("the lake holds data that the policy no longer allows:\n%s", strings.Join(findings, "\n")).
			WithTry("lakefeed start --purge-excluded removes these tables' files, history and feeds, and loads again what is still allowed; or restore the policy")
	}
	if len(findings) > 0 {
		if err := s.state.clearLoads(); err != nil {
			return err
		}
	}
	d.m.HashKeyCheck = s.policy.HashKeyCheck()
	return nil
}

// forbiddenContent says what a table's files hold against the policy, or returns "".
func (s *session) forbiddenContent(m *manifest.Manifest, name string) string {
	entry := m.Tables[name]
	schemas := []*manifest.Schema{m.Schemas[name]}
	if entry.Staged != nil {
		schemas = append(schemas, entry.Staged.Schema)
	}
	if entry.Feed != nil {
		schemas = append(schemas, entry.Feed.Schema)
	}
	if !entry.HasData() && entry.Staged == nil && (entry.Status != manifest.Loading || entry.Path == "") {
		return ""
	}
	names := []string{name}
	// An excluded table's other names are those of what took its name, not of its old data.
	if entry.Status != manifest.Excluded {
		names = append(names, entry.OtherNames...)
	}
	if decision := s.policy.Decide(name, names[1:]...); !decision.Included() {
		return "the table is now excluded (" + decision.Reason + ")"
	}
	rules := s.policy.ColumnRules(names...)
	var findings []string
	for _, schema := range slices.DeleteFunc(schemas, func(schema *manifest.Schema) bool { return schema == nil }) {
		for _, column := range schema.Columns {
			switch treatment := s.policy.Treat(rules, append([]string{column.Name}, column.FormerNames...)...); {
			case column.ID >= staging.FirstFeedColumnID:
			case treatment == policies.Exclude:
				findings = append(findings, "column "+column.Name+" is now excluded")
			case treatment == policies.Hash && !column.Hashed:
				findings = append(findings, "column "+column.Name+" is now hashed")
			case treatment == policies.Hash && m.HashKeyCheck != s.policy.HashKeyCheck():
				findings = append(findings, "column "+column.Name+" was hashed with another key")
			}
		}
	}
	return strings.Join(without(findings, ""), ", ")
}
