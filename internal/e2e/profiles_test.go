package e2e

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/manifest"
)

// readable lists a role's profile as schema.table.column.
func readable(m *manifest.Manifest, role string) (columns []string) {
	for name, access := range m.Roles[role].Tables {
		names := access.Columns.Names
		if access.Columns.All {
			for _, column := range m.Schemas[name].Columns {
				names = append(names, column.Name)
			}
		}
		for _, column := range names {
			columns = append(columns, name+"."+column)
		}
	}
	return columns
}

const readableOnServer = `SELECT nspname || '.' || relname || '.' || attname
	FROM pg_attribute JOIN pg_class c ON c.oid = attrelid JOIN pg_namespace n ON n.oid = relnamespace
	WHERE relkind = 'r' AND nspname IN ('public', 'hr') AND attnum > 0
	AND has_schema_privilege($1::name, n.oid, 'USAGE') AND has_column_privilege($1::name, c.oid, attnum, 'SELECT')`

func TestProfilesAgreeWithTheServer(t *testing.T) {
	t.Parallel()
	src := ownPostgres(t, nil).createShop()
	src.run(`CREATE SCHEMA hr; CREATE TABLE hr.staff (id int PRIMARY KEY, pay int);
		CREATE ROLE reader; CREATE ROLE analyst IN ROLE reader; CREATE ROLE senior IN ROLE analyst;
		CREATE ROLE aloof NOINHERIT IN ROLE senior; CREATE ROLE outsider; CREATE ROLE everything IN ROLE pg_read_all_data; CREATE ROLE keeper;
		GRANT SELECT (id) ON customers TO PUBLIC; GRANT SELECT (name) ON customers TO reader; GRANT SELECT ON orders TO analyst;
		GRANT SELECT ON hr.staff TO reader, outsider; GRANT USAGE ON SCHEMA hr TO senior;
		GRANT INSERT, UPDATE ON cards TO outsider; ALTER TABLE cards OWNER TO keeper;`)
	roles := []string{"reader", "analyst", "senior", "aloof", "outsider", "everything", "keeper"}
	l := newLake(src).configure(`{source: {postgres: {schemas: [public, hr]}},
		profiles: {source: pg_acl, roles: [%s], aliases: {keeper: owner}, sync_interval: 1s}}`, strings.Join(roles, ", "))
	require.Regexp(t, `senior +hr.staff +\*`, l.run("discover", "--acl"))
	l.run("init")
	for _, role := range roles {
		require.ElementsMatch(t, src.texts(readableOnServer, role), readable(l.manifest(), strings.Replace(role, "keeper", "owner", 1)), role)
	}

	writer := l.start()
	src.run("REVOKE reader FROM analyst;")
	l.await(func() error {
		got := readable(l.manifest(), "senior")
		return expect(len(got) == len(src.texts(readableOnServer, "senior")), "senior still reads %v", got)
	})
	writer.stop()
}

func TestMySQLProfilesFollowGrantsAndRoles(t *testing.T) {
	t.Parallel()
	src := newMySQL(t).createShop()
	inner, outer := "inner_"+src.database, "outer_"+src.database
	src.runf(`CREATE ROLE %[1]s; CREATE ROLE %[2]s; GRANT %[1]s TO %[2]s;
		GRANT SELECT (name) ON customers TO %[1]s; GRANT SELECT ON cards TO %[2]s; GRANT INSERT ON orders TO %[2]s;`, inner, outer)
	l := newLake(src).configure("profiles: {source: mysql_acl, roles: [%s, %s]}", inner, outer)
	l.run("init")
	name, cards := src.table("customers")+".name", src.table("cards")
	require.Equal(t, []string{name}, readable(l.manifest(), inner))
	require.ElementsMatch(t, []string{name, cards + ".id", cards + ".number"}, readable(l.manifest(), outer))
}

func TestTagsCommentsAndTheSourcesNameReachGlue(t *testing.T) {
	t.Parallel()
	src := newPostgres(t).createShop()
	src.run("COMMENT ON COLUMN orders.total IS 'with tax';")
	l := newLake(src).onAWS().configure("tables: {tags: {finance: [public.orders]}}")
	l.run("init")
	orders := l.glueTable("orders")
	require.Equal(t, "with tax", orders.Columns[3].Comment)
	require.Subset(t, slices.Collect(maps.Values(orders.Parameters)), []string{"finance", "public.orders"})
}
