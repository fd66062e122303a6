package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// A PostgreSQL from before May 2025 fails these unless lakefeed works around it.
var openTransactionTests = map[string]func(*testing.T, *source){
	"a table is published": publishDuringAWrite,
	"the log is freed":     freeTheLogDuringAWrite,
}

func runOpenTransactionTests(t *testing.T, version string) {
	for name, test := range openTransactionTests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, ownPostgresOf(t, version, map[string]string{"autovacuum": "off"}).createItems("items", 10))
		})
	}
}

func TestAnOpenTransactionLosesNothing(t *testing.T) {
	t.Parallel()
	runOpenTransactionTests(t, "")
}

func publishDuringAWrite(t *testing.T, src *source) {
	l := newLake(src)
	l.run("init")
	src.run(`CREATE TABLE late (id int PRIMARY KEY, n int) PARTITION BY HASH (id);
		CREATE TABLE all_late PARTITION OF late FOR VALUES WITH (MODULUS 1, REMAINDER 0); INSERT INTO late VALUES (1, 0), (2, 0);`)
	open := must(src.Begin())(t)
	must(open.Exec("UPDATE public.all_late SET n = 1 WHERE id = 1"))(t)
	writer := l.start()
	l.await(func() error { return expect(l.manifest().Tables["public.late"] != nil, "the table has not been seen") })
	// The application is not held up meanwhile. A change that committed first would hide the fault.
	for range 20 {
		src.run("SET lock_timeout = '10ms'; DELETE FROM late WHERE n < 0; SELECT pg_sleep(0.1);")
	}
	require.NoError(t, open.Commit())
	l.awaitExact()
	src.run("UPDATE late SET n = -1 WHERE id = 2;")
	l.awaitExact()
	writer.stop()
}

func freeTheLogDuringAWrite(t *testing.T, src *source) {
	l := newLake(src)
	l.run("init")
	grant, open := must(src.Begin())(t), must(src.Begin())(t)
	must(grant.Exec("GRANT SELECT ON public.items TO PUBLIC"))(t)
	must(open.Exec("UPDATE public.items SET n = 1 WHERE id = 1"))(t)
	require.NoError(t, grant.Commit())
	for range 3 {
		src.run("CHECKPOINT; UPDATE items SET n = n + 1 WHERE id = 2; SELECT pg_switch_wal();")
	}
	l.run("start", "--once")
	require.NoError(t, open.Commit())
	src.run("VACUUM pg_class;")
	l.sync()
}
