package exporter

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/manifest"
)

type requestKind string

const (
	resyncRequest   requestKind = "resync"
	compactRequest  requestKind = "compact"
	verifyRequest   requestKind = "verify"
	teardownRequest requestKind = "teardown"
	// auditRequest has the writer look at the lake and its catalog again. It gets no reply.
	auditRequest requestKind = "audit"
	// loadGoal and catchUpGoal are a writer's own, and never stored.
	loadGoal    requestKind = "load"
	catchUpGoal requestKind = "catch up"
)

// request is a command's work, left in the lake for whoever is the writer: a running one, or the command itself.
// It stays until it is answered, so each is safe to repeat.
type request struct {
	Kind requestKind `json:"kind"`
	// Tables is nil for all.
	Tables []string `json:"tables"`
	Expire bool     `json:"expire,omitempty"`
}

type reply struct {
	Done         bool          `json:"done"`
	Error        string        `json:"error,omitempty"`
	Try          string        `json:"try,omitempty"`
	Usage        bool          `json:"usage,omitempty"`
	Verification *Verification `json:"verification,omitempty"`
}

func (r reply) err() error {
	if r.Error == "" {
		return nil
	}
	return &problem.Error{Cause: errors.New(r.Error), Try: r.Try, Usage: r.Usage}
}

func replyKey(requestKey string) string { return manifest.RepliesFolder + path.Base(requestKey) }

func leaveRequest(ctx context.Context, store objstore.Store, r request) (key string, err error) {
	key = fmt.Sprintf("%s%013d-%s.json", manifest.RequestsFolder, time.Now().UnixMilli(), rand.Text())
	return key, writeControl(ctx, store, key, r)
}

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

// submit leaves a request, and waits for the reply or for the lease to answer it.
func (e *Exporter) submit(ctx context.Context, r request) (m *manifest.Manifest, answer reply, err error) {
	store, err := e.openStore(ctx)
	if err != nil {
		return nil, answer, err
	}
	if _, _, err = e.loadOwnManifest(ctx, store); err != nil {
		return nil, answer, err
	}
	w := e.newWriter(string(r.Kind), untilAnswered, RunOptions{})
	if w.request, err = leaveRequest(ctx, store, r); err != nil {
		return nil, answer, err
	}
	defer withdraw(ctx, store, w.request)
	if _, err = w.run(ctx); err != nil {
		return nil, answer, err
	}
	if answer, _, err = readControl[reply](ctx, store, replyKey(w.request)); err == nil {
		m, _, err = manifest.Load(ctx, store)
	}
	if err == nil && !answer.Done {
		err = problem.New("the writer's reply was removed before it was read").WithTry("run the command again")
	}
	return m, answer, cmp.Or(err, answer.err())
}

// withdraw removes a request and its reply. If it fails, the next writer answers the request to nobody.
func withdraw(ctx context.Context, store objstore.Store, key string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	_ = store.Delete(ctx, key, replyKey(key))
}

// errAnswered ends a session whose request an earlier writer has answered.
var errAnswered = errors.New("the request is answered")

// answered reports whether the writer's own request is gone, which it is once it has a reply.
func (w *writer) answered(ctx context.Context) (bool, error) {
	if w.remind != nil {
		return false, w.remind(ctx)
	}
	if w.request == "" {
		return false, nil
	}
	r, _, err := readControl[request](ctx, w.lease.store, w.request)
	return err == nil && r.Kind == "", err
}

// readRequests returns the requests that are not among those seen, and adds them. A command that is meant to end
// takes only its own, and leaves the others to their owners.
func (s *session) readRequests(ctx context.Context, seen map[string]bool) (tasks []*task, err error) {
	first := len(seen) == 0
	objects, err := s.store.List(ctx, manifest.RequestsFolder)
	if err != nil {
		return nil, err
	}
	for _, object := range objects {
		if seen[object.Key] {
			continue
		}
		r, _, err := readControl[request](ctx, s.store, object.Key)
		if err != nil {
			return tasks, err
		}
		seen[object.Key] = true
		if r.Kind != "" && (s.goal == untilStopped || object.Key == s.request || r.Kind == teardownRequest || r.Kind == auditRequest) {
			tasks = append(tasks, &task{request: r, key: object.Key})
		}
	}
	if first && s.request != "" && !slices.ContainsFunc(tasks, s.isGoal) {
		return nil, errAnswered
	}
	return tasks, nil
}

func (s *session) pollRequests(ctx context.Context, seen map[string]bool) {
	for sleep(ctx, requestPoll) == nil {
		// A store that fails is reported by the requests that matter more.
		if tasks, _ := s.readRequests(ctx, seen); len(tasks) > 0 {
			s.post(func(l *letters) { l.requests = append(l.requests, tasks...) })
		}
	}
}

// answer replies to a request, once readers can see what it did.
func (s *session) answer(ctx context.Context, t *task) error {
	answer := reply{Done: true, Verification: t.verdicts}
	if t.err == nil && t.Kind != verifyRequest {
		t.err = s.projector.await(ctx)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if t.key == "" {
		return t.err
	}
	if t.err != nil {
		answer.Error, answer.Try = problem.Explain(t.err)
		answer.Usage = problem.IsUsage(t.err)
	}
	if t.Kind != auditRequest {
		if err := writeControl(ctx, s.store, replyKey(t.key), answer); err != nil {
			return err
		}
	}
	return s.store.Delete(ctx, t.key)
}
