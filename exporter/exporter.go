// Package exporter runs a lake: it loads tables, follows their changes, commits, and keeps what derives from the
// manifest up to date.
//
// One writer at a time holds the lease and runs a session. The session's goroutine alone changes the manifest, in
// steps: choose a transaction boundary, compare the source's tables with the lake's, apply the changes, take in
// finished loads and folds, and commit. Receiving, loading, folding, projecting and collecting garbage run beside it.
//
// A session keeps nothing that the manifest and the source's log do not have. So recovery from a failure, from a
// crash and from a rival are one thing: a new session.
package exporter

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"path/filepath"

	"github.com/lakefeed/lakefeed/catalog"
	"github.com/lakefeed/lakefeed/internal/awsconfig"
	"github.com/lakefeed/lakefeed/internal/config"
	"github.com/lakefeed/lakefeed/internal/monitor"
	"github.com/lakefeed/lakefeed/internal/mysql"
	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/internal/postgres"
	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/policies"
)

// Options configure an Exporter.
type Options struct {
	Config  *config.Config
	Log     *slog.Logger
	Tracker *monitor.Tracker
	// ScaleDown, if above 1, divides all size thresholds, so that small tables behave as large ones do.
	ScaleDown int64

	// Store, OpenSource and OpenCatalog, if set, stand in for what Config names.
	Store       objstore.Store
	OpenSource  func(source.Options) (source.Source, error)
	OpenCatalog func(context.Context, manifest.Catalog) (Catalog, error)
}

// Catalog is where tables are registered. It is catalog.Glue.
type Catalog interface {
	Sync(ctx context.Context, m *manifest.Manifest) (catalog.SyncResult, error)
	Forget()
	Purge(ctx context.Context, lakeID string) (int, error)
	Preflight(ctx context.Context) []problem.Check
}

// Exporter runs the commands on one lake. It opens only what a command needs.
type Exporter struct {
	options Options
	config  *config.Config
	log     *slog.Logger
	tracker *monitor.Tracker
}

// New returns an exporter.
func New(o Options) *Exporter {
	o.ScaleDown = max(1, o.ScaleDown)
	return &Exporter{options: o, config: o.Config, log: o.Log, tracker: o.Tracker}
}

func (e *Exporter) scaled(bytes int64) int64 { return max(1, bytes/e.options.ScaleDown) }

// lakeID needs no access to the store.
func (e *Exporter) lakeID() string {
	storage := e.config.Storage
	if storage.Bucket != "" {
		return manifest.LakeID(objstore.S3URL(storage.Bucket, storage.Prefix))
	}
	return manifest.LakeID("file://" + filepath.ToSlash(storage.Path) + "/")
}

func (e *Exporter) storeIsRemote() bool { return e.config.Storage.Bucket != "" }

// openStore returns the lake's store, whose requests are counted and not retried.
func (e *Exporter) openStore(ctx context.Context) (store objstore.Store, err error) {
	storage, service := e.config.Storage, "filesystem"
	switch {
	case e.options.Store != nil:
		store = e.options.Store
	case e.storeIsRemote():
		service = "s3"
		store, err = objstore.NewS3(ctx, objstore.S3Options{
			Bucket: storage.Bucket, Prefix: storage.Prefix, Region: storage.Region, Endpoint: storage.Endpoint, KMSKeyID: storage.KMSKeyID,
		})
	default:
		store, err = objstore.NewFolder(storage.Path)
	}
	if err != nil {
		return nil, err
	}
	return objstore.Intercept(store, func(_ context.Context, op objstore.Op, _ string, call func() error) error {
		e.tracker.CountRequest(service, string(op))
		return call()
	}), nil
}

// isOutage reports whether a request to the store may succeed when it is repeated.
func isOutage(err error) bool {
	return err != nil && !problem.Is(err) && !errors.Is(err, objstore.ErrNotFound) && !errors.Is(err, objstore.ErrConflict) &&
		!errors.Is(err, io.ErrUnexpectedEOF)
}

func (e *Exporter) loadOwnManifest(ctx context.Context, store objstore.Store) (*manifest.Manifest, objstore.Version, error) {
	m, version, err := manifest.Load(ctx, store)
	if err == nil {
		err = e.checkLocation(m, store)
	}
	return m, version, err
}

// checkLocation refuses a lake that was copied or moved, whose metadata and slot belong to the original.
func (e *Exporter) checkLocation(m *manifest.Manifest, store objstore.Store) error {
	if m.LakeID == e.lakeID() {
		return nil
	}
	return problem.New("the lake at %s was written at another location, and its metadata points there", store.URL("")).
		WithTry("name the lake by the path or bucket that it was made with, or export to an empty folder or prefix")
}

// openSource uses the slot and publication that the lake has, if it has any. m may be nil.
func (e *Exporter) openSource(ctx context.Context, m *manifest.Manifest, snapshotOnly bool) (source.Source, error) {
	c, standard := e.config.Source, "lakefeed_"+e.lakeID()
	o := source.Options{
		URL: c.URL, Schemas: c.Schemas, MaxConns: c.MaxConns, ConnectTimeout: c.ConnectTimeout,
		RangeBytes: e.scaled(source.DefaultRangeBytes), LakeID: e.lakeID(), SnapshotOnly: snapshotOnly,
		Slot: cmp.Or(e.config.Replication.Slot, standard), Publication: cmp.Or(e.config.Replication.Publication, standard),
	}
	if m != nil && m.Source.Slot != "" {
		o.Slot, o.Publication, o.OwnsSlot = m.Source.Slot, m.Source.Publication, true
	}
	if c.IAMAuth {
		var err error
		if o.Password, err = awsconfig.RDSPassword(ctx, c.IAMRegion); err != nil {
			return nil, err
		}
	}
	switch {
	case e.options.OpenSource != nil:
		return e.options.OpenSource(o)
	case c.Kind == config.MySQL:
		return mysql.New(o)
	default:
		return postgres.New(o)
	}
}

func (e *Exporter) openCatalog(ctx context.Context, c manifest.Catalog, store objstore.Store) (Catalog, error) {
	if e.options.OpenCatalog != nil {
		return e.options.OpenCatalog(ctx, c)
	}
	return catalog.NewGlue(ctx, c, store, func(op string) { e.tracker.CountRequest("glue", op) })
}

func (e *Exporter) compilePolicy() (*policies.Policy, error) {
	t := e.config.Tables
	rules := policies.Rules{
		Include: t.Include, Exclude: t.Exclude, Tags: t.Tags, ExcludedTags: t.ExcludedTags, ExcludeUntagged: t.ExcludeUntagged,
		HashKey: t.HashKey,
	}
	treatments := map[config.ColumnRule]policies.Treatment{config.ExcludeColumn: policies.Exclude, config.HashColumn: policies.Hash}
	for _, table := range sortedKeys(t.Columns) {
		for _, column := range sortedKeys(t.Columns[table]) {
			rules.Columns = append(rules.Columns, policies.ColumnRule{Table: table, Column: column, Treatment: treatments[t.Columns[table][column]]})
		}
	}
	return policies.New(rules)
}
