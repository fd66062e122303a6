package postgres

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/internal/testserver"
	"github.com/lakefeed/lakefeed/manifest"
)

// patience bounds a whole test.
const patience = 5 * time.Minute

var (
	server *testserver.Postgres
	serial atomic.Int64
)

func TestMain(m *testing.M) {
	// Fuzzing starts this binary many times, and needs no server.
	if slices.ContainsFunc(os.Args, func(arg string) bool { return strings.HasPrefix(arg, "-test.fuzz=") }) {
		os.Exit(m.Run())
	}
	var err error
	if server, err = testserver.StartPostgres(testserver.PostgresOptions{}); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	server.Close()
	os.Exit(code)
}

func ownServer(t *testing.T, settings map[string]string) *testserver.Postgres {
	p, err := testserver.StartPostgres(testserver.PostgresOptions{Settings: settings})
	require.NoError(t, err)
	t.Cleanup(p.Close)
	return p
}

// fixture is a database and a source for it, used the way the exporter does.
type fixture struct {
	*testing.T
	*Source
	ctx   context.Context
	url   string
	admin *pgx.Conn

	identity string
	position source.Position
	landmark source.Landmark
	followed []source.Followed
}

func newFixture(t *testing.T, sql string) *fixture { return fixtureAt(t, server.NewDatabase(t), sql) }

func fixtureAt(t *testing.T, url, sql string) *fixture {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	f := &fixture{T: t, ctx: ctx, url: url}
	f.admin = f.session()
	f.exec(sql)
	f.open(source.Options{URL: url, LakeID: fmt.Sprintf("lake%04d", serial.Add(1))})
	return f
}

func (f *fixture) open(o source.Options) {
	s, err := New(o)
	require.NoError(f, err)
	f.Cleanup(s.Close)
	f.Source = s
}

// reopen starts a new source with changed options.
func (f *fixture) reopen(change func(*source.Options)) {
	o := f.options
	change(&o)
	f.open(o)
}

// asNewUser reopens the source as a new role, whose name it returns.
func (f *fixture) asNewUser(attributes string) string {
	name := fmt.Sprintf("user%d", serial.Add(1))
	f.exec("CREATE ROLE " + name + " LOGIN PASSWORD 'secret' " + attributes)
	u, err := url.Parse(f.url)
	require.NoError(f, err)
	u.User = url.UserPassword(name, "secret")
	f.reopen(func(o *source.Options) { o.URL = u.String() })
	return name
}

func (f *fixture) session() *pgx.Conn {
	conn, err := pgx.Connect(f.ctx, f.url)
	require.NoError(f, err)
	f.Cleanup(func() { hangUp(conn.PgConn()) })
	return conn
}

// exec runs each argument as one transaction.
func (f *fixture) exec(transactions ...string) {
	f.Helper()
	for _, sql := range transactions {
		require.NoError(f, f.admin.PgConn().Exec(f.ctx, sql).Close(), sql)
	}
}

func (f *fixture) value(sql string) (text string) {
	f.Helper()
	require.NoError(f, f.admin.QueryRow(f.ctx, "SELECT coalesce(("+sql+")::text, '')").Scan(&text))
	return text
}

func (f *fixture) waitFor(condition string) {
	f.Helper()
	for f.value(condition) != "true" {
		time.Sleep(10 * time.Millisecond)
	}
}

func (f *fixture) tables() []*source.Table {
	f.Helper()
	tables, err := f.Discover(f.ctx)
	require.NoError(f, err)
	return tables
}

func (f *fixture) table(name string) *source.Table {
	f.Helper()
	tables := f.tables()
	i := slices.IndexFunc(tables, func(t *source.Table) bool { return t.Name == name })
	require.GreaterOrEqual(f, i, 0, "no table %s", name)
	return tables[i]
}

// stored is a description as it comes back from the manifest.
func (f *fixture) stored(name string) *manifest.SourceTable {
	data, err := json.Marshal(f.table(name).SourceTable)
	require.NoError(f, err)
	table := new(manifest.SourceTable)
	require.NoError(f, json.Unmarshal(data, table))
	return table
}

func (f *fixture) fit() []*source.Table {
	return slices.DeleteFunc(f.tables(), func(t *source.Table) bool { return t.Unfit != nil })
}

func (f *fixture) publish() {
	f.Helper()
	postponed, err := f.Publish(f.ctx, f.fit())
	require.NoError(f, err)
	require.Empty(f, postponed)
}

// attach publishes and follows every table that is fit.
func (f *fixture) attach() source.Snapshot {
	f.Helper()
	described, err := f.Describe(f.ctx)
	require.NoError(f, err)
	f.publish()
	f.followed = nil
	for _, t := range f.fit() {
		f.followed = append(f.followed, source.Followed{Table: f.stored(t.Name)})
	}
	snapshot, err := f.Attach(f.ctx)
	require.NoError(f, err)
	f.Cleanup(snapshot.Close)
	f.identity, f.position = described.Identity, snapshot.Position()
	f.landmark, err = f.Landmark(f.ctx, f.position)
	require.NoError(f, err)
	return snapshot
}

func (f *fixture) snapshot() source.Snapshot {
	f.Helper()
	snapshot, err := f.Snapshot(f.ctx, nil)
	require.NoError(f, err)
	f.Cleanup(snapshot.Close)
	return snapshot
}

func (f *fixture) tryRead(snapshot source.Snapshot, table *manifest.SourceTable) (read []rows.Row, err error) {
	ranges, err := snapshot.Ranges(f.ctx, table)
	for _, piece := range ranges {
		if err == nil {
			err = snapshot.Read(f.ctx, table, piece, func(row rows.Row) error {
				read = append(read, slices.Clone(row))
				return nil
			})
		}
	}
	return read, err
}

// read gives a table's rows as sorted text.
func (f *fixture) read(snapshot source.Snapshot, table *manifest.SourceTable) (texts []string) {
	f.Helper()
	read, err := f.tryRead(snapshot, table)
	require.NoError(f, err)
	for _, row := range read {
		texts = append(texts, show(table, row))
	}
	slices.Sort(texts)
	return texts
}

// show writes an unchanged cell as ~ and a long one as its length.
func show(table *manifest.SourceTable, row rows.Row) string {
	var cells []string
	for i, cell := range row.Cells(nil) {
		switch {
		case cell.State == rows.Unchanged:
			cells = append(cells, "~")
		case len(cell.Value) > 1000:
			cells = append(cells, fmt.Sprintf("<%d>", len(cell.Value)))
		default:
			cells = append(cells, string(rows.AppendText(nil, table.Columns[i].Type, cell)))
		}
	}
	return strings.Join(cells, ",")
}

// recorder is a handler that notes what it is told.
type recorder struct {
	source.Handler
	tables       []source.Followed
	events       []string
	inserted     map[string][]rows.Row
	causes       []error
	transactions []source.Transaction
	landmark     source.Landmark
	at           func(source.Position)
}

func (r *recorder) Begin(t source.Transaction) error {
	r.transactions = append(r.transactions, t)
	return nil
}

func (r *recorder) Change(table int, c rows.Change) error {
	t := r.tables[table].Table
	r.events = append(r.events, fmt.Sprintf("%s %s (%s) (%s)", c.Op, t.Name, show(t, c.Old), show(t, c.New)))
	if c.Op == rows.Insert {
		r.inserted[t.Name] = append(r.inserted[t.Name], slices.Clone(c.New))
	}
	return nil
}

func (r *recorder) Invalidate(table int, cause error) error {
	r.events, r.causes = append(r.events, "invalidate "+r.tables[table].Table.Name), append(r.causes, cause)
	return nil
}

func (r *recorder) Landmark(l source.Landmark) { r.landmark = l }

func (r *recorder) Commit(end source.Position) error { return r.Progress(end, false) }

func (r *recorder) Progress(at source.Position, _ bool) error {
	r.at(at)
	return nil
}

func (f *fixture) stream(acknowledged func() source.Position) source.Stream {
	return source.Stream{Identity: f.identity, From: f.position, Landmark: f.landmark, Tables: f.followed, Acknowledged: acknowledged}
}

// tryDrain follows up to now, and acknowledges that.
func (f *fixture) tryDrain() (*recorder, error) {
	target, err := f.Now(f.ctx)
	require.NoError(f, err)
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	var acknowledged atomic.Value
	acknowledged.Store(f.position)
	r := &recorder{tables: f.followed, inserted: map[string][]rows.Row{}, at: func(at source.Position) {
		if f.Reached(at, target) {
			acknowledged.Store(at)
			cancel()
		}
	}}
	err = f.Follow(ctx, f.stream(func() source.Position { return acknowledged.Load().(source.Position) }), r)
	f.position, f.landmark = acknowledged.Load().(source.Position), cmp.Or(r.landmark, f.landmark)
	if errors.Is(err, context.Canceled) {
		return r, nil
	}
	return r, err
}

func (f *fixture) drain() *recorder {
	f.Helper()
	r, err := f.tryDrain()
	require.NoError(f, err)
	return r
}
