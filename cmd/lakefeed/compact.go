package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/lakefeed/lakefeed/exporter"
)

func (a *app) compactCommand() *cobra.Command {
	var expire bool
	cmd := &cobra.Command{
		Use:   "compact",
		Short: "Fold everything, renew base/ and collect garbage",
		Long: `Fold every table, renew base/, expire old Iceberg snapshots and collect garbage. start does this weekly.
If a writer is running, it does the work.`,
		Example: `  lakefeed compact

  # After an erasure request: leave deleted rows in no file of the tables
  lakefeed compact --expire`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.runOrDelegate(cmd, func(ctx context.Context, e *exporter.Exporter) error {
				m, err := e.Compact(ctx, expire)
				if err == nil {
					printCommit(a.out, m)
				}
				return err
			})
		},
	}
	cmd.Flags().BoolVar(&expire, "expire", false, "delete replaced files now, not after storage.retention; queries that are reading them fail")
	return cmd
}
