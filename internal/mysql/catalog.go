package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/lakefeed/lakefeed/internal/mysql/statement"
	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
)

const (
	// catalogLife bounds how long a change goes unnoticed that neither the counters nor the stream show: the end of
	// a long ALTER that is kept out of the binlog.
	catalogLife = time.Minute
	// settlingTime covers the gap between the sign of a change and its showing in the catalog.
	settlingTime = time.Second
)

// catalog is the schemas' tables, and those elsewhere from which cascades can reach them. It is immutable.
type catalog struct {
	byName map[string]*entry
	tables []*source.Table
	// at is a position that includes every logged change that the catalog shows.
	at     source.Position
	loaded time.Time
}

// catalogCache keeps the catalog while the server counts no DDL and the stream shows none.
type catalogCache struct {
	expired atomic.Bool
	current atomic.Pointer[catalog]

	mu       sync.Mutex
	counters string
	changed  time.Time
}

// Discover implements source.Source.
func (s *Source) Discover(ctx context.Context) ([]*source.Table, error) {
	found, err := s.catalog(ctx)
	if err != nil {
		return nil, err
	}
	return slices.Clone(found.tables), nil
}

func (s *Source) catalog(ctx context.Context) (*catalog, error) {
	cache := &s.catalogs
	cache.mu.Lock()
	defer cache.mu.Unlock()
	counters, err := s.query(ctx, `SHOW GLOBAL STATUS WHERE Variable_name IN ('Com_alter_table', 'Com_create_table', 'Com_drop_table',
		'Com_rename_table', 'Com_create_index', 'Com_drop_index', 'Com_drop_db', 'Com_truncate', 'Com_optimize', 'Com_grant',
		'Com_revoke', 'Com_revoke_all', 'Com_grant_roles', 'Com_revoke_roles')`)
	if err != nil {
		return nil, err
	}
	found := cache.current.Load()
	if text := fmt.Sprint(counters); cache.expired.Swap(false) || found != nil && text != cache.counters {
		cache.changed = time.Now()
	}
	cache.counters = fmt.Sprint(counters)
	if found != nil && found.loaded.Sub(cache.changed) > settlingTime && time.Since(found.loaded) < catalogLife {
		return found, nil
	}
	if found, err = s.loadCatalog(ctx, found == nil); err == nil {
		cache.current.Store(found)
	}
	return found, err
}

var errUnsettled = errors.New("a table kept changing while it was described")

// loadCatalog insists on the schemas only at first: one that goes later has been dropped with its tables.
func (s *Source) loadCatalog(ctx context.Context, first bool) (found *catalog, err error) {
	v, err := s.server(ctx)
	if err != nil {
		return nil, err
	}
	const attempts = 3
	for attempt := 1; attempt == 1 || errors.Is(err, errUnsettled); attempt++ {
		found, err = ask(ctx, s, func(c *conn) (*catalog, error) {
			l := loader{conn: c, server: v, snapshotOnly: s.options.SnapshotOnly, insists: first, lastAttempt: attempt == attempts}
			return l.load(ctx, s.options.Schemas)
		})
	}
	if err != nil {
		if !problem.Is(err) {
			err = fmt.Errorf("read the catalog: %w", err)
		}
		return nil, err
	}
	if !s.options.SnapshotOnly && v.logs {
		// Without a position, changes that bypass the binlog go unnoticed until the next load; Attach says why.
		found.at, _ = s.logEnd(ctx, v, s.usesFiles(v))
	}
	return found, nil
}

type loader struct {
	*catalog
	conn                 *conn
	server               *server
	privileges           privileges
	snapshotOnly         bool
	insists, lastAttempt bool
	// unreadable has the parents that the user may not see.
	unreadable map[statement.Name]bool
}

func (l *loader) load(ctx context.Context, schemas []string) (_ *catalog, err error) {
	l.catalog, l.unreadable = &catalog{byName: map[string]*entry{}, loaded: time.Now()}, map[statement.Name]bool{}
	if l.privileges, err = l.conn.ownPrivileges(ctx); err != nil {
		return nil, err
	}
	var own []*entry
	for _, schema := range slices.Compact(slices.Sorted(slices.Values(schemas))) {
		entries, err := l.read(ctx, scope{Schema: l.server.fold(schema)})
		if err == nil && len(entries) == 0 && l.insists {
			err = l.checkSchema(ctx, schema)
		}
		if err != nil {
			return nil, err
		}
		own = append(own, entries...)
	}
	if err := l.readAncestors(ctx, own); err != nil {
		return nil, err
	}
	for _, e := range own {
		l.tables = append(l.tables, &e.Table)
		l.checkAncestors(e)
	}
	slices.SortFunc(l.tables, func(a, b *source.Table) int { return strings.Compare(a.FullName(), b.FullName()) })
	return l.catalog, nil
}

func (l *loader) checkSchema(ctx context.Context, schema string) error {
	_, err := l.conn.query(ctx, "SHOW TABLES FROM "+quoteName(schema))
	if isDenied(err) || isMissing(err) {
		return problem.New("the database %s does not exist, or the user may not see it", schema).
			WithTry("check its name, or GRANT SELECT ON %s.* TO %s;", quoteName(schema), l.server.account)
	}
	return err
}

func (l *loader) read(ctx context.Context, in scope) (list []*entry, err error) {
	entries, err := l.conn.describe(ctx, in)
	if err == nil {
		err = l.conn.describeIndexes(ctx, in, entries)
	}
	if err == nil && len(entries) > 0 {
		err = l.conn.describeReferences(ctx, in, entries)
	}
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		if err := l.finish(ctx, e); err != nil {
			return nil, err
		}
		l.byName[l.server.fold(e.FullName())], list = e, append(list, e)
	}
	return list, nil
}

func (l *loader) finish(ctx context.Context, e *entry) error {
	name := nameOf(&e.SourceTable)
	// The catalog shows only the columns that the user has some privilege on.
	if !l.privileges.access(name).All {
		if denied, err := l.denied(ctx, name); err != nil {
			return err
		} else if denied {
			e.Unfit = problem.New("the user may not read all of it").WithTry("GRANT SELECT ON %s TO %s;", quoteTable(name), l.server.account)
			e.Key, e.references = nil, nil
			return nil
		}
	}
	switch {
	case e.whole():
		e.setFingerprint()
	case l.lastAttempt:
		e.Key, e.references = nil, nil
		e.Unfit = problem.New("the server does not describe it").WithTry("CHECK TABLE %s;", quoteTable(name))
	default:
		return errUnsettled
	}
	return nil
}

func (l *loader) denied(ctx context.Context, name statement.Name) (bool, error) {
	_, err := l.conn.query(ctx, "SELECT * FROM "+quoteTable(name)+" LIMIT 0")
	if l.unreadable[name] = isDenied(err); isDenied(err) || isMissing(err) || isCode(err, gomysql.ER_LOCK_WAIT_TIMEOUT) {
		return isDenied(err), nil
	}
	return false, err
}

// readAncestors reads the parents that are in other schemas, and theirs, and describes all foreign keys.
func (l *loader) readAncestors(ctx context.Context, entries []*entry) error {
	for queue := slices.Clone(entries); len(queue) > 0; queue = queue[1:] {
		e := queue[0]
		for _, reference := range e.references {
			if _, tried := l.unreadable[reference.Parent]; !tried && l.parent(reference) == nil {
				if _, err := l.denied(ctx, reference.Parent); err != nil {
					return err
				}
				parents, err := l.read(ctx, scope(reference.Parent))
				if err != nil {
					return err
				}
				queue = append(queue, parents...)
			}
			key, ok := e.foreignKey(reference, l.parent(reference))
			if !ok && !l.lastAttempt {
				return errUnsettled
			} else if ok {
				e.ForeignKeys = append(e.ForeignKeys, key)
			}
		}
	}
	return nil
}

func (l *loader) parent(reference statement.ForeignKey) *entry {
	return l.byName[l.server.fold(reference.Parent.String())]
}

// checkAncestors leaves out a table that cascades can reach from one whose own foreign keys are out of sight.
func (l *loader) checkAncestors(e *entry) {
	if l.snapshotOnly || len(e.references) == 0 {
		return
	}
	seen := map[*entry]bool{e: true}
	for queue := []*entry{e}; len(queue) > 0 && e.Unfit == nil; queue = queue[1:] {
		for _, reference := range queue[0].references {
			if l.unreadable[reference.Parent] {
				e.Unfit = problem.New("foreign keys cascade into it from %s, which the user may not read", reference.Parent).
					WithTry("GRANT SELECT ON %s TO %s;", quoteTable(reference.Parent), l.server.account)
			}
			if parent := l.parent(reference); parent != nil && !seen[parent] {
				seen[parent], queue = true, append(queue, parent)
			}
		}
	}
}
