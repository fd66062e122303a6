package manifest_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/manifest"
)

func newStore(t *testing.T) objstore.Store {
	t.Helper()
	store, err := objstore.NewFolder(t.TempDir())
	require.NoError(t, err)
	return store
}

func TestOnlyTheWriterThatSawTheLastCommitMakesTheNext(t *testing.T) {
	ctx, store := t.Context(), newStore(t)
	_, absent, err := manifest.Load(ctx, store)
	require.ErrorIs(t, err, manifest.ErrNoLake)

	first := manifest.New("lake").Next(time.Now())
	seen, err := first.Store(ctx, store, absent)
	require.NoError(t, err)
	second := first.Next(time.Now())
	second.Edit("s.t").Status = manifest.Loading
	version, err := second.Store(ctx, store, seen)
	require.NoError(t, err)

	for _, stale := range []objstore.Version{absent, seen} {
		_, err = first.Next(time.Now()).Store(ctx, store, stale)
		assert.ErrorIs(t, err, manifest.ErrFenced)
	}
	loaded, loadedVersion, err := manifest.Load(ctx, store)
	require.NoError(t, err)
	assert.Equal(t, second, loaded)
	assert.Equal(t, version, loadedVersion)
}

func TestAManifestThatCannotBeTrustedIsRefused(t *testing.T) {
	const ours = `{"format": "lakefeed", "version": 1, "lake_id": "x", `
	for text, want := range map[string]string{
		``:                             "not a lakefeed manifest",
		`{"version": 1, "tables": {}}`: "not a lakefeed manifest",
		`{"tables": [], "format": "lakefeed", "version": 2}`:     "format version 2",
		`{"format": "lakefeed", "version": 1}`:                   "damaged",
		ours + `"commit": "7"}`:                                  "damaged",
		ours + `"tables": null}`:                                 "damaged",
		ours + `"tables": {"t": null}}`:                          "entry of t",
		ours + `"tables": {"t": {"parts": "key", "path": "t"}}}`: "entry of t",
	} {
		_, err := manifest.Parse([]byte(text), "here")
		assert.ErrorContains(t, err, want, text)
	}
}

func TestThePublicFieldsKeepTheirNames(t *testing.T) {
	const text = `{
		"format": "lakefeed", "version": 1, "lake_id": "x", "epoch": 2, "commit": 3, "updated_at": "2027-01-02T03:04:05.006Z",
		"phase": "streaming",
		"source": {"kind": "postgres", "version": "18", "identity": "i", "init_lsn": "0/1", "init_timestamp": "2027-01-01T00:00:00Z", "position": "0/2"},
		"tables": {"s.t": {"status": "failed", "reason": "r", "tags": ["pii"], "primary_key": ["id"], "row_count": 4, "path": "s.t",
			"schema_version": 1, "metadata_location": "s3://b/m"}},
		"schemas": {"s.t": {"last_column_id": 2, "columns": [
			{"id": 1, "name": "id", "pg_type": "numeric(5,2)[]", "parquet_type": "list<decimal(5,2)>", "nullable": false}]}},
		"roles": {"a": {"tables": {"s.t": {"columns": "*"}}}, "b": {"tables": {"s.t": {"columns": ["*"]}}}}
	}`
	m, err := manifest.Parse([]byte(text), "here")
	require.NoError(t, err)
	assert.False(t, m.Roles["b"].Tables["s.t"].Columns.All, "a column may be named *")
	written, err := m.Marshal()
	require.NoError(t, err)
	assert.JSONEq(t, text, string(written))
}

func TestCommitTimesRiseWhateverTheClockDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	m, now := manifest.New("lake"), time.Unix(1_800_000_000, 0)
	for range 1000 {
		now = now.Add(time.Duration(random.IntN(10_000)-4000) * time.Microsecond)
		next := m.Next(now)
		require.Equal(t, m.Commit+1, next.Commit)
		require.Equal(t, time.UnixMilli(max(now.UnixMilli(), m.UpdatedAt.UnixMilli()+1)).UTC(), next.UpdatedAt)
		m = next
	}
}

func TestEditingTheNextCommitLeavesTheLastAlone(t *testing.T) {
	m := manifest.New("lake")
	*m.Edit("t") = manifest.Table{Path: "t", RowCount: 1}
	next := m.Next(time.Now())
	next.Edit("t").RowCount = 2
	next.Edit("a")
	next.Schemas["a"] = &manifest.Schema{}
	assert.Equal(t, map[string]*manifest.Table{"t": {Path: "t", RowCount: 1}}, m.Tables)
	assert.Empty(t, m.Schemas)
	assert.Equal(t, &manifest.Table{Path: "t", RowCount: 2}, next.Tables["t"])
	assert.Equal(t, []string{"a", "t"}, next.TableNames())
}
