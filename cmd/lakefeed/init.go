package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/lakefeed/lakefeed/exporter"
	"github.com/lakefeed/lakefeed/internal/config"
)

func (a *app) initCommand() *cobra.Command {
	var options exporter.RunOptions
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Set up replication and load the first snapshot",
		Long: `Publish the included tables, create the slot, load a snapshot, commit it and register it in Glue.
An interrupted init continues where it stopped. It is refused while the lake is streaming.

From then on a PostgreSQL source keeps its log for lakefeed: run start soon, or teardown.`,
		Example: `  lakefeed init
  lakefeed init --source postgresql://cdc@db/app --to s3://lake/cdc/prod --glue app`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.run(cmd, config.AllSections, func(ctx context.Context, e *exporter.Exporter) error {
				return a.finish(e.Init(ctx, options))
			})
		},
	}
	addPurgeFlag(cmd, &options)
	cmd.Flags().StringVar(&options.From, "from", "", "with changes.only: begin the feed at this `POSITION` instead of now")
	return cmd
}
