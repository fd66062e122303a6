package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/lakefeed/lakefeed/exporter"
	"github.com/lakefeed/lakefeed/internal/config"
)

func (a *app) snapshotCommand() *cobra.Command {
	var options exporter.RunOptions
	cmd := &cobra.Command{
		Use:   "snapshot",
		Short: "Export the tables once, without replication",
		Long: `Export all included tables at one instant, keyless ones too, with no slot, publication or binlog.
It needs only SELECT and works on a read replica. A rerun uploads only the parts that differ.`,
		Example: `  lakefeed snapshot --source postgresql://reader@replica/app --to ./lake`,
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.run(cmd, config.AllSections, func(ctx context.Context, e *exporter.Exporter) error {
				return a.finish(e.Snapshot(ctx, options))
			})
		},
	}
	addPurgeFlag(cmd, &options)
	return cmd
}
