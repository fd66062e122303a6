package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lakefeed/lakefeed/internal/source"
)

// writersWait is how long the transactions that write to a table may take to end, and then how long later ones may be
// held up.
const writersWait = 500 * time.Millisecond

var errWritersOpen = errors.New("a long transaction writes to it, and this minor version of PostgreSQL would lose " +
	"changes if the table were published meanwhile")

// lockStatement makes sure that no transaction which has written to the tables, or to their partitions, is open.
func lockStatement(sqlNames []string) string {
	return "LOCK TABLE " + strings.Join(sqlNames, ", ") + " IN SHARE MODE;"
}

// addLocked publishes tables on a server that decodesStaleCatalog. The application's writes queue behind a request for
// the lock, so it is made for one table at a time, and not while a long transaction would keep it waiting.
func (s *Source) addLocked(ctx context.Context, p *publication, missing []*member, postponed map[string]error) error {
	busy, err := s.longWritten(ctx, missing)
	if err != nil {
		return s.explain("look for open transactions", err)
	}
	missing = slices.DeleteFunc(missing, func(m *member) bool {
		isBusy := slices.ContainsFunc(m.relations, func(r *relation) bool { return busy[r.OID] })
		if isBusy {
			postponed[m.Name] = errWritersOpen
		}
		return isBusy
	})
	return s.alterPublication(ctx, missing, 1, postponed, func(sqlNames []string) string {
		return p.alterStatement("ADD", sqlNames) + fmt.Sprintf("SET LOCAL lock_timeout = %d;", writersWait.Milliseconds()) + lockStatement(sqlNames)
	})
}

// longWritten returns the relations that one transaction has locked for writing throughout writersWait.
func (s *Source) longWritten(ctx context.Context, tables []*member) (map[uint32]bool, error) {
	type writer struct {
		Relation    uint32
		Transaction string
	}
	var oids []uint32
	for _, m := range tables {
		oids = append(oids, oidsOf(m.relations)...)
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
