package staging

import (
	"context"

	"github.com/lakefeed/lakefeed/manifest"
)

// ApplyOptions say how changes go into a table.
type ApplyOptions struct {
	Stamp manifest.Stamp
	// Fold merges the changes and the overlay into the parts, instead of adding to the overlay.
	Fold bool
	// Feed, if set, receives the changes too.
	Feed *Feed
}

// Apply returns the table after the changes, whose cascades have been expanded.
// It fails with ErrReload or ErrDuplicateKey if they do not fit the table's rows.
func (s *Stage) Apply(ctx context.Context, t *Table, changes Changes, o ApplyOptions) (*Table, error) {
	if _, largest := changes.size(); largest > hugeRow || t.hasHugeRows() {
		s.hugeRows.Lock()
		defer s.hugeRows.Unlock()
	}
	out, err := s.resolve(ctx, t, changes, o)
	if err != nil {
		return nil, err
	}
	defer out.added.Close()

	truncated := len(out.table.Parts.Data) == 0
	unchanged := !truncated && len(out.deleted) == 0 && out.addedBytes == 0
	switch {
	case unchanged && (!o.Fold || t.Folded()):
		return t, nil
	case truncated || o.Fold || t.Rows() == 0 && !t.Folding():
		// For an empty table a fold costs no more than an overlay.
		return s.foldAll(ctx, out.table, out.added, t.Parts, o.Stamp)
	default:
		return s.addOverlay(ctx, out.table, out.deleted, out.added, out.addedBytes, o.Stamp)
	}
}
