package postgres

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/internal/source"
)

const partitioned = `
	CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
	CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (0) TO (10);
	CREATE TABLE t2 (gone int, v text, id int NOT NULL); ALTER TABLE t2 DROP gone;
	ALTER TABLE t ATTACH PARTITION t2 FOR VALUES FROM (10) TO (20);
	INSERT INTO t VALUES (1, 'a'), (11, 'b');`

const newPartition = `CREATE TABLE t3 PARTITION OF t FOR VALUES FROM (20) TO (30);`

func TestStreamDeliversChanges(t *testing.T) {
	const toasted = `CREATE TABLE t (id int NOT NULL, n int, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
		INSERT INTO t VALUES (1, 0, repeat('x', 2500));`
	for name, c := range map[string]struct {
		setup         string
		changes, want []string
	}{
		"unchanged values and key changes": {
			toasted + `ALTER TABLE t ADD PRIMARY KEY (id)`,
			[]string{`UPDATE t SET n = 1; UPDATE t SET id = 2; DELETE FROM t`},
			[]string{"update t () (1,1,~)", "update t (1,~,~) (2,1,~)", "delete t (2,~,~) ()"},
		},
		"keyless rows are complete": {
			toasted + `ALTER TABLE t REPLICA IDENTITY FULL`,
			[]string{`UPDATE t SET n = NULL; DELETE FROM t`},
			[]string{"update t (1,0,<2500>) (1,NULL,<2500>)", "delete t (1,NULL,<2500>) ()"},
		},
		"a toasted key is filled in": {
			toasted + `ALTER TABLE t ADD PRIMARY KEY (body)`,
			[]string{`UPDATE t SET n = 1`},
			[]string{"update t (~,~,<2500>) (1,1,<2500>)"},
		},
		"an identity index": {
			`CREATE TABLE t (id int PRIMARY KEY, code text NOT NULL UNIQUE); ALTER TABLE t REPLICA IDENTITY USING INDEX t_code_key;
				INSERT INTO t VALUES (1, 'a')`,
			[]string{`UPDATE t SET id = 2; DELETE FROM t`},
			[]string{"update t () (2,a)", "delete t (~,a) ()"},
		},
		"truncation in order, without rolled-back work": {
			`CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)`,
			[]string{`BEGIN; INSERT INTO a VALUES (1); TRUNCATE a, b; SAVEPOINT s; INSERT INTO a VALUES (2); ROLLBACK TO s; INSERT INTO b VALUES (3); COMMIT`},
			[]string{"insert a () (1)", "truncate a () ()", "truncate b () ()", "insert b () (3)"},
		},
		"inheritance and odd names": {
			`CREATE TABLE "p ""'" ("a b" int PRIMARY KEY); CREATE TABLE child () INHERITS ("p ""'")`,
			[]string{`INSERT INTO "p ""'" VALUES (1); INSERT INTO child VALUES (2); UPDATE child SET "a b" = 3`},
			[]string{`insert p "' () (1)`},
		},
		"a row moves between partitions": {
			partitioned, []string{`UPDATE t SET id = 12 WHERE id = 1`}, []string{"delete t (1,~) ()", "insert t () (12,a)"},
		},
		"a new partition": {
			partitioned, []string{newPartition + `INSERT INTO t VALUES (21, 'c')`, `TRUNCATE t1, t2`, `TRUNCATE t`},
			[]string{"insert t () (21,c)", "invalidate t", "truncate t () ()"},
		},
		"a partition that is gone": {
			partitioned, []string{newPartition + `INSERT INTO t VALUES (21, 'c')`, `INSERT INTO t VALUES (22, 'c')`, `DROP TABLE t3`},
			[]string{"invalidate t", "invalidate t"},
		},
		"other columns invalidate each transaction once": {
			`CREATE TABLE t (id int PRIMARY KEY)`,
			[]string{`ALTER TABLE t ADD v int`, `INSERT INTO t VALUES (1), (2)`, `INSERT INTO t VALUES (3)`},
			[]string{"invalidate t", "invalidate t"},
		},
		"rows from a time without the key": {
			`CREATE TABLE t (id int PRIMARY KEY)`,
			[]string{`ALTER TABLE t DROP CONSTRAINT t_pkey; INSERT INTO t VALUES (1)`},
			[]string{"invalidate t"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, c.setup)
			f.attach()
			f.exec(c.changes...)
			require.Equal(t, c.want, f.drain().events)
			require.Empty(t, f.drain().events)
		})
	}
}

func TestRowsOfEveryEarlierShapeArriveInTheNewest(t *testing.T) {
	for _, setup := range []string{`CREATE TABLE t (id int PRIMARY KEY, v text)`, partitioned} {
		f := newFixture(t, setup)
		f.attach()
		f.exec(`INSERT INTO t VALUES (12, 'a')`, `ALTER TABLE t ADD n int DEFAULT 7`, `INSERT INTO t VALUES (13, 'b', 8)`,
			`ALTER TABLE t DROP v; ALTER TABLE t RENAME id TO key; ALTER TABLE t ADD l text[] DEFAULT '{"a b"}', ADD e text DEFAULT '', ADD z date`,
			`INSERT INTO t VALUES (14, 9, NULL, 'e')`)
		before, now := f.followed[0].Table, f.table("t")
		require.Equal(t, source.Reshaped, f.Compare(before, now).Kind)
		f.followed[0] = source.Followed{Table: &now.SourceTable, Before: before}
		require.Equal(t, []string{`insert t () (12,7,["a b"],,NULL)`, `insert t () (13,8,["a b"],,NULL)`, `insert t () (14,9,NULL,e,NULL)`}, f.drain().events)
	}
}

func TestRowsThatCouldBeEitherShapeInvalidate(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (id int PRIMARY KEY, a text, b text)`)
	f.attach()
	f.exec(`ALTER TABLE t DROP a; ALTER TABLE t RENAME b TO a; INSERT INTO t VALUES (1, 'was b'); ALTER TABLE t RENAME a TO b; ALTER TABLE t ADD c text, DROP b`)
	f.followed[0] = source.Followed{Table: &f.table("t").SourceTable, Before: f.followed[0].Table}
	require.Equal(t, []string{"invalidate t"}, f.drain().events)
}

func TestSnapshotIncludesExactlyTheEarlierTransactions(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (id int PRIMARY KEY)`)
	f.attach()
	f.exec(`INSERT INTO t VALUES (1)`)
	snapshot := f.snapshot()
	f.exec(`INSERT INTO t VALUES (2)`)
	require.Equal(t, []string{"1"}, f.read(snapshot, f.stored("t")))
	require.Equal(t, "1", f.value(`SELECT count(*) FROM pg_replication_slots WHERE database = current_database()`))
	seen := f.drain().transactions
	require.True(t, f.Includes(snapshot.Position(), seen[0].Position))
	require.False(t, f.Includes(snapshot.Position(), seen[1].Position))
	require.WithinDuration(t, time.Now(), seen[1].Time, time.Minute)
}

func TestNowIsReachedWithoutFurtherWrites(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (id int PRIMARY KEY); SET synchronous_commit = off`)
	f.attach()
	open := f.session()
	for i := range 5 {
		f.exec(fmt.Sprintf(`INSERT INTO t VALUES (%d)`, i))
		require.NoError(t, open.PgConn().Exec(f.ctx, fmt.Sprintf(`BEGIN; INSERT INTO t VALUES (%d)`, 100+i)).Close())
		require.Len(t, f.drain().events, 1)
		require.Equal(t, string(f.position), f.confirmed(), "the last acknowledgement arrives")
	}
	f.exec(`SELECT pg_switch_wal()`)
	require.Empty(t, f.drain().events)
	require.Equal(t, lsn(8192), lastRecordEnd(8192+24, 8192, 1<<24))
	require.Equal(t, lsn(8192+40), lastRecordEnd(8192+40, 8192, 1<<24))
	require.Equal(t, lsn(1<<24), lastRecordEnd(1<<24+40, 8192, 1<<24))
}

func (f *fixture) confirmed() string {
	return f.value(`SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = ` + quoteText(f.options.Slot))
}

// blocker is a handler that stops at the first change until it is released.
type blocker struct {
	recorder
	blocked, release chan struct{}
}

var errReleased = errors.New("released")

func (b *blocker) Change(int, rows.Change) error {
	close(b.blocked)
	<-b.release
	return errReleased
}

// followBlocked returns once a handler is blocked, with a function that releases it and gives Follow's result.
func (f *fixture) followBlocked(acknowledged source.Position) func() error {
	f.exec(`INSERT INTO t VALUES (1)`)
	b := &blocker{recorder{at: ignorePosition}, make(chan struct{}), make(chan struct{})}
	result, s, stream := make(chan error, 1), f.Source, f.stream(func() source.Position { return acknowledged })
	go func() { result <- s.Follow(f.ctx, stream, b) }()
	select {
	case <-b.blocked:
	case err := <-result:
		require.NoError(f, err)
	}
	return func() error {
		close(b.release)
		return <-result
	}
}

func TestStatusGoesOnWhileTheHandlerBlocks(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (id int PRIMARY KEY)`)
	f.attach()
	release := f.followBlocked("")
	f.waitFor(`SELECT bool_or(reply_time > backend_start + interval '0.9 s') FROM pg_stat_replication`)
	require.Equal(t, errReleased, release())
	require.Equal(t, string(f.position), f.confirmed())
}

func TestFollowWaitsForTheSlot(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (id int PRIMARY KEY)`)
	f.attach()
	release := f.followBlocked(f.position)
	time.AfterFunc(300*time.Millisecond, func() { _ = release() })
	require.Len(t, f.drain().events, 1)
}

func TestDetachEndsALingeringStream(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (id int PRIMARY KEY)`)
	f.attach()
	release := f.followBlocked(f.position)
	removed, err := f.Detach(f.ctx)
	require.NoError(t, err)
	require.Len(t, removed, 2)
	require.Error(t, release())
	removed, err = f.Detach(f.ctx)
	require.NoError(t, err)
	require.Empty(t, removed)
}

func TestShutdownDoesNotWaitForAnAcknowledgement(t *testing.T) {
	p := ownServer(t, nil)
	f := fixtureAt(t, p.URL("postgres"), `CREATE TABLE t (id int PRIMARY KEY)`)
	f.attach().Close()
	release := f.followBlocked(f.position)
	require.NoError(t, p.Stop())
	require.NoError(t, f.ctx.Err())
	require.Error(t, release())
	err := f.CheckContinuity(f.ctx, f.identity, f.position, f.landmark)
	require.ErrorContains(t, err, "nothing answers")
	require.False(t, problem.Is(err))
	require.NoError(t, p.Start())
	require.Len(t, f.drain().events, 1)
}

type idleHandler struct {
	recorder
	caughtUp context.CancelFunc
}

func (h *idleHandler) Progress(_ source.Position, caughtUp bool) error {
	if caughtUp {
		h.caughtUp()
	}
	return nil
}

func TestCaughtUpComesAfterTheBacklog(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (id int PRIMARY KEY)`)
	f.attach()
	f.exec(`INSERT INTO t SELECT generate_series(1, 20000)`)
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	h := &idleHandler{recorder{tables: f.followed, inserted: map[string][]rows.Row{}, at: ignorePosition}, cancel}
	require.ErrorIs(t, f.Follow(ctx, f.stream(func() source.Position { return "" }), h), context.Canceled)
	require.Len(t, h.events, 20000)
}

func ignorePosition(source.Position) {}

func TestLargeRows(t *testing.T) {
	f := newFixture(t, `CREATE TABLE fits (id int PRIMARY KEY, v text); CREATE TABLE huge (id int PRIMARY KEY, v text)`)
	f.attach()
	f.exec(`INSERT INTO huge VALUES (1, repeat(repeat('x', 1 << 20), 257)); INSERT INTO fits VALUES (1, repeat('x', 5000000)), (2, 'y')`)
	r := f.drain()
	require.Equal(t, []string{"invalidate huge", "insert fits () (1,<5000000>)", "insert fits () (2,y)"}, r.events)
	require.Equal(t, []error{source.ErrRowTooLarge}, r.causes)
	snapshot := f.snapshot()
	_, err := f.tryRead(snapshot, f.stored("huge"))
	require.Equal(t, source.ErrRowTooLarge, err)
	require.Equal(t, []string{"1,<5000000>", "2,y"}, f.read(snapshot, f.stored("fits")))
}
