package exporter

import (
	"context"
	"strings"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/policies"
)

// Discovery is what an export would hold.
type Discovery struct {
	Tables            []DiscoveredTable
	UnmatchedPatterns []string
	Roles             map[string]manifest.Role
}

// DiscoveredTable is one table of the source.
type DiscoveredTable struct {
	Name                          string
	Included                      bool
	Reason, Try                   string
	Tags, Key                     []string
	EstimatedRows, EstimatedBytes int64
	// Strings has the columns that are not text and become strings.
	Strings, Hashed, Omitted []string
}

// inspection is the source's tables as a writer would judge them.
type inspection struct {
	*planner
	m        *manifest.Manifest
	server   source.Server
	verdicts []verdict
}

// inspect changes nothing. It uses the lake's memory of renames if the lake is at hand. The caller closes the source.
func (e *Exporter) inspect(ctx context.Context, m *manifest.Manifest) (in *inspection, err error) {
	in = &inspection{planner: &planner{settings: e.config}, m: m}
	if m == nil {
		in.m = manifest.New(e.lakeID())
	}
	if in.policy, err = e.compilePolicy(); err != nil {
		return nil, err
	}
	if in.source, err = e.openSource(ctx, m, in.m.Phase == manifest.SnapshotOnly); err != nil {
		return nil, err
	}
	var found []*source.Table
	if in.server, err = in.source.Describe(ctx); err != nil {
		err = unreachable(err)
	} else {
		found, err = in.source.Discover(ctx)
	}
	if err != nil {
		in.source.Close()
		return nil, err
	}
	known := newLineages(in.m, found, false)
	for _, table := range found {
		in.verdicts = append(in.verdicts, in.judge(table, known.of(table)))
	}
	return in, nil
}

// Discover shows each table, and whether it is included and why.
func (e *Exporter) Discover(ctx context.Context, acl bool) (*Discovery, error) {
	var m *manifest.Manifest
	// A remote lake is left alone, since this command needs no credentials for it.
	if e.config.Storage.Path != "" && !e.storeIsRemote() {
		if store, err := e.openStore(ctx); err == nil {
			m, _, _ = e.loadOwnManifest(ctx, store)
		}
	}
	in, err := e.inspect(ctx, m)
	if err != nil {
		return nil, err
	}
	defer in.source.Close()
	if err := in.checkRules(in.verdicts, in.m, false); err != nil {
		return nil, err
	}
	discovery, published := &Discovery{}, map[string]*manifest.Schema{}
	names := newNamer(in.m, in.server.DefaultSchema, e.config.Changes.Enabled)
	for _, v := range in.verdicts {
		if v.plan != nil {
			if v.err = names.name(&manifest.Table{}, v.plan.found); v.err == nil {
				published[v.plan.name] = v.plan.schema
			}
		}
		discovery.Tables = append(discovery.Tables, describeVerdict(v))
	}
	discovery.UnmatchedPatterns = in.policy.Unmatched(namesIn(in.verdicts))
	if acl {
		grants, err := in.source.Grants(ctx, e.config.Profiles.Roles)
		if err != nil {
			return nil, err
		}
		discovery.Roles = policies.Profiles(grants, e.config.Profiles.Aliases, published)
	}
	return discovery, nil
}

func namesIn(verdicts []verdict) (names []string) {
	for _, v := range verdicts {
		names = append(names, v.ancestry.judgedAs(v.table.FullName())...)
	}
	return names
}

func describeVerdict(v verdict) DiscoveredTable {
	t := DiscoveredTable{
		Name: v.table.FullName(), Reason: v.reason, Try: v.try, Tags: v.tags,
		EstimatedRows: v.table.EstimatedRows, EstimatedBytes: v.table.EstimatedBytes,
	}
	if v.err != nil {
		t.Reason, t.Try = problem.Explain(v.err)
	}
	t.Included = t.Reason == ""
	if !t.Included {
		return t
	}
	t.Key = v.plan.schema.KeyNames()
	for _, column := range v.plan.schema.Columns {
		sourceType := strings.ToLower(column.PGType + column.MySQLType)
		switch {
		case column.Hashed:
			t.Hashed = append(t.Hashed, column.Name)
		case column.Type.Kind == manifest.String && !strings.Contains(sourceType, "char") && !strings.Contains(sourceType, "text"):
			t.Strings = append(t.Strings, column.Name)
		}
	}
	for _, column := range v.plan.schema.Omitted {
		t.Omitted = append(t.Omitted, column.Name)
	}
	return t
}
