package postgres

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lakefeed/lakefeed/internal/problem"
)

// SQLSTATE codes.
const (
	codeNoEquivalent      = "22P05"
	codeBadEncoding       = "22021"
	codeBadParameter      = "22023"
	codeNotAuthorized     = "28000"
	codeWrongPassword     = "28P01"
	codeNoDatabase        = "3D000"
	codeNoSchema          = "3F000"
	codeSerialization     = "40001"
	codeDeadlock          = "40P01"
	codeNoPrivilege       = "42501"
	codeNoColumn          = "42703"
	codeNoObject          = "42704"
	codeNoFunction        = "42883"
	codeNoTable           = "42P01"
	codeLimitReached      = "53400"
	codeTooLarge          = "54000"
	codeWrongState        = "55000"
	codeInUse             = "55006"
	codeLocked            = "55P03"
	codeCanceled          = "57014"
	codeNotAcceptingConns = "57P03"
)

var errProtocol = errors.New("the source sent a malformed message")

func hasCode(err error, codes ...string) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.Contains(codes, e.Code)
}

// explain words an error for people, and makes a problem of one that waiting does not mend.
func (s *Source) explain(action string, err error) error {
	if err == nil {
		return nil
	}
	if known, ok := errors.AsType[*problem.Error](err); ok {
		return known
	}
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return s.explainRefusal(action, refusal)
	}
	// A name that has resolved before may be missing only during a failover.
	if lookup, ok := errors.AsType[*net.DNSError](err); ok && lookup.IsNotFound && !s.everConnected.Load() {
		return problem.New("the source's host %s is not known", s.config.Host).WithTry("check the host in the source URL")
	}
	if errors.Is(err, syscall.ECONNREFUSED) {
		return fmt.Errorf("nothing answers at %s; check that PostgreSQL is running, and the URL's host and port: %w",
			s.address(), syscall.ECONNREFUSED)
	}
	return fmt.Errorf("%s at %s: %w", action, s.address(), err)
}

func (s *Source) explainRefusal(action string, e *pgconn.PgError) error {
	switch e.Code {
	case codeWrongPassword:
		return problem.New("PostgreSQL at %s refused the password of user %s", s.address(), s.config.User).
			WithTry("check the user and password in the source URL; special characters must be percent-encoded")
	case codeNotAuthorized:
		return problem.New("PostgreSQL at %s refused user %s: %w", s.address(), s.config.User, e).
			WithTry("check the user and sslmode in the source URL, and the server's pg_hba.conf")
	case codeNoDatabase:
		return problem.New("PostgreSQL at %s has no such database: %w", s.address(), e).
			WithTry("check the database name in the source URL")
	case codeNoPrivilege:
		return problem.New("%s: %w", action, e).WithTry("lakefeed preflight, which prints the missing grants")
	case codeLimitReached:
		return problem.New("%s: %w", action, e).WithTry("%s", tryFreeSlot)
	case codeNoEquivalent, codeBadEncoding:
		// The server's message quotes the bytes.
		return problem.New("%s: the database holds text that has no UTF-8 form", action).
			WithTry("correct the value that the server's log names, then lakefeed resync --all")
	case codeNotAcceptingConns:
		return fmt.Errorf("PostgreSQL at %s is not accepting connections just now: %w", s.address(), e)
	}
	return fmt.Errorf("%s: %w", action, e)
}

func (s *Source) mayNotReplicate() *problem.Error {
	user := quoteName(s.config.User)
	return problem.New("user %s may not replicate", s.config.User).
		WithTry("ALTER ROLE %s REPLICATION; (on RDS and Aurora: GRANT rds_replication TO %[1]s;)", user)
}

// lacksBinaryForm recognises, in the stream, an array or composite value with an element that has no send function.
func lacksBinaryForm(err error) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && e.Code == codeNoFunction
}
