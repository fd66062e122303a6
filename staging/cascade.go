package staging

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/lakefeed/lakefeed/internal/rows"
)

var (
	errCascadeUnsent = fmt.Errorf("%w: a foreign-key action depends on values that the source left out", ErrReload)
	errCascadeText   = fmt.Errorf("%w: only the source can tell which text a foreign-key action matches", ErrReload)
	errCascadeLarge  = fmt.Errorf("%w: foreign-key actions touch more rows than state.memory allows for", ErrReload)
)

// Action is a foreign-key action, as a rows.DeleteWhere or rows.UpdateWhere, with its place in the log.
type Action struct {
	rows.Change
	Transaction *Transaction
	Order       uint64
}

// Cascades says how foreign-key actions reach a table and go on from it.
type Cascades struct {
	// Inherited are the actions that the expanded changes of its parents cause.
	Inherited []Action
	// Columns are those that its children refer to. They are present in the changes that Caused gets.
	Columns []int
	// Collated are the columns of its own foreign keys that match as manifest.ForeignKey.Collated says.
	Collated []int
	// Caused returns the actions that one expanded change causes in the table itself, and may note those for
	// others. Reset, called before each pass over the changes, forgets what it noted.
	Caused func(expanded Action) (own []rows.Change, err error)
	Reset  func()
}

// Expand returns a batch of the changes with each foreign-key action replaced by changes to the rows it matches.
//
// It finds the stored rows that any action matches, by reading only the columns concerned, and then plays the
// changes in order while it keeps track of those rows. Actions that a table causes in itself may ask for further
// rows, and so for another pass.
func (s *Stage) Expand(ctx context.Context, t *Table, changes Changes, cascades Cascades) (*Batch, error) {
	e := &expander{cascades: cascades, tracker: tracker{
		table: t, collated: cascades.Collated, referenced: cascades.Columns, keys: t.shape.keyMaker(), limit: s.Memory / 2,
		wanted: map[string]*condition{}, kept: make([]bool, len(t.Schema().Columns)),
	}}
	slices.SortStableFunc(e.cascades.Inherited, func(a, b Action) int { return cmp.Compare(a.Order, b.Order) })
	for _, action := range cascades.Inherited {
		if _, err := e.want(action.Old); err != nil {
			return nil, err
		}
	}
	err := changes.each(t.Schema(), func(change *loggedChange) (err error) {
		if change.Op >= rows.DeleteWhere {
			_, err = e.want(change.Old)
		}
		return err
	})
	for err == nil {
		e.out, e.wantsMore = s.NewBatch(t.Schema()), false
		cascades.Reset()
		if err = e.trackStoredRows(ctx, s); err == nil {
			err = e.play(changes)
		}
		if err == nil && !e.wantsMore {
			return e.out, nil
		}
		e.out.Close()
	}
	return nil, err
}

// expander plays changes and actions in order.
type expander struct {
	tracker
	cascades Cascades
	out      *Batch
}

func (e *expander) play(changes Changes) error {
	inherited := e.cascades.Inherited
	inheritUpTo := func(order uint64) error {
		for ; len(inherited) > 0 && inherited[0].Order <= order; inherited = inherited[1:] {
			if changes.Skip != nil && changes.Skip(inherited[0].Transaction.Position) {
				continue
			}
			if err := e.step(inherited[0]); err != nil {
				return err
			}
		}
		return nil
	}
	err := changes.each(e.table.Schema(), func(change *loggedChange) error {
		if err := inheritUpTo(change.order); err != nil {
			return err
		}
		return e.step(Action{Change: change.Change, Transaction: change.transaction, Order: change.order})
	})
	if err != nil {
		return err
	}
	return inheritUpTo(math.MaxUint64)
}

// step plays one change or action.
func (e *expander) step(action Action) error {
	switch action.Op {
	case rows.DeleteWhere, rows.UpdateWhere:
		return e.expand(action)
	case rows.Truncate:
		e.forgetAll()
	case rows.Delete:
		e.untrack(action.Old)
	default:
		row, identity := action.New, action.Old
		if len(identity) == 0 {
			identity = row
		}
		if action.Op == rows.Update {
			if before := e.untrack(identity); before != nil {
				row = rows.AppendFilled(nil, row, before)
			}
		}
		if err := e.track(row); err != nil {
			return err
		}
	}
	return e.out.Add(action.Transaction, action.Order, action.Change)
}

func (e *expander) expand(action Action) error {
	matching, err := e.want(action.Old)
	if err != nil {
		return err
	}
	matched := slices.SortedFunc(maps.Keys(matching), func(a, b *trackedRow) int { return cmp.Compare(a.key, b.key) })
	var caused []rows.Change
	for _, tracked := range matched {
		expanded := action
		expanded.Change = rows.Change{Op: rows.Delete, Old: tracked.row}
		if action.Op == rows.UpdateWhere {
			expanded.Op, expanded.New = rows.Update, rows.AppendFilled(nil, action.New, tracked.row)
			if bytes.Equal(expanded.New, expanded.Old) {
				continue
			}
		}
		if err := e.step(expanded); err != nil {
			return err
		}
		own, err := e.cascades.Caused(expanded)
		if err != nil {
			return err
		}
		caused = append(caused, own...)
	}
	for _, action.Change = range caused {
		if err := e.expand(action); err != nil {
			return err
		}
	}
	return nil
}
