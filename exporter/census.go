package exporter

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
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
	// reviewUntil is where the log ended when the session began with new rules or a purge, until the stream is there.
	reviewUntil manifest.Position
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
