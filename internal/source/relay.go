package source

import (
	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
)

// Relay keeps a source's side of the Handler contract. It begins a transaction only once there is something to tell
// of it, and invalidates a table once in each.
type Relay struct {
	handler Handler
	// describe gives the transaction that the source is in.
	describe func() Transaction
	begun    bool
	// number counts the transactions, from one.
	number uint64
	tables []relayed
}

// relayed has the last transactions that changed and invalidated a table.
type relayed struct{ changedIn, invalidIn uint64 }

// NewRelay is for one stream.
func NewRelay(stream Stream, handler Handler, describe func() Transaction) *Relay {
	return &Relay{handler: handler, describe: describe, number: 1, tables: make([]relayed, len(stream.Tables))}
}

func (r *Relay) begin() error {
	if r.begun {
		return nil
	}
	r.begun = true
	return r.handler.Begin(r.describe())
}

// Changed reports whether the transaction has changed a table.
func (r *Relay) Changed(table int) bool { return r.tables[table].changedIn == r.number }

// Invalid reports whether the transaction has invalidated a table, whose rows then need no decoding.
func (r *Relay) Invalid(table int) bool { return r.tables[table].invalidIn == r.number }

// Change drops the changes of an invalid table, but not its foreign-key actions, which may reach its children.
func (r *Relay) Change(table int, change rows.Change) error {
	if r.Invalid(table) && change.Op < rows.DeleteWhere {
		return nil
	}
	if err := r.begin(); err != nil {
		return err
	}
	r.tables[table].changedIn = r.number
	return r.handler.Change(table, change)
}

// Invalidate passes on the transaction's first cause for a table.
func (r *Relay) Invalidate(table int, cause error) error {
	if r.Invalid(table) {
		return nil
	}
	if err := r.begin(); err != nil {
		return err
	}
	r.tables[table].invalidIn = r.number
	return r.handler.Invalidate(table, cause)
}

// Reshape is Handler.Reshape.
func (r *Relay) Reshape(table int, shape *manifest.SourceTable) error {
	if err := r.begin(); err != nil {
		return err
	}
	return r.handler.Reshape(table, shape)
}

// Rename is Handler.Rename.
func (r *Relay) Rename(rename Rename) error {
	if err := r.begin(); err != nil {
		return err
	}
	return r.handler.Rename(rename)
}

// End commits the transaction, or reports progress if there was nothing to tell of it.
func (r *Relay) End(at Position) error {
	r.number++
	if !r.begun {
		return r.handler.Progress(at, false)
	}
	r.begun = false
	return r.handler.Commit(at)
}

// Landmark is Handler.Landmark.
func (r *Relay) Landmark(landmark Landmark) { r.handler.Landmark(landmark) }

// Progress is Handler.Progress.
func (r *Relay) Progress(at Position, caughtUp bool) error { return r.handler.Progress(at, caughtUp) }
