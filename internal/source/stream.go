package source

import (
	"time"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
)

// Stream says what Follow delivers. To change the tables, the exporter follows anew.
type Stream struct {
	Identity string
	// From is the position to go on from: no transaction that it includes is delivered.
	From     Position
	Landmark Landmark
	Tables   []Followed
	// Acknowledged returns the position that the lake holds. The source may discard its log up to there, never further.
	Acknowledged func() Position
}

// Followed is a table whose changes are wanted.
type Followed struct {
	// Table gives the columns and types that rows are delivered in.
	Table *manifest.SourceTable
	// Before is set after Reshaped drift. The log may then hold rows in any shape from Before to Table, and they are
	// delivered in Table's, with the Backfill of columns that they lack.
	Before *manifest.SourceTable
	// DescribedAt is set if Table was read from the catalog at a position after From, and no snapshot has the rows
	// in between. Those that it may not describe invalidate the table.
	DescribedAt Position
}

// Transaction describes a committed source transaction.
type Transaction struct {
	ID string
	// Position locates the transaction itself, for Log.Includes.
	Position Position
	Time     time.Time
}

// Handler receives committed transactions in commit order, on one goroutine. Tables are indexes of Stream.Tables.
// An error ends Follow, which returns it.
type Handler interface {
	Begin(Transaction) error
	Change(table int, change rows.Change) error
	// Invalidate says that this transaction did something to the table that no Change can express. The cause is a
	// *MisfitError, ErrRowTooLarge or the reason for a reload. It is repeated in every such transaction, since
	// the exporter ignores those that the table's snapshot includes.
	Invalidate(table int, cause error) error
	// Reshape says that the table has other columns after this transaction, in the sense of Reshaped; shape keeps
	// the IDs of the followed table. The source goes on decoding as it was told to.
	Reshape(table int, shape *manifest.SourceTable) error
	// Rename reports the new full name of a table, or the new name of a column, for a source whose tables have
	// no ID. It covers every table, followed or not, in addition to any other call that the statement causes.
	Rename(rename Rename) error
	// Landmark gives the landmark of the positions that are reported from now on.
	Landmark(Landmark)
	// Commit ends the transaction at a position.
	Commit(end Position) error
	// Progress reports a position between transactions. caughtUp is set if the log had nothing more to send.
	Progress(at Position, caughtUp bool) error
}

// Rename is a new name for a table or, if Column is set, for one of its columns.
type Rename struct {
	Table  string
	Column string
	To     string
	// Partition is set if the table stays, and To only gets the rows of one of its partitions.
	Partition bool
}
