package mysql

import (
	"bytes"
	"errors"
	"slices"

	"github.com/lakefeed/lakefeed/internal/mysql/binlog"
	"github.com/lakefeed/lakefeed/internal/mysql/position"
	"github.com/lakefeed/lakefeed/internal/mysql/statement"
	"github.com/lakefeed/lakefeed/internal/source"
)

// The binlog has rows that may yet be undone: those after a savepoint, and those of an XA transaction, which is
// logged when it is prepared. They are held back in memory, never on disk, since policy has not yet seen them.
const (
	maxHeldBytes = 64 << 20
	// heldOverhead is about what an event costs beside its body.
	heldOverhead = 128
)

type heldEvents struct {
	events []binlog.Event
	bytes  int
	// savepoints has the number of events before each savepoint that can still be returned to. Outside XA,
	// events are held while it is not nil.
	savepoints map[string]int
	// dropped is set for an XA transaction that is too large, and has to be read again when it commits.
	dropped bool
}

// admit applies an event or holds it back.
func (f *follower) admit(e *binlog.Event, xa bool) error {
	h := &f.held
	switch {
	case e.Kind <= binlog.Heartbeat, h.dropped:
		return nil
	case is(e, statement.Savepoint):
		if h.savepoints == nil {
			h.savepoints = map[string]int{}
		}
		h.savepoints[e.Statement.Label] = len(h.events)
		h.bytes += heldOverhead
	case is(e, statement.RollbackTo):
		return f.rollBackTo(e.Statement.Label, xa)
	case !xa && h.savepoints == nil:
		return f.apply(e)
	case e.Kind == binlog.TableMap:
		if err := f.mapTable(e); err != nil {
			return err
		}
		fallthrough
	case e.Kind == binlog.Rows:
		if f.mapped[e.TableID()] != nil {
			h.add(*e, e.Body)
		}
	default:
		h.add(*e, nil)
	}
	switch {
	case h.bytes+f.prepared.bytes <= maxHeldBytes, !xa && h.bytes <= maxHeldBytes:
		return nil
	case xa:
		*h = heldEvents{dropped: true}
		return nil
	}
	return f.release()
}

func (h *heldEvents) add(e binlog.Event, body []byte) {
	e.Body = bytes.Clone(body)
	h.events, h.bytes = append(h.events, e), h.bytes+len(body)+heldOverhead
}

// rollBackTo gives up on exactness if rows after the savepoint have been released, or its name is spelled otherwise.
func (f *follower) rollBackTo(savepoint string, xa bool) error {
	h := &f.held
	if kept, known := h.savepoints[savepoint]; known && kept <= len(h.events) {
		h.events = slices.Delete(h.events, kept, len(h.events))
		return nil
	}
	if xa {
		*h = heldEvents{dropped: true}
		return nil
	}
	if err := f.release(); err != nil {
		return err
	}
	return f.invalidateChanged()
}

// release applies what is held, and holds nothing more until the next savepoint.
func (f *follower) release() error {
	events := f.held.events
	f.held = heldEvents{}
	for i := range events {
		if err := f.apply(&events[i]); err != nil {
			return err
		}
	}
	return nil
}

// preparedXA is the first phase of an XA transaction.
type preparedXA struct {
	start position.File
	held  heldEvents
}

type preparedSet struct {
	byID  map[string]preparedXA
	bytes int
}

func (p *preparedSet) put(id string, xa preparedXA) {
	if p.take(id); p.byID == nil {
		p.byID = map[string]preparedXA{}
	}
	p.byID[id] = xa
	p.bytes += xa.held.bytes
}

func (p *preparedSet) take(id string) (preparedXA, bool) {
	xa, ok := p.byID[id]
	delete(p.byID, id)
	p.bytes -= xa.held.bytes
	return xa, ok
}

func (f *follower) prepare(e *binlog.Event) error {
	id, onePhase, err := e.XA()
	if err != nil {
		return err
	}
	if f.prepared.put(id, preparedXA{f.dump.Transaction.Start, f.held}); onePhase {
		return f.commitPrepared(id)
	}
	return nil
}

var errUnknownXA = errors.New("an XA transaction committed whose rows are no longer in the binlog")

func (f *follower) commitPrepared(id string) error {
	if _, ok := f.prepared.byID[id]; !ok {
		if err := f.findPrepared(id); err != nil {
			return err
		}
	}
	xa, ok := f.prepared.take(id)
	if !ok {
		return f.invalidateAll(errUnknownXA)
	}
	if f.held = xa.held; xa.held.dropped {
		f.held = heldEvents{}
		err := f.scan(xa.start, func(_ *dump, e *binlog.Event) (bool, error) {
			if e.Ends {
				return false, nil
			}
			return true, f.admit(e, false)
		})
		if errors.Is(err, errGone) {
			return f.invalidateAll(errUnknownXA)
		} else if err != nil {
			return err
		}
	}
	return f.release()
}

// findPrepared searches the files, newest first, for a transaction that was prepared before the stream began. It
// notes the others that it finds open, which would each need the same search.
func (f *follower) findPrepared(id string) error {
	files, err := f.source.logFiles(f.ctx, f.server)
	if err != nil {
		return err
	}
	commit := f.dump.Transaction.Start
	for _, end := range slices.Backward(files) {
		if end.Name == commit.Name {
			end = commit
		} else if end.Compare(commit) > 0 {
			continue
		}
		open, err := f.openXA(end)
		if err != nil && !errors.Is(err, errGone) {
			return err
		}
		for other, start := range open {
			if _, known := f.prepared.byID[other]; !known {
				f.prepared.put(other, preparedXA{start, heldEvents{dropped: true}})
			}
		}
		if _, found := open[id]; found || err != nil {
			break
		}
	}
	return nil
}

// openXA returns where the transactions start that a file prepares, and does not finish, up to an offset.
func (f *follower) openXA(end position.File) (map[string]position.File, error) {
	open := map[string]position.File{}
	return open, f.scan(position.File{Name: end.Name, Offset: firstEvent}, func(d *dump, e *binlog.Event) (bool, error) {
		if is(e, statement.XACommit) || is(e, statement.XARollback) {
			delete(open, e.Statement.Label)
		} else if e.Kind == binlog.Prepare {
			id, onePhase, err := e.XA()
			if err != nil {
				return false, err
			}
			if !onePhase {
				open[id] = d.Transaction.Start
			}
		}
		return d.InTransaction() || d.File.Compare(end) < 0, nil
	})
}

var errGone = errors.New("that part of the binlog is gone")

// scan reads another part of the binlog on a connection of its own, until visit wants no more.
func (f *follower) scan(from position.File, visit func(*dump, *binlog.Event) (more bool, err error)) error {
	d, err := f.source.openDump(f.ctx, f.server, from.Position())
	if err == nil {
		defer d.close()
	}
	for more := true; more && err == nil; {
		var e *binlog.Event
		if e, err = d.next(); err == nil {
			more, err = visit(d, e)
		}
	}
	if errors.Is(err, source.ErrContinuity) {
		return errGone
	}
	return err
}
