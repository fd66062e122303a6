package main

import (
	"bytes"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mattn/go-runewidth"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/exporter"
	"github.com/lakefeed/lakefeed/internal/config"
	"github.com/lakefeed/lakefeed/internal/monitor"
	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/manifest"
)

// printed begins with a line break, as the expected texts do.
func printed(t *testing.T, write func(*printer)) string {
	t.Helper()
	var text bytes.Buffer
	out := newPrinter(&text)
	write(out)
	require.NoError(t, out.flush())
	return "\n" + text.String()
}

func TestNamesCannotControlATerminal(t *testing.T) {
	assert.Equal(t, `a\x1b[2J\r\n\t\u009b\u202e� "é\表'`, safe("a\x1b[2J\r\n\t\u009b\u202e\xff \"é\\表'"))
	assert.Equal(t, "a\\a\nTry: b", safeLines("a\a\nTry: b"))
}

func TestDiscovery(t *testing.T) {
	d := &exporter.Discovery{
		Tables: []exporter.DiscoveredTable{
			{Name: "public.cards", Reason: "policy:pii", Tags: []string{"pii"}, Key: []string{"id"}, EstimatedRows: 9, EstimatedBytes: 8192},
			{Name: "public.表\n", Reason: "it has no key", Try: "ALTER a;\nALTER b;", EstimatedRows: -1},
			{
				Name: "public.users", Included: true, Key: []string{"a", "b"}, EstimatedRows: 12000, EstimatedBytes: 3 << 20,
				Strings: []string{"uid"}, Hashed: []string{"email"}, Omitted: []string{"notes"},
			},
		},
		UnmatchedPatterns: []string{"x.*"},
	}
	roles := map[string]manifest.Role{"idle": {}, "analyst": {Tables: map[string]manifest.Access{
		"public.users": {Columns: manifest.ColumnSet{Names: []string{"a", "b"}}}, "public.cards": {Columns: manifest.ColumnSet{All: true}},
	}}}
	assert.Equal(t, `
TABLE         STATUS      ROWS     SIZE  KEY  TAGS  NOTES
public.cards  excluded       9  8.0 KiB  id   pii   policy:pii
public.表\n   excluded       0      0 B             it has no key
public.users  included  12,000  3.0 MiB  a,b        as strings: uid; hashed: email; left out: notes

1 of 3 tables included, with about 12,000 rows in 3.0 MiB.
This pattern matches nothing: x.*

public.表\n is left out: it has no key
Try: ALTER a;
     ALTER b;

ROLE     TABLE         COLUMNS
analyst  public.cards  *
analyst  public.users  a, b
idle     (none)
`, printed(t, func(out *printer) { printDiscovery(out, d); printRoles(out, roles) }))
}

func TestAStartingConfigurationOverwritesNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lakefeed.yml")
	write := func(url string) error {
		c, err := config.FromFlags(config.Flags{Source: url}, config.SourceSection)
		require.NoError(t, err)
		return writeStarter(newPrinter(new(bytes.Buffer)), path, c, &exporter.Discovery{})
	}
	require.NoError(t, write("mysql://u:secret@h/first"))
	assert.True(t, problem.IsUsage(write("mysql://u:secret@h/second")))
	t.Setenv("PASSWORD", "set")
	c, err := config.Load(path, config.AllSections)
	require.NoError(t, err)
	assert.Equal(t, "mysql://u:set@h/first", c.Source.URL)
}

func TestOnlyAFailedCheckFailsPreflight(t *testing.T) {
	checks := []problem.Check{
		{Name: "slots", Verdict: problem.Pass, Detail: "3 of 5 used"},
		{Name: "log cap", Verdict: problem.Warn, Detail: "none", Try: "SET cap"},
		{Name: "bucket", Verdict: problem.Fail, Detail: "denied\ntwice", Try: "{\n\t\"Effect\": \"Allow\"\n}"},
	}
	assert.Equal(t, `
ok       slots: 3 of 5 used
warning  log cap: none
         Try: SET cap
failed   bucket: denied
         twice
         Try: {
                "Effect": "Allow"
              }

1 passed, 1 warning, 1 failed.
`, printed(t, func(out *printer) { require.EqualError(t, reportChecks(out, checks), "1 check failed") }))
	printed(t, func(out *printer) { require.NoError(t, reportChecks(out, checks[:2])) })
}

func TestVerification(t *testing.T) {
	v := &exporter.Verification{Position: "0/20", Tables: []exporter.TableVerdict{
		{Name: "a.same", Rows: 1200},
		{Name: "a.wrong", Rows: 3, Missing: 1, Differing: 1, Examples: []exporter.Difference{
			{Kind: "missing", Key: "id=1"}, {Kind: "differing", Key: "id=2", Columns: []string{"x", "y"}},
		}},
		{Name: "a.broken", Problem: "a file is damaged"},
	}}
	assert.Equal(t, `
TABLE      ROWS  MISSING  EXTRA  DIFFERING  RESULT
a.same    1,200        0      0          0  equal
a.wrong       3        1      0          1  differs
a.broken      0        0      0          0  a file is damaged

a.wrong:
  missing   id=1
  differing id=2 in x, y
`, printed(t, func(out *printer) {
		require.ErrorContains(t, reportVerification(out, v), "in 2 tables: a.wrong, a.broken")
	}))
	v.Tables = v.Tables[:1]
	assert.Contains(t, printed(t, func(out *printer) { require.NoError(t, reportVerification(out, v)) }),
		"The lake equals the source in 1 table, at 0/20.")
}

func TestAFailedTableFailsTheCommandThatLoadedIt(t *testing.T) {
	m := manifest.New("id")
	m.Commit, m.Source.Position = 4, "0/20"
	m.Tables["a.good"] = &manifest.Table{Status: manifest.Active, RowCount: 5}
	m.Tables["a.bad"] = &manifest.Table{Status: manifest.Failed, RowCount: 7, Reason: "misfit", Try: "types"}
	assert.Equal(t, `
Commit 4 at 0/20: 2 tables (1 failed, 1 active); 5 rows.

a.bad has failed: misfit
Try: types
`, printed(t, func(out *printer) { require.ErrorContains(t, (&app{out: out}).finish(m, nil), "1 table failed: a.bad") }))
	printed(t, func(out *printer) { require.NoError(t, (&app{out: out}).finish(m, nil, "a.good")) })
}

func TestProgressOfManyTablesTakesFewLines(t *testing.T) {
	tracker := monitor.NewTracker()
	for i := range 5000 {
		tracker.StartLoad(fmt.Sprint("a.t", i), int64(i))
	}
	var text bytes.Buffer
	logProgress(slog.New(slog.NewTextHandler(&text, nil)), tracker.Progress())
	assert.Equal(t, 4, strings.Count(text.String(), "\n"))
	assert.Contains(t, text.String(), "under_way=5000")
	assert.Contains(t, text.String(), "table=a.t4999")
}

func TestABarFitsTheScreen(t *testing.T) {
	load := monitor.LoadStatus{Table: "public.orders", Rows: 500_000, EstimatedRows: 1_000_000, RowsPerSecond: 4000, SecondsLeft: 125}
	draw := func(width int) string {
		var line strings.Builder
		require.NoError(t, drawLoad(&line, load, width))
		return strings.TrimSuffix(line.String(), "\n")
	}
	assert.Equal(t, "public.orders            [======>------]      500,000 rows     4,000/s     2m5s", draw(80))
	for width := range 200 {
		assert.LessOrEqual(t, runewidth.StringWidth(draw(width)), width)
	}
}

func TestLogLinesSurviveTheBarsInOrder(t *testing.T) {
	var screen bytes.Buffer
	b := &bars{console: &console{stderr: &screen}}
	b.show(monitor.Progress{Loads: []monitor.LoadStatus{{Table: "a.b"}}})
	_, err := fmt.Fprintln(b.console, "during")
	require.NoError(t, err)
	b.show(monitor.Progress{})
	_, err = fmt.Fprintln(b.console, "after")
	require.NoError(t, err)
	assert.Regexp(t, `(?s)during\n.*after\n$`, screen.String())
}
