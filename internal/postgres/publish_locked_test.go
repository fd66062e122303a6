package postgres

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/problem"
)

// publishLocked publishes as on an old minor version, and returns why the table was postponed.
func (f *fixture) publishLocked(name string) error {
	c, err := f.discover(f.ctx)
	require.NoError(f, err)
	postponed := map[string]error{}
	missing, _ := c.difference(f.fit(), postponed)
	require.NoError(f, f.addLocked(f.ctx, c.publication, missing, postponed))
	return postponed["public."+name]
}

func TestOnlyATablesOwnWritersPostponeIt(t *testing.T) {
	f := newFixture(t, `CREATE TABLE a (id int PRIMARY KEY)`)
	f.attach()
	f.exec(`CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (PRIMARY KEY (id)) INHERITS (parent)`)
	f.exec(`BEGIN; INSERT INTO child VALUES (1)`)
	require.Equal(t, errWritersOpen, f.publishLocked("child"))
	require.Equal(t, "a parent", f.published())
	f.exec(`COMMIT`)
	require.NoError(t, f.publishLocked("child"))
	require.Equal(t, "a child parent", f.published())
}

func TestATableRestsAfterItsWritesWereHeldUpInVain(t *testing.T) {
	f := newFixture(t, `CREATE TABLE a (id int PRIMARY KEY)`)
	f.attach()
	f.exec(`CREATE TABLE p (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF p DEFAULT`)
	vacuum := f.session().PgConn()
	require.NoError(t, vacuum.Exec(f.ctx, `BEGIN; LOCK part IN SHARE UPDATE EXCLUSIVE MODE`).Close())
	outcome := make(chan error)
	go func() { outcome <- f.publishLocked("p") }()
	// Writes go on while lakefeed waits for a vacuum. This one begins too late to be noticed beforehand.
	f.waitFor(`EXISTS (SELECT FROM pg_locks WHERE relation = 'part'::regclass AND NOT granted)`)
	f.exec(`BEGIN; SET LOCAL lock_timeout = '10ms'; INSERT INTO p VALUES (1)`)
	require.NoError(t, vacuum.Exec(f.ctx, `COMMIT`).Close())
	require.Equal(t, errWritersOpen, <-outcome)
	f.exec(`COMMIT`)

	require.Equal(t, errWritersOpen, f.publishLocked("p"))
	f.resting.Clear()
	require.NoError(t, f.publishLocked("p"))
	require.Equal(t, "a p", f.published())
}

func TestAnAppendOnlyTableNamesItsGrant(t *testing.T) {
	f := newFixture(t, `CREATE TABLE a (id int PRIMARY KEY)`)
	user := f.asNewUser("REPLICATION")
	f.exec(fmt.Sprintf(`ALTER TABLE a OWNER TO %s; GRANT CREATE ON DATABASE %s TO %[1]s`, user, f.value(`SELECT current_database()::text`)))
	f.attach()
	f.exec(fmt.Sprintf(`CREATE TABLE audit (id int PRIMARY KEY); ALTER TABLE audit OWNER TO %s; REVOKE ALL ON audit FROM %[1]s; GRANT SELECT ON audit TO %[1]s`, user))
	_, try := problem.Explain(f.publishLocked("audit"))
	f.exec(statementIn(try))
	require.NoError(t, f.publishLocked("audit"))
	require.Equal(t, "a audit", f.published())
}
