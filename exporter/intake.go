package exporter

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/policies"
	"github.com/lakefeed/lakefeed/staging"
)

var (
	// errHalted ends a stream after a transaction that changes how tables are to be followed.
	errHalted        = errors.New("the stream has to start again with other tables")
	errHiddenCascade = errors.New("a foreign-key action depends on an excluded column")
)

// invalidation is a transaction that a table's changes do not cover.
type invalidation struct {
	transaction manifest.Position
	cause       error
}

// received is whole transactions, from one boundary to another. Its maps are by table name.
type received struct {
	batches map[string]*staging.Batch
	// invalid has each table's last invalidation: if a snapshot includes that, it includes all.
	invalid map[string]invalidation
	// hiddenCascades has the tables with foreign-key actions that their batches lack.
	hiddenCascades map[string]bool
	// outdated, reshaped and renames come from the last transaction. outdated asks for a table to be described anew.
	outdated bool
	reshaped map[string]*manifest.SourceTable
	renames  []source.Rename

	lastTransaction manifest.Position
	position        manifest.Position
	// landmark is zero if the last one still stands.
	landmark manifest.Landmark
	// asOf is a time before which the source committed nothing that comes later in the log.
	asOf           time.Time
	changes, bytes int64
}

func newReceived(position manifest.Position, asOf time.Time) *received {
	return &received{
		batches: map[string]*staging.Batch{}, invalid: map[string]invalidation{}, reshaped: map[string]*manifest.SourceTable{},
		hiddenCascades: map[string]bool{}, position: position, asOf: asOf,
	}
}

// halts reports whether the stream ends with the last transaction.
func (r *received) halts() bool { return r.outdated || len(r.reshaped)+len(r.renames) > 0 }

func (r *received) close() {
	for name := range r.batches {
		r.discard(name)
	}
}

func (r *received) discard(table string) {
	if batch := r.batches[table]; batch != nil {
		batch.Close()
		delete(r.batches, table)
	}
}

// intake receives the stream. It is the source.Handler of one Follow.
type intake struct {
	stage   *staging.Stage
	log     source.Log
	tables  []intakeTable
	maxRows int64
	wake    signal
	cancel  context.CancelFunc
	// changesOnly is set if no reload makes up for a change that is missed.
	changesOnly bool
	// stopped is closed when Follow is asked to end, and ended when it has, with err.
	stopped <-chan struct{}
	ended   chan struct{}
	err     error

	// landmark goes with the next position that the stream reports.
	landmark manifest.Landmark

	// boundary holds a token between transactions. Whoever takes it may use the fields below.
	boundary       chan struct{}
	open           *received
	transaction    *staging.Transaction
	order          uint64
	oldRow, newRow rows.Row
	drained        signal

	// awaited has the positions at which the session wants a step.
	awaited atomic.Pointer[[]manifest.Position]
	// firstChange is when the first change of the open batch came, in Unix nanoseconds, or 0.
	firstChange atomic.Int64
	// urgent asks for a step now, and large for one as soon as max_rows allows.
	urgent, large atomic.Bool
}

type intakeTable struct {
	plan  *plan
	mask  *policies.Mask
	batch *staging.Batch
	// ignoreBefore is cleared once the stream has passed it.
	ignoreBefore manifest.Position
	describedAt  manifest.Position
}

// Begin implements source.Handler.
func (in *intake) Begin(t source.Transaction) error {
	for <-in.boundary; in.open.bytes > fullBatchBytes; <-in.boundary {
		in.boundary <- struct{}{}
		select {
		case <-in.drained:
		case <-in.stopped:
			return context.Canceled
		}
	}
	in.transaction = &staging.Transaction{ID: t.ID, Position: t.Position, Time: t.Time}
	return nil
}

// Change implements source.Handler. Column rules apply here, before anything is written.
func (in *intake) Change(table int, change rows.Change) error {
	t := &in.tables[table]
	// A foreign-key action that the table's snapshot includes still concerns its children.
	cascades := change.Op >= rows.DeleteWhere
	if t.ignoreBefore != "" && !cascades {
		if in.log.Includes(t.ignoreBefore, in.transaction.Position) {
			return nil
		}
		t.ignoreBefore = ""
	}
	if cascades && t.mask.Hides(change.Old) {
		in.open.hiddenCascades[t.plan.name] = true
		return in.Invalidate(table, errHiddenCascade)
	}
	change.Old, change.New = t.mask.Apply(&in.oldRow, change.Old), t.mask.Apply(&in.newRow, change.New)
	if t.batch == nil {
		t.batch = in.stage.NewBatch(t.plan.schema)
		in.open.batches[t.plan.name] = t.batch
	}
	in.order++
	in.open.changes++
	in.open.bytes += int64(len(change.Old) + len(change.New))
	return t.batch.Add(in.transaction, in.order, change)
}

// Invalidate implements source.Handler.
func (in *intake) Invalidate(table int, cause error) error {
	t := &in.tables[table]
	in.open.invalid[t.plan.name] = invalidation{in.transaction.Position, cause}
	if in.changesOnly && (t.describedAt == "" || !in.log.Includes(t.describedAt, in.transaction.Position)) {
		in.open.outdated = true
	}
	return nil
}

// Reshape implements source.Handler.
func (in *intake) Reshape(table int, shape *manifest.SourceTable) error {
	in.open.reshaped[in.tables[table].plan.name] = shape
	return nil
}

// Rename implements source.Handler.
func (in *intake) Rename(rename source.Rename) error {
	in.open.renames = append(in.open.renames, rename)
	return nil
}

// Landmark implements source.Handler.
func (in *intake) Landmark(landmark manifest.Landmark) { in.landmark = landmark }

// Commit implements source.Handler.
func (in *intake) Commit(end manifest.Position) error {
	open := in.open
	open.lastTransaction, open.landmark = in.transaction.Position, in.landmark
	halt := open.halts()
	if (open.changes > 0 || len(open.invalid) > 0) && in.firstChange.CompareAndSwap(0, time.Now().UnixNano()) {
		in.wake.raise()
	}
	if (in.maxRows > 0 && open.changes >= in.maxRows || open.bytes >= hastyBatchBytes) && !in.large.Swap(true) {
		in.wake.raise()
	}
	in.reach(end, in.transaction.Time)
	if halt {
		return errHalted
	}
	return nil
}

// Progress implements source.Handler.
func (in *intake) Progress(at manifest.Position, caughtUp bool) error {
	<-in.boundary
	in.open.landmark = in.landmark
	var asOf time.Time
	if caughtUp {
		asOf = time.Now()
	}
	if !in.log.Reached(at, in.open.position) {
		at = in.open.position
	}
	in.reach(at, asOf)
	return nil
}

// reach moves the open batch to a boundary, and gives the token back.
func (in *intake) reach(position manifest.Position, asOf time.Time) {
	in.open.position = position
	if asOf.After(in.open.asOf) {
		in.open.asOf = asOf
	}
	reached := func(target manifest.Position) bool { return in.log.Reached(position, target) }
	if awaited := in.awaited.Load(); awaited != nil && slices.ContainsFunc(*awaited, reached) && !in.urgent.Swap(true) {
		in.wake.raise()
	}
	in.boundary <- struct{}{}
}

// await asks for a step as soon as the stream reaches any of the positions.
func (in *intake) await(positions []manifest.Position) {
	in.awaited.Store(&positions)
	select {
	case <-in.boundary:
		in.reach(in.open.position, time.Time{})
	default: // the transaction under way will look
	}
}

// seal waits for a boundary and returns what has come since the last one. It returns nil if the stream has ended
// within a transaction.
func (in *intake) seal() *received {
	select {
	case <-in.boundary:
	case <-in.ended:
		if len(in.boundary) == 0 {
			return nil
		}
		<-in.boundary
	}
	sealed := in.open
	in.open = newReceived(sealed.position, sealed.asOf)
	for i := range in.tables {
		in.tables[i].batch = nil
	}
	in.awaited.Store(nil)
	in.firstChange.Store(0)
	in.urgent.Store(false)
	in.large.Store(false)
	in.boundary <- struct{}{}
	in.drained.raise()
	return sealed
}

// stop ends the stream, which acknowledges once more, and discards what was not sealed.
func (in *intake) stop() {
	in.cancel()
	<-in.ended
	in.open.close()
}
