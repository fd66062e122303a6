package exporter

import (
	"context"
	"errors"

	"github.com/lakefeed/lakefeed/catalog"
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
