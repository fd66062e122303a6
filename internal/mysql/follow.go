package mysql

import (
	"context"
	"errors"
	"time"

	"github.com/lakefeed/lakefeed/internal/mysql/binlog"
	"github.com/lakefeed/lakefeed/internal/mysql/position"
	"github.com/lakefeed/lakefeed/internal/mysql/statement"
	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/internal/source"
)

// follower turns one binlog stream into calls of a handler.
type follower struct {
	ctx      context.Context
	source   *Source
	server   *server
	relay    *source.Relay
	dump     *dump
	landmark source.Landmark

	followed []*target
	// targets has the followed tables and their ancestors, by folded name.
	targets map[string]*target
	// children has the cascading foreign keys between targets, by their parent.
	children map[*target][]link

	// delivering is set once the server has got past the transactions that the lake already has.
	delivering bool
	mapped     map[uint64]*target

	held     heldEvents
	prepared preparedSet
	ahead    lookahead

	images   binlog.Images
	old, new rows.Row
	name     []byte
}

// Follow implements source.Source. The server takes no acknowledgement.
func (s *Source) Follow(ctx context.Context, stream source.Stream, handler source.Handler) error {
	v, err := s.server(ctx)
	if err != nil {
		return err
	}
	if err := s.checkHistory(ctx, v, stream.Identity, stream.From, stream.Landmark); err != nil {
		return err
	}
	f := &follower{ctx: ctx, source: s, server: v, landmark: stream.Landmark, mapped: map[uint64]*target{}}
	f.relay = source.NewRelay(stream, handler, f.transaction)
	for i, followed := range stream.Tables {
		f.followed = append(f.followed, &target{index: i, table: followed.Table, describedAt: followed.DescribedAt})
	}
	if err := f.relate(); err != nil {
		return err
	}
	if f.dump, err = s.openDump(ctx, v, stream.From); err != nil {
		return err
	}
	defer f.dump.close()
	s.trail.start(stream)
	return f.run()
}

func (f *follower) run() error {
	for reported := source.Position(""); ; {
		e, err := f.dump.next()
		switch {
		case err != nil:
		case e.Ends || f.dump.InTransaction():
			f.delivering, err = true, f.receive(e)
		case e.Kind == binlog.Heartbeat:
			err = f.heartbeat()
		default:
			// Events between transactions move a file position, and the first one shows that the server agrees.
			// A position in a new file waits for its landmark.
			if at := f.dump.Position(); at != reported && f.dump.FileBegun != 0 {
				reported, err = at, f.progress(at, false)
			}
		}
		if err != nil {
			return err
		}
	}
}

func (f *follower) progress(at source.Position, caughtUp bool) error {
	f.source.trail.moveTo(at)
	f.noteLandmark()
	return f.relay.Progress(at, caughtUp)
}

// heartbeat means that the server has nothing to send, unless it is still looking for the place to start.
func (f *follower) heartbeat() error {
	at := f.dump.Position()
	if !f.delivering {
		_, byFile := position.AsFile(at)
		end, err := f.source.logEnd(f.ctx, f.server, byFile)
		if err != nil {
			return err
		}
		f.delivering = position.Reached(at, end)
	}
	return f.progress(at, f.delivering)
}

// receive takes an event of a transaction.
func (f *follower) receive(e *binlog.Event) (err error) {
	t := &f.dump.Transaction
	if e.Begins && t.MayRollBack {
		f.held.savepoints = map[string]int{}
	}
	switch {
	case e.Kind == binlog.Prepare:
		err = f.prepare(e)
	case e.Abandons, is(e, statement.Rollback):
		err = f.invalidateChanged()
	case is(e, statement.XACommit):
		err = f.commitPrepared(e.Statement.Label)
	case is(e, statement.XARollback):
		f.prepared.take(e.Statement.Label)
	default:
		if err = f.admit(e, t.XA); err == nil && e.Ends {
			err = f.release()
		}
	}
	if err != nil || !e.Ends {
		return err
	}
	return f.end(t.Time)
}

func is(e *binlog.Event, kind statement.Kind) bool {
	return e.Kind == binlog.Query && e.Statement.Kind == kind
}

func (f *follower) end(committed time.Time) error {
	at := f.dump.Position()
	f.held = heldEvents{}
	clear(f.mapped)
	f.source.trail.advance(at, f.dump.File, committed)
	f.noteLandmark()
	return f.relay.End(at)
}

var errOpaque = errors.New("the binlog has a statement or an incident in place of rows, which may have changed any table")

// apply delivers an event that is certain to be committed, or that cannot be held back any longer.
func (f *follower) apply(e *binlog.Event) error {
	switch e.Kind {
	case binlog.TableMap:
		return f.mapTable(e)
	case binlog.Rows:
		if t := f.mapped[e.TableID()]; t != nil {
			return f.applyRows(t, e)
		}
	case binlog.Query:
		return f.applyStatement(e.Statement)
	case binlog.Opaque:
		return f.invalidateAll(errOpaque)
	}
	return nil
}

func (f *follower) transaction() source.Transaction {
	at := f.dump.Locate()
	return source.Transaction{ID: string(at), Position: at, Time: f.dump.Transaction.Time}
}

// invalidate does nothing for a table that is not followed.
func (f *follower) invalidate(t *target, cause error) error {
	if !t.isFollowed() {
		return nil
	}
	return f.relay.Invalidate(t.index, cause)
}

func (f *follower) invalidateEach(targets []*target, cause error) error {
	for _, t := range targets {
		if err := f.invalidate(t, cause); err != nil {
			return err
		}
	}
	return nil
}

func (f *follower) invalidateAll(cause error) error { return f.invalidateEach(f.followed, cause) }

var errRolledBack = errors.New("a transaction rolled back changes that had been passed on")

func (f *follower) invalidateChanged() error {
	var changed []*target
	for _, t := range f.followed {
		if f.relay.Changed(t.index) {
			changed = append(append(changed, t), f.descendants(t)...)
		}
	}
	return f.invalidateEach(changed, errRolledBack)
}
