// Demo exports a small shop from a throwaway PostgreSQL to a local folder,
// changes some rows, and shows the lake before and after.
package main

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/lakefeed/lakefeed/internal/testserver"
)

//go:embed shop.sql
var shop string

const config = `source:
  postgres: {url: "%s"}
storage: {path: lake}
tables:
  tags: {pii: [public.cards]}
  policy: {pii: exclude}
`

const changes = `UPDATE orders SET status = 'shipped' WHERE id = 101;
DELETE FROM orders WHERE id = 102;
INSERT INTO orders VALUES (104, 2, 'open', 7.25);
ALTER TABLE orders ADD channel text NOT NULL DEFAULT 'web';
`

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: demo PATH-TO-LAKEFEED")
		os.Exit(2)
	}
	if err := run(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

type demo struct {
	binary, dir string
	source      *testserver.Postgres
}

func run(binary string) (err error) {
	var d demo
	if d.binary, err = filepath.Abs(binary); err != nil {
		return err
	}
	heading("Starting a throwaway PostgreSQL with a small shop")
	if d.source, err = testserver.StartPostgres(testserver.PostgresOptions{}); err != nil {
		return err
	}
	defer d.source.Close()
	if d.dir, err = os.MkdirTemp("", "lakefeed-demo-"); err != nil {
		return err
	}
	steps := []func() error{
		d.setUp, d.lakefeed("discover"), d.lakefeed("init"), d.showOrders,
		d.change, d.lakefeed("start", "--once"), d.showOrders,
		d.lakefeed("verify"), d.lakefeed("status"), d.lakefeed("teardown"),
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	heading("The database is gone; the lake stays in " + filepath.Join(d.dir, "lake"))
	return nil
}

func heading(text string) { fmt.Printf("\n== %s\n", text) }

func (d demo) setUp() error {
	text := fmt.Sprintf(config, d.source.URL("postgres"))
	heading("lakefeed.yml, which keeps the cards out of the lake")
	fmt.Print(text)
	return errors.Join(d.source.Exec("postgres", shop), os.WriteFile(filepath.Join(d.dir, "lakefeed.yml"), []byte(text), 0o644))
}

func (d demo) change() error {
	heading("Changing the database")
	fmt.Print(changes)
	return d.source.Exec("postgres", changes)
}

func (d demo) showOrders() error {
	const pattern = "lake/public.orders/current/*.parquet"
	heading("The rows in " + pattern)
	return printParquet(os.Stdout, filepath.Join(d.dir, pattern))
}

func (d demo) lakefeed(args ...string) func() error {
	return func() error {
		heading("lakefeed " + strings.Join(args, " "))
		// Progress records would bury the results.
		cmd := exec.Command(d.binary, append(args, "--log-level", "warn")...)
		cmd.Dir, cmd.Stdout, cmd.Stderr = d.dir, os.Stdout, os.Stderr
		return cmd.Run()
	}
}
