package exporter

import (
	"context"

	"github.com/lakefeed/lakefeed/manifest"
)

// gate holds up the reader of a snapshot until the session has followed the log up to its position.
type gate struct {
	// position is set when known is closed.
	position      manifest.Position
	known, passed chan struct{}
}

func newGate() *gate { return &gate{known: make(chan struct{}), passed: make(chan struct{})} }

// awaits returns the position that the gate waits for, if that is known.
func (g *gate) awaits() manifest.Position {
	if g == nil || !closed(g.known) || closed(g.passed) {
		return ""
	}
	return g.position
}

// closeAt tells the session the position to reach.
func (g *gate) closeAt(position manifest.Position, wake signal) {
	g.position = position
	close(g.known)
	wake.raise()
}

func (g *gate) wait(ctx context.Context) error {
	select {
	case <-g.passed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// due reports whether the gate is waiting for a position that the session has reached.
func (s *session) due(g *gate) bool {
	return g != nil && closed(g.known) && !closed(g.passed) && s.reached(g.position)
}
