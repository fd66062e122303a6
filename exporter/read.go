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

// rowSink takes the rows that one connection reads.
type rowSink interface {
	Add(rows.Row) error
	// Note is given a text for each range once all of its rows are added.
	Note(string)
}

// readInto adds the ranges' rows to the set.
func (r *reader) readInto(ctx context.Context, p *plan, ranges []source.Range, set *staging.RowSet, progress func(rows int64)) error {
	return r.read(ctx, p, ranges, func() rowSink { return set.Writer(r.parallel) }, progress)
}

// digestSink fills a cache line, since each connection writes to its own for every row.
type digestSink struct {
	digest staging.Digest
	_      [40]byte
}

func (s *digestSink) Add(row rows.Row) error {
	s.digest.Add(row)
	return nil
}

func (*digestSink) Note(string) {}

// digest keeps none of the ranges' rows.
func (r *reader) digest(ctx context.Context, p *plan, ranges []source.Range, progress func(rows int64)) (total staging.Digest, err error) {
	var sinks []*digestSink
	err = r.read(ctx, p, ranges, func() rowSink {
		sinks = append(sinks, new(digestSink))
		return sinks[len(sinks)-1]
	}, progress)
	for _, sink := range sinks {
		total.Merge(sink.digest)
	}
	return total, err
}

func (r *reader) read(ctx context.Context, p *plan, ranges []source.Range, newSink func() rowSink, progress func(rows int64)) error {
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
		out := newSink()
		tasks.Go(func() error {
			defer r.connections.Release(1)
			const progressRows = 8192
			mask, count := r.mask(p), int64(0)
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
