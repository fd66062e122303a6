package postgres

import (
	"cmp"
	"context"
	"maps"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lakefeed/lakefeed/internal/problem"
)

const (
	oldestVersion  = 14
	poolSize       = 4
	cleanupTimeout = 10 * time.Second
)

// sessionSettings override whatever the server, the database, the role or the URL sets.
var sessionSettings = map[string]string{
	// How values are printed.
	"client_encoding": "UTF8", "datestyle": "ISO, MDY", "intervalstyle": "postgres", "timezone": "UTC",
	"extra_float_digits": "3", "bytea_output": "hex", "lc_monetary": "C", "search_path": "pg_catalog",
	"quote_all_identifiers": "off", "standard_conforming_strings": "on",
	// The wait for a lock outlasts the second after which autovacuum gives way.
	"lock_timeout": "2s", "statement_timeout": "0", "idle_in_transaction_session_timeout": "0", "idle_session_timeout": "0",
	// A policy that would hide rows becomes an error.
	"row_security":                  "off",
	"default_transaction_isolation": "read committed", "default_transaction_read_only": "off",
	"synchronous_commit": "local", "client_min_messages": "error",
	"jit": "off", "max_parallel_workers_per_gather": "0", "synchronize_seqscans": "off",
}

var replicationSettings = map[string]string{
	"replication": "database",
	// Creating a slot waits for open transactions as if for locks, but nobody queues behind that wait.
	"lock_timeout": "0",
	// This frees the slot soon after a writer has vanished.
	"wal_sender_timeout": "20s",
}

func (s *Source) configure() error {
	config, err := pgxpool.ParseConfig(s.options.URL)
	// The parser's message may quote the password, and so may a host or database that a stray @ has cut out of it.
	if err != nil || s.options.URL == "" || strings.Contains(config.ConnConfig.Host+config.ConnConfig.Database, "@") {
		return problem.Usage("the PostgreSQL URL is not valid, or names a certificate file that cannot be read").
			WithTry("postgresql://USER:PASSWORD@HOST:5432/DATABASE?sslmode=require, with @ : / ? # %% in the password percent-encoded")
	}
	s.config = config.ConnConfig
	s.config.ConnectTimeout = cmp.Or(s.options.ConnectTimeout, s.config.ConnectTimeout, defaultConnectTimeout)
	s.config.AfterConnect = s.prepareSession
	params := s.config.RuntimeParams
	maps.DeleteFunc(params, func(name, _ string) bool {
		return sessionSettings[strings.ToLower(name)] != "" || name == "replication"
	})
	maps.Copy(params, sessionSettings)
	params["application_name"] = cmp.Or(params["application_name"], "lakefeed")

	config.MaxConns, config.MinConns, config.MaxConnIdleTime = poolSize, 0, time.Minute
	config.BeforeConnect = s.setPassword
	s.pool, err = pgxpool.NewWithConfig(context.Background(), config)
	return err
}

func (s *Source) address() string {
	return net.JoinHostPort(s.config.Host, strconv.Itoa(int(s.config.Port)))
}

func (s *Source) setPassword(ctx context.Context, config *pgx.ConnConfig) (err error) {
	if s.options.Password != nil {
		config.Password, err = s.options.Password(ctx, s.address(), config.User)
	}
	return err
}

// prepareSession makes the settings that depend on the server.
func (s *Source) prepareSession(ctx context.Context, conn *pgconn.PgConn) error {
	s.everConnected.Store(true)
	version := versionOf(conn).major
	if version < oldestVersion {
		return problem.New("the source runs PostgreSQL %d, and lakefeed needs %d or later", version, oldestVersion).
			WithTry("upgrade the server")
	}
	var sql string
	if version >= 17 {
		sql += "SET transaction_timeout = 0;"
	}
	if holdsRawBytes(conn) {
		// The server would end the whole stream at the first byte that is not UTF-8; a codec fails only its table.
		sql += "SET client_encoding = 'SQL_ASCII';"
	}
	if sql == "" {
		return nil
	}
	return conn.Exec(ctx, sql).Close()
}

// holdsRawBytes reports whether the database stores text without knowing its encoding.
func holdsRawBytes(conn *pgconn.PgConn) bool {
	return conn.ParameterStatus("server_encoding") == "SQL_ASCII"
}

// connect opens a connection outside the pool, over a pacedConn.
func (s *Source) connect(ctx context.Context, settings map[string]string) (*pgx.Conn, error) {
	config := s.config.Copy()
	maps.Copy(config.RuntimeParams, settings)
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := s.config.DialFunc(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &pacedConn{Conn: conn, pace: usualPace}, nil
	}
	if err := s.setPassword(ctx, config); err != nil {
		return nil, err
	}
	conn, err := pgx.ConnectConfig(ctx, config)
	return conn, s.explain("connect", err)
}

func (s *Source) connectReplication(ctx context.Context) (*pgconn.PgConn, error) {
	conn, err := s.connect(ctx, replicationSettings)
	if hasCode(err, codeNoPrivilege) && s.pool.Ping(ctx) == nil {
		return nil, s.mayNotReplicate()
	}
	if err != nil {
		return nil, err
	}
	return conn.PgConn(), nil
}

// cleanupContext is for work that has to happen even after the caller has given up.
func cleanupContext() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), cleanupTimeout)
}

func hangUp(conn *pgconn.PgConn) {
	ctx, cancel := cleanupContext()
	defer cancel()
	_ = conn.Close(ctx) // The server cleans up however the connection ends.
}
