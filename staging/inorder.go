package staging

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/staging/spill"
)

// stretch is the rows of one range, sorted apart from all others.
type stretch struct {
	rows        *RowSet
	note        string
	first, last []byte // nil without rows
	// taken is set if its keys below the frontier are in the parts.
	taken bool
}

// hasHugeRows reports rows that are not to be encoded while others are read.
func (s *stretch) hasHugeRows() bool { return s.rows.sorter.Summary().Largest > hugeRow }

// maxHeldStretches ends the wait for a row that starts a row group, which a table of equal rows may never bring.
const maxHeldStretches = 48

// inOrderBuilder makes parts of a table's ranges while later ones are still being read, for as long as their keys
// rise from one to the next. Neighbours may overlap, as they do where several sessions insert at once.
//
// It only bets that no later range has a lesser key. When one does, the set gets the rows that are left, and folding
// those into the parts gives the same files as sorting everything would.
type inOrderBuilder struct {
	*builder
	set *RowSet

	// Keys below frontier have been given to the builder. held has the stretches with other keys, in their order.
	frontier []byte
	held     []*stretch
	// final is the table's last range, which is read first: updated rows tend to end up there.
	final *stretch
	// earlier has the last keys of the two stretches before the next.
	earlier [2][]byte

	mu sync.Mutex
	// unnoted has the stretches that are not known to be in uploaded parts.
	unnoted []*stretch
}

func (s *Stage) newInOrderBuilder(ctx context.Context, path string, set *RowSet, stamp manifest.Stamp) *inOrderBuilder {
	b, t := &inOrderBuilder{set: set}, s.Blank(path, set.shape.schema)
	b.builder = s.newBuilder(ctx, t, t.dataTarget(stamp, nil), b.notePart)
	return b
}

// take reports false if the stretch is out of order. It keeps the stretch either way.
func (b *inOrderBuilder) take(next *stretch) (ordered bool, err error) {
	switch {
	case b.final == nil:
		b.final = next
		return !next.hasHugeRows(), nil
	case next.first == nil:
		b.awaitNote(next)
		return true, nil
	}
	b.held = append(b.held, next)
	lowest := next.first
	if b.final.first != nil {
		lowest = slices.MinFunc([][]byte{lowest, b.final.first}, bytes.Compare)
	}
	if bytes.Compare(lowest, b.earlier[0]) < 0 || bytes.Compare(lowest, b.frontier) < 0 || next.hasHugeRows() || len(b.held) > maxHeldStretches {
		return false, nil
	}
	b.awaitNote(next)
	if b.earlier = [2][]byte{b.earlier[1], next.last}; b.earlier[0] == nil {
		return true, nil
	}
	// Only a row that starts a row group can end what is built.
	end := b.frontier
	for _, held := range b.held {
		for _, mark := range held.rows.sorter.Summary().Marks {
			if bytes.Compare(mark, end) > 0 && bytes.Compare(mark, lowest) <= 0 {
				end = mark
			}
		}
	}
	if bytes.Equal(end, b.frontier) {
		return true, nil
	}
	return true, b.advance(end)
}

// advance builds the keys from the frontier up to end, or all for nil.
func (b *inOrderBuilder) advance(end []byte) error {
	var sorters, spent []*spill.Sorter
	b.held = slices.DeleteFunc(b.held, func(held *stretch) bool {
		sorters = append(sorters, held.rows.sorter)
		done := end == nil || bytes.Compare(held.last, end) < 0
		if done {
			spent = append(spent, held.rows.sorter)
		}
		return done
	})
	span := keyRange{b.frontier, end}
	b.frontier = end
	if err := b.add(nil, span, &RowSet{shape: b.set.shape, sorter: spill.Join(sorters)}); err != nil {
		return err
	}
	return b.then(func() {
		for _, sorter := range spent {
			sorter.Close()
		}
	})
}

// complete builds the rest, once every range has been taken in order.
func (b *inOrderBuilder) complete() (err error) {
	b.held = append(b.held, b.final)
	b.set.parts, err = b.finish(b.advance(nil))
	return err
}

// giveUp ends the parts at the frontier, and moves the other rows to the set.
func (b *inOrderBuilder) giveUp(to *RowWriter) (err error) {
	if b.set.parts, err = b.finish(nil); err != nil {
		return err
	}
	for _, held := range append(b.held, b.final) {
		if held == nil {
			continue
		}
		var from []byte
		if held.taken {
			from = b.frontier
		}
		if err := held.moveTo(to, from); err != nil {
			return err
		}
	}
	return nil
}

// moveTo empties the stretch, and adds its rows from a key on.
func (s *stretch) moveTo(to *RowWriter, from []byte) error {
	if err := s.rows.moveTo(to, from); err != nil {
		return err
	}
	to.Note(s.note)
	return nil
}

func (b *inOrderBuilder) awaitNote(s *stretch) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s.taken, b.unnoted = true, append(b.unnoted, s)
}

// notePart leaves a part for a resumed set, with the notes of the ranges that it and those before it hold whole.
func (b *inOrderBuilder) notePart(part manifest.File) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	note, err := partNote(part)
	notes := []string{note}
	b.unnoted = slices.DeleteFunc(b.unnoted, func(s *stretch) bool {
		whole := bytes.Compare(s.last, part.LastKey) <= 0
		if whole {
			notes = append(notes, s.note)
		}
		return whole
	})
	return errors.Join(err, b.set.sorter.Remember(notes))
}
