package postgres

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

const (
	beginSnapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;"
	// Going back to a savepoint releases locks, also those on the catalog, and keeps the snapshot.
	markUnlocked = "SAVEPOINT unlocked;"
	unlock       = "ROLLBACK TO unlocked;"

	watchInterval = 250 * time.Millisecond
)

var (
	errGaveWay        = fmt.Errorf("%w: another session needed to lock it", source.ErrChanged)
	errSnapshotClosed = fmt.Errorf("%w: its snapshot has ended", source.ErrChanged)
)

// snapshot is a transaction that exports its view to the connections that read. None of them holds a lock between
// two reads.
type snapshot struct {
	source   *Source
	position source.Position
	time     time.Time
	holder   *pgx.Conn
	name     string
	rawBytes bool
	// catalog is as of the snapshot.
	catalog *catalog
	extents map[uint32]extent

	// turns has a token for each read in progress.
	turns chan struct{}
	stop  context.CancelFunc
	done  sync.WaitGroup

	mu     sync.Mutex
	closed bool
	idle   []*wire
	// reading has the way to interrupt each read, by the server's process id.
	reading map[uint32]context.CancelCauseFunc
}

// Snapshot implements source.Source. Only a new slot ties a snapshot to a position; it is dropped at once.
func (s *Source) Snapshot(ctx context.Context, tables []*manifest.SourceTable) (source.Snapshot, error) {
	if s.options.SnapshotOnly {
		return s.openSnapshot(ctx, "", "", tables)
	}
	if err := s.endAbandonedSlots(ctx); err != nil {
		return nil, err
	}
	conn, err := s.connectReplication(ctx)
	if err != nil {
		return nil, err
	}
	defer hangUp(conn)
	name := s.reloadSlots + randomSuffix()
	created, err := s.createSlot(ctx, conn, name, "TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT")
	if err != nil {
		return nil, err
	}
	// Hanging up drops it too, but perhaps not before the next snapshot needs its place.
	defer func() { _ = conn.Exec(ctx, "DROP_REPLICATION_SLOT "+name).Close() }()
	return s.openSnapshot(ctx, created.SnapshotName, source.Position(created.ConsistentPoint), tables)
}

func importSnapshot(name string) string {
	if name == "" {
		return beginSnapshot
	}
	return beginSnapshot + "SET TRANSACTION SNAPSHOT " + quoteText(name) + ";"
}

// openSnapshot takes over an exported snapshot, or takes a new one if there is no name.
func (s *Source) openSnapshot(ctx context.Context, exported string, at source.Position, tables []*manifest.SourceTable) (source.Snapshot, error) {
	holder, err := s.connect(ctx, nil)
	if err != nil {
		return nil, err
	}
	snap := &snapshot{
		source: s, position: at, holder: holder, rawBytes: holdsRawBytes(holder.PgConn()),
		turns: make(chan struct{}, s.options.MaxConns), reading: map[uint32]context.CancelCauseFunc{},
	}
	if err = snap.hold(ctx, exported); err == nil {
		err = snap.measureTables(ctx, tables)
	}
	if err != nil {
		hangUp(holder.PgConn())
		return nil, s.explain("open a snapshot", err)
	}
	var watching context.Context
	watching, snap.stop = context.WithCancel(context.Background())
	snap.done.Go(func() { snap.giveWay(watching) })
	return snap, nil
}

func (s *snapshot) hold(ctx context.Context, exported string) (err error) {
	execute := func(sql string) error { return s.holder.PgConn().Exec(ctx, sql).Close() }
	if err := execute(importSnapshot(exported)); err != nil {
		return err
	}
	if err := s.holder.QueryRow(ctx, `SELECT pg_export_snapshot(), now()`).Scan(&s.name, &s.time); err != nil {
		return err
	}
	if err := execute(markUnlocked); err != nil {
		return err
	}
	if s.catalog, err = s.source.readCatalog(ctx, s.holder); err != nil {
		return err
	}
	return execute(unlock)
}

func (s *snapshot) Position() source.Position { return s.position }
func (s *snapshot) Time() time.Time           { return s.time.UTC() }

func (s *snapshot) Close() {
	s.stop()
	s.done.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, interrupt := range s.reading {
		interrupt(errSnapshotClosed)
	}
	for _, w := range s.idle {
		w.close()
	}
	s.idle = nil
	hangUp(s.holder.PgConn())
}

// giveWay interrupts a read that someone waits for, since the application's queries queue behind that waiter.
func (s *snapshot) giveWay(ctx context.Context) {
	for source.Sleep(ctx, watchInterval) == nil {
		if len(s.turns) == 0 {
			continue
		}
		var blockers []int32
		// If this fails, the next turn asks again.
		_ = s.source.pool.QueryRow(ctx, `
			SELECT ARRAY(SELECT unnest(pg_blocking_pids(pid)) FROM pg_locks
				WHERE NOT granted AND locktype = 'relation' AND mode = 'AccessExclusiveLock')`).Scan(&blockers)
		s.mu.Lock()
		for _, pid := range blockers {
			if interrupt := s.reading[uint32(pid)]; interrupt != nil {
				interrupt(errGaveWay)
			}
		}
		s.mu.Unlock()
	}
}

// withReader lends a connection that sees the snapshot. If use fails, the connection may be in the middle of a COPY,
// and is not used again.
func (s *snapshot) withReader(ctx context.Context, use func(*wire) error) error {
	select {
	case s.turns <- struct{}{}:
		defer func() { <-s.turns }()
	case <-ctx.Done():
		return ctx.Err()
	}
	w, err := s.takeReader(ctx)
	if err != nil {
		return err
	}
	ctx, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	s.mu.Lock()
	s.reading[w.pid] = interrupt
	s.mu.Unlock()
	disarm := context.AfterFunc(ctx, w.cut)

	err = use(w)

	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.reading, w.pid)
	if intact := disarm(); intact && err == nil && !s.closed {
		s.idle = append(s.idle, w)
		return nil
	}
	w.cut()
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (s *snapshot) takeReader(ctx context.Context) (*wire, error) {
	s.mu.Lock()
	if n := len(s.idle); n > 0 {
		defer s.mu.Unlock()
		w := s.idle[n-1]
		s.idle = s.idle[:n-1]
		return w, nil
	}
	s.mu.Unlock()

	// With stale statistics, the planner might scan the whole table for each range.
	conn, err := s.source.connect(ctx, map[string]string{"enable_seqscan": "off", "plan_cache_mode": "force_generic_plan"})
	if err != nil {
		return nil, err
	}
	defer hangUp(conn.PgConn())
	err = conn.PgConn().Exec(ctx, importSnapshot(s.name)+markUnlocked+prepareUnchanged+unlock).Close()
	if hasCode(err, codeNoObject, codeBadParameter, codeWrongState) {
		return nil, errSnapshotClosed
	}
	if err != nil {
		return nil, s.source.explain("join the snapshot", err)
	}
	return takeOver(ctx, conn.PgConn())
}

// describe finds a table as of the snapshot, which has to be as the caller knows it.
func (s *snapshot) describe(table *manifest.SourceTable) (*tree, error) {
	then, ok := s.catalog.byID[table.ID]
	if !ok {
		return nil, fmt.Errorf("%w: the snapshot does not have it", source.ErrChanged)
	}
	if drift := compare(table, &then.table.SourceTable); drift.Kind != source.Same {
		return nil, fmt.Errorf("%w: %s", source.ErrChanged, drift.Reason)
	}
	return then.tree, nil
}
