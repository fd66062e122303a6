package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/lakefeed/lakefeed/internal/mysql/column"
	"github.com/lakefeed/lakefeed/internal/mysql/statement"
	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

// drainLimit is how long a cancelled read may go on discarding rows to save its connection, which cannot be replaced.
const drainLimit = 3 * time.Second

type snapshot struct {
	source *Source
	server *server
	at     source.Position
	time   time.Time
	// before was read before the snapshot began, and after once it had.
	before, after *catalog
	covered       map[statement.Name]bool

	// free is closed when the last connection is lost.
	free  chan *conn
	alive context.Context
	close context.CancelFunc

	mu    sync.Mutex
	conns int
}

// Attach implements source.Source. The server keeps its binlog by age alone, so this only checks and takes a snapshot.
func (s *Source) Attach(ctx context.Context) (source.Snapshot, error) {
	s.mu.Lock()
	tables := s.published
	s.byFile = false
	s.mu.Unlock()
	if !s.options.SnapshotOnly {
		v, err := s.server(ctx)
		if err == nil {
			err = s.checkLog(ctx, v)
		}
		if err == nil {
			err = s.checkReplication(ctx, v)
		}
		if err != nil {
			return nil, err
		}
	}
	return s.snapshot(ctx, tables)
}

// Snapshot implements source.Source.
func (s *Source) Snapshot(ctx context.Context, tables []*manifest.SourceTable) (source.Snapshot, error) {
	names := make([]statement.Name, len(tables))
	for i, table := range tables {
		names[i] = nameOf(table)
	}
	return s.snapshot(ctx, names)
}

// snapshot covers the tables of these names that exist, or all for nil.
func (s *Source) snapshot(ctx context.Context, names []statement.Name) (_ source.Snapshot, err error) {
	snap := &snapshot{source: s, covered: map[statement.Name]bool{}}
	if snap.server, err = s.server(ctx); err != nil {
		return nil, err
	}
	if snap.before, err = s.catalog(ctx); err != nil {
		return nil, err
	}
	o := &opening{source: s, server: snap.server, byFile: s.usesFiles(snap.server)}
	pieces := snap.cover(o, names)
	if err := snap.open(ctx, o, min(pieces, s.options.MaxConns)); err != nil {
		o.keep(nil)
		s.catalogs.expired.Store(true)
		return nil, err
	}
	snap.alive, snap.close = context.WithCancel(context.Background())
	snap.conns, snap.free = len(o.conns), make(chan *conn, len(o.conns))
	for _, c := range o.conns {
		snap.free <- c
	}
	return snap, nil
}

// cover chooses the tables, and estimates how many ranges they have.
func (snap *snapshot) cover(o *opening, names []statement.Name) (pieces int) {
	if names == nil {
		for _, table := range snap.before.tables {
			names = append(names, nameOf(&table.SourceTable))
		}
	}
	for _, name := range names {
		if e := snap.before.byName[snap.server.fold(name.String())]; e != nil && e.Unfit == nil && !snap.covered[name] {
			snap.covered[name], o.tables = true, append(o.tables, name)
			// Statistics lag behind a bulk load, so even a table that seems small gets two.
			pieces += 2 + int(e.EstimatedBytes/rangeBytes)
		}
	}
	return max(pieces, 1)
}

func (snap *snapshot) open(ctx context.Context, o *opening, conns int) (err error) {
	s := snap.source
	// Only the binlog can prove that two connections see the same.
	logErr := s.checkLog(ctx, snap.server)
	alone := s.options.SnapshotOnly && (logErr != nil || o.byFile && !snap.server.mariaDB)
	if alone {
		conns = 1
	} else if logErr != nil {
		return logErr
	}
	for len(o.conns) < conns {
		c, err := s.connect(ctx)
		if err != nil {
			if len(o.conns) < 3 || !isCode(err, gomysql.ER_CON_COUNT_ERROR, gomysql.ER_TOO_MANY_USER_CONNECTIONS, gomysql.ER_USER_LIMIT_REACHED) {
				return err
			}
			// The lock and the checks need connections too.
			o.keep(o.conns[:len(o.conns)/2])
			break
		}
		o.conns = append(o.conns, c)
	}
	if alone {
		err = o.begin(ctx)
	} else {
		snap.at, err = o.open(ctx)
	}
	if snap.time = time.Now(); err == nil {
		snap.after, err = s.loadCatalog(ctx, false)
	}
	return err
}

func (snap *snapshot) Position() source.Position { return snap.at }

func (snap *snapshot) Time() time.Time { return snap.time }

func (snap *snapshot) Close() {
	snap.close()
	snap.mu.Lock()
	defer snap.mu.Unlock()
	for len(snap.free) > 0 {
		select {
		case c := <-snap.free:
			c.close()
		default:
		}
	}
}

var errSnapshotLost = fmt.Errorf("%w: the snapshot has lost its connections", source.ErrChanged)

func (snap *snapshot) acquire(ctx context.Context) (*conn, error) {
	select {
	case c, ok := <-snap.free:
		if !ok {
			return nil, errSnapshotLost
		}
		return c, nil
	case <-snap.alive.Done():
		return nil, errSnapshotLost
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (snap *snapshot) release(c *conn) {
	snap.mu.Lock()
	defer snap.mu.Unlock()
	if !c.lost && snap.alive.Err() == nil {
		snap.free <- c
		return
	}
	c.close()
	if snap.conns--; snap.conns == 0 {
		close(snap.free)
	}
}

// entry returns what the catalog had for a table at the snapshot, if that is the table as described.
func (snap *snapshot) entry(table *manifest.SourceTable) (*entry, error) {
	key := snap.server.fold(table.FullName())
	e := snap.after.byName[key]
	if !snap.covered[nameOf(table)] || e == nil || e.Unfit != nil || e.created != snap.before.byName[key].created || !sameTable(table, &e.SourceTable) {
		return nil, source.ErrChanged
	}
	return e, nil
}

// explain turns what DDL does to a query into ErrChanged.
func (snap *snapshot) explain(table *manifest.SourceTable, err error) error {
	if isMissing(err) || isDenied(err) || isCode(err, gomysql.ER_TABLE_DEF_CHANGED, gomysql.ER_BAD_FIELD_ERROR,
		gomysql.ER_LOCK_WAIT_TIMEOUT, gomysql.ER_LOCK_DEADLOCK, gomysql.ER_NEED_REPREPARE, gomysql.ER_KEY_DOES_NOT_EXITS) {
		err = fmt.Errorf("%w: %w", source.ErrChanged, err)
	}
	if errors.Is(err, source.ErrChanged) {
		snap.source.catalogs.expired.Store(true)
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", table.FullName(), err)
	}
	return nil
}

// Read holds the table's metadata lock for this range alone: rolling back to a savepoint gives it up and keeps the view.
func (snap *snapshot) Read(ctx context.Context, table *manifest.SourceTable, piece source.Range, emit func(rows.Row) error) error {
	e, err := snap.entry(table)
	if err != nil {
		return snap.explain(table, err)
	}
	r := rangeRead{ctx: ctx, emit: emit}
	if r.codecs, err = snap.source.codecs(ctx, table); err != nil {
		return err
	}
	c, err := snap.acquire(ctx)
	if err != nil {
		return err
	}
	defer snap.release(c)
	reading, stop := context.WithCancelCause(snap.alive)
	defer stop(nil)
	go snap.watch(ctx, reading, stop, nameOf(table))

	err = c.exec(reading, "SAVEPOINT unlocked", touch(nameOf(table)))
	if err == nil {
		err = snap.checkUnchanged(reading, e)
	}
	if err == nil {
		err = c.scan(reading, selectRange(table, piece), r.visit)
	}
	// If this fails, so has the transaction, and the next query would see another state.
	if !c.lost && c.exec(reading, "ROLLBACK TO unlocked") != nil {
		c.lost = true
	}
	return cmp.Or(r.err, ctx.Err(), snap.explain(table, err))
}

// touch is a query that takes a table's metadata lock and reads nothing.
func touch(table statement.Name) string { return "SELECT 1 FROM " + quoteTable(table) + " LIMIT 0" }

// checkUnchanged catches the DDL that InnoDB lets an older view read through: instant changes and renames.
func (snap *snapshot) checkUnchanged(ctx context.Context, e *entry) error {
	entries, err := ask(ctx, snap.source, func(c *conn) (map[string]*entry, error) { return c.describe(ctx, scope(nameOf(&e.SourceTable))) })
	if now := entries[e.Name]; err == nil && (now == nil || now.created != e.created || !sameColumns(&now.SourceTable, &e.SourceTable)) {
		return source.ErrChanged
	}
	return err
}

var errGaveWay = fmt.Errorf("%w: another session waits to alter or lock it", source.ErrChanged)

// watch ends a read that DDL waits behind, which shows when a new query on the table has to wait as well.
func (snap *snapshot) watch(caller, reading context.Context, stop context.CancelCauseFunc, table statement.Name) {
	for sleep(reading, time.Second/2) == nil {
		if caller.Err() != nil {
			_ = sleep(reading, drainLimit)
			stop(caller.Err())
			return
		}
		if _, err := snap.source.query(reading, touch(table)); isCode(err, gomysql.ER_LOCK_WAIT_TIMEOUT) {
			stop(errGaveWay)
		}
	}
}

// rangeRead decodes rows until the first error, and discards the rest.
type rangeRead struct {
	ctx    context.Context
	codecs []column.Codec
	emit   func(rows.Row) error
	row    rows.Row
	count  int
	err    error
}

func (r *rangeRead) visit(payload []byte) {
	if r.count++; r.err == nil && r.count%1024 == 0 {
		r.err = r.ctx.Err()
	}
	switch {
	case r.err != nil:
	case payload == nil:
		r.err = source.ErrRowTooLarge
	default:
		if r.row, r.err = column.AppendResultRow(r.row[:0], r.codecs, payload); r.err == nil {
			r.err = r.emit(r.row)
		}
	}
}
