package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/lakefeed/lakefeed/exporter"
	"github.com/lakefeed/lakefeed/internal/problem"
)

func (a *app) resyncCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "resync (TABLE... | --all)",
		Short: "Reload tables from the source",
		Long: `Reload tables while the others stream, and wait until that is done. Their old data stays queryable meanwhile.
If a writer is running, it does the work. --all also recovers from a lost slot or binlog.`,
		Example: `  lakefeed resync public.orders public.customers
  lakefeed resync --all`,
		Args: func(cmd *cobra.Command, tables []string) error {
			if all == (len(tables) > 0) {
				return problem.Usage("resync takes either tables or --all")
			}
			return tableArguments(cmd, tables)
		},
		RunE: func(cmd *cobra.Command, tables []string) error {
			if all {
				tables = nil
			}
			return a.runOrDelegate(cmd, func(ctx context.Context, e *exporter.Exporter) error {
				m, err := e.Resync(ctx, tables)
				return a.finish(m, err, tables...)
			})
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "reload every included table")
	return cmd
}
