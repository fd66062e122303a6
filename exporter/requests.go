package exporter

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"time"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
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

// request is a command's work for whoever is the writer: a running one, or the command itself. One that is left in the
// lake stays until it is answered, so each is safe to repeat.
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

// withdraw removes a request and its reply. If it fails, the next writer answers the request to nobody.
func withdraw(ctx context.Context, store objstore.Store, key string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	_ = store.Delete(ctx, key, replyKey(key))
}

// errAnswered ends a session whose request an earlier writer has answered.
var errAnswered = errors.New("the request is answered")

// firstRequests returns the requests that a session begins with, and adds all keys to those seen.
func (w *writer) firstRequests(ctx context.Context, seen map[string]bool) ([]*task, error) {
	tasks, err := w.readRequests(ctx, seen)
	own := w.errand
	if err != nil || own == nil {
		return tasks, err
	}
	if own.key != "" && !seen[own.key] {
		return nil, errAnswered
	}
	return append(tasks, &task{request: own.request, key: own.key, isGoal: true}), nil
}

// readRequests returns the requests that are not among those seen, and adds them. A command that is meant to end
// leaves those that want a reply to their owners.
func (w *writer) readRequests(ctx context.Context, seen map[string]bool) (tasks []*task, err error) {
	objects, err := w.store.List(ctx, manifest.RequestsFolder)
	if err != nil {
		return nil, err
	}
	for _, object := range objects {
		if seen[object.Key] {
			continue
		}
		r, _, err := readControl[request](ctx, w.store, object.Key)
		if err != nil {
			return tasks, err
		}
		seen[object.Key] = true
		if r.Kind != "" && (w.goal == untilStopped || r.Kind == teardownRequest || r.Kind == auditRequest) {
			tasks = append(tasks, &task{request: r, key: object.Key})
		}
	}
	return tasks, nil
}

func (s *session) pollRequests(ctx context.Context, seen map[string]bool) {
	for source.Sleep(ctx, requestPoll) == nil {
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
	isErrand := t.isGoal && s.errand != nil
	if t.key == "" && !isErrand {
		return t.err
	}
	if t.err != nil {
		answer.Error, answer.Try = problem.Explain(t.err)
		answer.Usage = problem.IsUsage(t.err)
	}
	switch {
	case isErrand:
		s.errand.answer = &answer
	case t.Kind != auditRequest:
		if err := writeControl(ctx, s.store, replyKey(t.key), answer); err != nil {
			return err
		}
	}
	if t.key == "" {
		return nil
	}
	return s.store.Delete(ctx, t.key)
}
