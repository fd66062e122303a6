package catalog

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/glue"
	"github.com/aws/aws-sdk-go-v2/service/glue/types"

	"github.com/lakefeed/lakefeed/internal/problem"
)

// Preflight tries each request on tables that Sync makes, and leaves nothing. It does not create the database.
// Glue checks permissions first, so "not found" is a pass.
func (g *Glue) Preflight(ctx context.Context) []problem.Check {
	_, err := g.client.GetTables(ctx, &glue.GetTablesInput{DatabaseName: &g.database, MaxResults: aws.Int32(1)})
	err = g.finish("GetTables", "", err)
	detail := "database " + g.database
	if errors.Is(err, errNotFound) {
		detail, err = detail+" will be created, which needs glue:CreateDatabase", nil
	}
	listed := problem.CheckOf("catalog: list tables", detail, err)
	if err != nil {
		return []problem.Check{listed}
	}

	probe := &types.Table{
		Name:      aws.String("lakefeed_preflight_" + strings.ToLower(rand.Text())),
		TableType: aws.String("EXTERNAL_TABLE"), StorageDescriptor: &types.StorageDescriptor{},
	}
	_, readErr := g.getTable(ctx, *probe.Name)
	deleteErr := g.deleteTable(ctx, *probe.Name)
	checks := []problem.Check{
		listed,
		problem.CheckOf("catalog: read a table", "", readErr),
		problem.CheckOf("catalog: update a table", "", except(g.updateTable(ctx, probe, aws.String("0")), errNotFound)),
		problem.CheckOf("catalog: delete a table", "", deleteErr),
	}
	if deleteErr != nil {
		return checks
	}
	return append(checks, problem.CheckOf("catalog: create a table", "", g.probeCreate(ctx, probe)))
}

func (g *Glue) probeCreate(ctx context.Context, probe *types.Table) error {
	// An interrupt must not come between the two requests.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	if err := g.createTable(ctx, probe); err != nil {
		return except(err, errNotFound)
	}
	return g.deleteTable(ctx, *probe.Name)
}
