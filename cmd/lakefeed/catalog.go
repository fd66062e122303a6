package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/lakefeed/lakefeed/exporter"
	"github.com/lakefeed/lakefeed/internal/config"
)

func (a *app) catalogCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "catalog", Short: "Manage the lake's Glue tables", Example: "  lakefeed catalog register"}
	cmd.AddCommand(&cobra.Command{
		Use:   "register",
		Short: "Register the lake's tables in Glue",
		Long: `Create the Glue database and register the tables of the manifest. It never touches the source, and writes
nothing when nothing has changed. The lake remembers the database, so a running writer keeps it current.`,
		Example: `  lakefeed catalog register
  lakefeed catalog register --to s3://lake/cdc/prod --glue app`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.run(cmd, config.StorageSection|config.CatalogSection, func(ctx context.Context, e *exporter.Exporter) error {
				r, err := e.Register(ctx)
				if err == nil {
					a.out.line("Glue tables: %d created, %d updated, %d deleted, %d unchanged.", r.Created, r.Updated, r.Deleted, r.Unchanged)
				}
				return err
			})
		},
	})
	return cmd
}
