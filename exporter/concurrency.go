package exporter

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/lakefeed/lakefeed/internal/source"
)

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// inParallel calls do for each item, and stops at the first error.
func inParallel[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	return fanOut(ctx, parallelTables, items, do)
}

// requestEach is inParallel for work that holds no rows, and only waits for the store.
func requestEach[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	return fanOut(ctx, parallelRequests, items, do)
}

// eachTable is inParallel for work on tables' rows, whose size it tells with holds once that is known. Small tables
// mostly wait for the store, so more of them go at once.
func eachTable[T any](ctx context.Context, items []T, do func(ctx context.Context, item T, holds func(bytes int64)) error) error {
	large := semaphore.NewWeighted(parallelTables)
	return requestEach(ctx, items, func(ctx context.Context, item T) error {
		if err := large.Acquire(ctx, 1); err != nil {
			return err
		}
		release := sync.OnceFunc(func() { large.Release(1) })
		defer release()
		return do(ctx, item, func(bytes int64) {
			if bytes <= smallTableBytes {
				release()
			}
		})
	})
}

func fanOut[T any](ctx context.Context, limit int, items []T, do func(context.Context, T) error) error {
	tasks, tasksCtx := errgroup.WithContext(ctx)
	tasks.SetLimit(limit)
	for _, item := range items {
		if tasksCtx.Err() != nil {
			break
		}
		tasks.Go(func() error { return do(tasksCtx, item) })
	}
	if err := tasks.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// signal wakes one waiter, and never blocks.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// wait returns when the signal is raised, after the timeout, or with ctx's cause.
func (s signal) wait(ctx context.Context, timeout time.Duration) error {
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	select {
	case <-s:
	case <-timer.C:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// retryPause is the pause after so many failures in a row.
func retryPause(failures int) time.Duration {
	return min(maxRetryPause, 100*time.Millisecond<<min(failures, 10))
}

func closed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// withGrace returns a context that ends shutdownGrace after ctx does, for work that should not be cut short.
func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	graced, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		_ = source.Sleep(graced, shutdownGrace) // it ends early only when graced does
		cancel()
	})
	return graced, func() {
		stop()
		cancel()
	}
}

// atOnce runs independent requests side by side, since each costs a round trip, and returns the first one's error.
func atOnce(requests ...func() error) error {
	errs := make([]error, len(requests))
	var all sync.WaitGroup
	for i, request := range requests {
		all.Go(func() { errs[i] = request() })
	}
	all.Wait()
	return cmp.Or(errs...)
}
