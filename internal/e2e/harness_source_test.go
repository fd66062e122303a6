package e2e

import (
	"fmt"
	"net/url"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/e2e/oracle"
	"github.com/lakefeed/lakefeed/internal/testserver"
)

// The kinds of source, as the configuration names them.
const (
	postgres = "postgres"
	mysql    = "mysql"
)

// databaseServer is what tests do to either kind of server.
type databaseServer interface {
	Addr() string
	Bin(program string) string
	NewDatabase(tb testing.TB) string
	Start() error
	Stop() error
	Crash() error
}

// source is one test's database.
type source struct {
	*oracle.Database
	t      *testing.T
	server databaseServer
	kind   string
	// url is the superuser's. schema is where tables lie by default.
	url, database, schema string
}

func newSource(t *testing.T, server databaseServer) *source {
	t.Helper()
	return openSource(t, server, server.NewDatabase(t))
}

func openSource(t *testing.T, server databaseServer, address string) *source {
	t.Helper()
	s := &source{t: t, server: server, url: address, database: must(url.Parse(address))(t).Path[1:]}
	if _, isMySQL := server.(*testserver.MySQL); isMySQL {
		s.kind, s.schema, s.Database = mysql, s.database, must(oracle.OpenMySQL(address))(t)
	} else {
		s.kind, s.schema, s.Database = postgres, "public", must(oracle.OpenPostgres(address))(t)
	}
	// A connection that was kept would be found dead after a restart of the server.
	s.SetMaxIdleConns(0)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func newPostgres(t *testing.T) *source { return newSource(t, sharedPostgres(t)) }
func newMySQL(t *testing.T) *source    { return newSource(t, sharedMySQL(t)) }

// ownPostgres is for tests that stop the server, change its settings or hold up other sessions.
func ownPostgres(t *testing.T, settings map[string]string) *source {
	return ownPostgresOf(t, "", settings)
}

func ownPostgresOf(t *testing.T, version string, settings map[string]string) *source {
	return newSource(t, own(testserver.StartPostgres(testserver.PostgresOptions{Version: version, Settings: settings}))(t))
}

func ownMySQL(t *testing.T, options testserver.MySQLOptions) *source {
	return newSource(t, own(testserver.StartMySQL(options))(t))
}

// forBothKinds runs a test in parallel on an empty PostgreSQL and an empty MySQL database.
func forBothKinds(t *testing.T, test func(*testing.T, *source)) {
	forKinds(t, newPostgres, newMySQL, test)
}

func forKinds(t *testing.T, createPostgres, createMySQL func(*testing.T) *source, test func(*testing.T, *source)) {
	t.Parallel()
	for kind, create := range map[string]func(*testing.T) *source{postgres: createPostgres, mysql: createMySQL} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			test(t, create(t))
		})
	}
}

// pick chooses between a PostgreSQL and a MySQL spelling.
func (s *source) pick(forPostgres, forMySQL string) string {
	if s.kind == mysql {
		return forMySQL
	}
	return forPostgres
}

// table is a table's name in the manifest.
func (s *source) table(name string) string {
	if strings.Contains(name, ".") {
		return name
	}
	return s.schema + "." + name
}

// run passes a script to the database's own client, in a new session.
func (s *source) run(script string) {
	s.t.Helper()
	require.NoError(s.t, s.try(script))
}

func (s *source) runf(format string, args ...any) {
	s.t.Helper()
	s.run(fmt.Sprintf(format, args...))
}

func (s *source) try(script string) error {
	cmd := exec.Command(s.server.Bin("psql"), "-Xq", "-v", "ON_ERROR_STOP=1", "-d", s.url+"&client_encoding=UTF8")
	if s.kind == mysql {
		host, port, _ := strings.Cut(s.server.Addr(), ":")
		cmd = exec.Command(s.server.Bin("mysql"), "--no-defaults", "--default-character-set=utf8mb4", "-uroot", "-h"+host, "-P"+port, s.database)
	}
	cmd.Stdin = strings.NewReader(script)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %.2000s\nin: %.500s", err, out, script)
	}
	return nil
}

// texts returns the one column of a query.
func (s *source) texts(query string, args ...any) (texts []string) {
	s.t.Helper()
	rows := must(s.Query(query, args...))(s.t)
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		var text string
		require.NoError(s.t, rows.Scan(&text))
		texts = append(texts, text)
	}
	require.NoError(s.t, rows.Err())
	return texts
}

func (s *source) text(query string, args ...any) string {
	s.t.Helper()
	texts := s.texts(query, args...)
	require.Len(s.t, texts, 1, query)
	return texts[0]
}

// series is a table expression with a column g that counts from 1 to n.
func (s *source) series(n int) string {
	if s.kind == postgres {
		return fmt.Sprintf("generate_series(1, %d) g", n)
	}
	return fmt.Sprintf(`(WITH RECURSIVE d (d) AS (SELECT 0 UNION ALL SELECT d + 1 FROM d WHERE d < 999)
		SELECT a.d * 1000 + b.d + 1 AS g FROM d a, d b WHERE a.d <= %[1]d DIV 1000 AND a.d * 1000 + b.d < %[1]d) series`, n)
}

// createItems makes a table of n rows of about 90 bytes.
func (s *source) createItems(name string, n int) *source {
	s.t.Helper()
	s.runf("CREATE TABLE %s (id int PRIMARY KEY, n int, label varchar(100));", name)
	s.addItems(name, 0, n)
	return s
}

// addItems inserts the n rows that follow an id.
func (s *source) addItems(name string, after, n int) {
	s.t.Helper()
	label := s.pick("encode(sha256(int4send(g)), 'hex')", "sha2(g, 256)")
	s.runf("INSERT INTO %s SELECT %d + g, 0, %s FROM %s;", name, after, label, s.series(n))
}

func (s *source) createShop() *source {
	s.t.Helper()
	s.run(readText(s.t, "testdata/shop/schema.sql"))
	return s
}

func (s *source) changeShop() {
	s.t.Helper()
	s.run(readText(s.t, "testdata/shop/changes.sql"))
}

const password = "pa55-w0rd"

// createUser makes a login with no privileges, and returns its name and URL. Logins belong to the whole server.
func (s *source) createUser(prefix string) (name, address string) {
	s.t.Helper()
	name = prefix + "_" + s.database
	s.runf(s.pick("CREATE ROLE %s LOGIN PASSWORD '%s';", "CREATE USER %s@localhost IDENTIFIED BY '%s';"), name, password)
	u := must(url.Parse(s.url))(s.t)
	u.User = url.UserPassword(name, password)
	return name + s.pick("", "@localhost"), u.String()
}

// proxy returns a proxy to the server, and the URL that goes through it.
func (s *source) proxy() (*testserver.Proxy, string) {
	proxy := own(testserver.StartProxy(s.server.Addr()))(s.t)
	return proxy, strings.Replace(s.url, s.server.Addr(), proxy.Addr(), 1)
}

// replicationObjects lists a PostgreSQL database's slots and publications.
func (s *source) replicationObjects() []string {
	s.t.Helper()
	return s.texts(`SELECT 'slot ' || slot_name FROM pg_replication_slots WHERE database = current_database()
		UNION ALL SELECT 'publication ' || pubname FROM pg_publication ORDER BY 1`)
}

func (s *source) publishedTables() []string {
	s.t.Helper()
	return s.texts("SELECT schemaname || '.' || tablename FROM pg_publication_tables ORDER BY 1")
}

// slotReached tests whether the lake's slot has confirmed the log as far as it goes now.
func (s *source) slotReached() func() error {
	end := s.text("SELECT pg_current_wal_lsn()")
	return func() error {
		reached := s.text("SELECT confirmed_flush_lsn >= $1 FROM pg_replication_slots WHERE database = current_database()", end)
		return expect(must(strconv.ParseBool(reached))(s.t), "the slot is behind %s", end)
	}
}
