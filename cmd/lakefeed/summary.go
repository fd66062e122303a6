package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/lakefeed/lakefeed/exporter"
	"github.com/lakefeed/lakefeed/internal/monitor"
	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/manifest"
)

func addPurgeFlag(cmd *cobra.Command, options *exporter.RunOptions) {
	cmd.Flags().BoolVar(&options.PurgeExcluded, "purge-excluded", false,
		"remove from the lake, for good, what the configuration now excludes or hashes")
}

// printCommit says where a command has left the lake, and why tables that no rule excludes are missing from it.
func printCommit(out *printer, m *manifest.Manifest) {
	if m == nil {
		return
	}
	s := monitor.StatusOf(m, manifest.Lease{}, manifest.Projection{}, m.UpdatedAt)
	var rows int64
	for _, table := range s.Tables {
		if table.Status == manifest.Active {
			rows += table.Rows
		}
	}
	at := ""
	if s.Position != "" {
		at = " at " + string(s.Position)
	}
	out.line("Commit %d%s: %s; %s.", s.Commit, at, tableCounts(s), counted(rows, "row"))
	printRemedies(out, s.Tables)
}

func tableCounts(s monitor.Status) string {
	var counts []string
	for _, status := range monitor.Statuses {
		if n := s.Count(status); n > 0 {
			counts = append(counts, humanize.Comma(int64(n))+" "+string(status))
		}
	}
	if len(counts) == 0 {
		return "no tables"
	}
	return fmt.Sprintf("%s (%s)", counted(len(s.Tables), "table"), strings.Join(counts, ", "))
}

func printRemedies(out *printer, tables []monitor.TableStatus) {
	for _, table := range tables {
		switch {
		case table.Status == manifest.Failed:
			printRemedy(out, table.Name, "has failed", table.Reason, table.Try)
		case table.Status == manifest.Excluded && table.Try != "":
			printRemedy(out, table.Name, "is left out", table.Reason, table.Try)
		}
	}
}

func printRemedy(out *printer, table, fate, reason, try string) {
	out.blank()
	out.line("%s %s: %s", table, fate, reason)
	out.advice("", try)
}

// finish prints the result of a command that brings tables up to date. It fails if one of them has failed; with no
// names given, any table counts.
func (a *app) finish(m *manifest.Manifest, err error, tables ...string) error {
	if err != nil || m == nil {
		return err
	}
	printCommit(a.out, m)
	failed := slices.DeleteFunc(m.TableNames(), func(name string) bool {
		return m.Tables[name].Status != manifest.Failed || len(tables) > 0 && !slices.Contains(tables, name)
	})
	if len(failed) > 0 {
		return problem.New("%s failed: %s", counted(len(failed), "table"), firstOf(failed)).
			WithTry("lakefeed status, which gives each cause and the way out")
	}
	return nil
}

func firstOf(names []string) string {
	const shown = 5
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
