package exporter

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/lakefeed/lakefeed/catalog"
	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/manifest"
)

// Register makes the catalog match the manifest, and never touches the source. Writers then keep it current.
func (e *Exporter) Register(ctx context.Context) (result catalog.SyncResult, err error) {
	store, err := e.openStore(ctx)
	if err != nil {
		return result, err
	}
	m, _, err := e.loadOwnManifest(ctx, store)
	if err != nil {
		return result, err
	}
	known, _, err := readControl[manifest.Catalog](ctx, store, manifest.CatalogKey)
	if err != nil {
		return result, err
	}
	wanted := e.config.Catalog
	if wanted.Database == "" {
		wanted = known
	}
	if wanted.Database == "" {
		return result, problem.Usage("no catalog is configured").WithTry("add a catalog section with a database, or pass --glue DATABASE")
	}
	if err := cmp.Or(checkHive(wanted, !m.Settings.WithoutCurrent), checkMove(ctx, store, known, wanted)); err != nil {
		return result, err
	}
	opened, err := e.openCatalog(ctx, wanted, store)
	if err != nil {
		return result, err
	}
	result, err = opened.Sync(ctx, m)
	// A catalog that cannot be reached is not remembered, since it would hold up every writer's garbage collection.
	if err != nil && result == (catalog.SyncResult{}) {
		return result, err
	}
	changed, rememberErr := e.rememberCatalog(ctx, store, known)
	if changed && rememberErr == nil {
		_, rememberErr = leaveRequest(ctx, store, request{Kind: auditRequest})
	}
	return result, errors.Join(err, rememberErr)
}

// checkHive refuses tables that would read an empty folder.
func checkHive(c manifest.Catalog, keepsCurrent bool) error {
	if c.Database == "" || c.Format != manifest.HiveFormat || keepsCurrent {
		return nil
	}
	return problem.Usage("Hive tables in Glue database %s read current/, and the writer's storage.current is false", c.Database).
		WithTry("current: true for the writer, or register the lake with table_format: iceberg")
}

// checkMove keeps a lake in the database that its running writer is configured for, whose tables would otherwise break.
func checkMove(ctx context.Context, store objstore.Store, known, wanted manifest.Catalog) error {
	if known.Database == "" || known.Database == wanted.Database {
		return nil
	}
	lease, _, err := readControl[manifest.Lease](ctx, store, manifest.LeaseKey)
	if err != nil || !lease.Live(time.Now()) || lease.Health.GlueDatabase != known.Database {
		return err
	}
	return problem.Usage("a lake has one Glue database, and the running writer is configured for %s", known.Database).
		WithTry("register in that one, or restart the writer with catalog.database: %s", wanted.Database)
}
