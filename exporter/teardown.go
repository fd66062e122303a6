package exporter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/manifest"
)

// TeardownResult says what a teardown did, also if it then failed.
type TeardownResult struct {
	// Ended is set if the lake was not torn down before, and is now.
	Ended   bool
	Removed []string
}

// Teardown ends the lake's export, and frees the source of its slot and publication. A running writer ends.
// With purge it also removes the lake's files and Glue tables. It is safe to repeat.
func (e *Exporter) Teardown(ctx context.Context, purge bool) (TeardownResult, error) {
	var m *manifest.Manifest
	store, err := e.openStore(ctx)
	if err == nil {
		m, _, err = e.loadOwnManifest(ctx, store)
	}
	if err != nil {
		// The source must not suffer for a lake that is gone or out of reach.
		removed, detachErr := e.detach(ctx, nil)
		if errors.Is(err, manifest.ErrNoLake) || detachErr != nil {
			return TeardownResult{Removed: removed}, detachErr
		}
		return TeardownResult{Removed: removed}, problem.New("the source is freed, but the lake was not changed: %w", err).
			WithTry("run lakefeed teardown again once the lake can be read")
	}
	removed, err := e.tearDownLake(ctx, store, purge)
	return TeardownResult{Ended: err == nil && m.Phase != manifest.TornDown, Removed: removed}, err
}

// tearDownLake takes the lease from any writer, and then does the work.
func (e *Exporter) tearDownLake(ctx context.Context, store objstore.Store, purge bool) (removed []string, err error) {
	key, err := leaveRequest(ctx, store, request{Kind: teardownRequest})
	if err != nil {
		return nil, err
	}
	defer func() { withdraw(ctx, store, key) }()

	w := e.newWriter("teardown", untilAnswered, RunOptions{})
	// A writer that begins meanwhile takes the request for a leftover, and removes it.
	w.whileWaiting = func(ctx context.Context) (bool, error) {
		_, _, err := store.Get(ctx, key)
		if errors.Is(err, objstore.ErrNotFound) {
			key, err = leaveRequest(ctx, store, request{Kind: teardownRequest})
		}
		return false, err
	}
	err = w.whileLeased(ctx, func(ctx context.Context) error {
		m, err := w.markTornDown(ctx, false)
		if err != nil {
			return err
		}
		freed, err := e.detach(ctx, m)
		removed = append(removed, freed...)
		if err != nil {
			return err
		}
		if m, err = w.markTornDown(ctx, true); err != nil || !purge {
			return cmp.Or(err, w.state.clearLoads())
		}
		purged, err := w.purge(ctx, m)
		removed = append(removed, purged...)
		return err
	})
	if err != nil || !purge {
		return removed, err
	}
	if err := cmp.Or(store.Delete(ctx, manifest.LeaseKey), store.Sync(ctx)); err != nil {
		return removed, err
	}
	return removed, stateError(os.RemoveAll(filepath.Join(e.config.State.Path, e.lakeID())))
}

func (e *Exporter) detach(ctx context.Context, m *manifest.Manifest) ([]string, error) {
	src, err := e.openSource(ctx, m, false)
	if err != nil {
		return nil, err
	}
	defer src.Close()
	return src.Detach(ctx)
}

// markTornDown commits the phase first, so that no writer goes on, and forgets the slot once it is gone.
func (w *writer) markTornDown(ctx context.Context, freed bool) (*manifest.Manifest, error) {
	m, version, err := w.loadOwnManifest(ctx, w.store)
	w.latest = m
	if err != nil || m.Phase == manifest.TornDown && (!freed || m.Source.Slot == "") {
		return m, err
	}
	// After a stall, the manifest may be that of a rival who has initialised the lake again.
	if err := w.lease.check(); err != nil {
		return m, err
	}
	m = m.Next(time.Now())
	m.Phase = manifest.TornDown
	m.Epoch++
	if freed {
		m.Source.Slot, m.Source.Publication = "", ""
	}
	_, err = m.Store(ctx, w.store, version)
	return m, err
}

// purge removes the Glue tables, then the files, and the manifest last, so that it can be repeated until it is done.
func (w *writer) purge(ctx context.Context, m *manifest.Manifest) (removed []string, err error) {
	known, _, err := readControl[manifest.Catalog](ctx, w.store, manifest.CatalogKey)
	if err != nil {
		return nil, err
	}
	for _, c := range slices.Compact([]manifest.Catalog{known, w.config.Catalog}) {
		if c.Database == "" {
			continue
		}
		opened, err := w.openCatalog(ctx, c, w.store)
		if err != nil {
			return removed, err
		}
		count, err := opened.Purge(ctx, m.LakeID)
		if err != nil {
			return removed, err
		}
		removed = append(removed, fmt.Sprintf("%d Glue tables in %s", count, c.Database))
	}

	folders, names := tableFolders(m)
	listing, err := listFolders(ctx, w.store, append(folders, path.Clean(manifest.ControlFolder)))
	if err != nil {
		return removed, err
	}
	var keys []string
	for _, name := range names {
		for _, object := range listing[m.Tables[name].Path] {
			if isLakeFile(m.Tables[name], object) {
				keys = append(keys, object.Key)
			}
		}
	}
	for _, object := range listing[path.Clean(manifest.ControlFolder)] {
		if object.Key != manifest.LeaseKey {
			keys = append(keys, object.Key)
		}
	}
	if err := cmp.Or(w.store.Delete(ctx, keys...), w.store.Sync(ctx)); err != nil {
		return removed, err
	}
	if err := w.store.Delete(ctx, manifest.Key); err != nil {
		return removed, err
	}
	return append(removed, fmt.Sprintf("%d files at %s", len(keys)+1, w.store.URL(""))), nil
}

// isLakeFile tells what lakefeed wrote in a table's folder from what others put there.
func isLakeFile(entry *manifest.Table, object objstore.Object) bool {
	_, ours := manifest.StampOf(object.Key)
	for _, folder := range new(mirror).foldersOf(entry) {
		copied, _ := path.Match(folder.pattern, path.Base(object.Key)) // the pattern is valid
		ours = ours || path.Dir(object.Key) == folder.path && (copied || path.Base(object.Key) == successName)
	}
	return ours
}
