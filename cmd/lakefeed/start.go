package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/lakefeed/lakefeed/exporter"
	"github.com/lakefeed/lakefeed/internal/config"
)

func (a *app) startCommand() *cobra.Command {
	var options exporter.RunOptions
	cmd := &cobra.Command{
		Use:   "start",
		Short: "Follow the source's changes",
		Long: `Follow the source's changes and commit them to the lake until SIGTERM or Ctrl-C.
It runs init first if there is no lake, but never after a teardown. A second start waits as a standby.`,
		Example: `  lakefeed start
  lakefeed start --once --source mysql://cdc@db:3306/app --to ./lake`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.run(cmd, config.AllSections, func(ctx context.Context, e *exporter.Exporter) error {
				m, err := e.Start(ctx, options)
				switch {
				case err != nil:
					return err
				case options.Once:
					// Exit code 0 tells a scheduler that the lake has caught up, which a stopped run cannot promise.
					return a.finish(m, ctx.Err())
				default:
					printCommit(a.out, m)
					return nil
				}
			})
		},
	}
	addPurgeFlag(cmd, &options)
	cmd.Flags().BoolVar(&options.Once, "once", false, "catch up, bring current/ and Glue up to date and exit, with 1 if a table has failed")
	return cmd
}
