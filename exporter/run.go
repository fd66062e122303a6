package exporter

import (
	"context"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/manifest"
)

// RunOptions are the flags of init, start and snapshot.
type RunOptions struct {
	// Once makes start end when it has caught up.
	Once bool
	// PurgeExcluded removes from the lake what the policy no longer allows.
	PurgeExcluded bool
	// From is where a feed without a snapshot begins.
	From string
}

// goal says when a writer is done.
type goal uint8

const (
	untilStopped goal = iota
	untilInitialised
	untilCaughtUp
	untilSnapshotted
	untilAnswered
)

// Init loads every included table and returns the first complete commit. It continues an interrupted init.
func (e *Exporter) Init(ctx context.Context, o RunOptions) (*manifest.Manifest, error) {
	if o.From != "" && !e.config.Changes.Only {
		return nil, problem.Usage("--from starts a feed without a snapshot").WithTry("set changes.only: true, or leave --from out")
	}
	return e.newWriter("init", untilInitialised, o).run(ctx)
}

// Start follows the source until ctx ends, or with Once until it has caught up. It runs Init first if need be.
func (e *Exporter) Start(ctx context.Context, o RunOptions) (*manifest.Manifest, error) {
	if o.Once {
		return e.newWriter("start --once", untilCaughtUp, o).run(ctx)
	}
	m, err := e.newWriter("start", untilStopped, o).run(ctx)
	if ctx.Err() != nil {
		return m, nil
	}
	return m, err
}

// Snapshot exports every included table at one position, with no slot, publication or binlog.
func (e *Exporter) Snapshot(ctx context.Context, o RunOptions) (*manifest.Manifest, error) {
	if e.config.Changes.Enabled {
		return nil, problem.Usage("snapshot reads no log, so it has no changes for a feed").WithTry("lakefeed start, or remove the changes section")
	}
	return e.newWriter("snapshot", untilSnapshotted, o).run(ctx)
}
