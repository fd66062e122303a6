package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/glue/types"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/manifest"
)

// Parameters of a Glue table.
const (
	ownPrefix       = "lakefeed."
	lakeParameter   = ownPrefix + "lake_id"
	sourceParameter = ownPrefix + "source_table"
	statusParameter = ownPrefix + "status"
	reasonParameter = ownPrefix + "reason"
	tagsParameter   = ownPrefix + "tags"
	commitParameter = ownPrefix + "commit"
	timeParameter   = ownPrefix + "committed_at"
)

// Parameters of a Glue column.
const (
	sourceColumnParameter = ownPrefix + "source_column"
	// sourceCommentParameter tells a comment of the source from one that a user wrote in Glue.
	sourceCommentParameter = ownPrefix + "source_comment"
)

// owned reports whether lakefeed sets a parameter, in either format. All others are users', and are carried over.
func owned(parameter string) bool {
	switch parameter {
	case "EXTERNAL", "classification", "table_type", "metadata_location", "previous_metadata_location":
		return true
	}
	return strings.HasPrefix(parameter, ownPrefix)
}

// revision orders manifests. Time comes first, because a lake that is deleted and made again counts commits anew.
type revision struct{ millis, commit int64 }

var endOfTime = revision{millis: math.MaxInt64}

func revisionOf(m *manifest.Manifest) revision {
	return revision{max(m.UpdatedAt.UnixMilli(), 0), m.Commit}
}

// storedRevision takes a parameter that cannot be read for the oldest value, so that it gets mended.
func storedRevision(table *types.Table) revision {
	at, _ := time.Parse(time.RFC3339, table.Parameters[timeParameter])
	commit, _ := strconv.ParseInt(table.Parameters[commitParameter], 10, 64)
	return revision{at.UnixMilli(), commit}
}

func (r revision) after(other revision) bool {
	return cmp.Or(cmp.Compare(r.millis, other.millis), cmp.Compare(r.commit, other.commit)) > 0
}

// entry is a table or a feed of the manifest that has a place in Glue.
type entry struct {
	source string
	table  *manifest.Table
	schema *manifest.Schema
	path   string
	// metadata is the location of the Iceberg metadata, unless hive is set.
	metadata string
	hive     bool
}

// entriesOf lists what claims each Glue name, which is more than one entry only by mistake.
func entriesOf(m *manifest.Manifest, format manifest.TableFormat) map[string][]entry {
	entries := make(map[string][]entry, len(m.Tables))
	for _, source := range m.TableNames() {
		t := m.Tables[source]
		if t.Parts != "" {
			entries[t.CatalogName] = append(entries[t.CatalogName],
				entry{source, t, m.Schemas[source], t.Path, t.MetadataLocation, format == manifest.HiveFormat})
		}
		if name := t.CatalogName + manifest.FeedSuffix; t.Feed != nil && t.Feed.MetadataLocation != "" {
			entries[name] = append(entries[name],
				entry{source, t, t.Feed.Schema, manifest.FeedPath(t.Path), t.Feed.MetadataLocation, false})
		}
	}
	return entries
}

// unfolded reports a Hive table whose current folder has no files yet, or files with other columns.
func (e entry) unfolded() bool {
	return e.hive && (e.table.Current.Parts == "" || e.table.Current.Outdated)
}

// define gives the Glue table of an entry, without its revision and without what users add.
func (g *Glue) define(name, lakeID string, e entry) (*types.Table, error) {
	columns, err := e.columns()
	if err != nil {
		return nil, fmt.Errorf("%s cannot be registered: %w", e.source, err)
	}
	parameters := map[string]string{
		"EXTERNAL": "TRUE", lakeParameter: lakeID, sourceParameter: e.source, statusParameter: string(e.table.Status),
		reasonParameter: e.table.Reason, tagsParameter: strings.Join(e.table.Tags, ","),
	}
	storage := &types.StorageDescriptor{Columns: columns, Location: aws.String(g.url(e.path))}
	if e.hive {
		const hiveParquet = "org.apache.hadoop.hive.ql.io.parquet."
		parameters["classification"] = "parquet"
		storage.Location = aws.String(g.url(manifest.CurrentFolder(e.path)) + "/")
		storage.InputFormat = aws.String(hiveParquet + "MapredParquetInputFormat")
		storage.OutputFormat = aws.String(hiveParquet + "MapredParquetOutputFormat")
		storage.SerdeInfo = &types.SerDeInfo{
			SerializationLibrary: aws.String(hiveParquet + "serde.ParquetHiveSerDe"),
			Parameters:           map[string]string{"serialization.format": "1"},
		}
		storage.NumberOfBuckets = -1 // Trino fails on 0
	} else {
		parameters["table_type"], parameters["metadata_location"] = "ICEBERG", e.metadata
	}
	maps.DeleteFunc(parameters, func(_, value string) bool { return value == "" })
	return &types.Table{Name: &name, TableType: aws.String("EXTERNAL_TABLE"), Parameters: parameters, StorageDescriptor: storage}, nil
}

func (e entry) columns() ([]types.Column, error) {
	if err := CheckColumns(e.schema); err != nil {
		return nil, err
	}
	columns := make([]types.Column, len(e.schema.Columns))
	for i, column := range e.schema.Columns {
		name := ColumnName(column.Name)
		// Hive readers look a column up in the files by its name in lower case, and read null if it is not there.
		if e.hive {
			if name = lowerCase(column.Name); oneLine(name) != name {
				return nil, problem.New("Glue cannot hold the name of its column %q, which a Hive table needs unchanged", column.Name).
					WithTry("catalog.table_format: iceberg")
			}
		}
		columns[i] = glueColumn(name, column)
	}
	return columns, nil
}

func glueColumn(name string, source manifest.Column) types.Column {
	column := types.Column{Name: &name, Type: aws.String(hiveType(source.Type))}
	if name != source.Name {
		column.Parameters = with(column.Parameters, sourceColumnParameter, source.Name)
	}
	if comment := strings.TrimSpace(oneLine(source.Comment)); comment != "" {
		column.Comment = &comment
		column.Parameters = with(column.Parameters, sourceCommentParameter, "true")
	}
	return column
}

func hiveType(t manifest.Type) string {
	switch {
	case t.List:
		return "array<" + hiveType(t.Element()) + ">"
	case t.Kind == manifest.Timestamptz:
		return "timestamp"
	}
	return t.String()
}

func with(parameters map[string]string, key, value string) map[string]string {
	if parameters == nil {
		parameters = map[string]string{}
	}
	parameters[key] = value
	return parameters
}

func storageOf(table *types.Table) *types.StorageDescriptor {
	if table.StorageDescriptor == nil {
		return &types.StorageDescriptor{}
	}
	return table.StorageDescriptor
}

// matches reports whether a stored table says all that a definition does, whatever its revision and additions.
func matches(stored, defined *types.Table) bool {
	have, want := storageOf(stored), defined.StorageDescriptor
	return same(stored.TableType, defined.TableType) && len(stored.PartitionKeys) == 0 &&
		sameParameters(stored.Parameters, defined.Parameters) &&
		same(have.Location, want.Location) && same(have.InputFormat, want.InputFormat) &&
		slices.EqualFunc(have.Columns, want.Columns, func(have, want types.Column) bool {
			return same(have.Name, want.Name) && same(have.Type, want.Type) &&
				(want.Comment == nil || same(have.Comment, want.Comment)) && sameParameters(have.Parameters, want.Parameters)
		})
}

func same(a, b *string) bool { return aws.ToString(a) == aws.ToString(b) }

func sameParameters(stored, defined map[string]string) bool {
	found := 0
	for key, value := range stored {
		if !owned(key) || key == commitParameter || key == timeParameter {
			continue
		}
		if want, ok := defined[key]; !ok || value != want {
			return false
		}
		found++
	}
	return found == len(defined)
}

// revise gives the table to write: the definition at a revision, with what users added to the stored table, if any.
func revise(defined, stored *types.Table, at revision) *types.Table {
	if stored == nil {
		stored = &types.Table{}
	}
	table, storage, old := *defined, *defined.StorageDescriptor, storageOf(stored)
	table.Description, table.Owner, table.Retention = stored.Description, stored.Owner, stored.Retention
	table.Parameters = carryOver(defined.Parameters, stored.Parameters)
	table.Parameters[commitParameter] = strconv.FormatInt(at.commit, 10)
	table.Parameters[timeParameter] = time.UnixMilli(at.millis).UTC().Format(time.RFC3339Nano)
	table.StorageDescriptor, storage.Parameters, storage.Columns = &storage, old.Parameters, slices.Clone(storage.Columns)

	// Folded, a column has the same name in both formats.
	oldColumns := make(map[string]types.Column, len(old.Columns))
	for _, column := range old.Columns {
		oldColumns[ColumnName(aws.ToString(column.Name))] = column
	}
	for i := range storage.Columns {
		column := &storage.Columns[i]
		was := oldColumns[ColumnName(*column.Name)]
		column.Parameters = carryOver(column.Parameters, was.Parameters)
		if column.Comment == nil && was.Parameters[sourceCommentParameter] == "" {
			column.Comment = was.Comment
		}
	}
	return &table
}

func carryOver(defined, stored map[string]string) map[string]string {
	parameters := maps.Clone(defined)
	for key, value := range stored {
		if !owned(key) {
			parameters = with(parameters, key, value)
		}
	}
	return parameters
}
