package exporter

import (
	"context"
	"errors"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/manifest"
)

// opening is the requests that a session starts with. They go out together with the write that takes the lease: if
// that succeeds, nobody else has had the lease since it was seen to be free, so they are as good as made under it.
type opening struct {
	view *future[lakeView]
	// probe proves that a new lake's store honours conditional writes. Its value removes the probe's objects.
	probe *future[func() error]
}

// lakeView is the lake as a session finds it.
type lakeView struct {
	storedManifest
	projection  manifest.Projection
	catalog     manifest.Catalog
	checkpoints []checkpoint
	// tasks has the requests to take up, and requests the keys of all that were seen.
	tasks    []*task
	requests map[string]bool
}

type storedManifest struct {
	m       *manifest.Manifest
	version objstore.Version
}

// beginOpening takes the manifest as it was before the lease was looked at.
func (w *writer) beginOpening(ctx context.Context, earlier storedManifest) *opening {
	return &opening{
		view: inBackground(ctx, func(ctx context.Context) (lakeView, error) { return w.readLake(ctx, earlier) }),
		probe: inBackground(ctx, func(ctx context.Context) (func() error, error) {
			if folders, _ := tableFolders(earlier.m); len(folders) > 0 || w.goal == untilAnswered {
				return func() error { return nil }, nil
			}
			return objstore.ProbeConditionalWrites(ctx, w.store, manifest.ControlFolder+"probe")
		}),
	}
}

func (o *opening) close() {
	o.view.abandon()
	o.probe.abandon()
	_ = o.probe.value() // objects that stay are tiny, and go with the lake
}

func (w *writer) readLake(ctx context.Context, earlier storedManifest) (view lakeView, err error) {
	view.requests = map[string]bool{}
	err = atOnce(
		func() (err error) { view.storedManifest, err = w.loadManifest(ctx, w.store, earlier); return err },
		func() (err error) { view.tasks, err = w.firstRequests(ctx, view.requests); return err },
		func() (err error) { view.checkpoints, err = listCheckpoints(ctx, w.store); return err },
		func() (err error) {
			view.projection, _, err = readControl[manifest.Projection](ctx, w.store, manifest.ProjectionKey)
			return err
		},
		func() (err error) {
			view.catalog, _, err = readControl[manifest.Catalog](ctx, w.store, manifest.CatalogKey)
			return err
		},
	)
	return view, err
}

// loadManifest gives a new manifest where the command can begin a lake.
func (w *writer) loadManifest(ctx context.Context, store objstore.Store, earlier storedManifest) (storedManifest, error) {
	m, version, err := manifest.Reload(ctx, store, earlier.m, earlier.version)
	if errors.Is(err, manifest.ErrNoLake) && w.goal != untilAnswered {
		return storedManifest{m: manifest.New(w.lakeID())}, nil
	}
	if err == nil {
		err = w.checkLocation(m, store)
	}
	return storedManifest{m, version}, err
}
