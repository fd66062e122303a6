package mysql

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/lakefeed/lakefeed/internal/mysql/wire"
	"github.com/lakefeed/lakefeed/internal/problem"
)

// sessionSettings undo whatever the server's defaults could do to values, and let a reader stall for a day.
const sessionSettings = `SET NAMES utf8mb4, character_set_results = NULL, time_zone = '+00:00', sql_mode = '', autocommit = 1,
	sql_select_limit = 18446744073709551615, sql_big_selects = 1, sql_quote_show_create = 1, lock_wait_timeout = 1,
	net_write_timeout = 86400, wait_timeout = 604800`

// conn is one connection, for one goroutine. The library speaks for it, except that rows and events are read
// straight from the socket.
type conn struct {
	*client.Conn
	socket  net.Conn
	mariaDB bool
	packets *wire.Packets
	// prepared has the statements of queryPrepared, by their text.
	prepared map[string]*client.Stmt
	// lost is set once the connection is closed or out of step.
	lost bool
}

func (s *Source) connect(ctx context.Context) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(s.options.ConnectTimeout, 10*time.Second))
	defer cancel()
	e := s.endpoint
	if s.options.Password != nil {
		var err error
		if e.password, err = s.options.Password(ctx, e.address, e.user); err != nil {
			return nil, err
		}
	}
	c, err := e.dial(ctx)
	if err != nil && e.plainFallback && strings.Contains(err.Error(), "does not support TLS") {
		e.tls = nil
		c, err = e.dial(ctx)
	}
	if err != nil {
		return nil, e.explain(err)
	}
	flavorSettings := ", max_execution_time = 0, information_schema_stats_expiry = 0 /*!80030 , show_gipk_in_create_table_and_information_schema = 1 */"
	if c.mariaDB {
		flavorSettings = ", max_statement_time = 0, idle_transaction_timeout = 0, idle_readonly_transaction_timeout = 0"
	}
	err = c.exec(ctx, sessionSettings+flavorSettings, "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
	if err != nil {
		c.close()
		if isCode(err, gomysql.ER_UNKNOWN_SYSTEM_VARIABLE) {
			return nil, problem.New("the server's version, %s, is too old", c.GetServerVersion()).WithTry("MySQL 8.0, MariaDB 10.11 or later")
		}
		return nil, e.explain(err)
	}
	return c, nil
}

func (e endpoint) dial(ctx context.Context) (*conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", e.address)
	if err != nil {
		return nil, err
	}
	c := &conn{socket: socket, prepared: map[string]*client.Stmt{}}
	dialed := func(context.Context, string, string) (net.Conn, error) { return socket, nil }
	err = c.during(ctx, func() (err error) {
		c.Conn, err = client.ConnectWithDialer(ctx, "tcp", e.address, e.user, e.password, "", dialed, func(c *client.Conn) error {
			c.SetTLSConfig(e.tls)
			c.SetAttributes(map[string]string{"program_name": "lakefeed"})
			c.UnsetCapability(gomysql.CLIENT_DEPRECATE_EOF | gomysql.CLIENT_QUERY_ATTRIBUTES)
			return c.SetCollation("utf8mb4_general_ci")
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	c.mariaDB = strings.Contains(c.GetServerVersion(), "MariaDB")
	return c, nil
}

func (e endpoint) explain(err error) error {
	const insecureTransport, accountLocked, accountLockedMariaDB = 3159, 3118, 4151
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return problem.New("connect to MySQL at %s: %w", e.address, err).WithTry("ssl-ca=FILE in the URL, with the certificate of the server's authority")
	}
	switch {
	case isCode(err, gomysql.ER_ACCESS_DENIED_ERROR, gomysql.ER_ACCESS_DENIED_NO_PASSWORD_ERROR, gomysql.ER_HOST_NOT_PRIVILEGED,
		gomysql.ER_MUST_CHANGE_PASSWORD_LOGIN, accountLocked, accountLockedMariaDB):
		return problem.New("MySQL at %s refused the login: %w", e.address, serverError(err)).WithTry("check the user and password in the source URL")
	case isCode(err, insecureTransport), strings.Contains(err.Error(), "does not support TLS"):
		return problem.New("connect to MySQL at %s: %w", e.address, err).WithTry("another ssl-mode in the source URL")
	}
	return fmt.Errorf("connect to MySQL at %s: %w", e.address, err)
}

func serverError(err error) *gomysql.MyError {
	found, _ := errors.AsType[*gomysql.MyError](err)
	return found
}

func isCode(err error, codes ...uint16) bool {
	found := serverError(err)
	return found != nil && slices.Contains(codes, found.Code)
}

func isDenied(err error) bool {
	return isCode(err, gomysql.ER_ACCESS_DENIED_ERROR, gomysql.ER_DBACCESS_DENIED_ERROR, gomysql.ER_TABLEACCESS_DENIED_ERROR,
		gomysql.ER_COLUMNACCESS_DENIED_ERROR, gomysql.ER_SPECIFIC_ACCESS_DENIED_ERROR)
}

func isMissing(err error) bool { return isCode(err, gomysql.ER_NO_SUCH_TABLE, gomysql.ER_BAD_DB_ERROR) }

// interrupt makes whatever the connection is doing fail. It is safe from any goroutine.
func (c *conn) interrupt() { _ = c.socket.Close() }

func (c *conn) close() {
	// Saying goodbye keeps the server from logging an aborted connection.
	if !c.lost && c.socket.SetDeadline(time.Now().Add(time.Second)) == nil {
		_ = c.Quit()
	}
	c.lost = true
	c.interrupt()
}

// during runs an exchange with the server that the end of ctx interrupts.
func (c *conn) during(ctx context.Context, exchange func() error) error {
	stop := context.AfterFunc(ctx, c.interrupt)
	err := exchange()
	if !stop() {
		c.lost = true
		return context.Cause(ctx)
	}
	c.lost = c.lost || err != nil && serverError(err) == nil
	return err
}
