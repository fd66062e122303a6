package simulation

import (
	"context"
	"time"

	"github.com/lakefeed/lakefeed/catalog"
	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/manifest"
)

// registration is a table of the model catalog.
type registration struct {
	entry *manifest.Table
	at    time.Time
}

// catalogClient is one process's exporter.Catalog. Like Glue's, it writes table by table and never moves one back.
type catalogClient struct{ *process }

func (c catalogClient) Sync(ctx context.Context, m *manifest.Manifest) (result catalog.SyncResult, err error) {
	err = c.request(ctx, catalogService, "list", "", func() error { return nil })
	var refused []string
	for _, name := range m.TableNames() {
		entry := m.Tables[name]
		c.mu.Lock()
		registered := c.lake.isRegistered(name, entry)
		refuses := !c.calm && time.Now().Before(c.refusedUntil[name])
		c.mu.Unlock()
		if err != nil || registered {
			continue
		}
		if refuses {
			refused = append(refused, name)
			continue
		}
		err = c.request(ctx, catalogService, "register", name, func() error {
			c.mu.Lock()
			defer c.mu.Unlock()
			if !c.lake.catalog[name].at.After(m.UpdatedAt) {
				c.lake.catalog[name] = registration{entry, m.UpdatedAt}
				c.check(c.lake.trackNeeds())
			}
			return nil
		})
	}
	if err == nil && refused != nil {
		c.locked(func() { c.seen["a table that the catalog refuses"]++ })
		err = &catalog.PartialError{Err: problem.New("%w: the catalog refuses %v", errInjected, refused), Behind: refused}
	}
	return result, err
}

func (l *lake) isRegistered(name string, entry *manifest.Table) bool {
	known := l.catalog[name].entry
	if known == nil {
		return !entry.HasData()
	}
	sameFeed := known.Feed == nil && entry.Feed == nil || known.Feed != nil && entry.Feed != nil && known.Feed.MetadataKey == entry.Feed.MetadataKey
	return known.MetadataKey == entry.MetadataKey && known.Status == entry.Status && sameFeed
}

func (catalogClient) Forget() {}

func (catalogClient) Purge(context.Context, string) (int, error) { return 0, nil }

func (catalogClient) Preflight(context.Context) []problem.Check { return nil }
