package testserver

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
)

func TestPostgresKeepsItsDataAndChecksPasswords(t *testing.T) {
	t.Parallel()
	p, err := StartPostgres(PostgresOptions{})
	require.NoError(t, err)
	t.Cleanup(p.Close)
	require.NoError(t, p.Exec("postgres", "CREATE TABLE t (); CREATE ROLE app LOGIN PASSWORD 'right'"))
	require.NoError(t, p.Crash())
	require.NoError(t, p.Start())

	_, err = pgconn.Connect(t.Context(), strings.Replace(p.NewDatabase(t), "postgres@", "app:wrong@", 1))
	require.ErrorContains(t, err, "password authentication failed")

	standby, err := p.Standby(nil)
	require.NoError(t, err)
	t.Cleanup(standby.Close)
	require.ErrorContains(t, standby.Exec("postgres", "DROP TABLE t"), "read-only")
	require.NoError(t, p.Stop())
	require.NoError(t, standby.Promote())
	require.NoError(t, standby.Exec("postgres", "DROP TABLE t"))
}

func TestMySQLKeepsItsData(t *testing.T) {
	t.Parallel()
	m, err := StartMySQL(MySQLOptions{})
	require.NoError(t, err)
	t.Cleanup(m.Close)
	require.NoError(t, m.Exec("", "CREATE DATABASE shop", "SHOW BINARY LOGS"))
	require.NoError(t, m.Stop())
	require.NoError(t, m.Start())
	require.NoError(t, m.Exec("shop", "SELECT 1"))
}
