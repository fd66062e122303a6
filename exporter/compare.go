package exporter

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/staging"
)

// compareRows reads the source and the lake side by side, and keeps only a digest of each. If those differ, it reads
// both again and sorts them, to tell which rows do.
func (s *session) compareRows(ctx context.Context, r *reader, check *tableCheck) error {
	progress := s.tracker.StartLoad(check.Name, check.entry.RowCount)
	defer progress.Done()
	stage := r.stage.Uncached()
	changes := staging.Changes{
		Batches: check.held,
		Skip: func(transaction manifest.Position) bool {
			return !s.source.Includes(r.snapshot.Position(), transaction)
		},
	}
	var (
		pieces     []source.Range
		table      *staging.Table
		want, have staging.Digest
	)
	sides, sidesCtx := errgroup.WithContext(ctx)
	sides.Go(func() (err error) {
		if pieces, err = r.snapshot.Ranges(sidesCtx, check.plan.read); err != nil {
			return err
		}
		return r.read(sidesCtx, check.plan, pieces, progress.Add, func(ranges staging.Ranges) (err error) {
			want, err = ranges.Digest(sidesCtx)
			return err
		})
	})
	sides.Go(func() (err error) {
		if table, err = s.openAsStored(sidesCtx, stage, check); err == nil {
			have, err = stage.Digest(sidesCtx, table, changes)
		}
		return err
	})
	if err := sides.Wait(); err != nil {
		return err
	}
	if check.Rows = want.Rows; want == have {
		return nil
	}

	expected := stage.NewRowSet(check.plan.schema)
	defer expected.Close()
	fill := func(ranges staging.Ranges) error { return stage.Fill(ctx, expected, ranges) }
	if err := r.read(ctx, check.plan, pieces, func(int64) {}, fill); err != nil {
		return err
	}
	found, err := stage.Compare(ctx, table, changes, expected)
	check.Missing, check.Extra, check.Differing, check.Examples = found.Missing, found.Extra, found.Differing, found.Examples
	return err
}

// openAsStored opens a table's files as they are now, even if another program has rewritten them.
func (s *session) openAsStored(ctx context.Context, stage *staging.Stage, check *tableCheck) (table *staging.Table, err error) {
	entry, sizes := check.entry, map[string]int64{}
	err = atOnce(func() error {
		listing, err := s.store.List(ctx, manifest.DataFolder(entry.Path)+"/")
		for _, object := range listing {
			sizes[object.Key] = object.Size
		}
		return err
	}, func() (err error) {
		table, err = stage.Open(ctx, entry.Path, check.plan.schema, entry.Parts, entry.Overlay)
		return err
	})
	if err != nil {
		return nil, err
	}
	return table.WithSizes(sizes), nil
}
