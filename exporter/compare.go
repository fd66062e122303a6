package exporter

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/staging"
)

// comparer compares tables with one snapshot.
type comparer struct {
	session *session
	reader  *reader
	// gate is passed once the checks hold all changes up to the snapshot. Reading the source does not wait for it.
	gate *gate
	// listing has the objects of each table's folder.
	listing *future[map[string][]objstore.Object]
}

// compare reads the source and the lake side by side, and keeps only a digest of each.
func (c *comparer) compare(ctx context.Context, check *tableCheck, holds func(bytes int64)) error {
	progress := c.session.tracker.StartLoad(check.Name, check.entry.RowCount)
	defer progress.Done()
	stage := c.reader.stage.Uncached()
	var (
		pieces     []source.Range
		table      *staging.Table
		want, have staging.Digest
		folderErr  error
	)
	sides, sidesCtx := errgroup.WithContext(ctx)
	sides.Go(func() (err error) {
		if pieces, err = c.reader.snapshot.Ranges(sidesCtx, check.plan.read); err != nil {
			return err
		}
		return c.reader.read(sidesCtx, check.plan, pieces, progress.Add, func(ranges staging.Ranges) (err error) {
			want, err = ranges.Digest(sidesCtx)
			return err
		})
	})
	sides.Go(func() error {
		if err := c.gate.wait(sidesCtx); err != nil {
			return err
		}
		holds(check.entry.RawBytes + bytesOf(check.held))
		var listing []objstore.Object
		var err error
		if table, listing, err = c.openAsStored(sidesCtx, stage, check); err != nil {
			return err
		}
		sides.Go(func() error {
			// Damage there does not keep the rows from being compared.
			folderErr = c.session.verifyCurrentFolder(sidesCtx, check.entry, listing)
			return nil
		})
		have, err = stage.Digest(sidesCtx, table, c.heldChanges(check))
		return err
	})
	if err := sides.Wait(); err != nil {
		return err
	}
	if check.Rows = want.Rows; want != have {
		if err := c.findDifferences(ctx, stage, check, table, pieces); err != nil {
			return err
		}
	}
	return folderErr
}

// findDifferences reads both sides again, and sorts them.
func (c *comparer) findDifferences(ctx context.Context, stage *staging.Stage, check *tableCheck, table *staging.Table, pieces []source.Range) error {
	expected := stage.NewRowSet(check.plan.schema)
	defer expected.Close()
	fill := func(ranges staging.Ranges) error { return stage.Fill(ctx, expected, ranges) }
	if err := c.reader.read(ctx, check.plan, pieces, func(int64) {}, fill); err != nil {
		return err
	}
	found, err := stage.Compare(ctx, table, c.heldChanges(check), expected)
	check.Missing, check.Extra, check.Differing, check.Examples = found.Missing, found.Extra, found.Differing, found.Examples
	return err
}

// heldChanges are those that the snapshot has and the table's files lack.
func (c *comparer) heldChanges(check *tableCheck) staging.Changes {
	return staging.Changes{Batches: check.held, Skip: func(transaction manifest.Position) bool {
		return !c.session.source.Includes(c.reader.snapshot.Position(), transaction)
	}}
}

// openAsStored opens a table's files as they are now, even if another program has rewritten them. It also returns the
// objects of its folder.
func (c *comparer) openAsStored(ctx context.Context, stage *staging.Stage, check *tableCheck) (*staging.Table, []objstore.Object, error) {
	entry := check.entry
	table, err := stage.Open(ctx, entry.Path, check.plan.schema, entry.Parts, entry.Overlay)
	if err != nil {
		return nil, nil, err
	}
	c.session.lists.remember(table.Parts) // which is usually that of the current folder too
	listing, err := c.listing.wait(ctx)
	if err != nil {
		return nil, nil, err
	}
	sizes := map[string]int64{}
	for _, object := range listing[entry.Path] {
		sizes[object.Key] = object.Size
	}
	return table.WithSizes(sizes), listing[entry.Path], nil
}
