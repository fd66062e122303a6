package exporter

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/policies"
)

// census is what a session knows of the source's tables.
type census struct {
	server source.Server
	// settled has the descriptions that the lake has been brought in line with.
	settled map[string]*source.Table
	// snapshot is that of a new slot, until the first loads take it.
	snapshot source.Snapshot
	// unwatched is set until the first step after a time in which the log was not followed.
	unwatched bool
	// reconciled is set once the session has taken up the lake's tables.
	reconciled bool
	// replays counts the steps in a row whose changes were thrown away for a new shape.
	replays int
	// identified is set while the server is known to be the one described.
	identified bool
	rolesAt    time.Time
	grants     map[string]manifest.Role

	// Shared with the watcher: what the source publishes, and the tables as the last step saw them.
	mu        sync.Mutex
	published []*source.Table
	seen      []*source.Table
	// complete is set if the source publishes just those, and postponed has the tables that kept it from that.
	complete  bool
	postponed map[string]error
}

// publish makes the source's log carry the tables, and reports whether it asked the source for anything.
func (c *census) publish(ctx context.Context, src source.Source, tables []*source.Table) (changed bool, postponed map[string]error, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.complete && slices.EqualFunc(tables, c.published, sameTable) {
		return false, nil, nil
	}
	err = c.republish(ctx, src, tables)
	return true, c.postponed, err
}

// republish needs the lock.
func (c *census) republish(ctx context.Context, src source.Source, tables []*source.Table) error {
	c.complete = false
	postponed, err := src.Publish(ctx, tables)
	if err != nil {
		return err
	}
	c.complete, c.postponed = len(postponed) == 0, postponed
	c.published = slices.DeleteFunc(slices.Clone(tables), func(t *source.Table) bool { return postponed[t.FullName()] != nil })
	return nil
}

func sameTable(a, b *source.Table) bool {
	return a == b || (a.Unfit == nil) == (b.Unfit == nil) && a.FullName() == b.FullName() && a.ID == b.ID &&
		a.Fingerprint == b.Fingerprint && sameColumns(&a.SourceTable, &b.SourceTable)
}

func (c *census) see(found []*source.Table) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.seen = found
}

// withdrawUnfit takes tables that have become unfit out of the log, and reports whether any table has changed.
func (c *census) withdrawUnfit(ctx context.Context, src source.Source, found []*source.Table) (changed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	changed = c.seen != nil && !slices.EqualFunc(found, c.seen, sameTable)
	if !changed && len(c.postponed) == 0 {
		return false
	}
	// A table lingers in the log if it was locked when it should have left.
	unfit, lingering := map[string]bool{}, false
	for _, table := range found {
		unfit[table.FullName()] = table.Unfit != nil
		lingering = lingering || table.Unfit != nil && c.postponed[table.FullName()] != nil
	}
	fit := slices.DeleteFunc(slices.Clone(c.published), func(t *source.Table) bool { return unfit[t.FullName()] })
	if lingering || len(fit) < len(c.published) {
		_ = c.republish(ctx, src, fit) // the next look, and the next step, try again
	}
	return changed
}

// survey is the source's tables after a step's boundary was chosen, with a verdict on those that need one.
type survey struct {
	found     []*source.Table
	verdicts  []verdict
	postponed map[string]error
}

// survey describes the source's tables, and publishes those that are to be followed. It changes nothing else.
func (s *session) survey(ctx context.Context, d *draft) (*survey, error) {
	result := &survey{}
	if err := s.identify(ctx, d); err != nil {
		return nil, err
	}
	if err := s.judgeTables(ctx, d, result); err != nil || !s.followsLog() {
		return result, err
	}
	wanted := map[string]bool{}
	for name := range s.followed {
		wanted[name] = true
	}
	for _, v := range result.verdicts {
		wanted[v.table.FullName()] = s.shouldFollow(d, v)
	}
	tables := slices.DeleteFunc(slices.Clone(result.found), func(t *source.Table) bool { return !wanted[t.FullName()] })
	changed, postponed, err := s.census.publish(ctx, s.source, tables)
	if result.postponed = postponed; err != nil || !changed {
		return result, err
	}
	// Being published is part of a table's description.
	if err := s.judgeTables(ctx, d, result); err != nil {
		return nil, err
	}
	published := map[string]string{}
	for _, table := range tables {
		published[table.FullName()] = table.ID
	}
	for _, v := range result.verdicts {
		if id, ok := published[v.table.FullName()]; s.shouldFollow(d, v) && (!ok || id != v.table.ID) {
			result.postponed = maps.Collect(maps.All(result.postponed))
			result.postponed[v.table.FullName()] = source.ErrChanged
		}
	}
	return result, nil
}

// identify notes the server's identity after a reconnection, since a failover changes it without breaking continuity.
func (s *session) identify(ctx context.Context, d *draft) error {
	if !s.census.identified && s.followsLog() && d.m.Source.Position != "" {
		server, err := s.source.Describe(ctx)
		if err == nil {
			err = s.source.CheckContinuity(ctx, d.m.Source.Identity, s.stream.position)
		}
		if err != nil {
			return err
		}
		for name, f := range s.followed {
			if server.Identity != s.census.server.Identity && f.load != nil && f.load.launched() {
				// Its snapshot may hold transactions that the new server never got.
				s.reload(d, name, "the source failed over while it was being read")
			}
		}
		s.census.server, s.census.identified = server, true
	}
	if server := s.census.server; server.Identity != "" && server.Identity != d.m.Source.Identity {
		d.m.Source.Identity, d.m.Source.Version, d.changed = server.Identity, server.Version, true
	}
	return nil
}

func (s *session) judgeTables(ctx context.Context, d *draft, into *survey) (err error) {
	if into.found, err = s.source.Discover(ctx); err != nil {
		return err
	}
	s.census.see(into.found)
	into.verdicts = nil
	var known *lineages
	for _, table := range into.found {
		name := table.FullName()
		if s.census.settled[name] == table {
			continue
		}
		if known == nil {
			known = newLineages(d.m, into.found, s.census.unwatched)
		}
		a := known.of(&table.SourceTable, s.census.unwatched)
		a.misfits = s.loads.misfits[name]
		into.verdicts = append(into.verdicts, s.judge(table, a))
	}
	return nil
}

// shouldFollow is false for an excluded table, and for a failed one until something about it changes.
func (s *session) shouldFollow(d *draft, v verdict) bool {
	if v.plan == nil {
		return false
	}
	entry := d.m.Tables[v.plan.name]
	return entry == nil || entry.Status != manifest.Failed || entry.FailedAs != v.plan.digest()
}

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
		if s.census.rolesAt = time.Now(); err == nil {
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
