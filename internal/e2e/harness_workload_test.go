package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/e2e/oracle"
	"github.com/lakefeed/lakefeed/manifest"
)

// repeat runs step again and again in the background, with a pause between runs. The function that it returns waits
// for one success, ends the loop and gives the number of successes. A step may fail, since tests take servers away.
func repeat(t *testing.T, pause time.Duration, step func(context.Context) error) (stop func() int64) {
	ctx, cancel := context.WithCancel(context.Background())
	var successes atomic.Int64
	var lastErr error
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			if lastErr = step(ctx); lastErr == nil {
				successes.Add(1)
			}
			time.Sleep(pause)
		}
	})
	end := func() { cancel(); running.Wait() }
	t.Cleanup(end)
	return func() int64 {
		t.Helper()
		for deadline := time.Now().Add(patience); successes.Load() == 0 && time.Now().Before(deadline); {
			time.Sleep(10 * time.Millisecond)
		}
		end()
		require.Positive(t, successes.Load(), "the background work never succeeded: %v", lastErr)
		return successes.Load()
	}
}

// keepRunning repeats one statement in the background.
func (s *source) keepRunning(statement string) (stop func() int64) {
	return repeat(s.t, 20*time.Millisecond, func(context.Context) error {
		_, err := s.Exec(statement)
		return err
	})
}

// ledger is a workload that adds the same amount to one column of several tables in each transaction.
// So the columns' sums agree at every transaction boundary, and nowhere else.
type ledger struct {
	// columns is by table.
	columns map[string]string
	stop    func() int64
}

// startPgbench fills the database and starts pgbench's own transaction mix.
func startPgbench(s *source) ledger {
	s.t.Helper()
	out, err := exec.Command(s.server.Bin("pgbench"), "--initialize", "--quiet", s.url).CombinedOutput()
	require.NoError(s.t, err, "%s", out)
	s.run("ALTER TABLE pgbench_history REPLICA IDENTITY FULL;")
	columns := map[string]string{"pgbench_accounts": "abalance", "pgbench_tellers": "tbalance", "pgbench_branches": "bbalance", "pgbench_history": "delta"}
	return ledger{columns, repeat(s.t, 0, func(context.Context) error {
		out, err := exec.Command(s.server.Bin("pgbench"), "--no-vacuum", "--client=3", "--rate=200", "--transactions=50", s.url).CombinedOutput()
		if err != nil {
			time.Sleep(100 * time.Millisecond)
			return fmt.Errorf("%w: %s", err, out)
		}
		return nil
	})}
}

// startTransfers works on both kinds of source. Its journal has no key, so a change that is applied twice shows.
func startTransfers(s *source) ledger {
	s.t.Helper()
	const accounts = 5000
	s.createItems("debits", accounts).createItems("credits", accounts)
	s.run("CREATE TABLE journal (n int);" + s.pick("ALTER TABLE journal REPLICA IDENTITY FULL;", ""))
	transfer := func(context.Context) error {
		conn, err := s.Conn(context.Background())
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close() }()
		for range 20 {
			amount := 1 + rand.IntN(9)
			for _, statement := range []string{
				"BEGIN",
				fmt.Sprintf("UPDATE debits SET n = n + %d WHERE id = %d", amount, 1+rand.IntN(accounts)),
				fmt.Sprintf("UPDATE credits SET n = n + %d WHERE id = %d", amount, 1+rand.IntN(accounts)),
				fmt.Sprintf("INSERT INTO journal VALUES (%d)", amount),
				"COMMIT",
			} {
				if _, err := conn.ExecContext(context.Background(), statement); err != nil {
					return err
				}
			}
			time.Sleep(10 * time.Millisecond)
		}
		return nil
	}
	first, second := repeat(s.t, 10*time.Millisecond, transfer), repeat(s.t, 10*time.Millisecond, transfer)
	return ledger{map[string]string{"debits": "n", "credits": "n", "journal": "n"}, func() int64 { return first() + second() }}
}

var (
	errUnbalanced = errors.New("the tables are not at one transaction boundary")
	errNotActive  = errors.New("the table is not active")
)

// check reads the tables and compares their sums. Tables that are not active have no say.
func (w ledger) check(read func(table string) (oracle.Table, error)) error {
	tablesBySum := map[int64][]string{}
	for name, column := range w.columns {
		table, err := read(name)
		if errors.Is(err, errNotActive) {
			continue
		} else if err != nil {
			return err
		}
		tablesBySum[table.Sum(column)] = append(tablesBySum[table.Sum(column)], name)
	}
	if len(tablesBySum) == 0 {
		return errNotActive
	}
	return expect(len(tablesBySum) == 1, "%w: their sums are %v", errUnbalanced, tablesBySum)
}

// audit checks each commit that it sees in the background. The function that it returns counts them.
func (l *lake) audit(w ledger) (stop func() int64) {
	var audited int64
	return repeat(l.t, 300*time.Millisecond, func(context.Context) error {
		m, err := l.loadManifest()
		if err != nil || m.Commit == audited {
			return errors.Join(errors.New("no new commit"), err)
		}
		err = w.check(func(name string) (oracle.Table, error) {
			table := m.Tables[l.src.table(name)]
			if table == nil || table.Status != manifest.Active {
				return oracle.Table{}, errNotActive
			}
			return l.readIceberg(table.MetadataLocation, time.Time{})
		})
		if errors.Is(err, errUnbalanced) {
			l.t.Errorf("commit %d: %v", m.Commit, err)
		}
		audited = m.Commit
		return err
	})
}

// churn is one transaction of random changes to a table made by createItems. Half of them fall on a few hot rows,
// so that rows of the overlay are changed back, deleted and inserted again.
func churn(random *rand.Rand, table string, rows int) string {
	var script strings.Builder
	for range 30 {
		id := 1 + random.IntN(rows)
		if random.IntN(2) == 0 {
			id = 1 + random.IntN(12)*(rows/12)
		}
		fmt.Fprintf(&script, []string{
			"UPDATE %[1]s SET n = 1 - n WHERE id = %[2]d;\n",
			"UPDATE %[1]s SET n = 1 - n WHERE id = %[2]d;\n",
			"DELETE FROM %[1]s WHERE id = %[2]d;\n",
			"DELETE FROM %[1]s WHERE id = %[2]d; INSERT INTO %[1]s VALUES (%[2]d, 0, 'again');\n",
			"DELETE FROM %[1]s WHERE id = -%[2]d; UPDATE %[1]s SET id = -id WHERE id = %[2]d;\n",
			"DELETE FROM %[1]s WHERE id = %[2]d; UPDATE %[1]s SET id = -id WHERE id = -%[2]d;\n",
		}[random.IntN(6)], table, id)
	}
	return "BEGIN;\n" + script.String() + "COMMIT;"
}
