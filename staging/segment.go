package staging

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/staging/columnar"
)

// keyRange goes from one key up to but not including another. A nil key is no bound.
type keyRange struct{ from, to []byte }

func (r keyRange) contains(key []byte) bool {
	return bytes.Compare(key, r.from) >= 0 && (r.to == nil || bytes.Compare(key, r.to) < 0)
}

// split divides the range at those of the sorted, distinct keys that lie inside it.
func (r keyRange) split(keys [][]byte) []keyRange {
	var ranges []keyRange
	for _, key := range keys {
		if r.contains(key) && !bytes.Equal(key, r.from) {
			ranges, r.from = append(ranges, keyRange{r.from, key}), key
		}
	}
	return append(ranges, r)
}

// oldGroup is a row group of an existing part.
type oldGroup struct {
	manifest.Group
	file   *manifest.File
	number int
	base   uint32
	// dead counts the deleted rows.
	dead int64
}

// segment is a key range that begins with a row which starts a row group by its content. How its rows are cut
// therefore depends on no other segment.
type segment struct {
	keyRange
	// groups may have rows in the range.
	groups []oldGroup
	// intact is set if the groups are just what encoding their live rows in the range would give.
	intact bool
}

// planSegments divides a range, given its parts and the added keys that start a row group.
func planSegments(t *Table, parts []manifest.File, span keyRange, addedCuts [][]byte) []segment {
	var groups []oldGroup
	cuts := slices.Clone(addedCuts)
	for i := range parts {
		deleted, base := t.deleted.of(parts[i].Key), uint32(0)
		for number, group := range parts[i].Groups {
			dead := deleted.CardinalityInRange(uint64(base), uint64(base)+uint64(group.Rows))
			groups = append(groups, oldGroup{Group: group, file: &parts[i], number: number, base: base, dead: int64(dead)})
			if group.Cut != manifest.NoCut && !deleted.Contains(base) {
				cuts = append(cuts, group.FirstKey)
			}
			base += uint32(group.Rows)
		}
	}
	slices.SortFunc(cuts, bytes.Compare)

	var segments []segment
	for _, keys := range span.split(slices.CompactFunc(cuts, bytes.Equal)) {
		for len(groups) > 0 && !mayReach(groups, keys.from) {
			groups = groups[1:]
		}
		n := 0
		for n < len(groups) && (keys.to == nil || bytes.Compare(groups[n].FirstKey, keys.to) < 0) {
			n++
		}
		intact := n == 0 || keys.contains(groups[0].FirstKey) && (keys.to == nil || !mayReach(groups[n-1:], keys.to))
		for i, group := range groups[:n] {
			// A short group before another was cut at the edge of a partial fold.
			intact = intact && group.dead == 0 && (i == 0 || t.shape.startsGroup(group.Cut, groups[i-1].RawBytes))
		}
		segments = append(segments, segment{keyRange: keys, groups: groups[:n], intact: intact})
	}
	return segments
}

// mayReach reports whether the first of the groups may have the key or a greater one.
func mayReach(groups []oldGroup, key []byte) bool {
	return bytes.Compare(groups[0].file.LastKey, key) >= 0 && (len(groups) == 1 || bytes.Compare(groups[1].FirstKey, key) > 0)
}

// piece is a row group on its way into a part: an old one to copy, or a new one.
type piece struct {
	manifest.Group
	old     *oldGroup
	encoded *columnar.Group
	// written, if set, is closed once the piece is in its file.
	written chan struct{}
}

// cutter encodes rows in key order, and emits a piece at each boundary.
type cutter struct {
	shape   *shape
	encoder *columnar.Encoder
	cut     manifest.Cut // of the open group
	emit    func(piece) error
}

func (c *cutter) add(key []byte, row rows.Row) error {
	cut := c.shape.cut(key, len(row))
	switch {
	case c.encoder.Rows() == 0:
		c.cut = cut
	case bytes.Equal(key, c.encoder.LastKey()):
		if c.shape.keyed() {
			return ErrDuplicateKey
		}
	case c.shape.startsGroup(cut, c.encoder.RawBytes()):
		if err := c.flush(); err != nil {
			return err
		}
		c.cut = cut
	}
	c.encoder.Add(key, row)
	return nil
}

func (c *cutter) flush() error {
	if c.encoder.Rows() == 0 {
		return nil
	}
	group, err := c.encoder.Finish()
	if err != nil {
		return err
	}
	group.Cut = c.cut
	return c.emit(piece{Group: group.Group, encoded: group})
}

// addBefore takes the added rows below a key, or all for nil.
func (c *cutter) addBefore(added *rowIterator, key []byte) error {
	for ; added.more && (key == nil || bytes.Compare(added.key, key) < 0); added.next() {
		if err := c.add(added.key, added.row); err != nil {
			return err
		}
	}
	return nil
}

// mergeSegment emits the row groups of a segment's live and added rows.
func (s *Stage) mergeSegment(ctx context.Context, t *Table, seg segment, set *RowSet, emit func(piece) error) (err error) {
	added := set.between(seg.from, seg.to)
	defer func() { err = errors.Join(err, added.close()) }()
	if seg.intact && !added.more {
		for i, group := range seg.groups {
			if err := emit(piece{Group: group.Group, old: &seg.groups[i]}); err != nil {
				return err
			}
		}
		return nil
	}
	out := &cutter{shape: t.shape, encoder: columnar.NewEncoder(t.shape.layout, s.workers), emit: emit}
	for _, group := range seg.groups {
		if group.dead == group.Rows {
			continue
		}
		if err := s.mergeGroup(ctx, t, seg.keyRange, group, added, out); err != nil {
			return err
		}
	}
	if err := out.addBefore(added, nil); err != nil {
		return err
	}
	if err := out.flush(); err != nil {
		return err
	}
	out.encoder.Release()
	return nil
}

func (s *Stage) mergeGroup(ctx context.Context, t *Table, keys keyRange, old oldGroup, added *rowIterator, out *cutter) error {
	opened, err := s.open(ctx, t.Schema(), old.file)
	if err != nil || bytes.Compare(opened.LastKey(old.number), keys.from) < 0 {
		return err
	}
	group := liveGroup{Cursor: opened.Cursor(opened.reader, old.number), base: old.base, deleted: t.deleted.of(old.file.Key)}
	defer group.Close()
	if err := group.Preload(); err != nil {
		return err
	}
	maker := t.shape.keyMaker()
	first, err := lowerBound(opened, old.number, group, maker, keys.from, 0)
	if err != nil {
		return err
	}
	var row rows.Row
	return group.eachLive(first, func(number int) (more bool, err error) {
		if row, err = group.AppendRow(row[:0], number); err != nil {
			return false, err
		}
		key := maker.ofRow(row)
		if keys.to != nil && bytes.Compare(key, keys.to) >= 0 {
			return false, nil
		}
		if err := out.addBefore(added, key); err != nil {
			return false, err
		}
		return true, out.add(key, row)
	})
}
