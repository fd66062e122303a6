package staging

import (
	"context"
	"slices"
	"strings"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
)

// FirstFeedColumnID is beyond any id that a table's own columns reach.
const FirstFeedColumnID = 1_000_001

// feedColumns follow a table's own in its feed.
var feedColumns = []manifest.Column{
	{ID: FirstFeedColumnID, Name: "__op", Type: manifest.Type{Kind: manifest.String}, Comment: "i insert, u update, d delete, t truncate, l load"},
	{ID: FirstFeedColumnID + 1, Name: "__commit", Type: manifest.Type{Kind: manifest.Bigint}, Comment: "the lake's commit"},
	{ID: FirstFeedColumnID + 2, Name: "__txid", Type: manifest.Type{Kind: manifest.String}, Comment: "the source's transaction"},
	{ID: FirstFeedColumnID + 3, Name: "__position", Type: manifest.Type{Kind: manifest.String}, Comment: "the transaction's place in the source's log"},
	{ID: FirstFeedColumnID + 4, Name: "__seq", Type: manifest.Type{Kind: manifest.Bigint}, Comment: "the order of this table's changes"},
	{ID: FirstFeedColumnID + 5, Name: "__committed_at", Type: manifest.Type{Kind: manifest.Timestamptz}, Comment: "when the source committed"},
	{ID: FirstFeedColumnID + 6, Name: "__unsent", Type: manifest.Type{Kind: manifest.String, List: true}, Comment: "columns that are null because the source did not send them"},
}

const feedSeqColumn = 4

// FeedSchema is the schema of a table's feed, which is sorted by __seq.
func FeedSchema(table *manifest.Schema) *manifest.Schema {
	return &manifest.Schema{
		Columns: slices.Concat(table.Columns, feedColumns),
		Key:     []int{len(table.Columns) + feedSeqColumn},
		LastID:  feedColumns[len(feedColumns)-1].ID + 1,
	}
}

// Feed gathers the rows that one commit adds to a table's change feed.
type Feed struct {
	// NextSeq is the __seq of the next row.
	NextSeq int64

	table  *manifest.Schema
	commit int64
	// kept has the letters of the operations that the feed has.
	kept string
	set  *RowSet
	main *feedWriter
}

// NewFeed starts the rows of a commit. Operations are named as rows.Op prints them.
func (s *Stage) NewFeed(table *manifest.Schema, commit, nextSeq int64, operations []string) *Feed {
	f := &Feed{NextSeq: nextSeq, table: table, commit: commit, kept: "l", set: s.NewRowSet(FeedSchema(table))}
	for _, operation := range operations {
		f.kept += operation[:1]
	}
	f.main = &feedWriter{feed: f, out: f.set.Writer(2)}
	return f
}

// Close frees the feed's rows.
func (f *Feed) Close() { f.set.Close() }

func (f *Feed) writer() *feedWriter {
	if f == nil {
		return nil
	}
	return f.main
}

// AddLoad adds the control row which says that the table was loaded at a position.
func (f *Feed) AddLoad(at Transaction) error {
	return f.main.complete(f.main.cellsFor('l', &at), nil)
}

// AddChanges adds changes as the source sent them, for a table that has no stored rows to complete them from.
func (s *Stage) AddChanges(f *Feed, changes Changes) error {
	keys := s.shapeOf(f.table).changeKeys()
	return changes.each(f.table, func(change *loggedChange) error {
		if change.Op >= rows.DeleteWhere {
			return nil // which rows it reached is not known
		}
		_, _, keyChanged := keys.of(change.Change)
		_, err := f.main.add(change, keyChanged, false)
		return err
	})
}

// WriteFeed uploads the feed's rows below path.
func (s *Stage) WriteFeed(ctx context.Context, f *Feed, path string, stamp manifest.Stamp) ([]manifest.File, error) {
	t := &Table{Path: path, shape: f.set.shape}
	return s.buildNew(ctx, t, f.set, t.dataTarget(stamp, nil))
}

// feedWriter adds rows from one goroutine. A nil writer does nothing.
type feedWriter struct {
	feed               *Feed
	out                *RowWriter
	cells, row, unsent rows.Row
}

func (w *feedWriter) fork(shares int) *feedWriter {
	if w == nil {
		return nil
	}
	return &feedWriter{feed: w.feed, out: w.feed.set.Writer(shares)}
}

// cellsFor numbers a row and returns its feed cells up to __unsent, or nil if the feed leaves its kind out.
func (w *feedWriter) cellsFor(op byte, transaction *Transaction) rows.Row {
	if strings.IndexByte(w.feed.kept, op) < 0 {
		return nil
	}
	cells := rows.Append64(append(rows.AppendHeader(w.cells[:0], 1), op), uint64(w.feed.commit))
	if transaction.ID == "" {
		cells = rows.AppendNull(cells)
	} else {
		cells = rows.AppendValue(cells, transaction.ID)
	}
	cells = rows.Append64(rows.AppendValue(cells, transaction.Position), uint64(w.feed.NextSeq))
	w.cells = rows.Append64(cells, uint64(transaction.Time.UnixMicro()))
	w.feed.NextSeq++
	return w.cells
}

// add adds a change. With postpone set, it returns the feed cells of the new row for a later call of complete.
func (w *feedWriter) add(change *loggedChange, keyChanged, postpone bool) (postponed rows.Row, err error) {
	if w == nil {
		return nil, nil
	}
	op, row := change.Op.String()[0], change.New
	switch {
	case keyChanged:
		if err := w.complete(w.cellsFor('d', change.transaction), change.Old); err != nil {
			return nil, err
		}
		op = 'i'
	case op == 'd':
		row = change.Old
	}
	cells := w.cellsFor(op, change.transaction)
	if postpone {
		return cells, nil
	}
	return nil, w.complete(cells, row)
}

// complete adds a table row, which is empty for a control row, with its feed cells, unless those are empty.
func (w *feedWriter) complete(cells, row rows.Row) error {
	if len(cells) == 0 {
		return nil
	}
	out, unsent := w.row[:0], w.unsent[:0]
	if len(row) > 0 && row.Complete() {
		out = append(out, row...)
	} else {
		for _, column := range w.feed.table.Columns {
			var cell rows.Cell
			if len(row) > 0 {
				cell, row = row.Next()
			}
			if cell.State == rows.Unchanged {
				cell, unsent = rows.Cell{}, rows.AppendValue(unsent, column.Name)
			}
			out = rows.AppendCell(out, cell)
		}
	}
	out = append(out, cells...)
	if len(unsent) == 0 {
		out = rows.AppendNull(out)
	} else {
		out = rows.AppendValue(out, unsent)
	}
	w.row, w.unsent = out, unsent
	return w.out.Add(out)
}
