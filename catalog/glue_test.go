package catalog_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/glue"
	"github.com/aws/aws-sdk-go-v2/service/glue/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/catalog"
	"github.com/lakefeed/lakefeed/internal/awsconfig"
	"github.com/lakefeed/lakefeed/internal/objstore/memstore"
	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/testserver/fakeaws"
	"github.com/lakefeed/lakefeed/manifest"
)

const database = "app"

// lake is a manifest, a Glue stand-in, and a client for what others do there.
type lake struct {
	*manifest.Manifest
	t      testing.TB
	server *fakeaws.Glue
	user   *glue.Client
	// after runs after each request of a writer.
	after func(op string)
}

func newLake(t testing.TB, tables ...string) *lake {
	fakeaws.Env(t)
	l := &lake{Manifest: manifest.New("lake"), t: t, server: fakeaws.StartGlue(t), after: func(string) {}}
	cfg, err := awsconfig.Load(t.Context(), "catalog", "", l.server.URL)
	require.NoError(t, err)
	cfg.BaseEndpoint = &l.server.URL
	l.user = glue.NewFromConfig(cfg)
	l.commit(tables...)
	return l
}

func (l *lake) writer(format manifest.TableFormat) *catalog.Glue {
	config := manifest.Catalog{Database: database, Endpoint: l.server.URL, Format: format}
	g, err := catalog.NewGlue(l.t.Context(), config, memstore.New(), func(op string) { l.after(op) })
	require.NoError(l.t, err)
	return g
}

// commit gives each of the tables a new snapshot.
func (l *lake) commit(tables ...string) {
	l.Manifest = l.Next(timeOf(l.Commit))
	for _, name := range tables {
		source := "public." + name
		table := l.Edit(source)
		table.Status, table.Path, table.CatalogName = manifest.Active, source, name
		table.Parts, table.Current.Parts = "parts", "parts"
		table.MetadataLocation = fmt.Sprint("s3://memory/", source, "/metadata/", l.Commit)
		l.Schemas[source] = schemaOf("bigint", "timestamptz", "list<decimal(9,2)>")
	}
}

func (l *lake) sync(g *catalog.Glue) catalog.SyncResult {
	l.t.Helper()
	l.server.ResetRequests()
	result, err := g.Sync(l.t.Context(), l.Manifest)
	require.NoError(l.t, err)
	return result
}

func (l *lake) table(name string) fakeaws.Table {
	l.t.Helper()
	table, ok := l.server.Table(database, name)
	require.True(l.t, ok, name)
	return table
}

func (l *lake) userEdits(name string, edit func(*types.TableInput)) {
	out, err := l.user.GetTable(l.t.Context(), &glue.GetTableInput{DatabaseName: aws.String(database), Name: &name})
	require.NoError(l.t, err)
	input := &types.TableInput{Name: &name, TableType: out.Table.TableType, Parameters: out.Table.Parameters, StorageDescriptor: out.Table.StorageDescriptor}
	edit(input)
	_, err = l.user.UpdateTable(l.t.Context(), &glue.UpdateTableInput{
		DatabaseName: aws.String(database), TableInput: input, VersionId: out.Table.VersionId, SkipArchive: aws.Bool(true),
	})
	require.NoError(l.t, err)
}

func (l *lake) userCreates(name string) {
	_, err := l.user.CreateTable(l.t.Context(), &glue.CreateTableInput{DatabaseName: aws.String(database), TableInput: &types.TableInput{Name: &name}})
	require.NoError(l.t, err)
}

func (l *lake) userDeletes(name string) {
	_, err := l.user.DeleteTable(l.t.Context(), &glue.DeleteTableInput{DatabaseName: aws.String(database), Name: &name})
	require.NoError(l.t, err)
}

func TestSyncRegistersTablesAndFeeds(t *testing.T) {
	l := newLake(t, "orders")
	l.Edit("public.cards").Status = manifest.Excluded
	orders := l.Edit("public.orders")
	orders.Status, orders.Reason, orders.Tags = manifest.Failed, "a misfit", []string{"core", "sales"}
	orders.Feed = &manifest.Feed{Iceberg: manifest.Iceberg{MetadataLocation: "feed"}, Schema: schemaOf("string")}
	l.Schemas["public.orders"].Columns[0].Comment = "two\nlines" + strings.Repeat("名", 200)

	assert.Equal(t, catalog.SyncResult{Created: 2}, l.sync(l.writer(manifest.IcebergFormat)))
	assert.Equal(t, []string{"orders", "orders_changes"}, l.server.TableNames(database))
	assert.Equal(t, map[string]string{
		"EXTERNAL": "TRUE", "table_type": "ICEBERG", "metadata_location": orders.MetadataLocation,
		"lakefeed.lake_id": "lake", "lakefeed.source_table": "public.orders", "lakefeed.status": "failed",
		"lakefeed.reason": "a misfit", "lakefeed.tags": "core,sales",
		"lakefeed.commit": "1", "lakefeed.committed_at": "2023-11-14T22:13:20Z",
	}, l.table("orders").Parameters)
	columns := l.table("orders").Columns
	assert.Equal(t, "two lines"+strings.Repeat("名", 82), columns[0].Comment)
	assert.Equal(t, "timestamp", columns[1].Type)
	assert.Equal(t, "array<decimal(9,2)>", columns[2].Type)
	assert.Equal(t, "s3://memory/public.orders/changes", l.table("orders_changes").Location)

	assert.Equal(t, catalog.SyncResult{Updated: 1, Unchanged: 1}, l.sync(l.writer(manifest.HiveFormat)), "feeds stay Iceberg")
}

func numbered(count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprint("t", i))
	}
	return names
}

func TestRequestsFollowWhatChanged(t *testing.T) {
	l := newLake(t, numbered(230)...)
	l.sync(l.writer(manifest.IcebergFormat))

	g := l.writer(manifest.IcebergFormat)
	l.commit()
	assert.Equal(t, catalog.SyncResult{Unchanged: 230}, l.sync(g))
	assert.Equal(t, map[string]int{"GetTables": 3}, l.server.Requests())

	l.commit("t1", "t2", "new")
	delete(l.Tables, "public.t3")
	assert.Equal(t, catalog.SyncResult{Created: 1, Updated: 2, Deleted: 1, Unchanged: 227}, l.sync(g))
	assert.Equal(t, map[string]int{"GetTable": 3, "UpdateTable": 2, "CreateTable": 1, "DeleteTable": 1}, l.server.Requests())

	l.commit()
	l.sync(g)
	assert.Empty(t, l.server.Requests())
}

func TestSwitchingFormats(t *testing.T) {
	l := newLake(t, "orders")
	columns := l.Schemas["public.orders"].Columns
	columns[0].Name, columns[1].Name = `Line "No"`, "GRÖßE"
	l.sync(l.writer(manifest.IcebergFormat))
	asIceberg := l.table("orders")
	assert.Equal(t, "line__no_", asIceberg.Columns[0].Name)

	hive := l.writer(manifest.HiveFormat)
	l.sync(hive)
	table := l.table("orders")
	assert.Equal(t, "s3://memory/public.orders/current/", table.Location)
	assert.Equal(t, []string{`line "no"`, "größe"}, []string{table.Columns[0].Name, table.Columns[1].Name})
	assert.Equal(t, -1, table.NumberOfBuckets)
	assert.NotNil(t, table.PartitionKeys)
	assert.NotContains(t, table.Parameters, "table_type")
	assert.NotContains(t, table.Parameters, "metadata_location")

	l.sync(l.writer(manifest.IcebergFormat))
	asIceberg.VersionID = "2"
	assert.Equal(t, asIceberg, l.table("orders"))
}

func TestHiveTablesNeverReadAsEmptyOrNull(t *testing.T) {
	l := newLake(t, "folded", "fresh", "odd")
	l.Edit("public.fresh").Current = manifest.Copy{}
	l.Schemas["public.odd"].Columns[0].Name = "two\nlines"
	_, err := l.writer(manifest.HiveFormat).Sync(t.Context(), l.Manifest)
	assert.ErrorContains(t, err, "public.odd cannot be registered")
	assert.Equal(t, []string{"folded"}, l.server.TableNames(database))

	// A table with new columns keeps its definition for as long as its folder keeps the old files.
	delete(l.Tables, "public.odd")
	before := l.table("folded")
	l.commit("folded")
	l.Edit("public.folded").Current.Outdated, l.Schemas["public.folded"] = true, schemaOf("int")
	l.sync(l.writer(manifest.HiveFormat))
	assert.Equal(t, before, l.table("folded"))
	l.Edit("public.folded").Current.Outdated = false
	l.sync(l.writer(manifest.HiveFormat))
	assert.Len(t, l.table("folded").Columns, 1)
}

func TestOnlyTablesThatGlueHoldsAtAnOlderCommitAreBehind(t *testing.T) {
	l := newLake(t, "denied", "fine")
	g := l.writer(manifest.IcebergFormat)
	l.sync(g)
	l.userCreates("foreign")
	l.server.DenyWritesTo("denied", "unborn")
	l.commit("denied", "fine", "foreign", "unborn")
	for range 2 {
		_, err := g.Sync(t.Context(), l.Manifest)
		var partial *catalog.PartialError
		require.ErrorAs(t, err, &partial)
		assert.Equal(t, []string{"public.denied"}, partial.Behind)
		assert.Equal(t, l.Tables["public.fine"].MetadataLocation, l.table("fine").Parameters["metadata_location"])
	}
}

func TestUsersAdditionsSurviveEvenARace(t *testing.T) {
	l := newLake(t, "orders")
	l.Schemas["public.orders"].Columns[0].Comment = "from the source"
	g := l.writer(manifest.IcebergFormat)
	l.sync(g)
	l.after = func(string) {
		l.after = func(string) {}
		l.userEdits("orders", func(table *types.TableInput) {
			table.Description, table.Parameters["team"] = aws.String("all orders"), "sales"
			table.StorageDescriptor.Columns[1].Comment = aws.String("from a user")
		})
	}
	l.commit("orders")
	assert.Equal(t, catalog.SyncResult{Updated: 1}, l.sync(g))
	table := l.table("orders")
	assert.Equal(t, l.Tables["public.orders"].MetadataLocation, table.Parameters["metadata_location"])
	assert.Equal(t, "all orders", table.Description)
	assert.Equal(t, "sales", table.Parameters["team"])
	assert.Empty(t, table.Columns[0].Comment, "the source has dropped its comment")
	assert.Equal(t, "from a user", table.Columns[1].Comment)
	assert.Equal(t, catalog.SyncResult{Unchanged: 1}, l.sync(l.writer(manifest.IcebergFormat)))
}

func TestAStaleManifestChangesNothing(t *testing.T) {
	l := newLake(t, "orders")
	stale := l.Manifest
	l.commit("orders", "items")
	g := l.writer(manifest.IcebergFormat)
	l.sync(g)
	l.Manifest = stale
	for _, writer := range []*catalog.Glue{g, l.writer(manifest.IcebergFormat)} {
		l.sync(writer)
		assert.Zero(t, l.server.Writes())
	}
}

func TestALakeMadeAgainTakesOverItsTables(t *testing.T) {
	l := newLake(t)
	l.commit("orders", "items")
	l.sync(l.writer(manifest.IcebergFormat))
	l.Manifest = manifest.New("lake")
	l.UpdatedAt = timeOf(0).Add(time.Hour)
	l.commit("orders")
	assert.Equal(t, catalog.SyncResult{Updated: 1, Deleted: 1}, l.sync(l.writer(manifest.IcebergFormat)))
}

func TestForeignTablesAreLeftAlone(t *testing.T) {
	l := newLake(t, "replaced")
	g := l.writer(manifest.IcebergFormat)
	l.sync(g)
	l.userDeletes("replaced")
	l.userCreates("replaced")
	l.userCreates("orders")
	l.commit("orders", "items")
	delete(l.Tables, "public.replaced")

	result, err := g.Sync(t.Context(), l.Manifest)
	assert.True(t, problem.Is(err))
	assert.ErrorContains(t, err, "app.orders does not belong to this lake")
	assert.Equal(t, catalog.SyncResult{Created: 1}, result)
	assert.Empty(t, l.table("orders").Parameters)

	l.userDeletes("orders")
	assert.Equal(t, catalog.SyncResult{Created: 1, Unchanged: 1}, l.sync(g))
	for _, c := range []struct {
		lakeID string
		want   int
	}{{"", 0}, {"other", 0}, {"lake", 2}, {"lake", 0}} {
		deleted, err := g.Purge(t.Context(), c.lakeID)
		require.NoError(t, err)
		assert.Equal(t, c.want, deleted)
	}
	assert.Equal(t, []string{"replaced"}, l.server.TableNames(database))
}

func TestAContestedNameStaysWithItsHolder(t *testing.T) {
	l := newLake(t, "orders_changes")
	g := l.writer(manifest.IcebergFormat)
	l.sync(g)
	l.commit("orders")
	l.Edit("public.orders").Feed = &manifest.Feed{Iceberg: manifest.Iceberg{MetadataLocation: "feed"}, Schema: schemaOf("int")}
	_, err := g.Sync(t.Context(), l.Manifest)
	assert.ErrorContains(t, err, "public.orders_changes and public.orders both need the Glue name orders_changes")
	assert.Equal(t, "public.orders_changes", l.table("orders_changes").Parameters["lakefeed.source_table"])
}

func TestSyncMendsAfterAnOutageAndAfterForget(t *testing.T) {
	l := newLake(t, "orders", "items")
	g := l.writer(manifest.IcebergFormat)
	l.sync(g)
	l.commit("orders")
	l.server.SetDown(true)
	_, err := g.Sync(t.Context(), l.Manifest)
	require.Error(t, err)
	assert.False(t, problem.Is(err), err)
	l.server.SetDown(false)
	assert.Equal(t, catalog.SyncResult{Updated: 1, Unchanged: 1}, l.sync(g))

	l.userDeletes("items")
	l.userEdits("orders", func(table *types.TableInput) { table.StorageDescriptor = nil })
	g.Forget()
	assert.Equal(t, catalog.SyncResult{Created: 1, Updated: 1}, l.sync(g))
}

func TestPreflight(t *testing.T) {
	l := newLake(t)
	g := l.writer(manifest.IcebergFormat)
	advice := func() (try string) {
		for _, check := range g.Preflight(t.Context()) {
			assert.Equal(t, check.Try == "", check.Verdict == problem.Pass, check)
			try += check.Try
		}
		assert.Empty(t, l.server.TableNames(database))
		return try
	}
	assert.Empty(t, advice())
	assert.Zero(t, l.server.Requests()["CreateDatabase"])
	l.sync(g)
	assert.Empty(t, advice())
	for _, op := range []string{"GetTables", "GetTable", "CreateTable", "UpdateTable", "DeleteTable"} {
		l.server.Deny(op)
		assert.Contains(t, advice(), "allow glue:"+op+",")
	}
}

func BenchmarkIdleSync(b *testing.B) {
	l := newLake(b, numbered(5000)...)
	g := l.writer(manifest.IcebergFormat)
	l.sync(g)
	for b.Loop() {
		l.sync(g)
	}
}
