package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/lakefeed/lakefeed/internal/mysql/position"
	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
)

// server is a server's settings at one moment.
type server struct {
	version, identity, format, rowImage string
	// account is the user as GRANT takes it.
	account               string
	mariaDB               bool
	logs, logsReplicated  bool
	gtids, foldsTableCase bool
}

func (s *Source) server(ctx context.Context) (*server, error) {
	return ask(ctx, s, func(c *conn) (*server, error) {
		flavored := "@@server_uuid, @@global.gtid_mode = 'ON'"
		if c.mariaDB {
			flavored = "CONCAT('mariadb-', @@global.server_id), 1"
		}
		r, err := c.one(ctx, "SELECT "+flavored+`, @@version, @@global.binlog_format, CURRENT_USER(), @@log_bin + 0,
			@@log_slave_updates + 0, @@lower_case_table_names, @@global.binlog_row_image`)
		if err != nil {
			return nil, fmt.Errorf("read the server's settings: %w", err)
		}
		at := strings.LastIndexByte(r[4], '@')
		return &server{
			mariaDB: c.mariaDB, identity: r[0], gtids: r[1] == "1", version: r[2], format: r[3], rowImage: r[8],
			account: quoteName(r[4][:max(at, 0)]) + "@" + quoteName(r[4][at+1:]),
			logs:    r[5] == "1", logsReplicated: r[6] == "1", foldsTableCase: r[7] != "0",
		}, nil
	})
}

// fold gives names of tables or schemas that the server takes for the same one spelling.
func (v *server) fold(name string) string {
	if v.foldsTableCase {
		return strings.ToLower(name)
	}
	return name
}

func (v *server) needsReplicationGrants(cause error) error {
	return problem.New("the user may not read the binlog: %w", cause).
		WithTry("GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO %s; (on RDS, as the master user)", v.account)
}

func (v *server) checkLogging() error {
	switch {
	case !v.logs:
		return problem.New("the server's binlog is off").WithTry("start it with --log-bin; on RDS set the backup retention " +
			"period above 0, and on Aurora set binlog_format to ROW in the cluster parameter group and reboot")
	case v.format != "ROW":
		return problem.New("binlog_format is %s, so the binlog does not say which rows change", v.format).
			WithTry("SET GLOBAL binlog_format = 'ROW', the same in the server's configuration, and reconnect the applications; " +
				"on RDS and Aurora set binlog_format to ROW in the parameter group")
	}
	return nil
}

// checkLog proves that every change to the schemas reaches the binlog.
func (s *Source) checkLog(ctx context.Context, v *server) error {
	if err := v.checkLogging(); err != nil {
		return err
	}
	status, err := ask(ctx, s, func(c *conn) (record, error) { return c.logStatus(ctx, v) })
	if err != nil {
		return err
	}
	only, ignored := strings.Split(status[2], ","), strings.Split(status[3], ",")
	for _, schema := range s.options.Schemas {
		if status[2] != "" && !slices.Contains(only, schema) || slices.Contains(ignored, schema) {
			return problem.New("the server leaves the database %s out of its binlog", schema).
				WithTry("remove binlog-do-db and binlog-ignore-db from its configuration")
		}
	}
	if v.logsReplicated {
		return nil
	}
	show := "SHOW REPLICA STATUS"
	if v.mariaDB {
		// Unlike the replica's status, this needs no further privilege.
		show = "SELECT 1 FROM information_schema.GLOBAL_STATUS WHERE VARIABLE_NAME = 'SLAVES_RUNNING' AND VARIABLE_VALUE > 0"
	}
	channels, err := s.query(ctx, show)
	if err == nil && len(channels) > 0 {
		return problem.New("the server is a replica that does not log what it replicates").
			WithTry("start it with --log-slave-updates, or follow its primary")
	}
	return err
}

// logStatus returns the binlog's last file, its size, and the databases that it is limited to and that it ignores.
func (c *conn) logStatus(ctx context.Context, v *server) (record, error) {
	records, err := c.query(ctx, "SHOW BINARY LOG STATUS")
	if isCode(err, gomysql.ER_PARSE_ERROR) {
		records, err = c.query(ctx, "SHOW MASTER STATUS")
	}
	switch {
	case isDenied(err):
		return nil, v.needsReplicationGrants(err)
	case err != nil:
		return nil, fmt.Errorf("read the binlog's position: %w", err)
	case len(records) == 0:
		return nil, new(server).checkLogging()
	}
	return records[0], nil
}

func (s *Source) usesFiles(v *server) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byFile || !v.gtids
}

func (s *Source) setByFile(byFile bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byFile = byFile
}

// logEnd is the position after the last committed transaction.
func (c *conn) logEnd(ctx context.Context, v *server, byFile bool) (source.Position, error) {
	if byFile {
		status, err := c.logStatus(ctx, v)
		if err != nil {
			return "", err
		}
		return position.File{Name: status[0], Offset: uint64(status.int(1))}.Position(), nil
	}
	if c.mariaDB {
		return c.queryPosition(ctx, "@@global.gtid_binlog_pos")
	}
	return c.queryPosition(ctx, "@@global.gtid_executed")
}

func (c *conn) queryPosition(ctx context.Context, expression string) (source.Position, error) {
	r, err := c.one(ctx, "SELECT "+expression)
	if err != nil {
		return "", fmt.Errorf("read the binlog's position: %w", err)
	}
	return position.Parse(r[0], c.mariaDB)
}

func (s *Source) logEnd(ctx context.Context, v *server, byFile bool) (source.Position, error) {
	return ask(ctx, s, func(c *conn) (source.Position, error) { return c.logEnd(ctx, v, byFile) })
}

// Now implements source.Source.
func (s *Source) Now(ctx context.Context) (source.Position, error) {
	v, err := s.server(ctx)
	if err != nil {
		return "", err
	}
	return s.logEnd(ctx, v, s.usesFiles(v))
}

// logFiles lists the binlog's files, oldest first, each with its size for an offset.
func (s *Source) logFiles(ctx context.Context, v *server) ([]position.File, error) {
	records, err := s.query(ctx, "SHOW BINARY LOGS")
	if isDenied(err) {
		return nil, v.needsReplicationGrants(err)
	}
	files := make([]position.File, len(records))
	for i, r := range records {
		files[i] = position.File{Name: r[0], Offset: uint64(r.int(1))}
	}
	return files, err
}

// ReleaseLog implements source.Source. The server expires its binlog whoever has read it.
func (*Source) ReleaseLog(context.Context) error { return nil }

// Usage implements source.Source. The retained log is what has to outlive the server's expiry for the lake to go on.
// With GTIDs it is known only once this Source has followed from the acknowledged position.
func (s *Source) Usage(ctx context.Context, acknowledged source.Position) (usage source.Usage, err error) {
	v, err := s.server(ctx)
	if err != nil {
		return usage, err
	}
	from, byFile := position.AsFile(acknowledged)
	if usage.End, err = s.logEnd(ctx, v, byFile || !v.gtids); err != nil || position.Reached(acknowledged, usage.End) {
		return usage, err
	}
	if !byFile {
		if from = s.trail.fileAt(acknowledged); from.Name == "" {
			return usage, nil
		}
	}
	files, err := s.logFiles(ctx, v)
	for _, file := range files {
		if file.Compare(from) > 0 {
			if usage.RetainedBytes += int64(file.Offset); file.Name == from.Name {
				usage.RetainedBytes -= int64(from.Offset)
			}
		}
	}
	return usage, err
}
