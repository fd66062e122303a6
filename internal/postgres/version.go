package postgres

import (
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"
)

type version struct{ major, minor int }

func versionOf(conn *pgconn.PgConn) version {
	return parseVersion(conn.ParameterStatus("server_version"))
}

// parseVersion gives a beta the minor number 0.
func parseVersion(text string) (v version) {
	_, _ = fmt.Sscanf(text, "%d.%d", &v.major, &v.minor)
	return v
}

// mendedMinors are the releases of May 2025, by major version.
var mendedMinors = map[int]int{14: 18, 15: 13, 16: 9, 17: 5}

// decodesStaleCatalog reports whether the server mistreats a transaction that is open across a change to the catalog.
// If that publishes a table which the transaction has written to, the stream leaves out the table's changes from then
// on. And advancing a slot lets vacuum remove catalog rows that the transaction needs, which breaks the slot.
func (v version) decodesStaleCatalog() bool { return v.minor < mendedMinors[v.major] }
