package main

import (
	"cmp"
	"embed"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"text/template"
	"time"
)

//go:embed workload
var workload embed.FS

// kind names a database as lakefeed's configuration does.
type kind string

const (
	postgres kind = "postgres"
	mysql    kind = "mysql"
)

// database is what differs between the servers.
type database interface {
	url(name string) string
	// client runs the script on its standard input, and prints bare values.
	client(name string) *exec.Cmd
	// create replaces a database by the one that a script fills.
	create(name, script string) error
	// open readies a dataset's database. If disposable, the source may be a copy, and sets its name accordingly.
	open(s *source, disposable bool)
	release(s *source)
	// loop is a script that runs body, with i from 0, in n transactions on the server.
	loop(n int, body string) string
	// snapshotFloor times the server's own client reading all rows into /dev/null.
	snapshotFloor(s *source) usage
	// markLog returns a function that times the server's own client reading all changes since the call.
	markLog(s *source) func(round int) usage
	close()
}

// The floors' names.
var (
	snapshotFloors = map[kind]string{postgres: "COPY", mysql: "mysql --quick"}
	streamFloors   = map[kind]string{postgres: "pg_recvlogical", mysql: "mysqlbinlog"}
)

// dataset is a database that one template of the workload fills.
type dataset struct {
	kind     kind
	template string
	table    string
	// rows is per table and copy.
	rows int
	// tables, if set, makes so many tables, with a number after the name. copies repeats the rows under new keys.
	tables, copies int
	// fresh is the size of the table "fresh", which is not exported and holds rows for inserting.
	fresh int
}

func (d dataset) totalRows() int { return d.rows * max(1, d.tables) * max(1, d.copies) }

func (d dataset) name() string {
	return fmt.Sprintf("%s_%dx%d", d.template, max(1, d.tables, d.copies), d.rows)
}

func (d dataset) tableNames() []string {
	if d.tables == 0 {
		return []string{d.table}
	}
	names := make([]string, d.tables)
	for i := range names {
		names[i] = d.table + strconv.Itoa(i+1)
	}
	return names
}

// forTables joins the statements that a format gives for each table.
func forTables(names []string, format string) string {
	var script strings.Builder
	for _, name := range names {
		fmt.Fprintf(&script, format+"\n", name)
	}
	return script.String()
}

func (d dataset) script() (string, error) {
	templates, err := template.ParseFS(workload, "workload/"+string(d.kind)+".sql")
	if err != nil {
		return "", err
	}
	type fill struct {
		Table            string
		From, To, Copies int
	}
	var fills []fill
	for _, name := range d.tableNames() {
		fills = append(fills, fill{name, 1, d.rows, d.copies})
	}
	if d.fresh > 0 {
		fills = append(fills, fill{"fresh", d.rows + 1, d.rows + d.fresh, 0})
	}
	var script strings.Builder
	err = templates.ExecuteTemplate(&script, "prelude", nil)
	for _, f := range fills {
		err = cmp.Or(err, templates.ExecuteTemplate(&script, d.template, f))
	}
	return script.String(), err
}

// receipt is the file that holds a dataset's script for as long as its database is as that script left it.
func (b *bench) receipt(d dataset) string {
	return filepath.Join(cmp.Or(b.data, b.work), string(d.kind)+"_"+d.name()+".sql")
}

func (b *bench) load(d dataset) error {
	script, err := d.script()
	if loaded, _ := os.ReadFile(b.receipt(d)); err != nil || string(loaded) == script {
		return err
	}
	began := time.Now()
	if err := cmp.Or(os.RemoveAll(b.receipt(d)), b.databases[d.kind].create(d.name(), script)); err != nil {
		return fmt.Errorf("load %s: %w", d.name(), err)
	}
	log.Printf("loaded %s %s in %.1f s", d.kind, d.name(), time.Since(began).Seconds())
	return os.WriteFile(b.receipt(d), []byte(script), 0o644)
}

func runScript(db database, name, script string) (string, error) {
	cmd := db.client(name)
	cmd.Stdin = strings.NewReader(script)
	return output(cmd)
}

// keepFiles makes a stopped server use the files at kept. The first time, its own files move there.
func keepFiles(own, kept string) error {
	_, err := os.Stat(kept)
	if err != nil {
		_, err = output(exec.Command("mv", own, kept)) // os.Rename cannot cross file systems
	}
	return cmp.Or(err, os.RemoveAll(own), os.Symlink(kept, own))
}

// source is a dataset that a trial works on.
type source struct {
	dataset
	trial *trial
	db    database
	// database is the name on the server.
	database string
	counted  int64
	err      error
}

// read opens a dataset for a trial whose changes, if any, do not matter to later ones.
func (t *trial) read(d dataset) *source { return t.open(d, false) }

// spoil opens a dataset for a trial that must not pass its changes on.
func (t *trial) spoil(d dataset) *source { return t.open(d, true) }

func (t *trial) open(d dataset, disposable bool) *source {
	s := &source{dataset: d, trial: t, db: t.databases[d.kind], database: d.name(), err: t.load(d)}
	s.db.open(s, disposable)
	t.cleanups = append(t.cleanups, func() { s.db.release(s) })
	return s
}

// query runs a script that changes no rows.
func (s *source) query(script string) (out string) {
	if s.err == nil {
		out, s.err = runScript(s.db, s.database, script)
	}
	return out
}

func (s *source) change(script string) {
	s.query(script)
	s.counted = 0
}

// count is the number of rows in the exported tables.
func (s *source) count() int64 {
	if s.counted == 0 {
		s.counted = sumOfNumbers(s.query(forTables(s.tableNames(), "SELECT count(*) FROM %s;")))
	}
	return s.counted
}

func sumOfNumbers(text string) (sum int64) {
	for word := range strings.FieldsSeq(text) {
		if n, err := strconv.ParseInt(word, 10, 64); err == nil {
			sum += n
		}
	}
	return sum
}

// floor is the best of a floor's rounds.
func (s *source) floor(name string, run func(round int) usage) usage {
	if s.err != nil {
		return usage{err: s.err}
	}
	u := s.trial.best(run)
	if u.err = cmp.Or(s.err, u.err); u.err == nil {
		log.Printf("%s on %s: %.2f s", name, s.name(), u.Wall)
	} else {
		log.Printf("%s on %s failed: %v", name, s.name(), u.err)
	}
	return u
}

func (s *source) snapshotFloor() usage {
	s.count()
	return s.floor(snapshotFloors[s.kind], func(int) usage { return s.db.snapshotFloor(s) })
}

// streamFloor makes the changes of a script, and times the floor on them.
func (s *source) streamFloor(script string) usage {
	readLog := s.db.markLog(s)
	s.change(script)
	return s.floor(streamFloors[s.kind], readLog)
}

// scattered is SQL for the id of the nth of the rows, in an order that jumps about and visits each once.
func scattered(nth string, rows int) string { return fmt.Sprintf("1+(%s)*7919%%%d", nth, rows) }

// backlog makes transactions of 40 inserts, 40 scattered updates and 20 scattered deletes until the fresh rows are
// used up. With a fifth as many fresh rows as rows, that is half as many changes as rows.
func (s *source) backlog(set string) string {
	ids := make([]string, 60)
	for k := range ids {
		ids[k] = scattered(fmt.Sprintf("i*60+%d", k), s.rows)
	}
	return s.db.loop(max(1, s.fresh/40), fmt.Sprintf(`
		INSERT INTO %[1]s SELECT * FROM fresh WHERE id BETWEEN %[2]d+i*40+1 AND %[2]d+i*40+40;
		UPDATE %[1]s SET %[3]s WHERE id IN (%[4]s);
		DELETE FROM %[1]s WHERE id IN (%[5]s);`,
		s.table, s.rows, set, strings.Join(ids[:40], ","), strings.Join(ids[40:], ",")))
}
