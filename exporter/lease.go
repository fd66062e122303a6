package exporter

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

var errLeaseLapsed = errors.New("the lease could not be renewed in time")

// lease keeps writers from getting in each other's way. Commits are safe without it, since they are conditional.
//
// No clocks are compared: a rival takes the lease once it has seen no renewal for the TTL by its own clock.
type lease struct {
	store   objstore.Store
	command string
	// report gives the health to publish.
	report func() manifest.Health

	// found is the stored lease at the last look. Its version has stood since seenAt.
	found  manifest.Lease
	seen   objstore.Version
	seenAt time.Time

	mu        sync.Mutex
	holder    string
	version   objstore.Version
	renewedAt time.Time
}

func (l *lease) look(ctx context.Context) error {
	found, version, err := readControl[manifest.Lease](ctx, l.store, manifest.LeaseKey)
	if err == nil && version != l.seen {
		l.found, l.seen, l.seenAt = found, version, time.Now()
	}
	return err
}

// isFree reports whether the lease was released, had lapsed, or was this holder's, at the last look.
func (l *lease) isFree(holder string) bool {
	return l.found.Holder == "" || l.found.Holder == holder || time.Since(l.seenAt) >= l.found.TTL
}

// take fails to get the lease if it has changed since the last look.
func (l *lease) take(ctx context.Context, holder string) (taken bool, err error) {
	l.holder, l.version = holder, l.seen
	if err = l.write(ctx, holder); errors.Is(err, objstore.ErrConflict) {
		return false, nil
	}
	return err == nil, err
}

func (l *lease) write(ctx context.Context, holder string) error {
	host, _ := os.Hostname() // it only helps people find the writer
	now := time.Now()
	data, err := json.Marshal(manifest.Lease{Holder: holder, Command: l.command, Host: host, RenewedAt: now.UTC(), TTL: leaseTTL, Health: l.report()})
	if err != nil {
		return err
	}
	version, err := l.store.Swap(ctx, manifest.LeaseKey, data, l.version)
	if errors.Is(err, objstore.ErrConflict) {
		// A write that reported an error may have landed.
		stored, storedVersion, readErr := readControl[manifest.Lease](ctx, l.store, manifest.LeaseKey)
		if readErr != nil {
			return readErr
		}
		if stored.Holder == l.holder {
			version, err = l.store.Swap(ctx, manifest.LeaseKey, data, storedVersion)
		}
	}
	if err == nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.version, l.renewedAt = version, now
	}
	return err
}

// keep renews the lease until ctx ends, or returns manifest.ErrFenced when a rival has it.
func (l *lease) keep(ctx context.Context) error {
	for pause := leaseRenewal; source.Sleep(ctx, pause) == nil; {
		attempt, cancel := context.WithTimeout(ctx, leaseRenewal)
		err := l.write(attempt, l.holder)
		cancel()
		if errors.Is(err, objstore.ErrConflict) {
			return manifest.ErrFenced
		}
		pause = leaseRenewal
		if err != nil {
			pause = standbyPoll
		}
	}
	return nil
}

// left is how long it is until a rival may be about to take the lease.
func (l *lease) left() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	// The monotonic clock stands still while a machine is suspended.
	return leaseTTL - leaseRenewal - max(time.Since(l.renewedAt), time.Since(l.renewedAt.Round(0)))
}

// check fails if a rival may have taken the lease, or may do so within moments.
func (l *lease) check() error {
	if l.left() <= 0 {
		return errLeaseLapsed
	}
	return nil
}

// release frees the lease after keep has returned. If that fails, the lease lapses.
func (l *lease) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	_ = l.write(ctx, "")
}

type leaseKey struct{}

// while runs requests that must not reach the store after a rival has taken over. They are sent, and sent again,
// only while the lease holds, and one that hangs is cut off when it lapses.
func (l *lease) while(ctx context.Context, requests func(context.Context) error) error {
	if err := l.check(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.WithValue(ctx, leaseKey{}, l))
	defer cancel()
	go func() {
		defer cancel()
		for l.check() == nil && source.Sleep(ctx, l.left()) == nil {
		}
	}()
	return requests(ctx)
}

func checkLease(ctx context.Context) error {
	if l, ok := ctx.Value(leaseKey{}).(*lease); ok {
		return l.check()
	}
	return nil
}
