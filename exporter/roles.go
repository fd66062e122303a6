package exporter

import (
	"context"
	"time"

	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/policies"
)

// refreshRoles describes the source's grants in the manifest, and asks the source for them now and then.
func (s *session) refreshRoles(ctx context.Context, d *draft) error {
	profiles := s.config.Profiles
	due := profiles.Enabled && time.Since(s.census.rolesAt) >= profiles.SyncInterval
	if due {
		grants, err := s.source.Grants(ctx, profiles.Roles)
		if err != nil && s.census.rolesAt.IsZero() {
			return err
		}
		// A role that is dropped later does not stop the export.
		s.health.note("profiles", err)
		s.census.rolesAt = time.Now()
		if err == nil {
			s.census.grants = grants
		}
	}
	if !due && !d.changed && profiles.Enabled {
		return nil
	}
	published := map[string]*manifest.Schema{}
	for name, entry := range d.m.Tables {
		if entry.HasData() && profiles.Enabled {
			published[name] = d.m.Schemas[name]
		}
	}
	if roles := policies.Profiles(s.census.grants, profiles.Aliases, published); len(roles)+len(d.m.Roles) > 0 && !sameJSON(roles, d.m.Roles) {
		d.m.Roles, d.changed = roles, true
	}
	return nil
}
