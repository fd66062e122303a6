package mysql

import (
	"context"
	"errors"
	"fmt"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/lakefeed/lakefeed/internal/mysql/statement"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

type snapshot struct {
	source *Source
	server *server
	at     source.Position
	time   time.Time
	// before was read before the snapshot began, and after once it had.
	before, after *catalog
	covered       map[statement.Name]bool
	readers       *readerPool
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
	snap.readers = newReaderPool(s, o.conns)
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
			pieces += 2 + int(e.EstimatedBytes/snap.rangeSize(e))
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
	snap.time = time.Now()
	for i := 0; i < len(o.conns) && err == nil; i++ {
		err = o.conns[i].exec(ctx, "SAVEPOINT unlocked")
	}
	if err == nil {
		snap.after, err = s.loadCatalog(ctx, false)
	}
	return err
}

func (snap *snapshot) Position() source.Position { return snap.at }

func (snap *snapshot) Time() time.Time { return snap.time }

func (snap *snapshot) Close() { snap.readers.close() }

// entry returns what the catalog had for a table at the snapshot, if that is the table as described.
func (snap *snapshot) entry(table *manifest.SourceTable) (*entry, error) {
	key := snap.server.fold(table.FullName())
	e := snap.after.byName[key]
	if !snap.covered[nameOf(table)] || e == nil || e.Unfit != nil || e.Created != snap.before.byName[key].Created || !sameTable(table, &e.SourceTable) {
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
