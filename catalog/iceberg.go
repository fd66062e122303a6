package catalog

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/errgroup"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/manifest"
)

const (
	cachedTables     = 1024
	parallelRequests = 16
)

// Iceberg writes Iceberg v2 metadata. It is safe for concurrent use on different tables.
//
// A snapshot is a metadata file, a manifest list, and for each file list of the lake up to two Avro manifests, one of
// data and one of deletes. The same input gives the same objects.
type Iceberg struct {
	store objstore.Store
	// written holds each busy table's newest state by the key of its metadata file.
	written *lru.Cache[string, tableState]
}

// tableState is what the next snapshot builds on. It is never changed, and its zero value is a table without history.
type tableState struct {
	metadata tableMetadata
	// manifests is nil if the manifest list has not been read.
	manifests []manifestFile
}

// NewIceberg returns a writer to the store.
func NewIceberg(store objstore.Store) *Iceberg {
	written, _ := lru.New[string, tableState](cachedTables) // the size is valid
	return &Iceberg{store: store, written: written}
}

// Snapshot is a table at one commit.
type Snapshot struct {
	// Path is the table's folder, or its manifest.FeedPath.
	Path   string
	LakeID string
	Schema *manifest.Schema
	// SchemaVersion is the Iceberg schema id.
	SchemaVersion int
	// Stamp.Commit is both the snapshot's id and its sequence number.
	Stamp manifest.Stamp
	Time  time.Time
	// Lists holds all live files. A list whose Key the previous snapshot had keeps its Avro manifests.
	Lists []*manifest.FileList
	// KeepSince drops the snapshots that were replaced before it.
	KeepSince time.Time
	// Pinned, if set, keeps the snapshots that were current at or after it, in spite of KeepSince.
	Pinned time.Time
	// Expire keeps no history, and uses no object of an earlier snapshot.
	Expire bool
	// Unchanged says that the files are the previous snapshot's. That stays, unless there is history to drop.
	Unchanged bool
}

// Write stores the snapshot that follows previous. Nothing refers to its objects until the result is committed, so
// it may be repeated. A previous snapshot that is empty, missing or corrupt starts a new history.
func (w *Iceberg) Write(ctx context.Context, previous manifest.Iceberg, s Snapshot) (manifest.Iceberg, error) {
	d := draft{Snapshot: s, url: w.store.URL, schema: icebergSchemaOf(s.Schema, s.SchemaVersion), objects: map[string][]byte{}}
	if !s.Expire {
		state, err := w.load(ctx, previous)
		if err != nil {
			return manifest.Iceberg{}, fmt.Errorf("read the Iceberg metadata of %s: %w", s.Path, err)
		}
		if d.continues(state.metadata) {
			d.previous = state
		}
	}
	if history := d.previous.metadata.Snapshots; s.Unchanged && len(history) > 0 && len(d.trim(history)) == len(history) {
		return previous, nil
	}
	if err := w.loadManifests(ctx, previous, &d); err != nil {
		return manifest.Iceberg{}, fmt.Errorf("read the Iceberg manifest list of %s: %w", s.Path, err)
	}
	next, state, err := d.build()
	if err == nil {
		err = w.upload(ctx, d.objects)
	}
	if err != nil {
		return manifest.Iceberg{}, fmt.Errorf("write the Iceberg metadata of %s: %w", s.Path, err)
	}
	w.written.Remove(previous.MetadataKey)
	w.written.Add(next.MetadataKey, state)
	return next, nil
}

func (w *Iceberg) upload(ctx context.Context, objects map[string][]byte) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelRequests)
	for key, data := range objects {
		group.Go(func() error {
			_, err := w.store.Put(ctx, key, bytes.NewReader(data))
			return err
		})
	}
	return group.Wait()
}

// draft builds a snapshot's objects in memory. Their names follow from their content, so all can be uploaded at once.
type draft struct {
	Snapshot
	url      func(key string) string
	schema   icebergSchema
	previous tableState
	objects  map[string][]byte
}

func (d *draft) add(suffix string, data []byte) (key string) {
	key = d.Stamp.Key(manifest.MetadataFolder(d.Path), manifest.Hash(data), suffix)
	d.objects[key] = data
	return key
}

func (d *draft) build() (manifest.Iceberg, tableState, error) {
	manifests, err := d.manifests()
	if err != nil {
		return manifest.Iceberg{}, tableState{}, err
	}
	list, err := d.encodeManifestList(manifests)
	if err != nil {
		return manifest.Iceberg{}, tableState{}, err
	}
	objects := []string{d.add(".snapshot.avro", list)}
	for _, file := range manifests {
		objects = append(objects, strings.TrimPrefix(file.Path, d.url("")))
	}
	metadata := d.metadata(d.url(objects[0]))
	text, err := json.Marshal(metadata)
	if err != nil {
		return manifest.Iceberg{}, tableState{}, err
	}
	key := d.add(".metadata.json", text)
	return manifest.Iceberg{MetadataLocation: d.url(key), MetadataKey: key, Objects: objects}, tableState{metadata, manifests}, nil
}

// manifests finds those that it can reuse by the end of their names, which tells the file list they were made from.
func (d *draft) manifests() ([]manifestFile, error) {
	reusable := make(map[string]manifestFile, len(d.previous.manifests))
	for _, file := range d.previous.manifests {
		_, suffix, _ := strings.Cut(path.Base(file.Path), ".")
		reusable["."+suffix] = file
	}
	var manifests []manifestFile
	for _, list := range d.Lists {
		for kind, files := range byContent(list) {
			if len(files) == 0 {
				continue
			}
			suffix := manifestSuffix(content(kind), list)
			file, ok := reusable[suffix]
			if !ok || list.Key == "" {
				var err error
				if file, err = d.addManifest(content(kind), files, suffix); err != nil {
					return nil, err
				}
			}
			manifests = append(manifests, file)
		}
	}
	return manifests, nil
}

func manifestSuffix(kind content, list *manifest.FileList) string {
	return fmt.Sprintf(".%s-%.16s.avro", kind, manifest.Hash([]byte(list.Key)))
}

func byContent(list *manifest.FileList) [2][]manifest.File {
	return [...][]manifest.File{dataContent: list.Data, deleteContent: list.Deletes}
}

// adds reports whether a file came after the previous snapshot.
func (d *draft) adds(file *manifest.File) bool {
	parent := d.previous.metadata.current()
	return parent == nil || file.Commit > parent.SequenceNumber
}
