package main

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/lakefeed/lakefeed/exporter"
	"github.com/lakefeed/lakefeed/internal/config"
	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/manifest"
)

func (a *app) discoverCommand() *cobra.Command {
	var acl bool
	var configOut string
	cmd := &cobra.Command{
		Use:   "discover",
		Short: "Show the source's tables and which of them are included",
		Long: `Show each table with its size and tags, whether it is included and why, the columns that become strings,
and patterns that match nothing. It changes nothing in the source or the lake.`,
		Example: `  lakefeed discover
  lakefeed discover --acl
  lakefeed discover --source postgresql://cdc@db/app --config-out lakefeed.yml`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			required := config.SourceSection | config.TablesSection
			if acl {
				required |= config.ProfilesSection
			}
			c, err := a.loadConfig(cmd, required)
			if err != nil {
				return err
			}
			c.Monitor = config.Monitor{}
			return a.runWith(cmd.Context(), c, func(ctx context.Context, e *exporter.Exporter) error {
				d, err := e.Discover(ctx, acl)
				if err != nil {
					return err
				}
				printDiscovery(a.out, d)
				if acl {
					printRoles(a.out, d.Roles)
				}
				if configOut == "" {
					return nil
				}
				return writeStarter(a.out, configOut, c, d)
			})
		},
	}
	cmd.Flags().BoolVar(&acl, "acl", false, "also show what each role may read")
	cmd.Flags().StringVar(&configOut, "config-out", "", "write a commented starting configuration to a new `FILE`")
	cmd.Flags().Bool("dry-run", false, "accepted for pg-cdc's scripts; discover never changes anything")
	return cmd
}

func printDiscovery(out *printer, d *exporter.Discovery) {
	rows := [][]string{{"TABLE", "STATUS", "ROWS", "SIZE", "KEY", "TAGS", "NOTES"}}
	var included int
	var totalRows, totalBytes int64
	for _, t := range d.Tables {
		status, estimate := "excluded", max(t.EstimatedRows, 0)
		if t.Included {
			status, included, totalRows, totalBytes = "included", included+1, totalRows+estimate, totalBytes+t.EstimatedBytes
		}
		rows = append(rows, []string{
			t.Name, status, humanize.Comma(estimate), size(t.EstimatedBytes), strings.Join(t.Key, ","), strings.Join(t.Tags, ","), notesOn(t),
		})
	}
	if len(d.Tables) > 0 {
		out.table(rows, 2, 3)
		out.blank()
	}
	out.line("%s of %s included, with about %s in %s.",
		humanize.Comma(int64(included)), counted(len(d.Tables), "table"), counted(totalRows, "row"), size(totalBytes))
	for _, pattern := range d.UnmatchedPatterns {
		out.line("This pattern matches nothing: %s", pattern)
	}
	for _, t := range d.Tables {
		if t.Try != "" {
			printRemedy(out, t.Name, "is left out", t.Reason, t.Try)
		}
	}
}

func notesOn(t exporter.DiscoveredTable) string {
	var notes []string
	note := func(label string, columns []string) {
		if len(columns) > 0 {
			notes = append(notes, label+": "+strings.Join(columns, ", "))
		}
	}
	if t.Reason != "" {
		notes = append(notes, t.Reason)
	}
	note("as strings", t.Strings)
	note("hashed", t.Hashed)
	note("left out", t.Omitted)
	return strings.Join(notes, "; ")
}

func printRoles(out *printer, roles map[string]manifest.Role) {
	out.blank()
	if len(roles) == 0 {
		out.line("There are no roles to show.")
		return
	}
	rows := [][]string{{"ROLE", "TABLE", "COLUMNS"}}
	for _, role := range slices.Sorted(maps.Keys(roles)) {
		tables := roles[role].Tables
		if len(tables) == 0 {
			rows = append(rows, []string{role, "(none)", ""})
		}
		for _, table := range slices.Sorted(maps.Keys(tables)) {
			columns := "*"
			if set := tables[table].Columns; !set.All {
				columns = strings.Join(set.Names, ", ")
			}
			rows = append(rows, []string{role, table, columns})
		}
	}
	out.table(rows)
}

func writeStarter(out *printer, path string, c *config.Config, d *exporter.Discovery) error {
	var included []string
	for _, t := range d.Tables {
		if t.Included {
			included = append(included, t.Name)
		}
	}
	text, err := config.Starter(c, included)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return problem.Usage("%s exists, and is left as it is", path).WithTry("another name after --config-out")
	}
	if err != nil {
		return problem.New("write the configuration: %w", err)
	}
	_, err = file.Write(text)
	if err := errors.Join(err, file.Close()); err != nil {
		return problem.New("write the configuration: %w", err)
	}
	out.blank()
	out.line("Wrote %s. It holds no password: set the variables that it names.", path)
	return nil
}
