// Package postgres reads PostgreSQL 14 to 18: snapshots by binary COPY, and changes from pgoutput.
//
// Three rules shape it:
//
//   - The catalog is ahead of the stream. Rows are decoded by the stream's own Relation messages, and the catalog only
//     serves to notice changes that send no rows (drift.go).
//   - A value reaches its canonical form through a codec, from the server's binary or text form. Every session pins
//     the settings that the text depends on, so both ways give the same bytes.
//   - The application comes first: locks are short, and a read gives way to whoever queues behind it.
package postgres

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
)

const (
	defaultSchema         = "public"
	defaultMaxConns       = 4
	defaultConnectTimeout = 10 * time.Second
	maxNameBytes          = 63
)

var slotName = regexp.MustCompile(`^[a-z0-9_]{1,63}$`)

// Source is one PostgreSQL database.
type Source struct {
	options source.Options
	config  *pgx.ConnConfig
	// pool serves short queries. Snapshots and the stream have connections of their own.
	pool  *pgxpool.Pool
	watch watch
	// reloadSlots begins the names of this Source's temporary slots.
	reloadSlots string

	discovering sync.Mutex
	catalog     atomic.Pointer[catalog]

	everConnected      atomic.Bool
	createdSlot        atomic.Bool
	createdPublication atomic.Bool
	// provedStart is when the server was started that has the lake's landmark. A stream that fails clears it.
	provedStart atomic.Int64
	// textOnly is set once the server has failed to send a published value in binary.
	textOnly atomic.Bool
	// resting has the oids of the tables that are within their writersRest.
	resting sync.Map
}

var _ source.Source = (*Source)(nil)

// New checks the options, and does not connect.
func New(o source.Options) (*Source, error) {
	o.Slot = cmp.Or(o.Slot, defaultName(o.LakeID))
	o.Publication = cmp.Or(o.Publication, defaultName(o.LakeID))
	o.MaxConns = cmp.Or(max(o.MaxConns, 0), defaultMaxConns)
	if len(o.Schemas) == 0 {
		o.Schemas = []string{defaultSchema}
	}
	if !slotName.MatchString(o.Slot) {
		return nil, problem.Usage("%q cannot name a replication slot", o.Slot).
			WithTry("up to %d lower-case letters, digits and underscores in replication.slot", maxNameBytes)
	}
	if len(o.Publication) > maxNameBytes {
		return nil, problem.Usage("the publication name %q is too long", o.Publication).
			WithTry("up to %d bytes in replication.publication", maxNameBytes)
	}
	s := &Source{options: o, reloadSlots: reloadSlotsOf(o.LakeID) + randomSuffix()}
	if err := s.configure(); err != nil {
		return nil, err
	}
	return s, nil
}

func defaultName(lakeID string) string { return "lakefeed_" + lakeID }

// Close ends the connections that no snapshot or stream holds.
func (s *Source) Close() { s.pool.Close() }

// Describe implements source.Source. The identity is empty for a user who may not replicate, since such a user can
// still discover tables and take snapshots.
func (s *Source) Describe(ctx context.Context) (source.Server, error) {
	server := source.Server{Kind: "postgres", DefaultSchema: defaultSchema}
	var hasSenders bool
	err := s.pool.QueryRow(ctx, `SELECT current_setting('server_version'), current_setting('max_wal_senders') <> '0'`).
		Scan(&server.Version, &hasSenders)
	if err != nil {
		return server, s.explain("identify the server", err)
	}
	server.Version, _, _ = strings.Cut(server.Version, " ")
	if s.options.SnapshotOnly {
		return server, nil
	}
	server.Slot, server.Publication = s.options.Slot, s.options.Publication
	if !hasSenders {
		return server, nil
	}
	conn, err := s.connectReplication(ctx)
	if problem.Is(err) {
		return server, nil
	}
	if err != nil {
		return server, err
	}
	defer hangUp(conn)
	now, _, err := s.identify(ctx, conn)
	server.Identity = now.String()
	if err == nil {
		server.Started, _, err = s.serverStart(ctx)
	}
	return server, err
}

func quoteName(parts ...string) string { return pgx.Identifier(parts).Sanitize() }

// quoteText needs standard_conforming_strings, which every session pins.
func quoteText(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// querier is a pool, a connection or a transaction.
type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// collect scans each row into the exported fields of a T, in order.
func collect[T any](ctx context.Context, q querier, sql string, args ...any) ([]*T, error) {
	result, err := q.Query(ctx, sql, args...)
	if err != nil {
		return nil, fmt.Errorf("query the catalog: %w", err)
	}
	return pgx.CollectRows(result, pgx.RowToAddrOfStructByPos[T])
}
