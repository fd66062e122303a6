package e2e

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/catalog"
	"github.com/lakefeed/lakefeed/internal/e2e/oracle"
	"github.com/lakefeed/lakefeed/manifest"
)

// expectation says how a table or a column may differ from the source's. The words are those of testdata/README.md.
type expectation string

const (
	active   expectation = "active"
	unread   expectation = "unread"
	excluded expectation = "excluded"
	failed   expectation = "failed"
	inactive expectation = "inactive"

	asString expectation = "string"
	hashed   expectation = "hashed"
)

const hashKey = "a-key-for-hashing-in-these-tests-only"

// expectations has tables by schema.table and columns by schema.table.column. All others are exact copies.
type expectations struct {
	schemas         []string
	tables, columns map[string]expectation
	// overlays is set if current/ may lag while a writer runs.
	overlays bool
}

// exitCode is that of `start --once`.
func (e expectations) exitCode() int {
	tables := slices.Collect(maps.Values(e.tables))
	switch {
	case slices.Contains(tables, failed):
		return 1
	case slices.Contains(tables, inactive):
		return anyCode
	}
	return 0
}

func (l *lake) expectTable(table string, e expectation) *lake {
	l.expected.tables[l.src.table(table)] = e
	return l
}

func (l *lake) expectColumn(table, column string, e expectation) *lake {
	l.expected.columns[l.src.table(table)+"."+column] = e
	return l
}

// requireExact compares the manifest, the Iceberg tables and current/ with the source.
func (l *lake) requireExact() {
	l.t.Helper()
	require.NoError(l.t, l.compare(true))
}

// awaitExact waits for a running writer to catch up with a source that nothing writes to.
func (l *lake) awaitExact() {
	l.t.Helper()
	l.await(func() error { return l.compare(!l.expected.overlays) })
}

func (l *lake) compare(withCurrent bool) error {
	m, err := l.loadManifest()
	if err != nil {
		return err
	}
	var names []string
	for _, schema := range l.expected.schemas {
		tables, err := l.src.Tables(schema)
		if err != nil {
			return err
		}
		names = append(names, tables...)
	}
	errs := []error{expect(len(names) > 0, "the source has no table to compare")}
	for name, table := range m.Tables {
		errs = append(errs, expect(table.Status != manifest.Active || slices.Contains(names, name), "%s is active but not in the source", name))
	}
	for _, name := range names {
		if err := l.compareTable(m, name, withCurrent); err != nil {
			errs = append(errs, fmt.Errorf("%s at commit %d: %w", name, m.Commit, err))
		}
	}
	return errors.Join(errs...)
}

func (l *lake) compareTable(m *manifest.Manifest, name string, withCurrent bool) error {
	table := m.Tables[name]
	if err := checkStatus(table, l.expected.tables[name]); err != nil || table.Status != manifest.Active {
		return err
	}
	got, err := l.readIceberg(table.MetadataLocation, time.Time{})
	if err != nil {
		return err
	}
	// Iceberg has the columns under their folded names.
	for i, column := range m.Schemas[name].Columns {
		if i < len(got.Columns) && got.Columns[i].Name == catalog.ColumnName(column.Name) {
			got.Columns[i].Name = column.Name
		}
	}
	want, err := l.sourceRows(name, got.Columns)
	if err != nil {
		return err
	}
	if err := oracle.Diff(want, got); err != nil {
		return fmt.Errorf("in Iceberg: %w", err)
	}
	if withCurrent {
		if got, err = l.readFolder(manifest.CurrentFolder(table.Path)); err == nil {
			err = oracle.Diff(want, got)
		}
		if err != nil {
			return fmt.Errorf("in current/: %w", err)
		}
	}
	return checkDescription(table, m.Schemas[name], want)
}

func checkStatus(table *manifest.Table, e expectation) error {
	if table == nil {
		return errors.New("the manifest does not list it")
	}
	allowed := map[expectation][]manifest.Status{
		excluded: {manifest.Excluded}, failed: {manifest.Failed}, inactive: {manifest.Excluded, manifest.Failed},
	}[e]
	if allowed != nil {
		return expect(slices.Contains(allowed, table.Status) && table.Reason != "", "it is %s (%q), not %s with a reason", table.Status, table.Reason, e)
	}
	return errors.Join(
		expect(table.Status == manifest.Active, "it is %s (%s)", table.Status, table.Reason),
		expect(e != unread || table.LastLoad != manifest.Reloaded, "it was read from the source again"))
}

func checkDescription(table *manifest.Table, schema *manifest.Schema, want oracle.Table) error {
	if schema == nil {
		return errors.New("the manifest has no schema for it")
	}
	var columns []oracle.Column
	for _, column := range schema.Columns {
		columns = append(columns, oracle.Column{Name: column.Name, Type: column.Type.String()})
	}
	return errors.Join(
		expect(slices.Equal(columns, want.Columns), "the manifest has the columns %v, not %v", columns, want.Columns),
		expect(table.RowCount == int64(len(want.Rows)), "the manifest counts %d rows, not %d", table.RowCount, len(want.Rows)))
}

// sourceRows is what the lake should hold of a table. The lake's columns decide only where the contract leaves a choice.
func (l *lake) sourceRows(name string, inLake []oracle.Column) (oracle.Table, error) {
	all, err := l.src.Columns(name)
	if err != nil {
		return oracle.Table{}, err
	}
	var columns []oracle.SourceColumn
	for _, column := range all {
		e := l.expected.columns[name+"."+column.Name]
		if e == hashed || e == asString && slices.Contains(inLake, oracle.Column{Name: column.Name, Type: "string"}) {
			column.Type = "string"
		}
		if e != excluded && (!column.Generated || oracle.Table{Columns: inLake}.Index(column.Name) >= 0) {
			columns = append(columns, column)
		}
	}
	table, err := l.src.Read(name, columns)
	for c, column := range columns {
		if l.expected.columns[name+"."+column.Name] == hashed {
			hashColumn(table, c, l.config["tables"].(settings)["hash_key"].(string))
		}
	}
	return table, err
}

func hashColumn(table oracle.Table, column int, key string) {
	for _, row := range table.Rows {
		if text, err := strconv.Unquote(row[column]); err == nil {
			mac := hmac.New(sha256.New, []byte(key))
			mac.Write([]byte(text))
			row[column] = strconv.Quote(hex.EncodeToString(mac.Sum(nil)))
		}
	}
}

func (l *lake) readIceberg(metadataURL string, asOf time.Time) (oracle.Table, error) {
	snapshot, err := oracle.OpenIceberg(l.fetch, metadataURL, asOf)
	if err != nil {
		return oracle.Table{}, err
	}
	return snapshot.Read()
}

// rows is a table as the manifest's Iceberg metadata has it.
func (l *lake) rows(table string) oracle.Table {
	l.t.Helper()
	return must(l.readIceberg(l.entry(table).MetadataLocation, time.Time{}))(l.t)
}

// rowsThroughGlue is a table as a query engine finds it.
func (l *lake) rowsThroughGlue(name string, asOf time.Time) (oracle.Table, error) {
	table, ok := l.glue.Table(l.name, name)
	if !ok {
		return oracle.Table{}, fmt.Errorf("no Glue table is called %s", name)
	}
	return l.readIceberg(table.Parameters["metadata_location"], asOf)
}

// glob returns the files that match folder/*.parquet, by name.
func (l *lake) glob(folder string) (map[string][]byte, error) {
	objects, err := l.store.List(context.Background(), folder+"/")
	files := map[string][]byte{}
	for _, object := range objects {
		if err == nil && strings.HasSuffix(object.Key, ".parquet") {
			files[path.Base(object.Key)], err = l.get(object.Key)
		}
	}
	return files, errors.Join(err, expect(len(files) > 0, "no file matches %s/*.parquet", folder))
}

func (l *lake) readFolder(folder string) (oracle.Table, error) {
	files, err := l.glob(folder)
	if err != nil {
		return oracle.Table{}, err
	}
	return oracle.ReadParquet(slices.Collect(maps.Values(files))...)
}

// currentFiles has the digest of each current file of each active table, by table and file name.
func (l *lake) currentFiles() map[string]string {
	l.t.Helper()
	digests := map[string]string{}
	for name, table := range l.manifest().Tables {
		if table.Status != manifest.Active {
			continue
		}
		for file, data := range must(l.glob(manifest.CurrentFolder(table.Path)))(l.t) {
			digests[name+"/"+file] = fmt.Sprintf("%x", sha256.Sum256(data))
		}
	}
	require.NotEmpty(l.t, digests)
	return digests
}

// requireFilesOfFreshSnapshot requires that the lake's history does not show in the names or bytes of its files.
func (l *lake) requireFilesOfFreshSnapshot() {
	l.t.Helper()
	fresh := newLake(l.src).configure("source: {%s: {max_conns: 3}}", l.src.kind)
	fresh.env = l.env
	fresh.run("init")
	fresh.run("teardown")
	require.Equal(l.t, fresh.currentFiles(), l.currentFiles())
}
