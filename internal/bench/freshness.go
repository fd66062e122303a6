package main

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lakefeed/lakefeed/internal/testserver/fakeaws"
	"github.com/lakefeed/lakefeed/manifest"
)

// Together, 5,000 changes a second.
const (
	changesPerTransaction = 50
	transactionInterval   = 10 * time.Millisecond
)

// freshness updates a narrow table at a steady rate for 40 s, or less at a small scale. It returns the seconds from
// each transaction's commit in the source until Glue's table has reached the lake's commit that holds it.
func freshness(w *writer, glue *fakeaws.Glue) (delays []float64) {
	if w.fail(nil) {
		return nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	transactions := min(4000, max(300, w.trial.scale.of(4000)))
	committed, loadErr := make(chan time.Time, transactions), make(chan error, 1)
	go func() {
		defer close(committed)
		loadErr <- steadyLoad(ctx, w.source, transactions, committed)
	}()
	for len(delays) < transactions && w.failure == nil {
		c := w.next()
		visible := awaitGlue(w, glue, c.Number)
		if c.Changes%changesPerTransaction != 0 {
			w.fail(fmt.Errorf("a commit of %d changes holds part of a transaction", c.Changes))
		}
		for range c.Changes / changesPerTransaction {
			delays = append(delays, visible.Sub(<-committed).Seconds())
		}
	}
	if w.failure == nil {
		w.fail(<-loadErr)
	}
	return delays
}

func steadyLoad(ctx context.Context, s *source, transactions int, committed chan<- time.Time) error {
	conn, err := pgconn.Connect(ctx, s.db.url(s.database))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	began := time.Now()
	for i := range transactions {
		time.Sleep(time.Until(began.Add(time.Duration(i) * transactionInterval)))
		if err := conn.Exec(ctx, updateScattered(s, i*changesPerTransaction, changesPerTransaction)).Close(); err != nil {
			return err
		}
		committed <- time.Now()
	}
	if took, planned := time.Since(began), time.Duration(transactions)*transactionInterval; took > planned+planned/20 {
		return fmt.Errorf("the source took %s for the changes of %s", took, planned)
	}
	return nil
}

func awaitGlue(w *writer, glue *fakeaws.Glue, commit int64) time.Time {
	for began := time.Now(); w.failure == nil; time.Sleep(5 * time.Millisecond) {
		table, _ := glue.Table(glueDatabase, w.table)
		if stamp, _ := manifest.StampOf(table.Parameters["metadata_location"]); stamp.Commit >= commit {
			break
		}
		if time.Since(began) > w.trial.timeout {
			w.fail(fmt.Errorf("commit %d never reached Glue", commit))
		}
	}
	return time.Now()
}
