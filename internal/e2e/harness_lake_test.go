package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/internal/testserver/fakeaws"
	"github.com/lakefeed/lakefeed/manifest"
)

const bucket = "lake"

var lakeCount atomic.Int64

// settings is a YAML mapping.
type settings = map[string]any

// lake is one configuration of lakefeed, with a working folder of its own.
type lake struct {
	t   *testing.T
	src *source
	// name is the lake's S3 prefix and its Glue database.
	name   string
	dir    string
	config settings
	env    []string
	store  objstore.Store
	s3     *fakeaws.S3
	glue   *fakeaws.Glue

	// program is the binary; by default the one built from this checkout.
	program   string
	processes []*process
	expected  expectations
}

// newLake exports src to a local folder, and commits every second.
func newLake(src *source) *lake {
	t := src.t
	l := &lake{t: t, src: src, name: fmt.Sprintf("lake%d", lakeCount.Add(1)), dir: t.TempDir(), config: settings{}}
	l.expected = expectations{schemas: []string{src.schema}, tables: map[string]expectation{}, columns: map[string]expectation{}}
	l.store = must(objstore.NewFolder(l.folder()))(t)
	return l.connectTo(src.url).configure("{storage: {path: %q}, state: {path: state}, flush: {interval_sec: 1}}", l.folder())
}

// elsewhere is the same lake as another machine sees it: with its own configuration and state folder.
func (l *lake) elsewhere() *lake {
	other := *l
	other.dir, other.config, other.processes, other.env = l.t.TempDir(), settings{}, nil, slices.Clone(l.env)
	return other.configure("%s", must(yaml.Marshal(l.config))(l.t))
}

func (l *lake) folder() string      { return filepath.Join(l.dir, "lake") }
func (l *lake) stateFolder() string { return filepath.Join(l.dir, "state") }

// configure merges YAML into the configuration file. A null removes its key.
func (l *lake) configure(format string, args ...any) *lake {
	l.t.Helper()
	var added settings
	require.NoError(l.t, yaml.Unmarshal(fmt.Appendf(nil, format, args...), &added))
	merge(l.config, added)
	require.NoError(l.t, os.WriteFile(filepath.Join(l.dir, "lakefeed.yml"), must(yaml.Marshal(l.config))(l.t), 0o644))
	return l
}

func merge(into, from settings) {
	for key, value := range from {
		old, wasMapping := into[key].(settings)
		switch added, isMapping := value.(settings); {
		case value == nil:
			delete(into, key)
		case wasMapping && isMapping:
			merge(old, added)
		default:
			into[key] = value
		}
	}
}

func (l *lake) connectTo(url string) *lake {
	return l.configure("source: {%s: {url: %q}}", l.src.kind, url)
}

// onAWS moves the lake to S3 and Glue stand-ins of its own.
func (l *lake) onAWS() *lake {
	l.s3, l.glue = fakeaws.StartS3(l.t, bucket), fakeaws.StartGlue(l.t)
	return l.onEndpoints(l.s3.URL, l.glue.URL)
}

func (l *lake) onEndpoints(s3URL, glueURL string) *lake {
	options := objstore.S3Options{Bucket: bucket, Prefix: l.name + "/", Region: fakeaws.Region, Endpoint: s3URL}
	l.store = must(objstore.NewS3(context.Background(), options))(l.t)
	// These serve commands that are given flags instead of the file.
	l.env = append(l.env, "AWS_ENDPOINT_URL="+s3URL, "AWS_ENDPOINT_URL_GLUE="+glueURL)
	l.configure("storage: {path: null, type: s3, bucket: %s, prefix: %s, region: %s, endpoint: %q}", bucket, options.Prefix, options.Region, s3URL)
	return l.configure("catalog: {type: glue, database: %s, region: %s, endpoint: %q}", l.name, options.Region, glueURL)
}

// scaledDown gives a table of a megabyte the overlays and the many parts of a large one.
func (l *lake) scaledDown() *lake {
	l.env = append(l.env, "LAKEFEED_SCALE_DOWN=1024")
	l.expected.overlays = true
	return l
}

func (l *lake) loseState() {
	l.t.Helper()
	require.DirExists(l.t, l.stateFolder())
	require.NoError(l.t, os.RemoveAll(l.stateFolder()))
}

func (l *lake) get(key string) ([]byte, error) {
	data, _, err := l.store.Get(context.Background(), key)
	return data, err
}

// fetch reads an object of this lake by its URL.
func (l *lake) fetch(url string) ([]byte, error) {
	key, ok := strings.CutPrefix(url, strings.TrimSuffix(l.store.URL(manifest.Key), manifest.Key))
	if !ok {
		return nil, fmt.Errorf("%q is outside the lake", url)
	}
	return l.get(key)
}

func (l *lake) put(key, content string) {
	l.t.Helper()
	must(l.store.Put(context.Background(), key, strings.NewReader(content)))(l.t)
}

// objects lists the objects whose keys hold a text, by key.
func (l *lake) objects(containing string) map[string]objstore.Object {
	l.t.Helper()
	found := map[string]objstore.Object{}
	for _, object := range must(l.store.List(context.Background(), ""))(l.t) {
		if strings.Contains(object.Key, containing) {
			found[object.Key] = object
		}
	}
	return found
}

func (l *lake) keys(containing string) []string {
	l.t.Helper()
	return slices.Sorted(maps.Keys(l.objects(containing)))
}

// newObjects lists the objects that work adds or rewrites, among those whose keys hold a text.
func (l *lake) newObjects(containing string, work func()) map[string]objstore.Object {
	l.t.Helper()
	before := l.objects(containing)
	work()
	after := l.objects(containing)
	maps.DeleteFunc(after, func(key string, o objstore.Object) bool { return before[key].Modified.Equal(o.Modified) })
	return after
}

func (l *lake) loadManifest() (*manifest.Manifest, error) {
	data, err := l.get(manifest.Key)
	if err != nil {
		return nil, err
	}
	m := new(manifest.Manifest)
	return m, json.Unmarshal(data, m)
}

func (l *lake) manifest() *manifest.Manifest {
	l.t.Helper()
	return must(l.loadManifest())(l.t)
}

// entry is a table's entry in the manifest.
func (l *lake) entry(table string) *manifest.Table {
	l.t.Helper()
	tables := l.manifest().Tables
	require.Contains(l.t, tables, l.src.table(table))
	return tables[l.src.table(table)]
}

// status is the part of `status --json` that tests look at.
type status struct {
	Phase          string
	Commit         int64
	Position       string
	ConsistentAsOf time.Time `json:"consistent_as_of"`
	Tables         []struct {
		Name, Status, Reason string
		LastLoad             string `json:"last_load"`
	}
}

func (l *lake) status() (s status) {
	l.t.Helper()
	require.NoError(l.t, json.Unmarshal([]byte(l.run("status", "--json")), &s))
	return s
}

// loadOutcomes is what `status` says has happened to each table.
func (l *lake) loadOutcomes() (outcomes []string) {
	l.t.Helper()
	for _, table := range l.status().Tables {
		outcomes = append(outcomes, table.LastLoad)
	}
	return outcomes
}

func (l *lake) glueTable(name string) fakeaws.Table {
	l.t.Helper()
	table, ok := l.glue.Table(l.name, name)
	require.True(l.t, ok, "Glue has no table %s", name)
	return table
}
