// Package problem describes failures that a person has to mend.
//
// A long run retries any other error, since networks, disks and servers come back by themselves.
package problem

import (
	"errors"
	"fmt"
)

// Error names a cause and the way out. Neither may hold a secret or a row value.
type Error struct {
	Cause error
	Try   string
	// Usage marks a wrong command line or configuration, which exits with 2.
	Usage bool
}

// New formats the cause as fmt.Errorf does.
func New(format string, args ...any) *Error {
	return &Error{Cause: fmt.Errorf(format, args...)}
}

// Usage is New for a wrong command line or configuration.
func Usage(format string, args ...any) *Error {
	return &Error{Cause: fmt.Errorf(format, args...), Usage: true}
}

// WithTry sets the way out.
func (e *Error) WithTry(format string, args ...any) *Error {
	e.Try = fmt.Sprintf(format, args...)
	return e
}

func (e *Error) Error() string {
	if e.Try == "" {
		return e.Cause.Error()
	}
	return e.Cause.Error() + "\nTry: " + e.Try
}

func (e *Error) Unwrap() error { return e.Cause }

// Explain splits an error into its cause and its way out, which is empty unless it is an *Error.
func Explain(err error) (cause, try string) {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Cause.Error(), e.Try
	}
	return err.Error(), ""
}

// Is reports whether retrying err is pointless until someone acts.
func Is(err error) bool {
	_, ok := errors.AsType[*Error](err)
	return ok
}

// IsUsage reports whether err comes from a wrong command line or configuration.
func IsUsage(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Usage
}
