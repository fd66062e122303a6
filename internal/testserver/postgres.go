package testserver

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// nobody is the user and group that root runs PostgreSQL as.
const nobody = 65534

// The superuser needs no password; every other role needs one.
const hostRules = `host all,replication postgres 127.0.0.1/32 trust
host all,replication all 127.0.0.1/32 scram-sha-256
`

var databaseCount atomic.Int64

// PostgresOptions chooses a PostgreSQL server.
type PostgresOptions struct {
	// Version is a major version or, with conda, a minor one. Empty means $LAKEFEED_TEST_POSTGRES, or else the newest installed.
	Version string
	// Settings override postgresql.conf. By default wal_level is logical and fsync is off.
	Settings map[string]string
}

// Postgres is a throwaway PostgreSQL cluster. Its superuser, postgres, needs no
// password. Other roles are asked for theirs.
type Postgres struct {
	server
	// Major is the server's major version.
	Major int
	// Settings take effect at the next Start.
	Settings map[string]string
}

func postgresTool(version string) tool {
	return tool{
		name: "postgresql-" + version, program: "postgres", version: "(PostgreSQL) " + version + ".",
		conda: []string{"postgresql=" + version}, apt: []string{"postgresql-" + version}, brew: "postgresql@" + version,
		system: []string{"/usr/lib/postgresql/" + version + "/bin", "/usr/pgsql-" + version + "/bin"},
	}
}

func findPostgres(version string) (string, error) {
	if version != "" {
		return postgresTool(version).ensure()
	}
	for _, version := range []string{"18", "17", "16", "15", "14"} {
		if bin, ok := postgresTool(version).find(); ok {
			return bin, nil
		}
	}
	newest := postgresTool("18")
	newest.apt, newest.system, newest.version = []string{"postgresql"}, []string{"/usr/lib/postgresql/*/bin"}, "(PostgreSQL)"
	return newest.ensure()
}

// StartPostgres creates a cluster and starts it.
func StartPostgres(o PostgresOptions) (*Postgres, error) {
	bin, err := findPostgres(cmp.Or(o.Version, os.Getenv("LAKEFEED_TEST_POSTGRES")))
	if err != nil {
		return nil, err
	}
	settings := map[string]string{
		"wal_level": "logical", "fsync": "off", "full_page_writes": "off", "timezone": "UTC",
		"max_connections": "300", "max_replication_slots": "200", "max_wal_senders": "100",
	}
	maps.Copy(settings, o.Settings)
	if _, set := o.Settings["max_wal_senders"]; !set && settings["wal_level"] == "minimal" {
		settings["max_wal_senders"] = "0"
	}
	return newPostgres(bin, settings, func(p *Postgres) error {
		err := run(p.command("initdb", "-D", p.DataDir(), "-U", "postgres", "-E", "UTF8", "--locale=C", "--no-sync"))
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(p.DataDir(), "pg_hba.conf"), []byte(hostRules), 0o600)
	})
}

// Standby starts a streaming standby of p, on the physical slot "standby". The
// settings are added to p's.
func (p *Postgres) Standby(settings map[string]string) (*Postgres, error) {
	all := maps.Clone(p.Settings)
	all["primary_conninfo"] = p.URL("postgres")
	maps.Copy(all, settings)
	return p.copy(all, "--write-recovery-conf", "--create-slot", "--slot=standby")
}

// Restore starts a server from a backup of p as it is now. It has p's system
// identifier and none of its slots.
func (p *Postgres) Restore() (*Postgres, error) { return p.copy(maps.Clone(p.Settings)) }

func (p *Postgres) copy(settings map[string]string, args ...string) (*Postgres, error) {
	return newPostgres(p.bin, settings, func(c *Postgres) error {
		args = append(args, "-D", c.DataDir(), "-d", p.URL("postgres"), "--checkpoint=fast", "--no-sync")
		return run(c.command("pg_basebackup", args...))
	})
}

func newPostgres(bin string, settings map[string]string, fill func(*Postgres) error) (_ *Postgres, err error) {
	s, err := newServer("postgres", bin)
	if err != nil {
		return nil, err
	}
	p := &Postgres{server: s, Settings: settings}
	defer func() {
		if err != nil {
			p.Close()
		}
	}()
	if os.Geteuid() == 0 {
		if err := os.Chown(p.Dir, nobody, nobody); err != nil {
			return nil, err
		}
	}
	if err := fill(p); err != nil {
		return nil, err
	}
	version, err := os.ReadFile(filepath.Join(p.DataDir(), "PG_VERSION"))
	if err != nil {
		return nil, err
	}
	if p.Major, err = strconv.Atoi(strings.TrimSpace(string(version))); err != nil {
		return nil, err
	}
	return p, p.Start()
}

// command prepares a server program. PostgreSQL refuses to run as root.
func (p *Postgres) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(p.Bin(program), args...)
	cmd.Dir = p.Dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + p.Dir, "LC_ALL=C"}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}

// DataDir is the cluster's data directory.
func (p *Postgres) DataDir() string { return filepath.Join(p.Dir, "data") }

// URL is the superuser's address of a database.
func (p *Postgres) URL(database string) string {
	return "postgresql://postgres@" + p.Addr() + "/" + database + "?sslmode=disable"
}

// Start starts a stopped server and waits until it takes connections.
func (p *Postgres) Start() error {
	args := []string{"-D", p.DataDir(), "-h", "127.0.0.1", "-p", strconv.Itoa(p.Port), "-k", ""}
	for name, value := range p.Settings {
		args = append(args, "-c", name+"="+value)
	}
	return p.launch(p.command("postgres", args...), syscall.SIGQUIT, func() error { return p.Exec("postgres", "SELECT 1") })
}

// Stop is a fast shutdown: it disconnects clients and waits for replication to catch up.
func (p *Postgres) Stop() error { return p.process.Stop(syscall.SIGINT) }

// Crash is an immediate shutdown: the next Start recovers from the log.
func (p *Postgres) Crash() error { return p.process.Stop(syscall.SIGQUIT) }

// Promote turns a standby into a primary.
func (p *Postgres) Promote() error { return p.Exec("postgres", "SELECT pg_promote()") }

// Close ends the server and removes its files.
func (p *Postgres) Close() { p.destroy(syscall.SIGQUIT) }

// Exec runs statements as the superuser, on a connection of their own.
func (p *Postgres) Exec(database, sql string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	conn, err := pgconn.Connect(ctx, p.URL(database))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	return conn.Exec(ctx, sql).Close()
}

// NewDatabase creates an empty database and returns its URL. The database and
// its slots are dropped when the test ends.
func (p *Postgres) NewDatabase(tb testing.TB) string {
	tb.Helper()
	name := fmt.Sprintf("db%d", databaseCount.Add(1))
	if err := p.Exec("postgres", "CREATE DATABASE "+name+" TEMPLATE template0"); err != nil {
		tb.Fatal(err)
	}
	// A test may have stopped the server or left a slot in use; Close removes what remains.
	tb.Cleanup(func() { _ = p.Exec("postgres", "DROP DATABASE "+name+" WITH (FORCE)") })
	return p.URL(name)
}
