package staging

import (
	"context"
	"maps"
	"slices"

	"github.com/lakefeed/lakefeed/manifest"
)

// New overlay files take in the older ones that are at most mergeRatio times their size, so sizes fall
// geometrically and a table has few. Sizes below the floors count as the floors.
const (
	mergeRatio      = 4
	mergeFloorBytes = 32 << 10
	mergeFloorRows  = 256
)

// addOverlay returns t with the deleted positions and added rows in new overlay files. The positions are in
// t.deleted already.
func (s *Stage) addOverlay(ctx context.Context, t *Table, deleted positions, added *RowSet, addedBytes int64, stamp manifest.Stamp) (*Table, error) {
	kept := t.Overlay.Data
	for size := addedBytes; size > 0 && len(kept) > 0; kept = kept[:len(kept)-1] {
		last := &kept[len(kept)-1]
		live := t.liveBytes(last)
		// Files near the size of a part wait for the fold, which bounds the time that a commit takes.
		if t.frozen[last.Key] || live > mergeRatio*max(size, mergeFloorBytes) || size+live > s.PartBytes/2 {
			break
		}
		size += live
	}
	if err := s.pour(ctx, t, pointersTo(t.Overlay.Data[len(kept):]), added, takeAll); err != nil {
		return nil, err
	}
	// A fold that runs beside this commit has its stamp, and may make a part of the very same rows.
	target := t.dataTarget(stamp, nil)
	target.suffix = ".overlay" + target.suffix
	files, err := s.buildNew(ctx, t, added, target)
	if err != nil {
		return nil, err
	}
	next := *t
	next.Overlay = &manifest.FileList{Data: slices.Concat(kept, files), Deletes: t.Overlay.Deletes}
	return &next, s.recordDeletes(ctx, &next, deleted, stamp)
}

// recordDeletes completes a table that is still being made: it drops the overlay files that have no live row, and
// adds a delete file for those positions of t.deleted that none has yet.
func (s *Stage) recordDeletes(ctx context.Context, t *Table, unrecorded positions, stamp manifest.Stamp) error {
	t.Overlay.Data = slices.DeleteFunc(t.Overlay.Data, func(file manifest.File) bool { return t.liveRows(&file) == 0 })
	t.deleted, unrecorded = t.deleted.within(t), unrecorded.within(t)

	var kept []manifest.File
	contents := map[string]positions{}
	for _, file := range t.Overlay.Deletes {
		if live := t.deletesOf[file.Key].within(t); len(live) > 0 {
			kept, contents[file.Key] = append(kept, file), live
		}
	}
	if len(unrecorded) > 0 {
		for len(kept) > 0 {
			last := kept[len(kept)-1].Key
			if contents[last].total() > mergeRatio*max(unrecorded.total(), mergeFloorRows) {
				break
			}
			kept, unrecorded = kept[:len(kept)-1], unrecorded.with(contents[last])
			delete(contents, last)
		}
		file, err := s.writeDeletes(ctx, t.Path, unrecorded, stamp)
		if err != nil {
			return err
		}
		kept, contents[file.Key] = append(kept, file), maps.Clone(unrecorded)
	}
	t.Overlay.Deletes, t.deletesOf = kept, contents
	return nil
}
