package exporter

import (
	"context"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/lakefeed/lakefeed/internal/objstore"
)

// deferredPuts sends a commit's metadata without waiting for each object. Their names come from their content, so
// one can refer to another before that is stored, and nothing refers to any of them before flush.
type deferredPuts struct {
	objstore.Store
	// ctx is the session's, since a put outlives its caller.
	ctx  context.Context
	puts errgroup.Group
}

func newDeferredPuts(ctx context.Context, store objstore.Store) *deferredPuts {
	d := &deferredPuts{Store: store, ctx: ctx}
	d.puts.SetLimit(parallelRequests)
	return d
}

// Put keeps body, and returns no tag.
func (d *deferredPuts) Put(_ context.Context, key string, body io.ReadSeeker) (string, error) {
	d.puts.Go(func() error {
		_, err := d.Store.Put(d.ctx, key, body)
		return err
	})
	return "", nil
}

// flush returns nil once all that was put is stored. After one error it never does.
func (d *deferredPuts) flush() error { return d.puts.Wait() }
