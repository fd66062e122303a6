// Package mysql is the source for MySQL and MariaDB.
//
// The server keeps nothing for a lake: there is no slot, and a table has no id. The catalog is read for a table's
// description once, and from then on the statements in the binlog say what becomes of the table. Whatever cannot be
// followed exactly invalidates the tables that it may touch.
package mysql

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/lakefeed/lakefeed/internal/mysql/column"
	"github.com/lakefeed/lakefeed/internal/mysql/position"
	"github.com/lakefeed/lakefeed/internal/mysql/statement"
	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

// maxIdle connections are kept for small queries, or one for each reader if that is more.
const maxIdle = 2

// Source implements source.Source.
type Source struct {
	options  source.Options
	endpoint endpoint
	catalogs catalogCache
	charsets charsetCache
	trail    trail
	// rangeBytes is the size that ranges aim at.
	rangeBytes int64

	mu     sync.Mutex
	idle   []*conn
	closed bool
	// byFile keeps a lake that began with file positions on them after the server has turned GTIDs on.
	byFile bool
	// published is what Attach's snapshot covers; nil means every table.
	published []statement.Name
}

var _ source.Source = (*Source)(nil)

// New checks the options and does not connect.
func New(o source.Options) (*Source, error) {
	e, err := parseURL(o.URL, o.Password != nil)
	if err != nil {
		return nil, err
	}
	if len(o.Schemas) == 0 {
		if e.database == "" {
			return nil, problem.Usage("the MySQL URL names no database").WithTry("end it with /DATABASE, or set source.mysql.databases")
		}
		o.Schemas = []string{e.database}
	}
	o.MaxConns = max(o.MaxConns, 1)
	return &Source{options: o, endpoint: e, rangeBytes: cmp.Or(o.RangeBytes, source.DefaultRangeBytes)}, nil
}

// Close closes the idle connections. Snapshots and streams have their own.
func (s *Source) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.idle {
		c.close()
	}
	s.idle, s.closed = nil, true
}

// ask runs queries that can be repeated, which they are if an idle connection turns out to be dead.
func ask[T any](ctx context.Context, s *Source, queries func(*conn) (T, error)) (result T, err error) {
	for {
		c := s.takeIdle()
		fresh := c == nil
		if fresh {
			if c, err = s.connect(ctx); err != nil {
				return result, err
			}
		}
		result, err = queries(c)
		lost := c.lost
		s.release(c)
		if err == nil || fresh || !lost || ctx.Err() != nil {
			return result, err
		}
	}
}

func (s *Source) query(ctx context.Context, sql string) ([]record, error) {
	return ask(ctx, s, func(c *conn) ([]record, error) { return c.query(ctx, sql) })
}

func (s *Source) takeIdle() (c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(s.idle) - 1; last >= 0 {
		c, s.idle = s.idle[last], s.idle[:last]
	}
	return c
}

func (s *Source) release(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.lost || s.closed || len(s.idle) >= max(maxIdle, s.options.MaxConns) {
		c.close()
		return
	}
	s.idle = append(s.idle, c)
}

// Reached implements source.Log.
func (*Source) Reached(at, target source.Position) bool { return position.Reached(at, target) }

// Includes implements source.Log.
func (*Source) Includes(at, transaction source.Position) bool {
	return position.Reached(at, transaction)
}

// Describe implements source.Source.
func (s *Source) Describe(ctx context.Context) (source.Server, error) {
	server, err := s.server(ctx)
	if err != nil {
		return source.Server{}, err
	}
	return source.Server{
		Kind: "mysql", Version: server.version, Identity: server.identity,
		DefaultSchema: server.fold(cmp.Or(s.endpoint.database, s.options.Schemas[0])),
	}, nil
}

// CheckType implements source.Source.
func (*Source) CheckType(c manifest.SourceColumn, want manifest.Type) error {
	spec, err := column.Parse(c.SourceType)
	if err == nil && !spec.Allows(want) {
		return fmt.Errorf("a column of type %s cannot become %s: any can become string, and DECIMAL another decimal(p,s)", spec.Base, want)
	}
	return err
}

// Publish changes nothing, as the binlog has every table. It only spares the others from Attach's lock.
func (s *Source) Publish(_ context.Context, tables []*source.Table) (map[string]error, error) {
	names := make([]statement.Name, len(tables))
	for i, table := range tables {
		names[i] = nameOf(&table.SourceTable)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.published = names
	return nil, nil
}

// Detach has nothing to remove.
func (*Source) Detach(context.Context) ([]string, error) { return nil, nil }

func nameOf(table *manifest.SourceTable) statement.Name {
	return statement.Name{Schema: table.Schema, Table: table.Name}
}

// columnIndex finds a column by its name, in which case does not matter, or returns -1.
func columnIndex(table *manifest.SourceTable, name string) int {
	return slices.IndexFunc(table.Columns, func(c manifest.SourceColumn) bool { return strings.EqualFold(c.Name, name) })
}
