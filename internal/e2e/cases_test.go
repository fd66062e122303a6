package e2e

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/testserver"
)

var (
	changesLine   = regexp.MustCompile(`(?m)^-- @changes\b.*$`)
	alterLine     = regexp.MustCompile(`(?m)^(ALTER|RENAME) TABLE `)
	directiveLine = regexp.MustCompile(`(?m)^-- @(\w+) +(.*\S)`)
)

// sqlCase is a file in the format of testdata/README.md.
type sqlCase struct {
	name, kind string
	// blocks begins with the set-up.
	blocks []string
}

func loadCase(t *testing.T, path string) sqlCase {
	folder := filepath.Base(filepath.Dir(path))
	c := sqlCase{name: folder + "/" + strings.TrimSuffix(filepath.Base(path), ".sql"), kind: postgres}
	if strings.HasPrefix(folder, mysql) {
		c.kind = mysql
	}
	c.blocks = changesLine.Split(readText(t, path), -1)
	return c
}

func loadCases(t *testing.T) (cases []sqlCase) {
	for _, path := range must(filepath.Glob(filepath.Join(cmp.Or(os.Getenv("LAKEFEED_CASES"), "testdata"), "*", "*.sql")))(t) {
		if c := loadCase(t, path); len(c.blocks) > 1 {
			cases = append(cases, c)
		}
	}
	require.NotEmpty(t, cases)
	return cases
}

func (c sqlCase) changesSchema() bool {
	return strings.Contains(c.name, "-ddl/") || slices.ContainsFunc(c.blocks[1:], alterLine.MatchString)
}

// needsServerAlone reports whether the case can make every lake on its server reload.
func (c sqlCase) needsServerAlone() bool {
	return slices.ContainsFunc(c.blocks, func(block string) bool {
		return strings.Contains(block, "binlog_format") || strings.Contains(block, "XA PREPARE")
	})
}

func (c sqlCase) newSource(t *testing.T) *source {
	if c.needsServerAlone() {
		return ownMySQL(t, testserver.MySQLOptions{})
	}
	if c.kind == mysql {
		return newMySQL(t)
	}
	return newPostgres(t)
}

// table drops the name of a MySQL database, since each test has one of its own.
func (c sqlCase) table(name string) string {
	if _, table, qualified := strings.Cut(name, "."); qualified && c.kind == mysql {
		return table
	}
	return name
}

// apply takes note of a block's directives and runs it.
func (c sqlCase) apply(l *lake, block string) {
	l.t.Helper()
	for _, match := range directiveLine.FindAllStringSubmatch(block, -1) {
		switch e := expectation(match[1]); e {
		case active, unread, excluded, failed, inactive:
			l.expectTable(c.table(match[2]), e)
		case asString:
			dot := strings.LastIndex(match[2], ".")
			l.expectColumn(c.table(match[2][:dot]), match[2][dot+1:], e)
		default:
			require.EqualValues(l.t, "meanwhile", e, "unknown directive")
		}
	}
	l.src.run(block)
}

func (c sqlCase) runOnce(l *lake) {
	c.apply(l, c.blocks[0])
	l.run("init")
	l.requireExact()
	for i, block := range c.blocks[1:] {
		l.t.Logf("block %d of changes", i+1)
		c.apply(l, block)
		l.sync()
	}
	if l.expected.exitCode() == 0 {
		l.run("verify")
		// After a schema change, column ids tell of the history.
		if !c.changesSchema() {
			l.requireFilesOfFreshSnapshot()
		}
	}
}

func (c sqlCase) runStreaming(l *lake) {
	c.apply(l, c.blocks[0])
	l.src.createItems("bystander", 10)
	statements := []string{"UPDATE bystander SET n = n + 1"}
	for _, match := range directiveLine.FindAllStringSubmatch(c.blocks[0], -1) {
		if match[1] == "meanwhile" {
			statements = append(statements, match[2])
		}
	}
	writer := l.start()
	l.awaitExact()
	for i, block := range c.blocks[1:] {
		l.t.Logf("block %d of changes", i+1)
		var stops []func() int64
		for _, statement := range statements {
			stops = append(stops, l.src.keepRunning(statement))
		}
		c.apply(l, block)
		// The writes go on through the commit that meets the change, and into the reload that follows.
		l.awaitCommits(2)
		for _, stop := range stops {
			stop()
		}
		l.awaitExact()
	}
	writer.stop()
}

func TestCases(t *testing.T) {
	t.Parallel()
	for _, c := range loadCases(t) {
		t.Run(c.name+"/once", func(t *testing.T) {
			t.Parallel()
			c.runOnce(newLake(c.newSource(t)))
		})
		if c.changesSchema() {
			t.Run(c.name+"/streaming", func(t *testing.T) {
				t.Parallel()
				c.runStreaming(newLake(c.newSource(t)))
			})
		}
	}
}

// A writer that was stopped meets all blocks at once, with the source's catalog far ahead of the stream.
func TestCasesAsOneBacklog(t *testing.T) {
	t.Parallel()
	for _, c := range loadCases(t) {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			l := newLake(c.newSource(t))
			c.apply(l, c.blocks[0])
			l.run("init")
			for _, block := range c.blocks[1:] {
				if strings.Contains(block, "-- @synced\n") {
					l.sync()
				}
				c.apply(l, block)
			}
			for table, e := range l.expected.tables {
				if e == unread {
					l.expectTable(table, active)
				}
			}
			l.sync()
		})
	}
}
