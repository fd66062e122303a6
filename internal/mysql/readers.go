package mysql

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/lakefeed/lakefeed/internal/mysql/statement"
	"github.com/lakefeed/lakefeed/internal/source"
)

// A query holds its table's metadata lock, DDL waits for that, and every other query waits behind the DDL. So a
// connection that is in the way is closed, though nothing can replace it: the others go on with the snapshot.

var (
	errSnapshotLost = fmt.Errorf("%w: the snapshot has lost its connections", source.ErrChanged)
	errGaveWay      = fmt.Errorf("%w: another session waits to alter or lock a table", source.ErrChanged)
)

// reader is one of a snapshot's connections, which is closed when ctx ends.
type reader struct {
	*conn
	ctx  context.Context
	stop context.CancelCauseFunc
}

type readerPool struct {
	source *Source
	// free is closed when the last reader is lost.
	free  chan *reader
	alive context.Context
	stop  context.CancelCauseFunc

	mu sync.Mutex
	// locks has the tables that each reader may have a metadata lock on.
	locks map[*reader][]statement.Name
}

func newReaderPool(s *Source, conns []*conn) *readerPool {
	p := &readerPool{source: s, free: make(chan *reader, len(conns)), locks: map[*reader][]statement.Name{}}
	p.alive, p.stop = context.WithCancelCause(context.Background())
	for _, c := range conns {
		r := &reader{conn: c}
		r.ctx, r.stop = context.WithCancelCause(p.alive)
		context.AfterFunc(r.ctx, c.interrupt)
		p.locks[r] = nil
		p.free <- r
	}
	go p.watch()
	return p
}

func (p *readerPool) close() {
	defer p.stop(errSnapshotLost)
	for {
		select {
		case r, ok := <-p.free:
			if !ok {
				return
			}
			r.close()
		default:
			return
		}
	}
}

func (p *readerPool) acquire(ctx context.Context, table statement.Name) (*reader, error) {
	for {
		select {
		case <-p.alive.Done():
			return nil, errSnapshotLost
		case <-ctx.Done():
			return nil, ctx.Err()
		case r, ok := <-p.free:
			if !ok {
				return nil, errSnapshotLost
			}
			if r.ctx.Err() != nil {
				p.release(r)
				continue
			}
			p.mu.Lock()
			if !slices.Contains(p.locks[r], table) {
				p.locks[r] = append(p.locks[r], table)
			}
			p.mu.Unlock()
			return r, nil
		}
	}
}

// release takes back a reader that has rolled back to its savepoint. MariaDB keeps the locks even so.
func (p *readerPool) release(r *reader) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !r.lost && r.ctx.Err() == nil {
		if !r.mariaDB {
			p.locks[r] = nil
		}
		p.free <- r
		return
	}
	r.stop(errSnapshotLost)
	if delete(p.locks, r); len(p.locks) == 0 {
		close(p.free)
	}
}

func (p *readerPool) watch() {
	const tablesPerProbe = 50
	for source.Sleep(p.alive, time.Second/2) == nil {
		for batch := range slices.Chunk(p.locked(), tablesPerProbe) {
			if !p.blocked(batch...) {
				continue
			}
			for _, table := range batch {
				if len(batch) == 1 || p.blocked(table) {
					p.giveWay(table)
				}
			}
		}
	}
}

func (p *readerPool) locked() []statement.Name {
	p.mu.Lock()
	defer p.mu.Unlock()
	tables := map[statement.Name]bool{}
	for r, locks := range p.locks {
		for i := 0; i < len(locks) && r.ctx.Err() == nil; i++ {
			tables[locks[i]] = true
		}
	}
	return slices.Collect(maps.Keys(tables))
}

// blocked reports whether a new query on the tables has to wait, which needs no privilege to find out.
func (p *readerPool) blocked(tables ...statement.Name) bool {
	_, err := p.source.query(p.alive, joinWith(tables, " UNION ALL ", touch))
	return isCode(err, gomysql.ER_LOCK_WAIT_TIMEOUT) || isMissing(err) && len(tables) > 1
}

// touch is a query that takes a table's metadata lock and reads nothing.
func touch(table statement.Name) string { return "SELECT 1 FROM " + quoteTable(table) + " WHERE FALSE" }

func (p *readerPool) giveWay(table statement.Name) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for r, locks := range p.locks {
		if slices.Contains(locks, table) {
			r.stop(errGaveWay)
		}
	}
}
