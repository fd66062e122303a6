package main

import (
	"context"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/lakefeed/lakefeed/exporter"
	"github.com/lakefeed/lakefeed/internal/problem"
)

func (a *app) verifyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "verify [TABLE...]",
		Short: "Compare the lake with the source",
		Long: `Compare the lake with the source at one position while writes go on, and report missing, extra and
differing rows by key. It reads each table whole, and exits with 1 on a difference.`,
		Example: `  lakefeed verify
  lakefeed verify public.orders`,
		Args: tableArguments,
		RunE: func(cmd *cobra.Command, tables []string) error {
			if len(tables) == 0 {
				tables = nil
			}
			return a.runOrDelegate(cmd, func(ctx context.Context, e *exporter.Exporter) error {
				v, err := e.Verify(ctx, tables)
				if err != nil {
					return err
				}
				return reportVerification(a.out, v)
			})
		},
	}
}

func reportVerification(out *printer, v *exporter.Verification) error {
	rows := [][]string{{"TABLE", "ROWS", "MISSING", "EXTRA", "DIFFERING", "RESULT"}}
	var unproven []string
	for _, t := range v.Tables {
		result := "equal"
		switch {
		case t.Problem != "":
			result = t.Problem
		case t.Missing+t.Extra+t.Differing > 0:
			result = "differs"
		}
		if result != "equal" {
			unproven = append(unproven, t.Name)
		}
		rows = append(rows, []string{
			t.Name, humanize.Comma(t.Rows), humanize.Comma(t.Missing), humanize.Comma(t.Extra), humanize.Comma(t.Differing), result,
		})
	}
	out.table(rows, 1, 2, 3, 4)
	for _, t := range v.Tables {
		printDifferences(out, t)
	}
	if !v.Clean() {
		return problem.New("the lake does not match the source in %s: %s", counted(len(unproven), "table"), firstOf(unproven)).
			WithTry("lakefeed resync TABLE...")
	}
	out.line("The lake equals the source in %s, at %s.", counted(len(v.Tables), "table"), v.Position)
	return nil
}

func printDifferences(out *printer, t exporter.TableVerdict) {
	if len(t.Examples) == 0 {
		return
	}
	out.blank()
	out.line("%s:", t.Name)
	for _, d := range t.Examples {
		columns := ""
		if len(d.Columns) > 0 {
			columns = " in " + strings.Join(d.Columns, ", ")
		}
		out.line("  %-9s %s%s", d.Kind, d.Key, columns)
	}
}
