package staging

import (
	"encoding/binary"
	"time"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/staging/spill"
)

// Transaction describes the source transaction of a change.
type Transaction struct {
	ID       string
	Position manifest.Position
	Time     time.Time
}

// Batch is one table's changes in the order they were made. Receiving does no more than copy them here.
//
// A record is a change, or the transaction of the changes that follow:
//
//	op, uvarint order, uvarint size of Old, Old, New
//	0, a row of ID, position and time
type Batch struct {
	// Counts has the number of changes by operation.
	Counts [rows.UpdateWhere + 1]int64

	schema      *manifest.Schema
	log         *spill.Log
	transaction *Transaction
	header      []byte
	bytes       int64
	largest     int
}

// NewBatch returns an empty batch of rows in the schema.
func (s *Stage) NewBatch(schema *manifest.Schema) *Batch {
	return &Batch{schema: schema, log: spill.NewLog(s.Dir, s.batchMemory)}
}

// Add copies a change. The changes of one transaction pass the same pointer, and order rises across all tables.
func (b *Batch) Add(transaction *Transaction, order uint64, change rows.Change) error {
	if transaction != b.transaction {
		b.transaction = transaction
		header := rows.AppendValue(rows.AppendValue(append(b.header[:0], 0), transaction.ID), transaction.Position)
		b.header = rows.Append64(header, uint64(transaction.Time.UnixMicro()))
		if err := b.log.Append(b.header); err != nil {
			return err
		}
	}
	size := len(change.Old) + len(change.New)
	b.Counts[change.Op]++
	b.bytes, b.largest = b.bytes+int64(size), max(b.largest, size)
	b.header = binary.AppendUvarint(binary.AppendUvarint(append(b.header[:0], byte(change.Op)), order), uint64(len(change.Old)))
	return b.log.Append(b.header, change.Old, change.New)
}

// Bytes is the size of the changes' rows.
func (b *Batch) Bytes() int64 { return b.bytes }

// HasCascades reports whether the batch has foreign-key actions, which have to be expanded before it is applied.
func (b *Batch) HasCascades() bool { return b.Counts[rows.DeleteWhere]+b.Counts[rows.UpdateWhere] > 0 }

// Park moves the batch to disk, for a long wait.
func (b *Batch) Park() error { return b.log.Flush() }

// Close frees the batch.
func (b *Batch) Close() { b.log.Close() }

// Changes are batches to apply, with a choice of their transactions.
type Changes struct {
	Batches []*Batch
	// Skip, if set, reports the transactions to leave out.
	Skip func(transaction manifest.Position) bool
	// MaybeApplied, if set, reports the transactions that some rows already show, as after a resumed read.
	MaybeApplied func(transaction manifest.Position) bool
	// Backfill completes the rows of batches in an older schema.
	Backfill Backfill
}

// loggedChange is a change with its place in the log. Its rows are valid until the next one is read.
type loggedChange struct {
	rows.Change
	transaction  *Transaction
	order        uint64
	maybeApplied bool
}

// each visits the chosen changes, with their rows in the schema.
func (c Changes) each(schema *manifest.Schema, visit func(*loggedChange) error) error {
	var change loggedChange
	var skipped bool
	var oldRow, newRow rows.Row
	for _, batch := range c.Batches {
		var convert *converter
		if !batch.schema.SameFiles(schema) {
			convert = newConverter(batch.schema, schema, c.Backfill)
		}
		err := batch.log.Each(func(record []byte) error {
			if record[0] == 0 {
				change.transaction = parseTransaction(record[1:])
				skipped = c.Skip != nil && c.Skip(change.transaction.Position)
				change.maybeApplied = c.MaybeApplied != nil && c.MaybeApplied(change.transaction.Position)
				return nil
			}
			if skipped {
				return nil
			}
			order, n := binary.Uvarint(record[1:])
			oldSize, m := binary.Uvarint(record[1+n:])
			body := record[1+n+m:]
			change.Change, change.order = rows.Change{Op: rows.Op(record[0]), Old: body[:oldSize], New: body[oldSize:]}, order
			if convert != nil {
				partial := change.Op >= rows.DeleteWhere
				oldRow, newRow = convert.appendRow(oldRow[:0], change.Old, partial), convert.appendRow(newRow[:0], change.New, partial)
				change.Old, change.New = oldRow, newRow
			}
			return visit(&change)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func parseTransaction(row rows.Row) *Transaction {
	id, row := row.Next()
	position, row := row.Next()
	micros, _ := row.Next()
	return &Transaction{ID: string(id.Value), Position: manifest.Position(position.Value), Time: time.UnixMicro(rows.Integer(micros.Value))}
}

func (c Changes) size() (count int64, largest int) {
	for _, batch := range c.Batches {
		for _, n := range batch.Counts {
			count += n
		}
		largest = max(largest, batch.largest)
	}
	return count, largest
}
