package exporter

import (
	"context"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/staging"
)

// reader reads tables from one snapshot.
type reader struct {
	*planner
	stage    *staging.Stage
	snapshot source.Snapshot
	// connections has a unit for each range that is read at once.
	connections *semaphore.Weighted
	parallel    int
}

func (s *session) newReader(snapshot source.Snapshot) *reader {
	// Two connections a worker keep it busy while one waits for the server.
	parallel := max(1, min(s.config.Source.MaxConns, 2*s.stage.Workers))
	return &reader{planner: s.planner, stage: s.background, snapshot: snapshot, connections: semaphore.NewWeighted(int64(parallel)), parallel: parallel}
}

// readRanges adds the ranges' rows to the set, and notes each range in it once it is read.
func (r *reader) readRanges(ctx context.Context, p *plan, ranges []source.Range, set *staging.RowSet, progress func(rows int64)) error {
	workers := min(r.parallel, len(ranges))
	if err := r.connections.Acquire(ctx, int64(workers)); err != nil {
		return err
	}
	queue := make(chan source.Range, len(ranges))
	for _, piece := range ranges {
		queue <- piece
	}
	close(queue)
	tasks, ctx := errgroup.WithContext(ctx)
	for range workers {
		tasks.Go(func() error {
			defer r.connections.Release(1)
			const progressRows = 8192
			out, mask, count := set.Writer(r.parallel), r.mask(p), int64(0)
			var masked rows.Row
			emit := func(row rows.Row) error {
				count++
				if count%progressRows == 0 {
					progress(progressRows)
				}
				return out.Add(mask.Apply(&masked, row))
			}
			for piece := range queue {
				if err := r.snapshot.Read(ctx, p.read, piece, emit); err != nil {
					return err
				}
				out.Note(rangeNote(piece))
			}
			progress(count % progressRows)
			return nil
		})
	}
	return tasks.Wait()
}
