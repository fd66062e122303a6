package staging

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sort"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/staging/columnar"
	"github.com/lakefeed/lakefeed/staging/spill"
)

// foldAll merges the overlay and the added rows into the parts.
func (s *Stage) foldAll(ctx context.Context, t *Table, added *RowSet, listed *manifest.FileList, stamp manifest.Stamp) (*Table, error) {
	if err := s.pour(ctx, t, pointersTo(t.Overlay.Data), added, takeAll); err != nil {
		return nil, err
	}
	parts, err := s.foldSpans(ctx, t, []span{{end: len(t.Parts.Data)}}, added, t.dataTarget(stamp, listed.Data))
	if err != nil {
		return nil, err
	}
	return t.withParts(parts, listed), nil
}

// span is neighbouring parts, from first up to end, with all keys that belong to them.
type span struct {
	keyRange
	first, end int
}

// foldSpans returns all parts of the table, those in the spans rebuilt.
func (s *Stage) foldSpans(ctx context.Context, t *Table, spans []span, added *RowSet, target fileTarget) ([]manifest.File, error) {
	if err := added.sorter.Finish(ctx, s.Workers); err != nil {
		return nil, err
	}
	var parts []manifest.File
	done := 0
	for _, sp := range spans {
		built, err := s.build(ctx, t, t.Parts.Data[sp.first:sp.end], sp.keyRange, added, target)
		if err != nil {
			return nil, err
		}
		parts, done = slices.Concat(parts, t.Parts.Data[done:sp.first], built), sp.end
	}
	parts = append(parts, t.Parts.Data[done:]...)
	if len(parts) > 0 {
		return parts, nil
	}
	// An empty table has an empty part, which gives readers its schema.
	empty, err := s.writeFile(ctx, target, func(*columnar.Writer) error { return nil })
	return []manifest.File{empty}, err
}

// Fold is a fold that runs beside commits: BeginFold, Run, and then FinishFold with the table as it is by then.
type Fold struct {
	// Parts is the result of Run. After a full fold it alone holds the table as it was at BeginFold.
	Parts *manifest.FileList

	from  *Table
	spans []span
	// absorbed has the overlay rows that are now in Parts.
	absorbed positions
}

const (
	// A part is stale once one of its rows in staleShare is deleted.
	staleShare = 4
	// spareOverlayFiles is how many more overlay files than parts a table may have.
	spareOverlayFiles = 8
)

// Stale reports whether some of the table is worth folding before its time.
func (t *Table) Stale() bool { return len(t.staleSpans()) > 0 }

func (t *Table) staleSpans() (spans []span) {
	parts := t.Parts.Data
	var partBytes int64
	for i := range parts {
		partBytes += parts[i].RawBytes()
	}
	if overlayBytes := t.RawBytes() - partBytes; overlayBytes > partBytes || len(t.Overlay.Data) > len(parts)+spareOverlayFiles {
		return []span{{end: len(parts)}}
	}
	for i := range parts {
		if dead := t.deleted.count(parts[i].Key); dead == 0 || dead*staleShare < parts[i].Rows {
			continue
		}
		if len(spans) == 0 || spans[len(spans)-1].end < i {
			spans = append(spans, span{first: i})
		}
		last := &spans[len(spans)-1]
		last.end, last.to = i+1, nil
		if last.first > 0 {
			last.from = parts[last.first].Groups[0].FirstKey
		}
		if last.end < len(parts) {
			last.to = parts[last.end].Groups[0].FirstKey
		}
	}
	return spans
}

// BeginFold starts a fold of the whole table, or of its stale parts. It returns the table to go on with.
func (t *Table) BeginFold(full bool) (*Table, *Fold) {
	fold := &Fold{from: t, spans: t.staleSpans(), absorbed: positions{}}
	if full {
		fold.spans = []span{{end: len(t.Parts.Data)}}
	}
	next := *t
	next.frozen = map[string]bool{}
	for _, file := range t.Overlay.Data {
		next.frozen[file.Key] = true
	}
	return &next, fold
}

// AbandonFold returns the table without a fold under way.
func (t *Table) AbandonFold() *Table {
	next := *t
	next.frozen = nil
	return &next
}

func (f *Fold) covers(key []byte) bool {
	i := sort.Search(len(f.spans), func(i int) bool { return bytes.Compare(f.spans[i].from, key) > 0 })
	return i > 0 && f.spans[i-1].contains(key)
}

// Run writes the new parts.
func (f *Fold) Run(ctx context.Context, s *Stage, stamp manifest.Stamp) error {
	t := f.from
	added := s.rowSetOf(t.shape)
	defer added.Close()
	var mu sync.Mutex
	err := s.pour(ctx, t, pointersTo(t.Overlay.Data), added, func(w *RowWriter, row rows.Row, file *manifest.File, position uint32) error {
		key := w.keys.ofRow(row)
		if !f.covers(key) {
			return nil
		}
		mu.Lock()
		f.absorbed.add(file.Key, position)
		mu.Unlock()
		return w.addKeyed(key, row)
	})
	if err != nil {
		return err
	}
	parts, err := s.foldSpans(ctx, t, f.spans, added, t.dataTarget(stamp, t.Parts.Data))
	f.Parts = t.withParts(parts, t.Parts).Parts
	return err
}

// FinishFold puts the new parts into t, and deletes in them the rows that were deleted while the fold ran.
// If t was truncated meanwhile it stays as it is, even if it has come back to the same parts.
func (s *Stage) FinishFold(ctx context.Context, t *Table, f *Fold, stamp manifest.Stamp) (*Table, error) {
	if t.Parts != f.from.Parts || !t.Folding() {
		return t.AbandonFold(), nil
	}
	next := t.withoutRows()
	next.Parts, next.Overlay.Data = f.Parts, slices.Clone(t.Overlay.Data)
	next.deleted = t.deleted.with(f.absorbed)
	// late has the rows that went into the new parts, and have been deleted since.
	late := positions{}
	for _, sp := range f.spans {
		for _, part := range f.from.Parts.Data[sp.first:sp.end] {
			late[part.Key] = roaring.AndNot(t.deleted.of(part.Key), f.from.deleted.of(part.Key))
			delete(next.deleted, part.Key)
		}
	}
	for key, absorbed := range f.absorbed {
		if slices.ContainsFunc(t.Overlay.Data, func(file manifest.File) bool { return file.Key == key }) {
			absorbed = roaring.And(absorbed, t.deleted.of(key))
		}
		late[key] = absorbed
	}
	moved, err := s.findAgain(ctx, f.from, late, next)
	if err != nil {
		return nil, err
	}
	// The old delete files go, since a new part may be an old file under its old name.
	next.deleted = next.deleted.with(moved)
	return next, s.recordDeletes(ctx, next, next.deleted, stamp)
}

// findAgain returns the positions in to's parts of the rows at the wanted positions of from.
func (s *Stage) findAgain(ctx context.Context, from *Table, wanted positions, to *Table) (positions, error) {
	keys := spill.NewSorter(s.Dir, s.sortMemory)
	defer keys.Close()
	writers := make([]*spill.Writer, s.Workers)
	files := slices.DeleteFunc(slices.Collect(from.dataFiles()), func(file *manifest.File) bool { return wanted.count(file.Key) == 0 })
	err := s.scan(ctx, from, files, func(worker int, group liveGroup) error {
		if writers[worker] == nil {
			writers[worker] = keys.Writer(s.Workers)
		}
		maker, it := from.shape.keyMaker(), wanted[group.file.Key].Iterator()
		for it.AdvanceIfNeeded(group.base); it.HasNext() && int(it.PeekNext()-group.base) < group.Rows(); {
			key, err := maker.at(group.Cursor, int(it.Next()-group.base))
			if err == nil {
				err = writers[worker].Add(key, nil)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		err = keys.Finish(ctx, s.Workers)
	}
	if err != nil {
		return nil, err
	}

	found := positions{}
	parts := to.withParts(to.Parts.Data, to.Parts)
	finder := s.locator(parts)
	defer finder.close()
	it := keys.Range(nil, nil)
	defer it.Close()
	var key []byte
	for more := it.Next(); more && err == nil; {
		count := 0
		for key = append(key[:0], it.Key...); more && bytes.Equal(it.Key, key); more = it.Next() {
			count++
		}
		err = finder.delete(ctx, key, count, found)
	}
	return found, errors.Join(err, it.Err())
}
