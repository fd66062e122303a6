package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
)

const (
	// writersWait is how long the transactions that write to a table may take to end, and then how long later ones may
	// be held up. It is below deadlock_timeout, so that none of them is chosen to end a deadlock.
	writersWait = 500 * time.Millisecond
	// writersRest is how long a table is left alone after its writes were held up in vain.
	writersRest = 30 * time.Second
)

var errWritersOpen = errors.New("long transactions write to it, and this minor version of PostgreSQL would lose " +
	"changes if the table were published meanwhile")

// shareLock makes sure that no transaction which has written to the tables is open. A lock_timeout would count anew
// for each partition.
func shareLock(tables string) string {
	return fmt.Sprintf("SET LOCAL statement_timeout = '%s'; LOCK TABLE %s IN SHARE MODE;", writersWait, tables)
}

// addLocked publishes tables on a server that decodesStaleCatalog. The application's writes queue behind a request for
// the lock, so it is made for one table at a time, and not while a long transaction would keep it waiting.
func (s *Source) addLocked(ctx context.Context, p *publication, missing []*member, postponed map[string]error) error {
	busy, err := s.longWritten(ctx, missing)
	if err != nil {
		return s.explain("look for open transactions", err)
	}
	for _, m := range missing {
		root := m.tree.root()
		if _, rests := s.resting.Load(root.OID); rests || slices.ContainsFunc(m.tree.relations, func(r *relation) bool { return busy[r.OID] }) {
			postponed[m.Name] = errWritersOpen
			continue
		}
		target := root.sqlTarget()
		// The weaker lock holds up no writes while autovacuum gives way.
		err := s.alterPublication(ctx, []*member{m}, postponed, func(sqlNames []string) string {
			return p.alterStatement("ADD", sqlNames) + "LOCK TABLE " + target + " IN SHARE UPDATE EXCLUSIVE MODE;" + shareLock(target)
		})
		switch cause := postponed[m.Name]; {
		case err != nil:
			return err
		case hasCode(cause, codeCanceled):
			postponed[m.Name] = errWritersOpen
			s.resting.Store(root.OID, true)
			time.AfterFunc(writersRest, func() { s.resting.Delete(root.OID) })
		case hasCode(cause, codeNoPrivilege):
			postponed[m.Name] = problem.New("user %s may not lock it, which publishing it needs on this minor version of PostgreSQL", s.config.User).
				WithTry("GRANT UPDATE ON %s TO %s;", root.SQLName, quoteName(s.config.User))
		}
	}
	return nil
}

// longWritten returns the relations that one transaction has locked for writing throughout writersWait.
func (s *Source) longWritten(ctx context.Context, tables []*member) (map[uint32]bool, error) {
	type writer struct {
		Relation    uint32
		Transaction string
	}
	var oids []uint32
	for _, m := range tables {
		oids = append(oids, oidsOf(m.tree.relations)...)
	}
	var lasting map[writer]bool
	for deadline := time.Now().Add(writersWait); lasting == nil || len(lasting) > 0 && time.Now().Before(deadline); {
		found, err := collect[writer](ctx, s.pool, `
			SELECT relation, virtualtransaction FROM pg_locks WHERE mode = 'RowExclusiveLock' AND relation = ANY($1)
				AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`, oids)
		still := map[writer]bool{}
		for _, w := range found {
			if lasting == nil || lasting[*w] {
				still[*w] = true
			}
		}
		if lasting = still; err == nil && len(lasting) > 0 {
			err = source.Sleep(ctx, writersWait/10)
		}
		if err != nil {
			return nil, err
		}
	}
	busy := map[uint32]bool{}
	for w := range lasting {
		busy[w.Relation] = true
	}
	return busy, nil
}
