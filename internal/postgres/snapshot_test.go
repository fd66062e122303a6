package postgres

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/internal/source"
)

func TestRangesCoverATableOnceInThisSnapshotAndLaterOnes(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (id int PRIMARY KEY, pad char(500) DEFAULT '') WITH (fillfactor = 10);
		INSERT INTO t SELECT generate_series(1, 7000)`)
	first, table := f.attach(), f.stored("t")
	ranges, err := first.Ranges(f.ctx, table)
	require.NoError(t, err)
	require.Len(t, ranges, 14)
	f.exec(`INSERT INTO t SELECT generate_series(7001, 7100)`)
	for count, snapshot := range map[int]source.Snapshot{7000: first, 7100: f.snapshot()} {
		var group errgroup.Group
		seen := make([]int, count)
		for _, piece := range ranges {
			group.Go(func() error {
				return snapshot.Read(f.ctx, table, piece, func(row rows.Row) error {
					id, _ := row.Next()
					seen[rows.Integer(id.Value)-1]++
					return nil
				})
			})
		}
		require.NoError(t, group.Wait())
		for _, n := range seen {
			require.Equal(t, 1, n)
		}
	}
	// A look at pg_locks may outlast the reads, and holds a lock itself.
	f.waitFor(`SELECT count(*) = 0 FROM pg_locks JOIN pg_stat_activity USING (pid)
		WHERE locktype = 'relation' AND datname = current_database() AND application_name = 'lakefeed'`)
}

func TestReadNoticesDDLAroundTheSnapshot(t *testing.T) {
	f := newFixture(t, `CREATE TABLE other (id int PRIMARY KEY); INSERT INTO other VALUES (1)`)
	for _, ddl := range []string{
		`TRUNCATE t`, `ALTER TABLE t ALTER a TYPE int USING 0`, `DROP TABLE t`, `ALTER TABLE t DROP a, ADD a int`,
		`ALTER TABLE t RENAME a TO c; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME c TO b`,
		`ALTER TABLE t RENAME TO old; CREATE TABLE t (LIKE old INCLUDING ALL)`,
	} {
		f.exec(`DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, a int, b int); INSERT INTO t VALUES (1, 2, 3)`)
		earlier, table := f.attach(), f.stored("t")
		f.exec(ddl)
		read, err := f.tryRead(earlier, table)
		require.ErrorIs(t, err, source.ErrChanged, ddl)
		require.Empty(t, read)
		require.Equal(t, []string{"1"}, f.read(earlier, f.stored("other")))
		// A later snapshot can read a table that was only truncated or renamed.
		if _, err = f.tryRead(f.snapshot(), table); ddl != `TRUNCATE t` && !strings.Contains(ddl, "RENAME TO") {
			require.ErrorIs(t, err, source.ErrChanged, ddl)
		}
	}
}

func TestReadGivesWayToDDL(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t SELECT g, repeat('x', 1000000) FROM generate_series(1, 60) g`)
	snapshot, table := f.attach(), f.stored("t")
	ranges, err := snapshot.Ranges(f.ctx, table)
	require.NoError(t, err)
	stop := errors.New("stop")
	require.Equal(t, stop, snapshot.Read(f.ctx, table, ranges[0], func(rows.Row) error { return stop }))
	err = snapshot.Read(f.ctx, table, ranges[0], func(rows.Row) error {
		f.exec(`BEGIN; LOCK t; COMMIT`)
		return nil
	})
	require.ErrorIs(t, err, source.ErrChanged)
	require.Len(t, f.read(snapshot, table), 60)
}

func TestPartitionsAndChildren(t *testing.T) {
	f := newFixture(t, partitioned+`CREATE TABLE empty (id int PRIMARY KEY) PARTITION BY LIST (id);
		CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child () INHERITS (parent); INSERT INTO parent VALUES (1); INSERT INTO child VALUES (2)`)
	snapshot := f.attach()
	require.Equal(t, []string{"1,a", "11,b"}, f.read(snapshot, f.stored("t")))
	require.Equal(t, []string{"1"}, f.read(snapshot, f.stored("parent")))
	require.Empty(t, f.read(snapshot, f.stored("empty")))

	// This user may read the table, but none of its partitions.
	f.exec(`GRANT SELECT ON t TO ` + f.asNewUser(""))
	f.reopen(func(o *source.Options) { o.SnapshotOnly = true })
	f.exec(`CREATE TABLE t3 (LIKE t); INSERT INTO t3 VALUES (21)`)
	snapshot, table := f.snapshot(), f.stored("t")
	f.exec(`ALTER TABLE t ATTACH PARTITION t3 DEFAULT`)
	require.Equal(t, []string{"1,a", "11,b"}, f.read(snapshot, table))
	f.exec(`ALTER TABLE t DETACH PARTITION t1`)
	_, err := f.tryRead(snapshot, table)
	require.ErrorIs(t, err, source.ErrChanged)
}

func TestAnEndedSnapshotAsksForANewOne(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (id int PRIMARY KEY)`)
	snapshot := f.attach()
	f.exec(`SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = current_database() AND state = 'idle in transaction'`)
	_, err := f.tryRead(snapshot, f.stored("t"))
	require.ErrorIs(t, err, source.ErrChanged)
}
