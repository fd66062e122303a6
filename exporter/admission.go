package exporter

import (
	"context"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/manifest"
)

// checkTables finds the mistakes in a configuration before anything is changed.
func (s *session) checkTables(ctx context.Context, d *draft) error {
	var tables survey
	if err := s.judgeTables(ctx, d, &tables); err != nil {
		return err
	}
	if err := s.checkRules(tables.verdicts, d.m, s.census.unwatched); err != nil {
		return err
	}
	if err := s.enforcePolicy(ctx, d, tables.verdicts); err != nil {
		return err
	}
	d.m.Settings = s.digestSettings()
	for _, pattern := range s.policy.Unmatched(namesIn(tables.verdicts)) {
		s.log.Warn("a pattern matches no table", "pattern", pattern)
	}
	if err := s.refreshRoles(ctx, d); err != nil {
		return err
	}
	if s.census.unwatched {
		return s.checkNewTables(ctx, d.m, tables.verdicts)
	}
	// While the lake is streaming, only the configuration's own mistakes stop it; a table's fail that table.
	for _, v := range tables.verdicts {
		if entry := d.m.Tables[v.table.FullName()]; problem.IsUsage(v.err) && entry != nil && entry.Status == manifest.Active {
			return v.err
		}
	}
	return nil
}

func (s *session) checkNewTables(ctx context.Context, m *manifest.Manifest, verdicts []verdict) error {
	paths, err := checkNames(m, verdicts, s.census.server.DefaultSchema, s.config.Changes.Enabled)
	if err != nil {
		return err
	}
	listing, err := listFolders(ctx, s.store, paths)
	if err != nil {
		return err
	}
	for _, path := range paths {
		if objects := listing[path]; len(objects) > 0 {
			return errForeignFiles(s.store, path)
		}
	}
	return nil
}

// checkNames returns the first table's error, if any has one, or the folders that the lake does not have yet.
func checkNames(m *manifest.Manifest, verdicts []verdict, defaultSchema string, feeds bool) (newPaths []string, err error) {
	names := newNamer(m, defaultSchema, feeds)
	for _, v := range verdicts {
		if v.err != nil {
			return nil, v.err
		}
		if v.plan == nil {
			continue
		}
		var entry manifest.Table
		if known := m.Tables[v.plan.name]; known != nil {
			entry = *known
		}
		isNew := entry.Path == ""
		if err := names.name(&entry, v.plan.found); err != nil {
			return nil, err
		}
		if isNew {
			newPaths = append(newPaths, entry.Path)
		}
	}
	return newPaths, nil
}

func errForeignFiles(store objstore.Store, path string) error {
	return problem.New("%s already holds files that this lake did not write, and they are left as they are", store.URL(path+"/")).
		WithTry("an empty folder or prefix for this lake, or move those files away")
}
