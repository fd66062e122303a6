package main

import (
	"bytes"
	"cmp"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/lakefeed/lakefeed/internal/testserver"
)

const (
	copyName  = "disposable"
	dropSlots = "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots;"
	dropCopy  = "DROP DATABASE IF EXISTS " + copyName + " WITH (FORCE);"
	// A killed client's sender may still hold its slot.
	endSenders       = "SELECT pg_terminate_backend(active_pid, 10000) FROM pg_replication_slots WHERE active;"
	dropPublications = `SELECT format('DROP PUBLICATION %I', pubname) FROM pg_publication \gexec` + "\n"
)

type postgresServer struct{ *testserver.Postgres }

func startPostgres(data string) (database, error) {
	server, err := testserver.StartPostgres(testserver.PostgresOptions{Version: "18", Settings: map[string]string{
		"shared_buffers": "6GB", "maintenance_work_mem": "1GB", "max_wal_size": "4GB", "checkpoint_timeout": "1h",
		"autovacuum": "off", "jit": "off", "max_locks_per_transaction": "256", "synchronize_seqscans": "off",
	}})
	if err != nil {
		return nil, err
	}
	p := postgresServer{server}
	if data != "" {
		err = cmp.Or(p.Stop(), keepFiles(p.DataDir(), filepath.Join(data, "postgres")), p.Start(), p.admin(dropSlots))
	}
	return p, err
}

func (p postgresServer) close() {
	_ = p.Stop() // kept files would otherwise need recovery
	p.Close()
}

func (p postgresServer) url(name string) string { return p.URL(name) }

func (p postgresServer) client(name string) *exec.Cmd {
	return exec.Command(p.Bin("psql"), "-XAtq", "-v", "ON_ERROR_STOP=1", p.URL(name))
}

func (p postgresServer) admin(script string) error {
	_, err := runScript(p, "postgres", script)
	return err
}

func (p postgresServer) create(name, script string) error {
	return p.admin(fmt.Sprintf("DROP DATABASE IF EXISTS %[1]s; CREATE DATABASE %[1]s;\n\\c %[1]s\n%s\nVACUUM (FREEZE, ANALYZE);", name, script))
}

func (p postgresServer) open(s *source, disposable bool) {
	if disposable && s.err == nil {
		s.err = p.admin(dropCopy + "CREATE DATABASE " + copyName + " STRATEGY FILE_COPY TEMPLATE " + s.database)
		s.database = copyName
	}
	s.query(dropPublications + forTables(s.tableNames(), "SELECT pg_prewarm('%s');") + "CHECKPOINT;")
}

func (p postgresServer) release(*source) {
	if err := p.admin(endSenders + dropSlots + dropCopy); err != nil {
		log.Print(err)
	}
}

func (p postgresServer) loop(n int, body string) string {
	return fmt.Sprintf(`SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off;
		DO $$ DECLARE i bigint := 0; BEGIN WHILE i < %d LOOP %s COMMIT; i := i+1; END LOOP; END $$;`, n, body)
}

// halves splits the reading of all rows between two connections: one table by ctid, and many by table.
func halves(s *source) (queries [2][]string) {
	if s.tables > 0 {
		for i, name := range s.tableNames() {
			queries[i%2] = append(queries[i%2], "SELECT * FROM "+name)
		}
		return queries
	}
	middle := s.query("SELECT pg_relation_size('" + s.table + "') / current_setting('block_size')::int / 2")
	for i, operator := range []string{"<", ">="} {
		queries[i] = []string{fmt.Sprintf("SELECT * FROM %s WHERE ctid %s '(%s,0)'", s.table, operator, middle)}
	}
	return queries
}

func (p postgresServer) snapshotFloor(s *source) usage {
	var commands []*exec.Cmd
	var tags [2]bytes.Buffer
	for i, queries := range halves(s) {
		cmd := p.client(s.database)
		cmd.Stdin = strings.NewReader("\\set QUIET off\n" + forTables(queries, `\copy (%s) TO '/dev/null' (FORMAT binary)`))
		cmd.Stdout = &tags[i]
		commands = append(commands, cmd)
	}
	u := timed(s.trial.timeout, commands...)
	u.err = cmp.Or(u.err, expectRows("COPY", sumOfNumbers(tags[0].String()+tags[1].String()), s.count()))
	return u
}

func (p postgresServer) markLog(s *source) func(int) usage {
	s.query("CREATE PUBLICATION floor FOR TABLE " + strings.Join(s.tableNames(), ","))
	for round := range s.trial.rounds {
		s.query(fmt.Sprintf("SELECT pg_create_logical_replication_slot('floor%d', 'pgoutput')", round))
	}
	return func(round int) usage {
		return timed(s.trial.timeout, exec.Command(p.Bin("pg_recvlogical"), "-d", p.URL(s.database),
			"--start", "--no-loop", "--slot", fmt.Sprint("floor", round), "--endpos", s.query("SELECT pg_current_wal_flush_lsn()"),
			"-o", "proto_version=1", "-o", "publication_names=floor", "-o", "binary=true", "-f", os.DevNull))
	}
}

// adbc times the peer, ADBC with pyarrow. Its wall time leaves out Python's start.
func adbc(s *source) usage {
	python, err := testserver.Program("python")
	script, readErr := workload.ReadFile("workload/adbc.py")
	if err = cmp.Or(err, readErr); err != nil {
		return usage{err: err}
	}
	queries := halves(s)
	return s.floor("ADBC", func(int) usage {
		var out bytes.Buffer
		cmd := exec.Command(python, "-c", string(script), s.db.url(s.database), s.trial.work, queries[0][0], queries[1][0])
		cmd.Stdout = &out
		u := timed(s.trial.timeout, cmd)
		var rows int64
		_, err := fmt.Fscan(&out, &u.Wall, &rows, &u.Output)
		u.err = cmp.Or(u.err, err, expectRows("ADBC's output", rows, s.count()))
		return u
	})
}
