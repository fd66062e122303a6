package mysql

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/internal/testserver"
	"github.com/lakefeed/lakefeed/manifest"
)

var (
	sharedServer *testserver.MySQL
	startShared  = sync.OnceValue(func() (err error) {
		sharedServer, err = testserver.StartMySQL(testserver.MySQLOptions{Args: []string{"--max-allowed-packet=1G", "--innodb-buffer-pool-size=512M"}})
		return err
	})
)

func TestMain(m *testing.M) {
	code := m.Run()
	if sharedServer != nil {
		sharedServer.Close()
	}
	os.Exit(code)
}

// database is a database with a session that writes to it and a source that reads it.
type database struct {
	t       *testing.T
	server  *testserver.MySQL
	name    string
	session *client.Conn
	source  *Source
	mariaDB bool
}

func newDatabase(t *testing.T, statements ...string) *database {
	require.NoError(t, startShared())
	return newDatabaseOn(t, sharedServer, statements...)
}

func newDatabaseOn(t *testing.T, server *testserver.MySQL, statements ...string) *database {
	url := server.NewDatabase(t)
	d := &database{t: t, server: server, name: url[strings.LastIndexByte(url, '/')+1:], mariaDB: server.Flavor == "mariadb"}
	d.session, d.source = d.connect(), d.open(source.Options{URL: url})
	d.exec("ALTER DATABASE CHARACTER SET utf8mb4")
	d.exec(statements...)
	return d
}

func (d *database) connect() *client.Conn {
	c, err := client.Connect(d.server.Addr(), "root", "", d.name)
	require.NoError(d.t, err)
	d.t.Cleanup(func() { _ = c.Close() })
	_, err = c.Execute("SET NAMES utf8mb4")
	require.NoError(d.t, err)
	return c
}

func (d *database) open(o source.Options) *Source {
	o.MaxConns = 3
	s, err := New(o)
	require.NoError(d.t, err)
	d.t.Cleanup(s.Close)
	return s
}

// user creates an account with these grants, in which DB stands for the database, and returns its URL.
func (d *database) user(name string, grants ...string) string {
	name += d.name
	d.exec("CREATE USER " + name + " IDENTIFIED BY 'secret'")
	for _, grant := range grants {
		d.exec("GRANT " + strings.ReplaceAll(grant, "DB", d.name) + " TO " + name)
	}
	return fmt.Sprintf("mysql://%s:secret@%s/%s", name, d.server.Addr(), d.name)
}

func (d *database) exec(statements ...string) {
	d.t.Helper()
	for _, sql := range statements {
		_, err := d.session.Execute(sql)
		require.NoError(d.t, err, "%.200s", sql)
	}
}

func (d *database) discover() map[string]*source.Table {
	d.t.Helper()
	tables, err := d.source.Discover(d.t.Context())
	require.NoError(d.t, err)
	byName := map[string]*source.Table{}
	for _, table := range tables {
		byName[table.Name] = table
	}
	return byName
}

func readAll(ctx context.Context, snapshot source.Snapshot, table *manifest.SourceTable) (all []rows.Row, err error) {
	ranges, err := snapshot.Ranges(ctx, table)
	for i := 0; i < len(ranges) && err == nil; i++ {
		err = snapshot.Read(ctx, table, ranges[i], func(row rows.Row) error {
			all = append(all, slices.Clone(row))
			return nil
		})
	}
	return all, err
}

// read returns a table's rows as they are now.
func (d *database) read(table *manifest.SourceTable) []rows.Row {
	d.t.Helper()
	snapshot, err := d.source.Snapshot(d.t.Context(), []*manifest.SourceTable{table})
	require.NoError(d.t, err)
	defer snapshot.Close()
	all, err := readAll(d.t.Context(), snapshot, table)
	require.NoError(d.t, err)
	return all
}

// printed gives rows as sorted lines.
func printed(table *manifest.SourceTable, all []rows.Row) []string {
	lines := []string{}
	for _, row := range all {
		var cells []string
		for i, cell := range row.Cells(nil) {
			cells = append(cells, string(rows.AppendText(nil, table.Columns[i].Type, cell)))
		}
		lines = append(lines, strings.Join(cells, "|"))
	}
	slices.Sort(lines)
	return lines
}

// lake is a plain model of what the exporter and staging do with a stream.
type lake struct {
	*database
	tables   []*modelTable
	at, goal source.Position
	identity string
	landmark source.Landmark
	renames  []source.Rename
	open     bool
	reshaped bool
	onCommit func()
}

type modelTable struct {
	shape   *manifest.SourceTable
	rows    []rows.Row
	invalid error
}

// attach loads the named tables, or all.
func (d *database) attach(adjust func(*manifest.SourceTable), names ...string) *lake {
	d.t.Helper()
	tables, err := d.source.Discover(d.t.Context())
	require.NoError(d.t, err)
	server, err := d.source.Describe(d.t.Context())
	require.NoError(d.t, err)
	snapshot, err := d.source.Attach(d.t.Context())
	require.NoError(d.t, err)
	defer snapshot.Close()
	l := &lake{database: d, at: snapshot.Position(), identity: server.Identity}
	if !d.source.options.SnapshotOnly {
		l.landmark, err = d.source.Landmark(d.t.Context(), l.at)
		require.NoError(d.t, err)
	}
	for _, table := range tables {
		if len(names) > 0 && !slices.Contains(names, table.Name) {
			continue
		}
		require.Nil(d.t, table.Unfit)
		shape := table.SourceTable
		if shape.Columns = slices.Clone(shape.Columns); adjust != nil {
			adjust(&shape)
		}
		all, err := readAll(d.t.Context(), snapshot, &shape)
		require.NoError(d.t, err)
		l.tables = append(l.tables, &modelTable{shape: &shape, rows: all})
	}
	return l
}

var errStop = errors.New("stop")

func (l *lake) follow() error {
	ctx, cancel := context.WithTimeout(l.t.Context(), time.Minute)
	defer cancel()
	stream := source.Stream{Identity: l.identity, From: l.at, Landmark: l.landmark}
	for _, table := range l.tables {
		stream.Tables = append(stream.Tables, source.Followed{Table: table.shape})
	}
	l.reshaped = false
	return l.source.Follow(ctx, stream, l)
}

func (l *lake) catchUp() {
	l.t.Helper()
	var err error
	l.goal, err = l.source.Now(l.t.Context())
	require.NoError(l.t, err)
	for done := false; !done; done = l.source.Reached(l.at, l.goal) {
		require.ErrorIs(l.t, l.follow(), errStop)
	}
}

// check catches up, and requires that just the named tables need a reload and that the others equal the source.
func (l *lake) check(reloaded ...string) {
	l.t.Helper()
	l.catchUp()
	now := l.discover()
	for _, table := range l.tables {
		if slices.Contains(reloaded, table.shape.Name) {
			require.Error(l.t, table.invalid, "%s needs a reload", table.shape.Name)
			continue
		}
		require.NoError(l.t, table.invalid, table.shape.Name)
		found := now[table.shape.Name]
		require.True(l.t, sameTable(table.shape, &found.SourceTable), "%+v\n%+v", *table.shape, found.SourceTable)
		for i, c := range found.Columns {
			require.Equal(l.t, c.Nullable, table.shape.Columns[i].Nullable, c.Name)
		}
		fresh := l.read(table.shape)
		require.Equal(l.t, printed(table.shape, fresh), printed(table.shape, table.rows), table.shape.Name)
		require.True(l.t, slices.EqualFunc(sortedRows(fresh), sortedRows(table.rows), slices.Equal), "the bytes differ")
	}
}

func sortedRows(all []rows.Row) []rows.Row {
	return slices.SortedFunc(slices.Values(all), slices.Compare)
}

func (l *lake) Begin(transaction source.Transaction) error {
	if l.open || l.source.Includes(l.at, transaction.Position) || time.Since(transaction.Time) > time.Hour {
		return fmt.Errorf("wrong begin of %+v at %s", transaction, l.at)
	}
	l.open = true
	return nil
}

func (l *lake) Landmark(landmark source.Landmark) { l.landmark = landmark }

func (l *lake) Commit(end source.Position) error {
	if !l.open {
		return errors.New("commit outside a transaction")
	}
	if l.open = false; l.onCommit != nil {
		l.onCommit()
	}
	return l.Progress(end, false)
}

func (l *lake) Progress(at source.Position, _ bool) error {
	if l.open || !l.source.Reached(at, l.at) {
		return fmt.Errorf("wrong progress from %s to %s", l.at, at)
	}
	if l.at = at; l.reshaped || l.source.Reached(at, l.goal) {
		return errStop
	}
	return nil
}

func (l *lake) Invalidate(table int, cause error) error {
	if l.tables[table].invalid == nil {
		l.tables[table].invalid = cause
	}
	return nil
}

func (l *lake) Rename(rename source.Rename) error {
	l.renames = append(l.renames, rename)
	return nil
}

func (l *lake) Reshape(index int, shape *manifest.SourceTable) error {
	table := l.tables[index]
	for i, row := range table.rows {
		old := row.Cells(nil)
		table.rows[i] = nil
		for _, c := range shape.Columns {
			cell := rows.Cell{State: rows.Present, Value: c.Backfill}
			if from := slices.IndexFunc(table.shape.Columns, func(o manifest.SourceColumn) bool { return o.ID == c.ID }); from >= 0 {
				cell = old[from]
			} else if c.Backfill == nil {
				cell = rows.Cell{}
			}
			table.rows[i] = rows.AppendCell(table.rows[i], cell)
		}
	}
	table.shape, l.reshaped = shape, true
	return nil
}

func (l *lake) Change(index int, change rows.Change) error {
	table := l.tables[index]
	switch {
	case table.invalid != nil:
	case change.Op == rows.Insert && change.New.Complete():
		table.rows = append(table.rows, slices.Clone(change.New))
	case change.Op == rows.Truncate:
		table.rows = nil
	case change.Op == rows.DeleteWhere, change.Op == rows.UpdateWhere:
		l.act(table, change.Old.Cells(nil), change.New)
	default:
		i := table.find(change)
		if i < 0 {
			return fmt.Errorf("%s has no row for an %s", table.shape.Name, change.Op)
		}
		if change.Op == rows.Delete {
			table.rows = slices.Delete(table.rows, i, i+1)
		} else {
			table.rows[i] = rows.AppendFilled(nil, change.New, table.rows[i])
		}
	}
	return nil
}

func (m *modelTable) find(change rows.Change) int {
	if len(m.shape.Key) == 0 {
		return slices.IndexFunc(m.rows, func(row rows.Row) bool { return slices.Equal(row, change.Old) })
	}
	wanted := change.New.Cells(nil)
	if len(change.Old) > 0 {
		wanted = change.Old.Cells(nil)
	}
	var cells []rows.Cell
	return slices.IndexFunc(m.rows, func(row rows.Row) bool {
		cells = row.Cells(cells)
		return !slices.ContainsFunc(m.shape.Key, func(i int) bool { return !sameCell(cells[i], wanted[i]) })
	})
}

func sameCell(a, b rows.Cell) bool { return a.State == b.State && slices.Equal(a.Value, b.Value) }

// act deletes the matching rows, or sets cells in them, and carries that on to followed children.
func (l *lake) act(table *modelTable, match []rows.Cell, set rows.Row) {
	var kept, hit []rows.Row
	for _, row := range table.rows {
		matches := slices.EqualFunc(match, row.Cells(nil), func(a, b rows.Cell) bool { return a.State == rows.Unchanged || sameCell(a, b) })
		if !matches {
			kept = append(kept, row)
		} else if hit = append(hit, row); len(set) > 0 {
			kept = append(kept, rows.AppendFilled(nil, set, row))
		}
	}
	table.rows = kept
	for _, row := range hit {
		for _, child := range l.tables {
			for _, key := range child.shape.ForeignKeys {
				if key.Parent == table.shape.FullName() {
					l.carry(table, row, set, child, key)
				}
			}
		}
	}
}

func (l *lake) carry(parent *modelTable, row, set rows.Row, child *modelTable, key manifest.ForeignKey) {
	action, before, after := key.OnDelete, row.Cells(nil), row.Cells(nil)
	if len(set) > 0 {
		action, after = key.OnUpdate, rows.AppendFilled(nil, set, row).Cells(nil)
	}
	match := slices.Repeat([]rows.Cell{{State: rows.Unchanged}}, len(child.shape.Columns))
	cells, fires := slices.Clone(match), len(set) == 0
	for i, from := range columnIndexes(parent.shape, key.ParentColumns) {
		if before[from].State == rows.Null {
			return
		}
		fires = fires || !sameCell(before[from], after[from])
		if match[key.Columns[i]], cells[key.Columns[i]] = before[from], after[from]; action == manifest.SetNull {
			cells[key.Columns[i]] = rows.Cell{}
		}
	}
	var childSet rows.Row
	for i := 0; i < len(cells) && (len(set) > 0 || action == manifest.SetNull); i++ {
		childSet = rows.AppendCell(childSet, cells[i])
	}
	if fires && action != "" && !key.Exact {
		child.invalid = errCascade
	} else if fires && action != "" {
		l.act(child, match, childSet)
	}
}
