package catalog

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/glue"
	"github.com/aws/aws-sdk-go-v2/service/glue/types"

	"github.com/lakefeed/lakefeed/internal/awsconfig"
	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/manifest"
)

var (
	errNotFound = errors.New("not found")
	// errRaced means that a write met another state than the one that was read.
	errRaced = errors.New("changed by someone else")
)

// Glue registers a lake's tables in one Glue database. It is safe for concurrent use.
type Glue struct {
	client    *glue.Client
	database  string
	format    manifest.TableFormat
	url       func(key string) string
	onRequest func(op string)

	mu sync.Mutex
	// view has the database's tables as last seen, with nil for one in doubt. It is nil until the database is listed.
	view map[string]*types.Table
	// newest is the latest manifest that Sync was given.
	newest revision
}

// NewGlue makes no request. It calls onRequest, if set, with the name of each Glue operation, from any goroutine.
func NewGlue(ctx context.Context, c manifest.Catalog, store objstore.Store, onRequest func(op string)) (*Glue, error) {
	if c.Database == "" || oneLine(c.Database) != c.Database {
		return nil, problem.Usage("%q is not the name of a Glue database", c.Database).
			WithTry("lower-case letters, digits and _ in catalog.database")
	}
	cfg, err := awsconfig.Load(ctx, "catalog", c.Region, c.Endpoint)
	if err != nil {
		return nil, err
	}
	client := glue.NewFromConfig(cfg, func(options *glue.Options) {
		if c.Endpoint != "" {
			options.BaseEndpoint = &c.Endpoint
		}
	})
	return &Glue{client: client, database: strings.ToLower(c.Database), format: c.Format, url: store.URL, onRequest: onRequest}, nil
}

// finish counts a request about a table, or with no name about the database, and explains its failure.
func (g *Glue) finish(op, name string, err error) error {
	if g.onRequest != nil {
		g.onRequest(op)
	}
	if err == nil {
		return nil
	}
	cause := awsconfig.Explain(err)
	if problem.Is(cause) {
		return cause
	}
	subject := "Glue " + op + " on " + strings.TrimSuffix(g.database+"."+name, ".")
	failure := problem.New("%s failed: %w", subject, cause)
	switch awsconfig.Code(err) {
	case "EntityNotFoundException":
		return fmt.Errorf("%s: %w", subject, errNotFound)
	case "AlreadyExistsException", "ConcurrentModificationException":
		return fmt.Errorf("%s: %w", subject, errRaced)
	case "AccessDeniedException":
		denied := failure.WithTry("allow glue:%s, in Lake Formation too if it governs the database; lakefeed preflight --iam prints the policy", op)
		if name == "" {
			return denied
		}
		return tableProblem{error: denied, denied: true}
	case "ResourceNumberLimitExceededException":
		return failure.WithTry("a higher Glue quota, or fewer tables under tables.include")
	case "GlueEncryptionException":
		return failure.WithTry("allow the use of the Data Catalog's KMS key")
	case "InvalidInputException", "ValidationException":
		return tableProblem{error: failure.WithTry("exclude the table, or the column that Glue names")}
	}
	return failure.Cause
}

// tableProblem keeps one table out of Glue, and is no reason to stop for the others.
type tableProblem struct {
	error
	denied bool
}

func (p tableProblem) Unwrap() error { return p.error }

func (g *Glue) listTables(ctx context.Context) (map[string]*types.Table, error) {
	tables := map[string]*types.Table{}
	pages := glue.NewGetTablesPaginator(g.client, &glue.GetTablesInput{DatabaseName: &g.database, MaxResults: aws.Int32(100)})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err := g.finish("GetTables", "", err); err != nil {
			return nil, err
		}
		for _, table := range page.TableList {
			tables[aws.ToString(table.Name)] = &table
		}
	}
	return tables, nil
}

func (g *Glue) createDatabase(ctx context.Context) error {
	_, err := g.client.CreateDatabase(ctx, &glue.CreateDatabaseInput{DatabaseInput: &types.DatabaseInput{Name: &g.database}})
	return except(g.finish("CreateDatabase", "", err), errRaced)
}

// getTable gives nil for a missing table.
func (g *Glue) getTable(ctx context.Context, name string) (*types.Table, error) {
	out, err := g.client.GetTable(ctx, &glue.GetTableInput{DatabaseName: &g.database, Name: &name})
	if err := g.finish("GetTable", name, err); err != nil {
		return nil, except(err, errNotFound)
	}
	return out.Table, nil
}

func (g *Glue) createTable(ctx context.Context, table *types.Table) error {
	_, err := g.client.CreateTable(ctx, &glue.CreateTableInput{DatabaseName: &g.database, TableInput: inputOf(table)})
	return g.finish("CreateTable", *table.Name, err)
}

// updateTable skips the archive, since a table may have only 100,000 versions.
func (g *Glue) updateTable(ctx context.Context, table *types.Table, version *string) error {
	_, err := g.client.UpdateTable(ctx, &glue.UpdateTableInput{
		DatabaseName: &g.database, TableInput: inputOf(table), VersionId: version, SkipArchive: aws.Bool(true),
	})
	return g.finish("UpdateTable", *table.Name, err)
}

func (g *Glue) deleteTable(ctx context.Context, name string) error {
	_, err := g.client.DeleteTable(ctx, &glue.DeleteTableInput{DatabaseName: &g.database, Name: &name})
	return except(g.finish("DeleteTable", name, err), errNotFound)
}

func inputOf(t *types.Table) *types.TableInput {
	return &types.TableInput{
		Name: t.Name, TableType: t.TableType, Parameters: t.Parameters, StorageDescriptor: t.StorageDescriptor,
		Description: t.Description, Owner: t.Owner, Retention: t.Retention,
		// Athena fails on a table without this list.
		PartitionKeys: []types.Column{},
	}
}

func except(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}
