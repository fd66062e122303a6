package exporter

import (
	"cmp"
	"context"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/manifest"
)

// Resync reads tables again, or all for nil, and returns when they are active.
func (e *Exporter) Resync(ctx context.Context, tables []string) (*manifest.Manifest, error) {
	m, _, err := e.submit(ctx, request{Kind: resyncRequest, Tables: tables})
	return m, err
}

// Compact folds every table, renews the base folders and collects garbage; with expire, without waiting for the
// retention.
func (e *Exporter) Compact(ctx context.Context, expire bool) (*manifest.Manifest, error) {
	m, _, err := e.submit(ctx, request{Kind: compactRequest, Expire: expire})
	return m, err
}

// Verify compares tables, or all for nil, with the source at one position.
func (e *Exporter) Verify(ctx context.Context, tables []string) (*Verification, error) {
	_, answer, err := e.submit(ctx, request{Kind: verifyRequest, Tables: tables})
	return answer.Verification, err
}

// errand is a command's own request.
type errand struct {
	request
	// key is set once the request is left in the lake, which it is only if another writer has the lease.
	key string
	// answer is set if the command has done the work itself.
	answer *reply
}

// submit carries out a request, or has a running writer do so.
func (e *Exporter) submit(ctx context.Context, r request) (m *manifest.Manifest, answer reply, err error) {
	w, own := e.newWriter(string(r.Kind), untilAnswered, RunOptions{}), &errand{request: r}
	w.errand = own
	w.whileWaiting = func(ctx context.Context) (bool, error) { return own.delegate(ctx, w.lease.store) }
	defer func() {
		if own.key != "" {
			withdraw(ctx, w.lease.store, own.key)
		}
	}()
	if m, err = w.run(ctx); err != nil {
		return nil, answer, err
	}
	if own.answer != nil {
		return m, *own.answer, own.answer.err()
	}
	err = atOnce(
		func() (err error) {
			answer, _, err = readControl[reply](ctx, w.lease.store, replyKey(own.key))
			return err
		},
		func() (err error) { m, _, err = manifest.Load(ctx, w.lease.store); return err },
	)
	if err == nil && !answer.Done {
		err = problem.New("the writer's reply was removed before it was read").WithTry("run the command again")
	}
	return m, answer, cmp.Or(err, answer.err())
}

// delegate leaves the request in the lake, and from then on reports whether it is gone, as it is once it has a reply.
func (own *errand) delegate(ctx context.Context, store objstore.Store) (answered bool, err error) {
	if own.key == "" {
		own.key, err = leaveRequest(ctx, store, own.request)
		return false, err
	}
	r, _, err := readControl[request](ctx, store, own.key)
	return err == nil && r.Kind == "", err
}
