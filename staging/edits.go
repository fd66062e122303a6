package staging

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/staging/spill"
)

// editKind is what an edit does to the row of its key.
type editKind byte

const (
	insertRow editKind = iota
	// updateRow has a complete row, and patchRow one with unchanged cells.
	updateRow
	patchRow
	deleteRow
	// moveRow is a patch that gives the row another key.
	moveRow
)

// edit is a change as it is filed under a key.
//
// A row that moves to another key with unchanged cells needs the old row to complete it. So it stays filed under the
// old key, with a number that tells it from later rows of that key, and gets its new key once it is complete.
type edit struct {
	kind         editKind
	maybeApplied bool
	moved        uint64
	// feed, if set, has the feed cells of a change whose row is not complete yet.
	feed, row rows.Row
}

const maybeAppliedFlag = 0x80

func (e edit) appendTo(dst []byte) []byte {
	kind := byte(e.kind)
	if e.maybeApplied {
		kind |= maybeAppliedFlag
	}
	dst = binary.AppendUvarint(binary.AppendUvarint(append(dst, kind), e.moved), uint64(len(e.feed)))
	return append(append(dst, e.feed...), e.row...)
}

func parseEdit(data []byte) edit {
	moved, n := binary.Uvarint(data[1:])
	feedSize, m := binary.Uvarint(data[1+n:])
	body := data[1+n+m:]
	return edit{
		kind: editKind(data[0] &^ maybeAppliedFlag), maybeApplied: data[0]&maybeAppliedFlag != 0,
		moved: moved, feed: body[:feedSize], row: body[feedSize:],
	}
}

// origin is where a moved row is filed.
type origin struct {
	key   []byte
	moved uint64
}

// editSorter files changes under their keys.
type editSorter struct {
	sorter *spill.Sorter
	writer *spill.Writer
	// Every markEvery-th key is marked, to split the edits into ranges.
	count, markEvery int64
	keys             changeKeys
	encoded          []byte
	// origins is by the present key of each moved row.
	origins    map[string]origin
	maxOrigins int
	moves      uint64
	// awaited is set once the feed waits for a row to be completed.
	awaited bool
}

func (s *Stage) newEditSorter(sh *shape, expected int64) *editSorter {
	const marks, minRange, bytesPerOrigin = 256, 16, 128
	sorter := spill.NewSorter(s.Dir, s.sortMemory)
	return &editSorter{
		sorter: sorter, writer: sorter.Writer(1), markEvery: max(minRange, expected/marks),
		keys: sh.changeKeys(), origins: map[string]origin{}, maxOrigins: int(s.Memory / 4 / bytesPerOrigin),
	}
}

// file files an edit of the row that now has the key.
func (e *editSorter) file(key []byte, ed edit) error {
	if len(e.origins) > 0 && ed.kind != insertRow {
		if from, ok := e.origins[string(key)]; ok {
			if ed.kind == deleteRow {
				delete(e.origins, string(key))
			}
			key, ed.moved = from.key, from.moved
		}
	}
	e.awaited = e.awaited || ed.feed != nil
	e.encoded = ed.appendTo(e.encoded[:0])
	if err := e.writer.Add(key, e.encoded); err != nil {
		return err
	}
	e.count++
	if e.count%e.markEvery == 0 {
		e.writer.Mark(key)
	}
	return nil
}

// add files an insert, update or delete, and passes it to the feed.
func (e *editSorter) add(change *loggedChange, feed *feedWriter) error {
	ed := edit{maybeApplied: change.maybeApplied, row: change.New}
	oldKey, newKey, keyChanged := e.keys.of(change.Change)
	complete := change.Op != rows.Update || change.New.Complete()
	var err error
	if ed.feed, err = feed.add(change, keyChanged, !complete); err != nil {
		return err
	}
	switch {
	case change.Op == rows.Insert:
		return e.file(newKey, ed)
	case change.Op == rows.Delete:
		ed.kind = deleteRow
		return e.file(oldKey, ed)
	case !keyChanged:
		ed.kind = updateRow
		if !complete {
			ed.kind = patchRow
		}
		return e.file(newKey, ed)
	case complete:
		if err := e.file(oldKey, edit{kind: deleteRow, maybeApplied: ed.maybeApplied}); err != nil {
			return err
		}
		return e.file(newKey, ed)
	default:
		return e.move(oldKey, newKey, ed)
	}
}

func (e *editSorter) move(oldKey, newKey []byte, ed edit) error {
	if ed.maybeApplied || len(e.origins) >= e.maxOrigins {
		return fmt.Errorf("%w: rows changed their keys, and the source left some of their values out", ErrReload)
	}
	from, movedBefore := e.origins[string(oldKey)]
	ed.kind = patchRow
	if !movedBefore {
		e.moves++
		from = origin{key: bytes.Clone(oldKey), moved: e.moves}
		ed.kind, ed.moved = moveRow, from.moved
	}
	err := e.file(oldKey, ed)
	delete(e.origins, string(oldKey))
	e.origins[string(newKey)] = from
	return err
}
