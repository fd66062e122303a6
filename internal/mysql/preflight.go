package mysql

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
)

// shortRetention is less than a weekend's outage needs.
const shortRetention = 72 * time.Hour

// Preflight implements source.Source.
func (s *Source) Preflight(ctx context.Context, tables []*source.Table) []problem.Check {
	v, err := s.server(ctx)
	if err != nil {
		return []problem.Check{problem.CheckOf("source connection", "", err)}
	}
	checks := []problem.Check{problem.CheckOf("source connection", "version "+v.version+", as "+v.account, nil)}
	if !s.options.SnapshotOnly {
		checks = append(checks, problem.CheckOf("binlog", "on, in row format", s.checkLog(ctx, v)))
		if v.logs {
			checks = append(checks, problem.CheckOf("replication privileges", "granted", s.checkReplication(ctx, v)),
				checkGTIDs(v), checkRowImage(v), s.checkRetention(ctx, v))
		}
		checks = append(checks, s.checkLocks(ctx, v))
	}
	fit := 0
	for _, table := range tables {
		if table.Unfit == nil {
			fit++
			continue
		}
		check := problem.CheckOf("table "+table.FullName(), "", table.Unfit)
		check.Verdict = problem.Warn
		checks = append(checks, check)
	}
	return append(checks, problem.CheckOf("tables", fmt.Sprintf("%d of %d can be exported", fit, len(tables)), nil))
}

func (s *Source) checkReplication(ctx context.Context, v *server) error {
	end, err := s.logEnd(ctx, v, true)
	if err != nil {
		return err
	}
	return s.probe(ctx, v, end)
}

func checkGTIDs(v *server) problem.Check {
	if v.gtids {
		return problem.CheckOf("GTIDs", "on", nil)
	}
	return problem.Check{
		Name: "GTIDs", Verdict: problem.Warn, Detail: "off, so a switch to another server needs a reload of every table",
		Try: "gtid_mode = ON and enforce_gtid_consistency = ON; on RDS and Aurora, gtid-mode in the parameter group",
	}
}

func checkRowImage(v *server) problem.Check {
	if v.rowImage == "FULL" {
		return problem.CheckOf("row images", "full", nil)
	}
	return problem.Check{
		Name: "row images", Verdict: problem.Warn, Detail: v.rowImage + ", with which some changes need a reload of their table",
		Try: "SET GLOBAL binlog_row_image = 'FULL'; on RDS and Aurora, the same in the parameter group",
	}
}

func (s *Source) checkLocks(ctx context.Context, v *server) problem.Check {
	const name = "snapshot lock"
	if v.mariaDB {
		return problem.CheckOf(name, "MariaDB needs none", nil)
	}
	own, err := ask(ctx, s, func(c *conn) (privileges, error) { return c.ownPrivileges(ctx) })
	lacksLock := func(schema string) bool { return !own.onSchema(schema, "LOCK TABLES") }
	if err == nil && !own.global("RELOAD") && !own.global("FLUSH_TABLES") && slices.ContainsFunc(s.options.Schemas, lacksLock) {
		err = needsLockGrant(v)
	}
	return problem.CheckOf(name, "granted", err)
}

func (s *Source) checkRetention(ctx context.Context, v *server) problem.Check {
	const name = "binlog retention"
	variables, err := s.query(ctx, `SELECT @@global.binlog_expire_logs_seconds, @@basedir LIKE '/rdsdbbin/%'`)
	if err != nil {
		return problem.CheckOf(name, "", err)
	}
	retention := time.Duration(variables[0].int(0)) * time.Second
	check := problem.Check{Name: name, Verdict: problem.Warn, Try: "SET PERSIST binlog_expire_logs_seconds = 604800;"}
	switch onRDS := variables[0][1] == "1"; {
	case onRDS:
		check.Try = "CALL mysql.rds_set_configuration('binlog retention hours', 168);"
		hours, err := s.query(ctx, "SELECT value FROM mysql.rds_configuration WHERE name = 'binlog retention hours'")
		if err != nil || len(hours) == 0 {
			check.Detail = "not readable by this user; by default RDS removes the binlog within minutes"
			return check
		}
		if retention = time.Duration(hours[0].int(0)) * time.Hour; retention == 0 {
			check.Verdict, check.Detail = problem.Fail, "not set, so RDS removes the binlog within minutes"
			return check
		}
	case retention == 0:
		return problem.CheckOf(name, "unlimited", nil)
	case v.mariaDB:
		check.Try = "SET GLOBAL binlog_expire_logs_seconds = 604800; and the same in the server's configuration"
	}
	if check.Detail = fmt.Sprintf("%.4g hours", retention.Hours()); retention >= shortRetention {
		return problem.CheckOf(name, check.Detail, nil)
	}
	check.Detail += "; a longer load or outage needs a reload of every table"
	return check
}
