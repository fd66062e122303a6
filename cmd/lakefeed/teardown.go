package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/lakefeed/lakefeed/exporter"
	"github.com/lakefeed/lakefeed/internal/config"
	"github.com/lakefeed/lakefeed/internal/problem"
)

func (a *app) teardownCommand() *cobra.Command {
	var purge, yes bool
	cmd := &cobra.Command{
		Use:   "teardown",
		Short: "End the export, and drop the slot and the publication",
		Long: `Drop the lake's slot and publication, so that the source keeps no log for it. It is safe to repeat.
The data and the Glue tables stay queryable, also throughout the next init, unless --purge removes them.`,
		Example: `  lakefeed teardown
  lakefeed teardown --purge --yes`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			required := config.SourceSection | config.StorageSection | config.ReplicationSection
			if purge {
				required |= config.CatalogSection | config.StateSection
			}
			if purge && !yes {
				return problem.Usage("--purge deletes the lake's data and Glue tables for good").WithTry("add --yes to confirm")
			}
			return a.run(cmd, required, func(ctx context.Context, e *exporter.Exporter) error {
				result, err := e.Teardown(ctx, purge)
				for _, thing := range result.Removed {
					a.out.line("Removed %s.", thing)
				}
				switch {
				case result.Ended && !purge:
					a.out.line("Ended the export. The data stays queryable, and lakefeed init starts it again.")
				case err == nil && len(result.Removed) == 0:
					a.out.line("There was nothing to remove.")
				}
				return err
			})
		},
	}
	cmd.Flags().BoolVar(&purge, "purge", false, "also delete the lake's data and Glue tables")
	cmd.Flags().BoolVar(&yes, "yes", false, "confirm --purge")
	return cmd
}
