package testserver

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/go-mysql-org/go-mysql/client"
)

const mariaDB = "mariadb"

// MySQLOptions chooses a MySQL or MariaDB server.
type MySQLOptions struct {
	// Flavor is "mysql-8.0", "mysql-8.4", "mysql-9.6" or "mariadb". Empty means
	// $LAKEFEED_TEST_MYSQL, or else "mysql-8.4", or MariaDB where that cannot be had.
	Flavor string
	// Args are added to the server's command line, and override the defaults.
	Args []string
	// NoGTID leaves gtid_mode off. MariaDB always has GTIDs.
	NoGTID bool
}

// MySQL is a throwaway MySQL or MariaDB server with the binlog on. Its root has no password.
type MySQL struct {
	server
	// Flavor is the kind of server that runs, spelled as in MySQLOptions.
	Flavor string
	// Args take effect at the next Start.
	Args []string
}

func mysqlTool(flavor string) tool {
	if flavor == mariaDB {
		return tool{
			name: mariaDB, program: "mariadbd", version: "MariaDB", system: []string{"/usr/sbin"},
			apt: []string{"mariadb-server-core", "mariadb-client-core"}, brew: mariaDB,
		}
	}
	version := strings.TrimPrefix(flavor, "mysql-")
	return tool{
		name: flavor, program: "mysqld", version: "Ver " + version + ".", system: []string{"/usr/sbin"},
		conda: []string{"mysql-server=" + version, "mysql-client=" + version}, brew: "mysql@" + version,
	}
}

func defaultFlavor() string {
	for _, flavor := range []string{"mysql-8.4", "mysql-8.0"} {
		if _, ok := mysqlTool(flavor).find(); ok {
			return flavor
		}
	}
	if condaProgram() != "" || onPath("brew") {
		return "mysql-8.4"
	}
	return mariaDB
}

// StartMySQL creates a server and starts it.
func StartMySQL(o MySQLOptions) (*MySQL, error) {
	flavor := cmp.Or(o.Flavor, os.Getenv("LAKEFEED_TEST_MYSQL"))
	if flavor == "" {
		flavor = defaultFlavor()
	}
	bin, err := mysqlTool(flavor).ensure()
	if err != nil {
		return nil, err
	}
	s, err := newServer("mysql", bin)
	if err != nil {
		return nil, err
	}
	m := &MySQL{server: s, Flavor: flavor}
	m.Args = append(m.defaultArgs(o), o.Args...)
	if err = m.initialize(); err == nil {
		err = m.Start()
	}
	if err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

func (m *MySQL) defaultArgs(o MySQLOptions) []string {
	args := []string{
		"--log-bin=binlog", "--binlog-format=ROW", "--server-id=" + strconv.Itoa(m.Port), "--max-connections=500",
		"--sync-binlog=0", "--innodb-flush-log-at-trx-commit=2", "--innodb-doublewrite=OFF",
	}
	if m.Flavor == mariaDB {
		return append(args, "--character-set-server=utf8mb4")
	}
	args = append(args, "--mysqlx=OFF", "--innodb-flush-method=nosync")
	if !o.NoGTID {
		args = append(args, "--gtid-mode=ON", "--enforce-gtid-consistency=ON")
	}
	return args
}

func (m *MySQL) command(program string, args ...string) *exec.Cmd {
	// A starting server deletes the temporary tables that it finds, so no two may share that folder.
	common := []string{"--no-defaults", "--datadir=" + filepath.Join(m.Dir, "data"), "--tmpdir=" + m.Dir}
	if os.Geteuid() == 0 {
		common = append(common, "--user=root")
	}
	return exec.Command(m.Bin(program), append(common, args...)...)
}

func (m *MySQL) initialize() error {
	if m.Flavor == mariaDB {
		return run(m.command("mariadb-install-db", "--auth-root-authentication-method=normal", "--skip-test-db"))
	}
	args := []string{"--initialize-insecure", "--innodb-flush-method=nosync", "--innodb-doublewrite=OFF"}
	for _, arg := range m.Args {
		// MySQL fixes this setting when it creates its files.
		if strings.HasPrefix(strings.ReplaceAll(arg, "_", "-"), "--lower-case-table-names") {
			args = append(args, arg)
		}
	}
	return run(m.command("mysqld", args...))
}

// Bin is the path of a program that came with the server. MariaDB's programs
// are found by their MySQL names too.
func (m *MySQL) Bin(program string) string {
	if name, ok := map[string]string{"mysqld": "mariadbd", "mysql": mariaDB, "mysqlbinlog": "mariadb-binlog"}[program]; ok && m.Flavor == mariaDB {
		program = name
	}
	return m.server.Bin(program)
}

// URL is root's address of a database.
func (m *MySQL) URL(database string) string { return "mysql://root@" + m.Addr() + "/" + database }

// Start starts a stopped server and waits until it takes connections.
func (m *MySQL) Start() error {
	args := []string{"--bind-address=127.0.0.1", "--port=" + strconv.Itoa(m.Port), "--socket=" + filepath.Join(m.Dir, "socket")}
	return m.launch(m.command("mysqld", append(args, m.Args...)...), syscall.SIGKILL, func() error { return m.Exec("", "SELECT 1") })
}

// Stop shuts the server down cleanly.
func (m *MySQL) Stop() error { return m.process.Stop(syscall.SIGTERM) }

// Crash kills the server: the next Start recovers from its logs.
func (m *MySQL) Crash() error { return m.process.Stop(syscall.SIGKILL) }

// Close ends the server and removes its files.
func (m *MySQL) Close() { m.destroy(syscall.SIGKILL) }

// Exec runs statements in order as root, on a connection of their own.
func (m *MySQL) Exec(database string, statements ...string) error {
	conn, err := client.Connect(m.Addr(), "root", "", database)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Quit() }()
	for _, statement := range statements {
		if _, err := conn.Execute(statement); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	return nil
}

// NewDatabase creates an empty database and returns its URL. It stays until
// Close, since dropping it would show in the binlog that other tests follow.
func (m *MySQL) NewDatabase(tb testing.TB) string {
	tb.Helper()
	name := fmt.Sprintf("db%d", databaseCount.Add(1))
	if err := m.Exec("", "CREATE DATABASE "+name); err != nil {
		tb.Fatal(err)
	}
	return m.URL(name)
}
