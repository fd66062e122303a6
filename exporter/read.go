package exporter

import (
	"context"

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

// read lends use the ranges with the connections to read them. Column rules apply before use sees a row.
func (r *reader) read(ctx context.Context, p *plan, pieces []source.Range, progress func(rows int64), use func(staging.Ranges) error) error {
	ranges := staging.Ranges{Parallel: min(r.parallel, len(pieces)), Shares: r.parallel}
	for _, piece := range pieces {
		ranges.Notes = append(ranges.Notes, rangeNote(piece))
	}
	ranges.Read = func(ctx context.Context, number int, add func(rows.Row) error) error {
		const progressRows = 8192
		mask, count := r.mask(p), int64(0)
		defer func() { progress(count % progressRows) }()
		var masked rows.Row
		return r.snapshot.Read(ctx, p.read, pieces[number], func(row rows.Row) error {
			count++
			if count%progressRows == 0 {
				progress(progressRows)
			}
			return add(mask.Apply(&masked, row))
		})
	}
	// A table takes its connections all at once. Were many read side by side, each would sort in little memory.
	if err := r.connections.Acquire(ctx, int64(ranges.Parallel)); err != nil {
		return err
	}
	defer r.connections.Release(int64(ranges.Parallel))
	return use(ranges)
}
