package postgres

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
)

const oneTable = `CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (0)`

func TestBadOptionsAreUsageErrorsWithoutThePassword(t *testing.T) {
	for _, o := range []source.Options{
		{URL: "postgresql://u:hunter2@host:port/db"}, {URL: "postgresql://u:hunter2%zz@host/db"}, {URL: "host=a password=hunter2 x"},
		{URL: "postgresql://u:1/hunter2@host/db"}, {URL: "postgresql://u:hunter2@host/db?sslmode=perhaps"}, {},
		{URL: "postgresql://host/db", Slot: "My-Slot"}, {URL: "postgresql://host/db", Publication: strings.Repeat("p", 64)},
	} {
		_, err := New(o)
		require.True(t, problem.IsUsage(err), o.URL)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestRefusedLogins(t *testing.T) {
	f := newFixture(t, oneTable)
	f.asNewUser("REPLICATION")
	good := f.options.URL
	for want, url := range map[string]string{
		"no such database": server.URL("absent"), "refused the password": strings.Replace(good, "secret", "hunter2", 1),
	} {
		f.reopen(func(o *source.Options) { o.URL = url })
		_, err := f.Discover(f.ctx)
		require.ErrorContains(t, err, want)
		require.True(t, problem.Is(err))
		require.NotContains(t, err.Error(), "hunter2")
	}
	f.reopen(func(o *source.Options) {
		o.URL = strings.Replace(good, ":secret", "", 1)
		o.Password = func(context.Context, string, string) (string, error) { return "secret", nil }
	})
	described, err := f.Describe(f.ctx)
	require.NoError(t, err)
	require.NotEmpty(t, described.Identity)
}

func TestOverTLS(t *testing.T) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)

	p := ownServer(t, nil)
	// The server writes the files, since it has to own them.
	for name, block := range map[string]*pem.Block{"server.crt": {Type: "CERTIFICATE", Bytes: certificate}, "server.key": {Type: "PRIVATE KEY", Bytes: private}} {
		path := filepath.Join(p.DataDir(), name)
		lines := "SELECT string_to_table(" + quoteText(string(pem.EncodeToMemory(block))) + ", chr(10))"
		require.NoError(t, p.Exec("postgres", "COPY ("+lines+") TO "+quoteText(path)))
		require.NoError(t, os.Chmod(path, 0o600))
	}
	p.Settings["ssl"] = "on"
	require.NoError(t, p.Stop())
	require.NoError(t, p.Start())

	f := fixtureAt(t, strings.Replace(p.URL("postgres"), "sslmode=disable", "sslmode=require", 1), oneTable)
	f.attach()
	f.exec(`INSERT INTO t SELECT generate_series(1, 50000)`)
	require.Len(t, f.drain().events, 50000)
	require.Equal(t, string(f.position), f.confirmed())
	require.Len(t, f.read(f.snapshot(), f.stored("t")), 50001)
}

func TestServerSettings(t *testing.T) {
	p := ownServer(t, map[string]string{"wal_level": "replica", "max_replication_slots": "1", "synchronous_commit": "local", "synchronous_standby_names": "*"})
	f := fixtureAt(t, p.URL("postgres"), oneTable)
	refused := func(want string) {
		_, err := f.Publish(f.ctx, f.tables())
		require.ErrorContains(t, err, want)
		require.True(t, problem.Is(err))
		require.Equal(t, "0", f.value(`SELECT count(*) FROM pg_publication`))
	}
	restartWith := func(name, value string) {
		p.Settings[name] = value
		require.NoError(t, p.Stop())
		require.NoError(t, p.Start())
		f.admin = f.session()
		f.reopen(func(*source.Options) {})
	}
	refused("rds.logical_replication")
	restartWith("wal_level", "logical")
	refused("synchronous_standby_names")
	restartWith("synchronous_standby_names", "")
	f.exec(`SELECT pg_create_physical_replication_slot('taken')`)
	refused("1 of 1 used")
	f.exec(`SELECT pg_drop_replication_slot('taken')`)

	f.attach()
	_, err := f.Snapshot(f.ctx, nil)
	require.ErrorContains(t, err, "max_replication_slots")
	require.True(t, problem.Is(err))
	var warned []string
	for _, check := range f.Preflight(f.ctx, f.tables()) {
		if check.Verdict != problem.Pass {
			warned = append(warned, string(check.Verdict)+" "+check.Name)
		}
	}
	require.Equal(t, []string{"warning replication slots", "warning cap on retained WAL"}, warned)
	f.exec(`INSERT INTO t VALUES (1)`)
	usage, err := f.Usage(f.ctx, f.position)
	require.NoError(t, err)
	require.Positive(t, usage.RetainedBytes)
	require.Equal(t, [2]int{1, 1}, [2]int{usage.Slots, usage.MaxSlots})

	f.exec(`ALTER SYSTEM SET max_slot_wal_keep_size = 0`, `SELECT pg_reload_conf()`)
	for f.value(`SELECT wal_status FROM pg_replication_slots`) != "lost" {
		f.exec(`INSERT INTO t SELECT max(id) + 1 FROM t; SELECT pg_switch_wal()`, `CHECKPOINT`)
	}
	f.requireBreak(source.SlotInvalidated)
}

func (f *fixture) requireBreak(want source.Break) {
	f.Helper()
	_, followed := f.tryDrain()
	for _, err := range []error{f.CheckContinuity(f.ctx, f.identity, f.position, f.landmark), followed} {
		require.ErrorIs(f, err, source.ErrContinuity)
		require.ErrorContains(f, err, string(want))
	}
}

func TestBreaksInContinuity(t *testing.T) {
	f := newFixture(t, oneTable)
	f.attach()
	identity, start := f.identity, f.position
	f.identity = "1/1"
	f.requireBreak(source.OtherServer)
	f.identity, f.position = identity, "FF/0"
	f.requireBreak(source.Rewound)
	f.position = start
	f.exec(`INSERT INTO t VALUES (1)`)
	f.drain()
	if f.exec(`DROP PUBLICATION `+f.options.Publication, `INSERT INTO t VALUES (2)`); server.Major < 18 {
		_, err := f.tryDrain()
		require.ErrorIs(t, err, source.ErrContinuity)
	}
	f.position = start
	f.requireBreak(source.SlotAhead)
	_, err := f.Detach(f.ctx)
	require.NoError(t, err)
	f.requireBreak(source.SlotMissing)
}

func TestStandbyAndFailover(t *testing.T) {
	primary := ownServer(t, nil)
	f := fixtureAt(t, primary.URL("postgres"), oneTable+`; CREATE TABLE bare (id int)`)
	standby, err := primary.Standby(map[string]string{"hot_standby_feedback": "on"})
	require.NoError(t, err)
	t.Cleanup(standby.Close)
	replica := fixtureAt(t, standby.URL("postgres"), "")
	_, err = replica.Publish(f.ctx, nil)
	require.ErrorContains(t, err, "read replica")
	replica.reopen(func(o *source.Options) { o.SnapshotOnly = true })
	require.Nil(t, replica.table("bare").Unfit)
	snapshot := replica.snapshot()
	require.Equal(t, []string{"0"}, replica.read(snapshot, replica.stored("t")))
	snapshot.Close()

	f.attach().Close()
	synchronised := primary.Major >= 17
	for synchronised && replica.value(`SELECT count(*) FROM pg_replication_slots WHERE synced AND NOT temporary`) != "1" {
		f.exec(`SELECT pg_log_standby_snapshot()`)
		f.drain()
		// This fails while the standby is behind the slot.
		_ = standby.Exec("postgres", `SELECT pg_sync_replication_slots()`)
	}
	f.exec(`INSERT INTO t VALUES (1)`)
	replica.waitFor(`SELECT count(*) = 2 FROM t`)
	require.NoError(t, standby.Promote())
	shared, sharedLandmark := f.position, f.landmark
	f.exec(`INSERT INTO t SELECT generate_series(100, 200)`)
	f.drain()

	replica.exec(`INSERT INTO t VALUES (2)`, `CREATE TABLE filler AS SELECT generate_series(1, 10000)`)
	f.reopen(func(o *source.Options) { o.URL = replica.url })
	f.requireBreak(source.Rewound)
	if f.position, f.landmark = shared, sharedLandmark; synchronised {
		require.Equal(t, []string{"insert t () (1)", "insert t () (2)"}, f.drain().events)
	} else {
		f.requireBreak(source.SlotMissing)
	}
}
