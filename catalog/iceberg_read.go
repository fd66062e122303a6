package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/manifest"
)

// Check reads all objects of a snapshot, and returns manifest.ErrDamaged if one is missing or corrupt. The next Write
// then need not read them again.
func (w *Iceberg) Check(ctx context.Context, snapshot manifest.Iceberg) error {
	var state tableState
	var reads errgroup.Group
	reads.SetLimit(parallelRequests)
	reads.Go(func() error { return w.read(ctx, snapshot.MetadataKey, state.decodeMetadata) })
	for i, key := range snapshot.Objects {
		decode := func([]byte) error { return nil }
		if i == 0 {
			decode = state.decodeManifests
		}
		reads.Go(func() error { return w.read(ctx, key, decode) })
	}
	err := reads.Wait()
	if err == nil {
		w.written.ContainsOrAdd(snapshot.MetadataKey, state)
	}
	return err
}

func (s *tableState) decodeMetadata(data []byte) error { return json.Unmarshal(data, &s.metadata) }

func (s *tableState) decodeManifests(data []byte) (err error) {
	s.manifests, err = decodeManifestList(data)
	return err
}

// load gives the zero state for a snapshot that is empty or damaged.
func (w *Iceberg) load(ctx context.Context, previous manifest.Iceberg) (tableState, error) {
	state, cached := w.written.Get(previous.MetadataKey)
	if cached || previous.MetadataKey == "" || len(previous.Objects) == 0 {
		return state, nil
	}
	err := w.read(ctx, previous.MetadataKey, state.decodeMetadata)
	if errors.Is(err, manifest.ErrDamaged) {
		return tableState{}, nil
	}
	return state, err
}

// loadManifests reads the previous manifest list if the draft can use one of its manifests again.
func (w *Iceberg) loadManifests(ctx context.Context, previous manifest.Iceberg, d *draft) error {
	wasListed := func(list *manifest.FileList) bool {
		data, deletes := manifestSuffix(dataContent, list), manifestSuffix(deleteContent, list)
		return slices.ContainsFunc(previous.Objects, func(key string) bool { return strings.HasSuffix(key, data) || strings.HasSuffix(key, deletes) })
	}
	if d.previous.manifests != nil || d.previous.metadata.current() == nil || !slices.ContainsFunc(d.Lists, wasListed) {
		return nil
	}
	err := w.read(ctx, previous.Objects[0], d.previous.decodeManifests)
	if errors.Is(err, manifest.ErrDamaged) {
		d.previous = tableState{}
		return nil
	}
	return err
}

// read checks an object against the hash in its name.
func (w *Iceberg) read(ctx context.Context, key string, decode func([]byte) error) error {
	data, _, err := w.store.Get(ctx, key)
	if err != nil && !errors.Is(err, objstore.ErrNotFound) {
		return err
	}
	if !strings.Contains(path.Base(key), manifest.Hash(data)) || decode(data) != nil {
		return fmt.Errorf("%w: %s", manifest.ErrDamaged, key)
	}
	return nil
}
