package exporter

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/policies"
	"github.com/lakefeed/lakefeed/staging"
)

// enforcePolicy refuses a policy that is tighter than what the lake holds, or purges the tables concerned.
func (s *session) enforcePolicy(ctx context.Context, d *draft, verdicts []verdict) (err error) {
	var later map[string]laterNames
	// A rename in the source alone is no reason to refuse a writer that restarts.
	if rules := rulesDigest(s.config); s.PurgeExcluded || rules != d.m.ReviewedRules {
		later = findLaterNames(d.m, verdicts)
		if s.census.unwatched || !slices.ContainsFunc(verdicts, func(v verdict) bool { return v.table.ID == "" }) {
			d.m.ReviewedRules = rules
		} else if s.census.reviewUntil, err = s.source.Now(ctx); err != nil {
			return err
		}
	}
	var findings []string
	for _, name := range d.m.TableNames() {
		finding := s.forbiddenContent(d.m, name, later[name])
		if finding == "" && d.m.Tables[name].Feed != nil && !s.config.Changes.Enabled {
			findings = append(findings, "  "+name+": its change feed is switched off")
			d.edit(name).Feed, d.m.Erasing = nil, true
		}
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
			WithTry("lakefeed %s --purge-excluded removes it from every file, history and feed, and loads again what is still allowed; or restore the configuration", s.purgeCommand())
	}
	if len(findings) > 0 {
		if err := s.state.clearLoads(); err != nil {
			return err
		}
	}
	return nil
}

// errReviewDue ends a session, since only the beginning of one enforces the policy.
var errReviewDue = errors.New("the log has told of a rename that brings more of the lake's files under the policy")

// continueReview finishes what enforcePolicy began where tables have no ID, so that only the log tells of the renames
// from before the session.
func (s *session) continueReview(d *draft, verdicts []verdict, got *received) {
	until := s.census.reviewUntil
	if until == "" {
		return
	}
	if len(got.renames) > 0 && s.source.Includes(until, got.lastTransaction) {
		for name, later := range findLaterNames(d.m, verdicts) {
			if entry := d.m.Tables[name]; (entry.HasData() || entry.Staged != nil) && s.forbiddenContent(d.m, name, later) != "" {
				d.changed, d.reviewDue = true, true
				return
			}
		}
	}
	if s.source.Reached(got.position, until) {
		digest := rulesDigest(s.config)
		d.m.ReviewedRules, d.changed, s.census.reviewUntil = digest, d.changed || digest != d.m.ReviewedRules, ""
	}
}

// purgeCommand is a command that can purge the lake in its present phase.
func (s *session) purgeCommand() string {
	if s.goal == untilAnswered {
		return "start"
	}
	return s.command
}

// retire adds the columns that the next schema lacks to the retired ones, with what rules look at.
func retire(retired []manifest.Column, old, next *manifest.Schema) []manifest.Column {
	retired = slices.Clone(retired)
	for _, column := range old.Columns {
		gone := manifest.Column{Name: column.Name, Type: column.Type, Hashed: column.Hashed, FormerNames: column.FormerNames}
		if !slices.ContainsFunc(next.Columns, func(c manifest.Column) bool { return c.ID == column.ID }) &&
			!slices.ContainsFunc(retired, func(c manifest.Column) bool { return sameJSON(c, gone) }) {
			retired = append(retired, gone)
		}
	}
	return retired
}

// forbiddenContent says what a table's files hold against the policy, or returns "".
func (s *session) forbiddenContent(m *manifest.Manifest, name string, later laterNames) string {
	entry := m.Tables[name]
	retired := &manifest.Schema{Columns: entry.RetiredColumns}
	schemas := []*manifest.Schema{m.Schemas[name], retired}
	if entry.Staged != nil {
		schemas = append(schemas, entry.Staged.Schema)
	}
	if entry.Feed != nil {
		schemas = append(schemas, entry.Feed.Schema)
	}
	if !entry.HasData() && entry.Staged == nil && (entry.Status != manifest.Loading || entry.Path == "") {
		return ""
	}
	names := append([]string{name}, later.table...)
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
		renamed := later.ofSchema
		if schema == retired {
			renamed = later.ofRetired
		}
		for _, column := range schema.Columns {
			switch treatment := s.policy.Treat(rules, slices.Concat([]string{column.Name}, column.FormerNames, renamed[column.Name])...); {
			case column.ID >= staging.FirstFeedColumnID:
			case treatment == policies.Exclude:
				findings = append(findings, "column "+column.Name+" is now excluded")
			case treatment == policies.Hash && !column.Hashed:
				findings = append(findings, "column "+column.Name+" is now hashed")
			case treatment == policies.Hash && m.Settings.HashKeyCheck != s.policy.HashKeyCheck():
				findings = append(findings, "column "+column.Name+" was hashed with another key")
			}
		}
	}
	return strings.Join(without(findings, ""), ", ")
}
