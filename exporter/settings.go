package exporter

import (
	"fmt"
	"slices"

	"github.com/lakefeed/lakefeed/internal/config"
	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/manifest"
)

// scopeDigest covers what is published and how. Types are left out, since resync is the way to apply a new one.
func scopeDigest(c *config.Config, hashKeyCheck string) string {
	return manifest.Hash(fmt.Appendf(nil, "%q %q %q %v %v %v %q", c.Source.Schemas, rulesDigest(c), hashKeyCheck,
		c.Changes, c.Storage.Base, c.Storage.Current, c.Storage.Compression))
}

// rulesDigest covers what is kept out of the lake.
func rulesDigest(c *config.Config) string {
	t := c.Tables
	return manifest.Hash(fmt.Appendf(nil, "%q %q %q %q %v %q", t.Include, t.Exclude, t.Tags, t.ExcludedTags, t.ExcludeUntagged, t.Columns))
}

func ruleDigest(table, column string) string {
	return manifest.Hash(fmt.Appendf(nil, "%q %q", table, column))[:16]
}

// digestSettings is for a configuration whose rules have been checked.
func (p *planner) digestSettings() manifest.Settings {
	check := p.policy.HashKeyCheck()
	settings := manifest.Settings{Digest: scopeDigest(p.settings, check), HashKeyCheck: check, WithoutCurrent: !p.settings.Storage.Current}
	settings.Default = settings.Digest == scopeDigest(config.Default(), "") && len(p.settings.Tables.Types) == 0
	for _, rule := range p.policy.AllColumnRules() {
		settings.Rules = append(settings.Rules, ruleDigest(rule.Table, rule.Column))
	}
	for table, columns := range p.settings.Tables.Types {
		for column := range columns {
			settings.Rules = append(settings.Rules, ruleDigest(table, column))
		}
	}
	slices.Sort(settings.Rules)
	return settings
}

// checkSameSettings keeps a command from publishing more by accident: only init, start and snapshot change what a
// lake holds, and only by a file.
func (s *session) checkSameSettings() error {
	known, now := s.m.Settings, s.digestSettings()
	folders, _ := tableFolders(s.m)
	switch {
	case len(folders) == 0:
	case s.config.FromFlags && !known.Default:
		return problem.Usage("the lake was written with a configuration file, whose rules --source and --to would drop").
			WithTry("pass that file with --config")
	case s.goal == untilAnswered && known.Digest != now.Digest:
		return problem.Usage("the configuration publishes other tables, columns or files than the one that the lake was written with, and %s does not change that", s.command).
			WithTry("pass the writer's configuration; or apply this one first, with lakefeed start --once or lakefeed snapshot")
	}
	return nil
}
