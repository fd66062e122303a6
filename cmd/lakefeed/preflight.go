package main

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lakefeed/lakefeed/exporter"
	"github.com/lakefeed/lakefeed/internal/config"
	"github.com/lakefeed/lakefeed/internal/problem"
)

func (a *app) preflightCommand() *cobra.Command {
	var iam bool
	cmd := &cobra.Command{
		Use:   "preflight",
		Short: "Check the source, storage, disk and catalog",
		Long: `Check everything that an export needs, and print the statement, parameter or permission that mends each
failure. It exits with 1 if a check fails; a warning does not count.`,
		Example: `  lakefeed preflight
  lakefeed preflight --iam | jq .writer`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if iam {
				return a.run(cmd, config.StorageSection|config.CatalogSection, a.printPolicies)
			}
			return a.run(cmd, config.AllSections&^config.MonitorSection, func(ctx context.Context, e *exporter.Exporter) error {
				checks := e.Preflight(ctx)
				if ctx.Err() != nil {
					return ctx.Err()
				}
				return reportChecks(a.out, checks)
			})
		},
	}
	cmd.Flags().BoolVar(&iam, "iam", false, "check nothing, and print the least IAM policies for the writer and for a read-only analyst")
	return cmd
}

func (a *app) printPolicies(_ context.Context, e *exporter.Exporter) error {
	writer, analyst, err := e.IAMPolicies()
	if err != nil {
		return err
	}
	return a.out.json(struct {
		Writer  json.RawMessage `json:"writer"`
		Analyst json.RawMessage `json:"analyst"`
	}{json.RawMessage(writer), json.RawMessage(analyst)})
}

func reportChecks(out *printer, checks []problem.Check) error {
	const indent = "         "
	count := map[problem.Verdict]int{}
	for _, check := range checks {
		count[check.Verdict]++
		verdict := check.Verdict
		for line := range strings.SplitSeq(strings.TrimSuffix(check.Name+": "+check.Detail, ": "), "\n") {
			out.line("%-*s%s", len(indent), verdict, strings.TrimSpace(line))
			verdict = ""
		}
		out.advice(indent, check.Try)
	}
	out.blank()
	out.line("%d passed, %s, %d failed.", count[problem.Pass], counted(count[problem.Warn], "warning"), count[problem.Fail])
	if n := count[problem.Fail]; n > 0 {
		return problem.New("%s failed", counted(n, "check"))
	}
	return nil
}
