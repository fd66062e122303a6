package source

import (
	"errors"
	"fmt"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/rows"
)

var (
	// ErrContinuity means that the log does not go on from the lake's position.
	ErrContinuity = errors.New("the source's log does not continue the lake")
	// ErrChanged means that a table has to be described again and read from a newer snapshot.
	ErrChanged = errors.New("the table was changed or locked while it was being read")
	// ErrRowTooLarge means that a row is past rows.MaxBytes.
	ErrRowTooLarge = fmt.Errorf("a row is larger than the limit of %d MiB", rows.MaxBytes>>20)
)

// Break names one way in which continuity is lost.
type Break string

// The breaks.
const (
	OtherServer     Break = "other_server"
	Rewound         Break = "source_rewound"
	SlotMissing     Break = "slot_missing"
	SlotInvalidated Break = "slot_invalidated"
	SlotAhead       Break = "slot_ahead"
	LogPurged       Break = "binlog_purged"
)

// Problem returns the named error for a break.
func (b Break) Problem(detail string) error {
	return problem.New("%w (%s): %s", ErrContinuity, b, detail).
		WithTry("check the source URL; if it is right, lakefeed resync --all reads every table again")
}

// MisfitError means that a value does not fit its column's lake type. Every value fits a string.
type MisfitError struct {
	Column string
	// Reason gives the kind of value, such as "NaN", and never the value.
	Reason string
}

func (e *MisfitError) Error() string {
	return fmt.Sprintf("column %s holds a value that its lake type cannot (%s)", e.Column, e.Reason)
}
