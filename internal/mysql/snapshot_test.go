package mysql

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/internal/source"
)

// numbers creates a table with the numbers below 10,000.
const numbers = `CREATE TABLE digits (d int); INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
	CREATE TABLE numbers (n int PRIMARY KEY); INSERT INTO numbers SELECT a.d * 1000 + b.d * 100 + c.d * 10 + e.d FROM digits a, digits b, digits c, digits e; `

func TestRangesCoverEveryKeyOnce(t *testing.T) {
	d := newDatabase(t)
	d.script(numbers)
	d.source.rangeBytes = 32 << 10
	for i, c := range []struct{ columns, key, values string }{
		{"a int", "a", "n - 5000"},
		{"a bigint unsigned", "a", "IF(n % 1000 = 0, 18446744073709551615 - n, n)"},
		{"a char(32)", "a", "MD5(n)"},
		{"a binary(16)", "a", "UNHEX(MD5(n))"},
		{"a varchar(20) CHARACTER SET latin1", "a", `CONCAT(ELT(1 + n % 5, 'É', 'e', 'Z', '{0}', '''\\'), n)`},
		{"a varchar(9) CHARACTER SET utf16", "a", "CONCAT('é', n)"},
		{"a int, b varchar(9)", "a, b", "n % 2, n"},
		{"a datetime(3), b decimal(30,2)", "a, b", "'2020-01-01' + INTERVAL n % 7 HOUR, 100000000000000000000 + n / 100"},
		{"a int, b enum('z','a')", "a DESC, b", "n DIV 2, 1 + n % 2"},
	} {
		name := fmt.Sprint("t", i)
		values := strings.ReplaceAll(c.values, "MD5(n)", "LEFT(SHA2(n, 256), 32)")
		d.exec(fmt.Sprintf("CREATE TABLE %s (%s, PRIMARY KEY (%s))", name, c.columns, c.key), "INSERT INTO "+name+" SELECT "+values+" FROM numbers", "ANALYZE TABLE "+name)
		table := &d.discover()[name].SourceTable
		snapshot, err := d.source.Attach(t.Context())
		require.NoError(t, err)
		ranges, err := snapshot.Ranges(t.Context(), table)
		require.NoError(t, err)
		var all []rows.Row
		for _, piece := range ranges {
			before := len(all)
			require.NoError(t, snapshot.Read(t.Context(), table, piece, func(row rows.Row) error {
				all = append(all, slices.Clone(row))
				return nil
			}))
			require.Less(t, len(all)-before, 4000, c.columns)
		}
		snapshot.Close()
		require.Less(t, len(ranges), 100, c.columns)
		require.Len(t, all, 10000, c.columns)
		require.Len(t, slices.Compact(printed(table, all)), 10000, c.columns)
	}
}

// transfer moves money between two tables on several connections until the returned function is called.
func (d *database) transfer() (stop func()) {
	d.script(`CREATE TABLE a (id int PRIMARY KEY, v int); CREATE TABLE b LIKE a; CREATE TABLE log (v int);
		INSERT INTO a VALUES (0, 0), (1, 0), (2, 0), (3, 0); INSERT INTO b SELECT * FROM a`)
	var group errgroup.Group
	var stopped atomic.Bool
	for id := range 4 {
		c, random := d.connect(), rand.New(rand.NewPCG(uint64(id), 0))
		group.Go(func() error {
			for !stopped.Load() {
				n := 1 + random.IntN(9)
				for sql := range strings.SplitSeq(fmt.Sprintf("BEGIN;UPDATE a SET v = v - %d WHERE id = %d;UPDATE b SET v = v + %[1]d WHERE id = %[2]d;INSERT INTO log VALUES (%[1]d);COMMIT", n, id), ";") {
					_, err := c.Execute(sql)
					if isCode(err, gomysql.ER_LOCK_DEADLOCK) {
						break
					} else if err != nil {
						return err
					}
				}
			}
			return nil
		})
	}
	stop = func() {
		stopped.Store(true)
		require.NoError(d.t, group.Wait())
	}
	d.t.Cleanup(stop)
	return stop
}

func total(all []rows.Row) (sum int64) {
	for _, row := range all {
		cells := row.Cells(nil)
		sum += rows.Integer(cells[len(cells)-1].Value)
	}
	return sum
}

func (l *lake) checkTotals() {
	require.Equal(l.t, -total(l.tables[0].rows), total(l.tables[1].rows))
	require.Equal(l.t, total(l.tables[1].rows), total(l.tables[2].rows))
}

func checkHandOver(t *testing.T, d *database, grant string) {
	d.source = d.open(source.Options{URL: d.user("u", "SELECT ON DB.*", "REPLICATION SLAVE, REPLICATION CLIENT ON *.*", grant)})
	stop := d.transfer()
	var lakes []*lake
	for range 3 {
		l := d.attach(nil)
		l.checkTotals()
		lakes = append(lakes, l)
	}
	stop()
	for _, l := range lakes {
		l.check()
		l.checkTotals()
	}
	require.NotEmpty(t, lakes[0].tables[2].rows)
}

func TestHandOverUnderWrites(t *testing.T) {
	for _, grant := range []string{"RELOAD ON *.*", "LOCK TABLES ON DB.*"} {
		t.Run(grant, func(t *testing.T) { checkHandOver(t, newDatabase(t), grant) })
	}
}

func TestSnapshotOnlyNeedsOnlySelect(t *testing.T) {
	d := newDatabase(t)
	d.source = d.open(source.Options{URL: d.user("u", "SELECT ON DB.*"), SnapshotOnly: true})
	d.transfer()
	for range 10 {
		d.attach(nil).checkTotals()
	}
}

func TestDDLAfterTheSnapshotIsNoticed(t *testing.T) {
	for _, change := range []string{
		"TRUNCATE t", "ALTER TABLE t RENAME COLUMN v TO id, RENAME COLUMN id TO v", "ALTER TABLE t MODIFY v bigint", "DROP TABLE t",
		"CREATE TABLE n LIKE t; RENAME TABLE t TO old, n TO t", "ALTER TABLE t DROP v, ADD v int", "RENAME TABLE t TO old, twin TO t",
	} {
		d := newDatabase(t)
		if d.script(twoTables); strings.Contains(change, "twin") {
			d.script("DO sleep(1); CREATE TABLE twin LIKE t")
		}
		d.checkNoticed(change)
	}
}

func (d *database) checkNoticed(change string) {
	t, tables := d.t, d.discover()
	snapshot, err := d.source.Attach(t.Context())
	require.NoError(t, err)
	defer snapshot.Close()
	if change == "TRUNCATE t" {
		_, err = readAll(t.Context(), snapshot, &tables["t"].SourceTable)
		require.NoError(t, err)
	}
	d.script("SET lock_wait_timeout = 5; " + change + "; DELETE FROM u")
	read, err := readAll(t.Context(), snapshot, &tables["t"].SourceTable)
	require.ErrorIs(t, err, source.ErrChanged, change)
	require.Empty(t, read, change)
	others, err := readAll(t.Context(), snapshot, &tables["u"].SourceTable)
	require.NoError(t, err)
	require.Len(t, others, 1)
}

func TestAReadGivesWayToDDLAndSurvivesErrors(t *testing.T) {
	d := newDatabase(t)
	d.script(numbers)
	table := &d.discover()["numbers"].SourceTable
	snapshot, err := d.source.Attach(t.Context())
	require.NoError(t, err)
	defer snapshot.Close()
	for range 4 {
		require.ErrorIs(t, snapshot.Read(t.Context(), table, wholeTable, func(rows.Row) error { return errStop }), errStop)
		ctx, cancel := context.WithCancel(t.Context())
		require.ErrorIs(t, snapshot.Read(ctx, table, wholeTable, func(rows.Row) error { cancel(); return nil }), context.Canceled)
	}
	ddlErr := errors.New("not run")
	altered := false
	err = snapshot.Read(t.Context(), table, wholeTable, func(rows.Row) error {
		if !altered {
			altered, ddlErr = true, d.server.Exec(d.name, "SET lock_wait_timeout = 20", "ALTER TABLE numbers ADD a int")
		}
		return nil
	})
	require.NoError(t, ddlErr)
	require.ErrorIs(t, err, source.ErrChanged)
}

func TestALockIsGivenUp(t *testing.T) {
	d := newDatabase(t)
	if d.mariaDB {
		d.script(twoTables + "BEGIN; DELETE FROM t")
		require.Len(t, d.attach(nil).tables[0].rows, 2)
		return
	}
	d.script(twoTables + "BEGIN; DELETE FROM u")
	v, err := d.source.server(t.Context())
	require.NoError(t, err)
	o := opening{source: d.source, server: v}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err = o.openUnder(ctx, fmt.Sprintf("LOCK TABLES %s.t READ, %[1]s.u READ", d.name))
	require.True(t, errors.Is(err, errBusy) || isCode(err, gomysql.ER_LOCK_WAIT_TIMEOUT), err)
	require.NoError(t, d.server.Exec(d.name, "SET lock_wait_timeout = 20", "DELETE FROM t"))
}
