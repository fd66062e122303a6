package main

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/lakefeed/lakefeed/internal/testserver"
)

type mysqlServer struct{ *testserver.MySQL }

func startMySQL(data string) (database, error) {
	server, err := testserver.StartMySQL(testserver.MySQLOptions{Flavor: "mysql-8.4", Args: []string{
		"--innodb-buffer-pool-size=3G", "--innodb-redo-log-capacity=2G", "--innodb-flush-log-at-trx-commit=0",
		"--performance-schema=OFF", "--cte-max-recursion-depth=4000000000", "--tmp-table-size=1G",
		"--table-definition-cache=8000", "--table-open-cache=16000",
	}})
	if err != nil {
		return nil, err
	}
	m := mysqlServer{server}
	if data != "" {
		err = cmp.Or(m.Stop(), keepFiles(filepath.Join(m.Dir, "data"), filepath.Join(data, "mysql")), m.Start(),
			m.Exec("", "RESET BINARY LOGS AND GTIDS"))
	}
	return m, err
}

func (m mysqlServer) close() {
	_ = m.Stop() // kept files would otherwise need recovery
	m.Close()
}

// As with PostgreSQL, neither lakefeed nor the floors use TLS.
func (m mysqlServer) url(name string) string { return m.URL(name) + "?ssl-mode=DISABLED" }

func (m mysqlServer) command(program string, args ...string) *exec.Cmd {
	connect := []string{"--no-defaults", "--host=127.0.0.1", "--port=" + strconv.Itoa(m.Port), "--user=root", "--ssl-mode=DISABLED"}
	return exec.Command(m.Bin(program), slices.Concat(connect, args)...)
}

func (m mysqlServer) client(name string) *exec.Cmd {
	return m.command("mysql", "--batch", "--quick", "--skip-column-names", "--default-character-set=utf8mb4", name)
}

func (m mysqlServer) create(name, script string) error {
	_, err := runScript(m, "mysql", fmt.Sprintf("SET sql_log_bin = 0; DROP DATABASE IF EXISTS %[1]s; CREATE DATABASE %[1]s;\nUSE %[1]s\n%s", name, script))
	return err
}

// open has a disposable dataset loaded again by the next trial, since MySQL has no cheaper way to copy one.
func (m mysqlServer) open(s *source, disposable bool) {
	if disposable && s.err == nil {
		s.err = os.Remove(s.trial.receipt(s.dataset))
	}
	s.query(forTables(s.tableNames(), "CHECKSUM TABLE %s;")) // which brings the rows into the cache
}

func (m mysqlServer) release(*source) {
	if err := m.Exec("", "RESET BINARY LOGS AND GTIDS"); err != nil {
		log.Print(err)
	}
}

func (m mysqlServer) loop(n int, body string) string {
	return fmt.Sprintf(`SET sql_log_bin = 0;
DROP PROCEDURE IF EXISTS changes;
DELIMITER //
CREATE PROCEDURE changes() BEGIN
	DECLARE i bigint DEFAULT 0;
	WHILE i < %d DO START TRANSACTION; %s COMMIT; SET i = i+1; END WHILE;
END //
DELIMITER ;
SET sql_log_bin = 1;
CALL changes();`, n, body)
}

func (m mysqlServer) snapshotFloor(s *source) usage {
	cmd := m.client(s.database)
	cmd.Stdin = strings.NewReader(forTables(s.tableNames(), "SELECT * FROM %s;"))
	return timed(s.trial.timeout, cmd)
}

func (m mysqlServer) markLog(s *source) func(int) usage {
	file, _, found := strings.Cut(s.query("FLUSH BINARY LOGS; SHOW BINARY LOG STATUS;"), "\t")
	if !found {
		s.err = cmp.Or(s.err, errors.New("MySQL has no binlog"))
	}
	return func(int) usage {
		return timed(s.trial.timeout, m.command("mysqlbinlog", "-v", "--read-from-remote-server", "--to-last-log", file))
	}
}
