package postgres

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/source"
)

func TestPassingNamesAreDriftOnlyIfAChangeUsedThem(t *testing.T) {
	f := newFixture(t, `CREATE TABLE a (); CREATE TABLE audit (id int PRIMARY KEY, target regclass);
		INSERT INTO audit VALUES (1, 'a'); CREATE TEMP TABLE temporary (id int PRIMARY KEY, v text)`)
	f.attach()
	known := f.stored("audit")
	f.exec(`ALTER TABLE temporary RENAME TO other`, `DROP TABLE other`, `CREATE TABLE scratch ()`, `DROP TABLE scratch`,
		`ALTER TABLE a RENAME TO b`, `ALTER TABLE b RENAME TO a`)
	require.Equal(t, source.Same, f.Compare(known, f.table("audit")).Kind)

	f.exec(`ALTER TABLE a RENAME TO b`, `INSERT INTO audit VALUES (2, 'b')`, `ALTER TABLE b RENAME TO a`)
	require.Equal(t, []string{"insert audit () (2,public.b)"}, f.drain().events)
	require.Equal(t, source.Rewritten, f.Compare(known, f.table("audit")).Kind)
}

func TestOnlyNamesThatCanBeExportedAreTracked(t *testing.T) {
	f := newFixture(t, `CREATE TABLE a (); CREATE DOMAIN target AS regclass; CREATE TYPE entry AS (targets target[]);
		CREATE TABLE audit (id int PRIMARY KEY, e entry); CREATE TABLE plain (id int PRIMARY KEY)`)
	_, err := f.Publish(f.ctx, []*source.Table{f.table("plain")})
	require.NoError(t, err)
	unpublished := f.stored("audit")
	require.Empty(t, f.catalog.Load().histories)

	f.publish()
	require.Equal(t, source.Rewritten, f.Compare(unpublished, f.table("audit")).Kind)
	known := f.stored("audit")
	f.exec(`ALTER INDEX plain_pkey RENAME TO renamed`)
	require.Equal(t, source.Rewritten, f.Compare(known, f.table("audit")).Kind)

	f.reopen(func(o *source.Options) { o.SnapshotOnly = true })
	known = f.stored("audit")
	f.exec(`ALTER TABLE a RENAME TO b`)
	require.Equal(t, source.Rewritten, f.Compare(known, f.table("audit")).Kind)
}
