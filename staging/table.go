package staging

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/lakefeed/lakefeed/manifest"
)

// Table is one state of a table.
type Table struct {
	// Path is the table's folder.
	Path           string
	Parts, Overlay *manifest.FileList

	shape *shape
	// deleted is the union of deletesOf, which has what each of the overlay's delete files holds, by its key.
	deleted   positions
	deletesOf map[string]positions
	// frozen has the overlay files that a running fold reads, which are not to be merged. It is nil without a fold.
	frozen map[string]bool
}

// Blank returns a table that has no files, not even an empty part.
func (s *Stage) Blank(path string, schema *manifest.Schema) *Table {
	return &Table{Path: path, Parts: &manifest.FileList{}, Overlay: &manifest.FileList{}, shape: s.shapeOf(schema)}
}

// Open reads a table's file lists and position deletes.
func (s *Stage) Open(ctx context.Context, path string, schema *manifest.Schema, partsKey, overlayKey string) (t *Table, err error) {
	t = s.Blank(path, schema)
	if t.Parts, err = s.loadList(ctx, partsKey); err != nil {
		return nil, err
	}
	if t.Overlay, err = s.loadList(ctx, overlayKey); err != nil {
		return nil, err
	}
	t.deletesOf = map[string]positions{}
	for i, file := range t.Overlay.Deletes {
		if t.deletesOf[file.Key], err = s.readDeletes(ctx, t, &t.Overlay.Deletes[i]); err != nil {
			return nil, err
		}
		t.deleted = t.deleted.with(t.deletesOf[file.Key])
	}
	return t, nil
}

func (s *Stage) loadList(ctx context.Context, key string) (*manifest.FileList, error) {
	if s.LoadList != nil {
		return s.LoadList(ctx, key)
	}
	return manifest.LoadFileList(ctx, s.Store, key)
}

// Save stores the file lists that are new, for the commit that the stamp names.
func (s *Stage) Save(ctx context.Context, t *Table, stamp manifest.Stamp) error {
	return errors.Join(s.SaveList(ctx, t.Parts, t.Path, stamp), s.SaveList(ctx, t.Overlay, t.Path, stamp))
}

// SaveList stores one list if it is new, and gives its new files the stamp's commit.
func (s *Stage) SaveList(ctx context.Context, list *manifest.FileList, path string, stamp manifest.Stamp) error {
	if list.Key != "" || len(list.Data)+len(list.Deletes) == 0 {
		return nil
	}
	for _, files := range [][]manifest.File{list.Data, list.Deletes} {
		for i := range files {
			if files[i].Commit == 0 {
				files[i].Commit = stamp.Commit
			}
		}
	}
	return list.Save(ctx, cmp.Or(s.Lists, s.Store), path, stamp)
}

// Schema is the shape of the table's files.
func (t *Table) Schema() *manifest.Schema { return t.shape.schema }

// dataFiles yields the parts and then the overlay's data files.
func (t *Table) dataFiles() iter.Seq[*manifest.File] {
	return func(yield func(*manifest.File) bool) {
		for _, files := range [][]manifest.File{t.Parts.Data, t.Overlay.Data} {
			for i := range files {
				if !yield(&files[i]) {
					return
				}
			}
		}
	}
}

func (t *Table) liveRows(file *manifest.File) int64 { return file.Rows - t.deleted.count(file.Key) }

// liveBytes estimates the size of a file's live rows.
func (t *Table) liveBytes(file *manifest.File) int64 {
	return int64(float64(file.RawBytes()) * float64(t.liveRows(file)) / float64(max(1, file.Rows)))
}

// Rows counts the live rows.
func (t *Table) Rows() (total int64) {
	for file := range t.dataFiles() {
		total += t.liveRows(file)
	}
	return total
}

// RawBytes is the size of all rows before encoding, deleted ones included.
func (t *Table) RawBytes() (total int64) {
	for file := range t.dataFiles() {
		total += file.RawBytes()
	}
	return total
}

// Folded reports whether the parts alone hold the table, in the files that a snapshot of it would have.
// A fold of only some parts may leave boundaries that their content does not call for.
func (t *Table) Folded() bool {
	if len(t.Overlay.Data)+len(t.Overlay.Deletes) > 0 {
		return false
	}
	var partBytes, groupBytes int64
	for i, part := range t.Parts.Data {
		for j, group := range part.Groups {
			if i+j > 0 && (t.shape.startsPart(group.Cut, partBytes) != (j == 0) || !t.shape.startsGroup(group.Cut, groupBytes)) {
				return false
			}
			if j == 0 {
				partBytes = 0
			}
			partBytes, groupBytes = partBytes+group.RawBytes, group.RawBytes
		}
	}
	return true
}

// Folding reports whether a fold of the table is under way.
func (t *Table) Folding() bool { return t.frozen != nil }

func (t *Table) hasHugeRows() bool {
	for file := range t.dataFiles() {
		if slices.ContainsFunc(file.Groups, hasHugeRows) {
			return true
		}
	}
	return false
}

// hasHugeRows guesses from a group's size: a huge row nearly always starts a group, and often ends it.
func hasHugeRows(group manifest.Group) bool {
	return group.RawBytes > capFactor*DefaultGroupBytes+hugeRow || group.RawBytes > hugeRow && group.RawBytes/group.Rows > hugeRow/8
}

// withParts returns a folded table of these parts. It keeps the stored list if that has the same files.
func (t *Table) withParts(parts []manifest.File, stored *manifest.FileList) *Table {
	if !slices.EqualFunc(parts, stored.Data, func(a, b manifest.File) bool { return a.Key == b.Key }) {
		stored = &manifest.FileList{Data: parts}
	}
	return &Table{Path: t.Path, Parts: stored, Overlay: &manifest.FileList{}, shape: t.shape}
}

// withoutRows returns the table with no files.
func (t *Table) withoutRows() *Table { return t.withParts(nil, &manifest.FileList{}) }
