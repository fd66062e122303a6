package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/testserver"
)

var advisedStatement = regexp.MustCompile(`\b(CREATE PUBLICATION|ALTER PUBLICATION|ALTER TABLE|GRANT) [^;]*;`)

func TestAPlainRoleGetsToATableByFollowingTheMessages(t *testing.T) {
	t.Parallel()
	src := newPostgres(t).createShop()
	user, url := src.createUser("cdc")
	src.runf("ALTER ROLE %[1]s REPLICATION; GRANT SELECT ON ALL TABLES IN SCHEMA public TO %[1]s;", user)
	l := newLake(src).connectTo(url).onAWS()

	advice := l.exits(1, "preflight", "CREATE PUBLICATION")
	for _, statement := range advisedStatement.FindAllString(advice, -1) {
		if strings.HasPrefix(statement, "CREATE PUBLICATION") {
			src.run(statement)
			break
		}
	}
	theirs := src.replicationObjects()
	require.Len(t, theirs, 1, "preflight printed no whole statement:\n%s", advice)
	require.Regexp(t, `\d+ of \d+ used`, l.run("preflight"))
	l.run("init")
	src.changeShop()
	l.sync()
	l.glueTable("orders")
	l.run("teardown")
	require.Equal(t, theirs, src.replicationObjects())
	require.Empty(t, l.filesHolding(password))
}

func TestADBAsPublicationIsNeverAlteredOrDropped(t *testing.T) {
	t.Parallel()
	src := newPostgres(t).createShop()
	src.run("CREATE PUBLICATION theirs FOR TABLE customers, orders, cards;")
	published := src.publishedTables()
	l := newLake(src).configure("{replication: {publication: theirs}, tables: {exclude: [public.cards]}}").expectTable("cards", excluded)
	l.run("init")
	src.changeShop()
	src.createItems("newcomer", 1)
	l.expectTable("newcomer", excluded).sync()
	require.Empty(t, l.filesHolding("5555555555554444"))
	require.Equal(t, published, src.publishedTables())

	src.run(advisedStatement.FindString(l.entry("newcomer").Try))
	l.expectTable("newcomer", active).sync()
	l.run("teardown", "--purge", "--yes")
	require.Equal(t, []string{"publication theirs"}, src.replicationObjects())
}

func TestTablesThatCannotBeReadWholeAreLeftOutWithTheWayOut(t *testing.T) {
	t.Parallel()
	src := newPostgres(t).createShop()
	user, url := src.createUser("cdc")
	src.runf(`ALTER ROLE %[1]s REPLICATION; GRANT SELECT ON customers, orders TO %[1]s;
		ALTER TABLE orders ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON orders USING (id = 1);
		CREATE PUBLICATION theirs FOR TABLE customers, orders, cards;`, user)
	l := newLake(src).connectTo(url).configure("replication: {publication: theirs}")
	l.expectTable("orders", excluded).expectTable("cards", excluded).sync()
	require.Contains(t, l.entry("orders").Try, "BYPASSRLS")
	src.run(advisedStatement.FindString(l.entry("cards").Try))
	l.expectTable("cards", active).sync()
}

func TestASnapshotCanComeFromAReadReplica(t *testing.T) {
	t.Parallel()
	src := ownPostgres(t, map[string]string{"wal_level": "replica"}).createShop()
	l := newLake(src)
	l.moveTo(own(src.server.(*testserver.Postgres).Standby(nil))(t))
	l.run("snapshot")
	l.requireExact()
}

func TestPreflightPassesAndLeavesNothingBehind(t *testing.T) {
	forBothKinds(t, func(t *testing.T, src *source) {
		l := newLake(src.createShop()).onAWS()
		l.run("preflight")
		require.Empty(t, l.keys(""))
		require.Empty(t, l.glue.TableNames(l.name))

		var policies struct{ Writer, Analyst json.RawMessage }
		require.NoError(t, json.Unmarshal([]byte(l.run("preflight", "--iam")), &policies))
		require.Contains(t, string(policies.Writer), "s3:PutObject")
		require.Contains(t, string(policies.Analyst), "arn:aws:s3:::lake/"+l.name+"/")
		require.NotRegexp(t, "Put|Delete|Create|Update", string(policies.Analyst))

		l.glue.Deny("GetDatabase", "CreateDatabase", "GetTables", "GetTable", "CreateTable", "UpdateTable")
		l.exits(1, "preflight", "glue:")
	})
}

func TestDiscoverWritesAConfigurationThatWorks(t *testing.T) {
	forBothKinds(t, func(t *testing.T, src *source) {
		l := newLake(src.createShop())
		require.NoError(t, os.Remove(filepath.Join(l.dir, "lakefeed.yml")))
		l.run("discover", "--source", src.url, "--to", l.folder(), "--config-out", "lakefeed.yml")
		l.sync()
	})
}

func TestDiscoverLeavesTheNewPublicationToPreflight(t *testing.T) {
	t.Parallel()
	src := newPostgres(t).createShop()
	user, url := src.createUser("cdc")
	src.runf("ALTER ROLE %[1]s REPLICATION; GRANT SELECT ON ALL TABLES IN SCHEMA public TO %[1]s;", user)
	l := newLake(src).connectTo(url)
	advice := l.run("discover", "--source", url)
	require.Contains(t, advice, "lakefeed preflight")
	require.NotContains(t, advice, "CREATE PUBLICATION")
	require.Equal(t, 1, strings.Count(l.exits(1, "preflight", "CREATE PUBLICATION"), "CREATE PUBLICATION"))
}

func TestTheMonitorFollowsTheRunAndShowsNoSecret(t *testing.T) {
	t.Parallel()
	src := newPostgres(t).createShop()
	user, url := src.createUser("cdc")
	src.runf("ALTER ROLE %s SUPERUSER; UPDATE cards SET number = '%s';", user, secret)
	address := fmt.Sprint("127.0.0.1:", must(testserver.FreePort())(t))
	l := newLake(src).connectTo(url).configure("monitor: {listen: %q}", address)
	writer := l.spawn("start", "--log-format", "json")
	l.awaitExact()
	src.changeShop()
	l.awaitExact()

	for path, want := range map[string]string{
		"/healthz": "", "/readyz": "", "/status.json": `"streaming"`, "/metrics": `lakefeed_.*table="public.orders"`, "/": "(?i)<html",
	} {
		l.await(func() error {
			response, err := http.Get("http://" + address + path)
			require.NoError(t, err)
			defer func() { _ = response.Body.Close() }()
			body := must(io.ReadAll(response.Body))(t)
			require.NotRegexp(t, secret+"|"+password, string(body))
			return expect(response.StatusCode == http.StatusOK && regexp.MustCompile(want).Match(body), "%s: %s\n%s", path, response.Status, body)
		})
	}
	l.elsewhere().run("status", "--check")
	writer.stop()
	for line := range strings.Lines(writer.printed.String()) {
		require.True(t, json.Valid([]byte(line)) || strings.Contains(writer.stdout.String(), line), "a log line is not JSON: %s", line)
	}
}
