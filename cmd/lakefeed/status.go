package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/lakefeed/lakefeed/exporter"
	"github.com/lakefeed/lakefeed/internal/config"
	"github.com/lakefeed/lakefeed/internal/monitor"
	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/manifest"
)

type statusOptions struct {
	json, check bool
	maxLag      time.Duration
}

func (a *app) statusCommand() *cobra.Command {
	var options statusOptions
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the lake's phase, positions, lag and tables",
		Long:  `Show the lake's phase, positions, lag, retained log and tables. It needs access to the lake only.`,
		Example: `  lakefeed status
  lakefeed status --json --to s3://lake/cdc/prod

  # From cron, for a lake that start --once refreshes every hour
  lakefeed status --check --max-lag 90m`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("max-lag") && options.maxLag <= 0 {
				return problem.Usage("--max-lag must be more than 0").WithTry("--max-lag 15m")
			}
			return a.run(cmd, config.StorageSection, func(ctx context.Context, e *exporter.Exporter) error {
				s, err := e.Status(ctx)
				if err != nil {
					return err
				}
				return reportStatus(a.out, s.Report(options.maxLag), options)
			})
		},
	}
	cmd.Flags().BoolVar(&options.json, "json", false, "print JSON")
	cmd.Flags().BoolVar(&options.check, "check", false, "print nothing if the lake is healthy, and otherwise the reasons, and exit with 1")
	cmd.Flags().DurationVar(&options.maxLag, "max-lag", 0, "the lag that still counts as healthy (default 5m plus two flush intervals)")
	return cmd
}

func reportStatus(out *printer, r monitor.Report, options statusOptions) error {
	switch {
	case options.json:
		if err := out.json(r); err != nil {
			return err
		}
	case !options.check:
		printOverview(out, r)
		printTables(out, r.Tables)
		printRemedies(out, r.Tables)
	}
	if options.check && len(r.Problems) > 0 {
		return problem.New("the lake is unhealthy:\n  %s", strings.Join(r.Problems, "\n  "))
	}
	return nil
}

func printOverview(out *printer, r monitor.Report) {
	field := func(name, value string) {
		if value != "" {
			out.line("%-18s%s", name, value)
		}
	}
	field("Lake", r.LakeID)
	field("Phase", string(r.Phase))
	field("Source", strings.TrimSpace(r.SourceKind+" "+r.SourceVersion))
	field("Slot", r.Slot)
	field("Publication", r.Publication)
	field("Writer", describeWriter(r.Writer))
	field("Commit", fmt.Sprintf("%d, %s ago", r.Commit, max(r.Time.Sub(r.UpdatedAt), 0).Round(time.Second)))
	field("Hand-over", string(r.InitPosition))
	field("Position", string(r.Position))
	field("Source position", string(r.SourcePosition))
	if r.LagSeconds != nil {
		field("Lag", roughly(*r.LagSeconds).String())
	}
	if r.RetainedBytes > 0 {
		field("Retained log", size(r.RetainedBytes))
	}
	if !r.ConsistentAsOf.IsZero() {
		// This is the form that FOR TIMESTAMP AS OF takes.
		field("Consistent as of", r.ConsistentAsOf.UTC().Format("2006-01-02 15:04:05.000 MST"))
	}
	if r.CurrentAgeSeconds != nil {
		field("Age of current/", roughly(*r.CurrentAgeSeconds).String())
	}
	field("Tables", tableCounts(r.Status))
	if len(r.Problems) == 0 {
		field("Health", "ok")
	}
	label := "Unhealthy"
	for line := range strings.SplitSeq(strings.Join(r.Problems, "\n"), "\n") {
		field(label, line)
		label = ""
	}
}

func describeWriter(w monitor.WriterStatus) string {
	switch {
	case !w.Live:
		return "none"
	case w.Command == "" || w.Host == "":
		return "running"
	default:
		return w.Command + " on " + w.Host
	}
}

// printTables lists the tables that need attention last, next to the prompt.
func printTables(out *printer, tables []monitor.TableStatus) {
	if len(tables) == 0 {
		return
	}
	rows := [][]string{{"TABLE", "STATUS", "ROWS", "LAST LOAD", "REASON"}}
	order := []manifest.Status{manifest.Active, manifest.Excluded, manifest.Dropped, manifest.Loading, manifest.Failed}
	for _, t := range slices.SortedStableFunc(slices.Values(tables), func(a, b monitor.TableStatus) int {
		return slices.Index(order, a.Status) - slices.Index(order, b.Status)
	}) {
		count := ""
		if t.Status == manifest.Active || t.Rows > 0 {
			count = humanize.Comma(t.Rows)
		}
		rows = append(rows, []string{t.Name, string(t.Status), count, string(t.LastLoad), t.Reason})
	}
	out.blank()
	out.table(rows, 2)
}
