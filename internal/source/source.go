// Package source is what the exporter asks of a database.
//
// An error that needs an operator is a *problem.Error; any other is retried. No error holds a secret or a row value.
package source

import (
	"context"
	"time"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
)

// Position is a point between two transactions.
type Position = manifest.Position

// Landmark tells the history that led to a position from any other.
type Landmark = manifest.Landmark

// DefaultRangeBytes keeps each read of a snapshot short, and the reads of a table many. A load in key order holds a
// dozen or more ranges at once, which have to fit well within the sort's memory.
const DefaultRangeBytes = 12 << 20

// RangeSize is the size that a table's ranges aim at. A middling table gets smaller ones than the limit, so that it
// too is read on all connections, and they end together.
func RangeSize(tableBytes, limit int64) int64 {
	const ranges, smallest = 48, 4 << 20
	return min(limit, max(tableBytes/ranges, smallest))
}

// Options are the settings that every kind of source takes.
type Options struct {
	URL string
	// Schemas are the schemas or databases to export; empty means the default one.
	Schemas []string
	// MaxConns bounds the connections that snapshots read through.
	MaxConns       int
	ConnectTimeout time.Duration
	// RangeBytes is the size that a snapshot's ranges aim at, or 0 for DefaultRangeBytes.
	RangeBytes int64
	// Password, if set, is asked before each connection, as IAM authentication needs.
	Password func(ctx context.Context, hostPort, user string) (string, error)
	// LakeID marks what the lake owns in the source. Slot and Publication name it, where the source has such things.
	LakeID, Slot, Publication string
	// OwnsSlot says that the manifest records Slot as this lake's. It is the only proof for a slot with a name of the
	// user's choice beside a publication that someone else made.
	OwnsSlot bool
	// SnapshotOnly asks for no more than SELECT rights, also on a replica: no log is read, and tables need no identity.
	SnapshotOnly bool
}

// Source is a database. It is safe for concurrent use, connects when it needs to, and reconnects after a failure.
// It takes no user's table for more than reading, and waits for a lock only briefly.
type Source interface {
	Log

	// Describe identifies the server.
	Describe(ctx context.Context) (Server, error)
	// Discover describes every table in the schemas, in name order. It is called before each commit, so it is
	// cheap while nothing changes. Results are immutable, and an unchanged table may keep its pointer.
	Discover(ctx context.Context) ([]*Table, error)
	// Compare says what became of a table since known was read, apart from what the stream reports.
	// Both have the types that Discover gave.
	Compare(known *manifest.SourceTable, now *Table) Drift
	// CheckType says why a column cannot be decoded to another type than its own. Any column can become a string.
	CheckType(column manifest.SourceColumn, want manifest.Type) error
	// Grants says what each role may read, by role and full table name. No roles means all but the system's.
	Grants(ctx context.Context, roles []string) (map[string]manifest.Role, error)
	// Preflight checks the server and the user for exporting these tables, and changes nothing.
	Preflight(ctx context.Context, tables []*Table) []problem.Check

	// Publish makes the log carry exactly these tables, and is cheap when it does. Discover shows the result.
	// It returns, by full name, the tables that it could not add just now, as when they are locked.
	Publish(ctx context.Context, tables []*Table) (postponed map[string]error, err error)
	// Attach makes the source keep its log from now on, in place of whatever it kept for this lake, and returns a
	// snapshot at that position. It checks the server's settings first, and leaves nothing behind if it fails.
	Attach(ctx context.Context) (Snapshot, error)
	// AttachAt is Attach without a snapshot, at a position that the log still holds. It returns it in normal form.
	AttachAt(ctx context.Context, from Position) (Position, error)
	// Landmark returns the landmark of a position that was just attached or read at. The stream reports later ones.
	Landmark(ctx context.Context, attached Position) (Landmark, error)
	// Detach removes what the lake owns in the source and says what that was. It is safe to repeat.
	Detach(ctx context.Context) (removed []string, err error)

	// Snapshot opens a snapshot of these tables at the present position.
	Snapshot(ctx context.Context, tables []*manifest.SourceTable) (Snapshot, error)
	// CheckContinuity proves that the log goes on from a position of the server with that identity.
	// If it does not, the error wraps ErrContinuity.
	CheckContinuity(ctx context.Context, identity string, from Position, landmark Landmark) error
	// Follow checks continuity and then hands the log to the handler until ctx ends or something fails. Before it
	// returns it acknowledges once more, if it can. The connection stays alive while the handler blocks.
	Follow(ctx context.Context, stream Stream, handler Handler) error
	// Now returns a position that includes every transaction committed so far. Follow reaches it promptly, even if
	// nothing else is written.
	Now(ctx context.Context) (Position, error)
	// ReleaseLog frees the log that the source still keeps from before the acknowledged position, after Follow has
	// returned. It acknowledges nothing.
	ReleaseLog(ctx context.Context) error
	// Usage measures the log against an acknowledged position, and writes nothing.
	Usage(ctx context.Context, acknowledged Position) (Usage, error)

	Close()
}

// Log orders the positions of one source.
type Log interface {
	// Reached reports whether every transaction before target is also before at.
	Reached(at, target Position) bool
	// Includes reports whether a transaction, given by its Transaction.Position, lies before a position.
	Includes(at, transaction Position) bool
}

// Server identifies a database server.
type Server struct {
	// Kind is "postgres" or "mysql".
	Kind    string
	Version string
	// Identity is what CheckContinuity takes. It may change in a failover that keeps continuity.
	Identity string
	// Started differs after each start of the server. It is zero where the landmark of any position tells a restore.
	Started int64
	// DefaultSchema is left out of Glue names.
	DefaultSchema string
	// Slot and Publication are empty if the source has no such things.
	Slot, Publication string
}

// Usage is the state of the source's log.
type Usage struct {
	// End is where the log ends.
	End Position
	// RetainedBytes is the log that the source has to keep for this lake.
	RetainedBytes int64
	// Slots and MaxSlots are zero if the source has none.
	Slots, MaxSlots int
}

// Table is a table as Discover finds it.
type Table struct {
	manifest.SourceTable
	// Created is when the server says that a table without an ID was made. DDL may change it.
	Created string
	// Unfit, if set, says why the table cannot be published safely or read whole.
	Unfit *problem.Error
	// Omitted lists the columns that the source cannot stream.
	Omitted []manifest.OmittedColumn
	// Partitions are those of a partitioned table that could become tables of their own, and keep their ID then.
	Partitions []Partition
	// EstimatedRows and EstimatedBytes may be stale.
	EstimatedRows, EstimatedBytes int64
}

// Partition has a full name, and an ID like a table's.
type Partition struct{ ID, Name string }

// Drift is a change to a table that sent no rows.
type Drift struct {
	Kind DriftKind
	// Reason is for people.
	Reason string
}

// DriftKind says what it takes to follow a Drift.
type DriftKind uint8

// The kinds of drift.
const (
	// Same rows and columns; the description may differ otherwise, and replaces the known one.
	Same DriftKind = iota
	// Reshaped tables have columns added, dropped or renamed. Matching columns by ID, with the Backfill of new
	// ones, gives the new rows from the old.
	Reshaped
	// Rewritten tables have to be read again.
	Rewritten
)

// Snapshot reads tables as of one position. It is safe for concurrent use; calls wait for a free connection.
// Tables come with the types that the exporter wants, which CheckType has allowed.
type Snapshot interface {
	// Position may be empty with Options.SnapshotOnly.
	Position() Position
	Time() time.Time
	// Ranges splits a table into at least one piece, each of some megabytes.
	Ranges(ctx context.Context, table *manifest.SourceTable) ([]Range, error)
	// Read emits the complete rows of one range, in any order. It fails with ErrChanged if the table is not as
	// described or cannot be read as of the snapshot, and with a *MisfitError or ErrRowTooLarge for a bad row.
	// The snapshot stays usable after these, and after an error from emit, which Read returns.
	Read(ctx context.Context, table *manifest.SourceTable, piece Range, emit func(rows.Row) error) error
	Close()
}

// Range is a piece of a table, in the source's own notation. Together the ranges also cover the table in a later
// snapshot, as long as its Fingerprint is the same. It may hold key values.
type Range string

// Sleep waits unless ctx ends first, and then returns its cause.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
