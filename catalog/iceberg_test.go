package catalog_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/catalog"
	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/internal/objstore/memstore"
	"github.com/lakefeed/lakefeed/manifest"
)

func timeOf(commit int64) time.Time { return time.Unix(1_700_000_000+commit, 0) }

func schemaOf(types ...string) *manifest.Schema {
	schema := &manifest.Schema{LastID: 2 * len(types)}
	for i, name := range types {
		t, err := manifest.ParseType(name)
		if err != nil {
			panic(err)
		}
		schema.Columns = append(schema.Columns, manifest.Column{ID: 2*i + 1, Name: fmt.Sprint("c", i), Type: t})
	}
	return schema
}

// history commits snapshots of one table, and reads them back with iceberg-go.
type history struct {
	catalog.Snapshot
	t          testing.TB
	store      objstore.Store
	writer     *catalog.Iceberg
	head       manifest.Iceberg
	gets, puts atomic.Int64
	outage     error
	names      int
}

func newHistory(t testing.TB) *history {
	h := &history{t: t, store: memstore.New(), Snapshot: catalog.Snapshot{
		Path: "public.orders", LakeID: "lake", Schema: schemaOf("bigint"), SchemaVersion: 1, Stamp: manifest.Stamp{Epoch: 1},
	}}
	h.restart()
	return h
}

func (h *history) restart() {
	h.writer = catalog.NewIceberg(objstore.Intercept(h.store, func(_ context.Context, op objstore.Op, _ string, call func() error) error {
		if op == objstore.OpGet {
			h.gets.Add(1)
		} else {
			h.puts.Add(1)
		}
		return errors.Join(call(), h.outage)
	}))
}

// file makes a file for the next commit.
func (h *history) file(rows int64) manifest.File {
	h.names++
	return manifest.File{Key: fmt.Sprint(h.Path, "/data/", h.names), Rows: rows, Size: 100, Commit: h.Stamp.Commit + 1}
}

func (h *history) list(data ...manifest.File) *manifest.FileList {
	h.names++
	return &manifest.FileList{Key: fmt.Sprint("list", h.names), Data: data}
}

func (h *history) commit(lists ...*manifest.FileList) {
	h.Stamp.Commit++
	h.Time, h.Lists = timeOf(h.Stamp.Commit), lists
	h.gets.Store(0)
	h.puts.Store(0)
	var err error
	h.head, err = h.writer.Write(h.t.Context(), h.head, h.Snapshot)
	require.NoError(h.t, err)
}

type metadata struct {
	Schemas   []*iceberg.Schema
	Snapshots []snapshot
}

type snapshot struct {
	ID           int64  `json:"snapshot-id"`
	ManifestList string `json:"manifest-list"`
	Summary      map[string]string
}

func (h *history) get(url string) []byte {
	data, _, err := h.store.Get(h.t.Context(), strings.TrimPrefix(url, h.store.URL("")))
	require.NoError(h.t, err)
	return data
}

func (h *history) metadata() (m metadata) {
	require.NoError(h.t, json.Unmarshal(h.get(h.head.MetadataLocation), &m))
	return m
}

func (h *history) current() snapshot {
	snapshots := h.metadata().Snapshots
	return snapshots[len(snapshots)-1]
}

func (h *history) entries(s snapshot) (entries []iceberg.ManifestEntry) {
	manifests, err := iceberg.ReadManifestList(bytes.NewReader(h.get(s.ManifestList)))
	require.NoError(h.t, err)
	for _, file := range manifests {
		data := h.get(file.FilePath())
		require.EqualValues(h.t, len(data), file.Length())
		require.True(h.t, bytes.Contains(data, []byte("avro.codec")), "pyiceberg needs it")
		more, err := iceberg.ReadManifest(file, bytes.NewReader(data), true)
		require.NoError(h.t, err)
		require.Len(h.t, more, int(file.AddedDataFiles()+file.ExistingDataFiles()))
		entries = append(entries, more...)
	}
	return entries
}

func TestEverySnapshotListsItsFiles(t *testing.T) {
	for seed := range uint64(4) {
		h, random := newHistory(t), rand.New(rand.NewPCG(seed, 0))
		lists, want := []*manifest.FileList{{}, {}, {}}, map[int64][]string{}
		for range 12 {
			changed, next := random.IntN(len(lists)), h.list()
			next.Data = append(next.Data, lists[changed].Data[random.IntN(len(lists[changed].Data)+1):]...)
			for range random.IntN(20) {
				next.Data = append(next.Data, h.file(random.Int64N(100)))
			}
			for range random.IntN(2) {
				next.Deletes = append(next.Deletes, h.file(1))
			}
			lists[changed] = next
			if random.IntN(3) == 0 {
				h.restart()
			}
			h.commit(lists...)
			for _, list := range lists {
				for content, files := range [][]manifest.File{list.Data, list.Deletes} {
					for _, f := range files {
						want[h.Stamp.Commit] = append(want[h.Stamp.Commit], fmt.Sprint(h.store.URL(f.Key), content, f.Commit, f.Rows))
					}
				}
			}
		}
		require.Len(t, h.metadata().Snapshots, 12)
		for _, s := range h.metadata().Snapshots {
			var got []string
			var records [2]int64
			for _, entry := range h.entries(s) {
				f := entry.DataFile()
				got = append(got, fmt.Sprint(f.FilePath(), int(f.ContentType()), entry.SequenceNum(), f.Count()))
				records[f.ContentType()] += f.Count()
			}
			assert.Equal(t, want[s.ID], got, "seed %d", seed)
			assert.Equal(t, fmt.Sprint(records[0]), s.Summary["total-records"])
			assert.Equal(t, fmt.Sprint(records[1]), s.Summary["total-position-deletes"])
		}
	}
}

func TestACommitCostsWhatChanged(t *testing.T) {
	h := newHistory(t)
	parts := h.list(h.file(1000))
	h.commit(parts)
	partsManifest := h.head.Objects[1]
	for _, gets := range []int64{0, 2} {
		h.commit(parts, h.list(h.file(1)))
		assert.Equal(t, gets, h.gets.Load())
		assert.EqualValues(t, 3, h.puts.Load())
		assert.Contains(t, h.head.Objects, partsManifest)
		h.restart()
	}
	for _, key := range append(h.head.Objects, h.head.MetadataKey) {
		_, stamped := manifest.StampOf(key)
		assert.True(t, stamped, key)
	}
	assert.Regexp(t, `/metadata/\d+-[-a-f0-9]+\.metadata\.json$`, h.head.MetadataKey, "Trino refuses other names")

	h.Expire = true
	h.Schema, h.SchemaVersion = schemaOf("bigint", "string"), 2
	h.commit(parts)
	assert.NotContains(t, h.head.Objects, partsManifest)
	assert.Len(t, h.metadata().Snapshots, 1)
	assert.Len(t, h.metadata().Schemas, 1)
}

func TestOperations(t *testing.T) {
	h := newHistory(t)
	expect := func(operation string, lists ...*manifest.FileList) {
		t.Helper()
		h.commit(lists...)
		assert.Equal(t, operation, h.current().Summary["operation"])
	}
	first, staged := h.file(5), h.file(5)
	expect("append", h.list(first))
	second := h.file(2)
	expect("append", h.list(first, second))
	assert.Equal(t, "2", h.current().Summary["added-records"])
	entries := h.entries(h.current())
	assert.Equal(t, iceberg.EntryStatusEXISTING, entries[0].Status())
	assert.Equal(t, iceberg.EntryStatusADDED, entries[1].Status())
	expect("overwrite", h.list(staged, second))
	expect("overwrite", h.list(staged, second), &manifest.FileList{Deletes: []manifest.File{h.file(1)}})

	h = newHistory(t)
	h.Path = manifest.FeedPath(h.Path)
	expect("append", h.list(h.file(1)))
	expect("append", h.list(h.file(1)))
	expect("delete")
}

func TestHistoryIsTrimmedFromItsStart(t *testing.T) {
	h := newHistory(t)
	parts := h.list(h.file(1))
	oldest := func() int64 {
		h.commit(parts)
		snapshots := h.metadata().Snapshots
		require.Len(t, snapshots, int(h.Stamp.Commit-snapshots[0].ID+1))
		return snapshots[0].ID
	}
	h.Pinned, h.KeepSince = timeOf(3).Add(time.Millisecond), timeOf(50)
	for range 119 {
		h.commit(parts)
	}
	assert.EqualValues(t, 3, oldest())
	h.Pinned, h.KeepSince = time.Time{}, time.Time{}
	assert.EqualValues(t, 22, oldest())
	h.KeepSince = timeOf(110).Add(time.Millisecond)
	assert.EqualValues(t, 110, oldest())
	h.KeepSince = timeOf(1000)
	assert.EqualValues(t, 123, oldest())
}

func TestSchemasLastAsLongAsTheirSnapshots(t *testing.T) {
	h := newHistory(t)
	h.commit(h.list(h.file(1)))
	h.Schema, h.SchemaVersion = schemaOf("bigint", "list<decimal(20,8)>"), 2
	h.commit(h.list(h.file(1)))
	schemas := h.metadata().Schemas
	require.Len(t, schemas, 2)
	assert.Equal(t, &iceberg.ListType{ElementID: 4, Element: iceberg.DecimalTypeOf(20, 8)}, schemas[1].Field(1).Type)

	h.Schema.Columns[0].Comment = "a comment needs no new version"
	h.KeepSince = timeOf(3)
	h.commit(h.list(h.file(1)))
	assert.Len(t, h.metadata().Snapshots, 2)
	require.Len(t, h.metadata().Schemas, 1)
	assert.Equal(t, h.Schema.Columns[0].Comment, h.metadata().Schemas[0].Field(0).Doc)

	h.Schema, h.KeepSince = schemaOf("string"), time.Time{}
	h.commit(h.list(h.file(1)))
	assert.Len(t, h.metadata().Snapshots, 1, "other columns under the same version end the history")
}

func TestDamagedHistoryStartsAnew(t *testing.T) {
	for _, content := range []string{"", "{}"} {
		for target := range 2 {
			h := newHistory(t)
			parts := h.list(h.file(1))
			h.commit(parts)
			key := []string{h.head.MetadataKey, h.head.Objects[0]}[target]
			require.NoError(t, h.store.Delete(t.Context(), key))
			if content != "" {
				_, err := h.store.Put(t.Context(), key, strings.NewReader(content))
				require.NoError(t, err)
			}
			h.restart()
			h.commit(parts)
			assert.Len(t, h.metadata().Snapshots, 1)
			assert.Len(t, h.entries(h.current()), 1)
		}
	}
}

func TestARetryGivesTheSameObjects(t *testing.T) {
	h := newHistory(t)
	h.commit(h.list(h.file(1)))
	previous := h.head
	h.commit(h.list(h.file(2)))

	h.outage = errors.New("the store is down")
	_, err := h.writer.Write(t.Context(), previous, h.Snapshot)
	require.ErrorIs(t, err, h.outage)
	h.outage = nil
	again, err := h.writer.Write(t.Context(), previous, h.Snapshot)
	require.NoError(t, err)
	assert.Equal(t, h.head, again)
}

func BenchmarkFirstSnapshot(b *testing.B) {
	h := newHistory(b)
	h.Schema = schemaOf("bigint", "string", "timestamp", "decimal(12,2)", "string", "int")
	for b.Loop() {
		h.head = manifest.Iceberg{}
		h.commit(h.list(h.file(1)))
	}
}
