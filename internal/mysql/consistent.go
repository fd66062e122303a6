package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"golang.org/x/sync/errgroup"

	"github.com/lakefeed/lakefeed/internal/mysql/position"
	"github.com/lakefeed/lakefeed/internal/mysql/statement"
	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
)

// A transaction is in the binlog before it is visible, so a position that is merely read beside a snapshot may be
// wrong. MariaDB tells each snapshot's position. MySQL has to be seen with no commit under way, or be held still.

const (
	// lockLimit is how long a lock is awaited and held. The server notices within another second that we gave up.
	lockLimit  = time.Second
	lockRounds = 4
)

var errBusy = errors.New("the tables are too busy to be locked briefly for a snapshot")

// opening starts one consistent view on several connections.
type opening struct {
	source *Source
	server *server
	tables []statement.Name
	conns  []*conn
	byFile bool
}

func (o *opening) begin(ctx context.Context) error {
	var group errgroup.Group
	for _, c := range o.conns {
		group.Go(func() error { return c.exec(ctx, "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY") })
	}
	return group.Wait()
}

// keep closes the other connections.
func (o *opening) keep(kept []*conn) {
	for _, c := range o.conns {
		if !slices.Contains(kept, c) {
			c.close()
		}
	}
	o.conns = kept
}

func (o *opening) open(ctx context.Context) (source.Position, error) {
	if o.server.mariaDB {
		return o.openAgreeing(ctx)
	}
	for round := range lockRounds {
		if at, err := o.openQuiet(ctx); at != "" || err != nil {
			return at, err
		}
		if o.source.options.SnapshotOnly {
			o.keep(o.conns[:1])
			return "", o.begin(ctx)
		}
		if at, err := o.openLocked(ctx, round); !errors.Is(err, errBusy) {
			return at, err
		}
		if err := source.Sleep(ctx, time.Duration(round+1)*lockLimit/2); err != nil {
			return "", err
		}
	}
	return "", errBusy
}

// openAgreeing keeps the connections whose snapshots have one position, and settles for fewer the longer that takes.
func (o *opening) openAgreeing(ctx context.Context) (source.Position, error) {
	// A snapshot must not be older than what the stream may have delivered.
	floor, err := o.source.logEnd(ctx, o.server, o.byFile)
	const attemptsPerConn = 10
	for attempt := 0; err == nil; attempt++ {
		var file position.File
		var agreeing []*conn
		if file, agreeing, err = o.largestAgreement(ctx); err != nil || len(agreeing) < len(o.conns)-attempt/attemptsPerConn {
			continue
		}
		at := file.Position()
		if !o.byFile {
			at, err = agreeing[0].gtidsAt(ctx, file)
		}
		if err == nil && position.Reached(at, floor) {
			o.keep(agreeing)
			return at, nil
		}
		if attempt > attemptsPerConn*(len(o.conns)+10) {
			return "", fmt.Errorf("the server's snapshots stay behind its binlog at %s", floor)
		}
		err = cmp.Or(err, source.Sleep(ctx, 10*time.Millisecond))
	}
	return "", err
}

func (o *opening) largestAgreement(ctx context.Context) (position.File, []*conn, error) {
	if err := o.begin(ctx); err != nil {
		return position.File{}, nil, err
	}
	groups := map[position.File][]*conn{}
	for _, c := range o.conns {
		status, err := c.query(ctx, "SHOW SESSION STATUS LIKE 'Binlog_snapshot_%'")
		if err != nil || len(status) != 2 {
			return position.File{}, nil, cmp.Or(err, errors.New("the server does not tell a snapshot's position"))
		}
		file := position.File{Name: status[0][1], Offset: uint64(status[1].int(1))}
		groups[file] = append(groups[file], c)
	}
	best := slices.MaxFunc(slices.Collect(maps.Keys(groups)), func(a, b position.File) int { return len(groups[a]) - len(groups[b]) })
	return best, groups[best], nil
}

func (c *conn) gtidsAt(ctx context.Context, file position.File) (source.Position, error) {
	// An unknown offset gives null, which must not pass for the empty set.
	return c.queryPosition(ctx, fmt.Sprintf("COALESCE(BINLOG_GTID_POS(%s, %d), 'unknown')", quoteText(file.Name), file.Offset))
}

// openQuiet takes no lock, and returns no position if commits were under way. A transaction owns its GTID from before
// it is visible until the GTID counts as executed.
func (o *opening) openQuiet(ctx context.Context) (source.Position, error) {
	const attempts = 20
	c := o.conns[0]
	for attempt := 0; attempt < attempts && !o.byFile; attempt++ {
		before, err := c.logEnd(ctx, o.server, false)
		if err == nil {
			err = o.begin(ctx)
		}
		if err != nil {
			return "", err
		}
		owned, err := c.one(ctx, "SELECT @@global.gtid_owned")
		if err != nil {
			return "", err
		}
		if after, err := c.logEnd(ctx, o.server, false); err != nil || owned[0] == "" && after == before {
			return after, err
		}
	}
	return "", nil
}

// locks lists the ways to stop commits to the tables, the gentlest first. Locks on several tables can deadlock with a
// transaction, so the global lock goes before them if it can be checked for long statements on every table; otherwise
// it serves only a user who may not lock tables. Steady writes starve a read lock, so later rounds take a write lock.
func (o *opening) locks(round int, own privileges) []string {
	if len(o.tables) == 0 {
		return []string{"DO 0"}
	}
	lockTables := func(mode string) string {
		return "LOCK TABLES " + joinWith(o.tables, ", ", func(name statement.Name) string { return quoteTable(name) + mode })
	}
	locks := []string{lockTables(" READ")}
	seesAll := own.global("SELECT")
	if seesAll && len(o.tables) > 1 {
		locks = []string{globalLock, locks[0]}
	} else if seesAll || slices.ContainsFunc(o.tables, func(t statement.Name) bool { return !own.onSchema(t.Schema, "LOCK TABLES") }) {
		locks = append(locks, globalLock)
	}
	if round >= lockRounds/2 {
		locks = append(locks, lockTables(" WRITE"))
	}
	return locks
}

const globalLock = "FLUSH NO_WRITE_TO_BINLOG TABLES WITH READ LOCK"

func (o *opening) openLocked(ctx context.Context, round int) (source.Position, error) {
	own, err := o.conns[0].ownPrivileges(ctx)
	if err != nil {
		return "", err
	}
	allDenied := true
	for _, lock := range o.locks(round, own) {
		at, err := o.openUnder(ctx, lock)
		switch {
		case isDenied(err):
		case isMissing(err):
			return "", fmt.Errorf("%w: %w", source.ErrChanged, err)
		case errors.Is(err, errBusy), isCode(err, gomysql.ER_LOCK_WAIT_TIMEOUT, gomysql.ER_LOCK_DEADLOCK, gomysql.ER_OPTION_PREVENTS_STATEMENT):
			allDenied = false
			// The writers that have queued go first.
			if err := source.Sleep(ctx, lockLimit/4); err != nil {
				return "", err
			}
		default:
			return at, err
		}
	}
	if allDenied {
		return "", needsLockGrant(o.server)
	}
	return "", errBusy
}

func needsLockGrant(v *server) error {
	return problem.New("a snapshot of a busy server needs a brief lock, which the user may not take").
		WithTry("GRANT RELOAD, LOCK TABLES ON *.* TO %s; (RDS and Aurora need LOCK TABLES, other servers either)", v.account)
}

func (o *opening) openUnder(ctx context.Context, lock string) (source.Position, error) {
	locker, err := o.source.connect(ctx)
	if err != nil {
		return "", err
	}
	defer locker.close()
	if lock == globalLock {
		if err := locker.awaitShortStatements(ctx); err != nil {
			return "", err
		}
	}
	limited, cancel := context.WithTimeoutCause(ctx, lockLimit, errBusy)
	defer cancel()
	defer context.AfterFunc(limited, locker.interrupt)()
	if err := locker.exec(limited, lock); err != nil {
		return "", err
	}
	if err := o.begin(ctx); err != nil {
		return "", err
	}
	// That the locker answers also proves that it still has the lock.
	at, err := locker.logEnd(limited, o.server, o.byFile)
	if err != nil {
		return "", cmp.Or(context.Cause(limited), err)
	}
	return at, locker.exec(limited, "UNLOCK TABLES")
}

// awaitShortStatements returns once each table that is in use has been seen unused. The global lock flushes tables,
// and even after it has timed out, a table that a long statement has open stays blocked until that ends.
func (c *conn) awaitShortStatements(ctx context.Context) error {
	var stuck map[statement.Name]bool
	for start := time.Now(); time.Since(start) < lockLimit; {
		open, err := c.query(ctx, "SHOW OPEN TABLES WHERE In_use > 0")
		still := map[statement.Name]bool{}
		for _, r := range open {
			if name := (statement.Name{Schema: r[0], Table: r[1]}); stuck == nil || stuck[name] {
				still[name] = true
			}
		}
		if stuck = still; err != nil || len(stuck) == 0 {
			return err
		}
		if err := source.Sleep(ctx, 2*time.Millisecond); err != nil {
			return err
		}
	}
	return errBusy
}
