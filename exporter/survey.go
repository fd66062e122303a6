package exporter

import (
	"context"
	"maps"
	"slices"

	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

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
	result.postponed = postponed
	if err != nil || !changed {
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
			err = s.source.CheckContinuity(ctx, d.m.Source.Identity, s.stream.position, s.stream.landmark)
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
		a := known.of(table)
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
