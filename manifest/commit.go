package manifest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/internal/problem"
)

var (
	// ErrNoLake means that the store has no manifest.
	ErrNoLake = errors.New("there is no lake")
	// ErrFenced means that another writer has replaced the manifest.
	ErrFenced = errors.New("another writer has taken over the lake")
)

// LakeID derives a lake's id from its location, so that it is known while the storage is down.
func LakeID(location string) string { return Hash([]byte(location))[:12] }

// New returns the manifest of a lake before its first commit.
func New(lakeID string) *Manifest {
	return &Manifest{
		Format: Format, Version: Version, LakeID: lakeID, Phase: Initialising,
		Tables: map[string]*Table{}, Schemas: map[string]*Schema{},
	}
}

// Load reads the manifest and the version that the next commit expects.
func Load(ctx context.Context, store objstore.Store) (*Manifest, objstore.Version, error) {
	return Reload(ctx, store, nil, objstore.Absent)
}

// Reload is Load, and returns a manifest that was read earlier if the store still has its version.
func Reload(ctx context.Context, store objstore.Store, earlier *Manifest, at objstore.Version) (*Manifest, objstore.Version, error) {
	data, version, err := store.Get(ctx, Key)
	if errors.Is(err, objstore.ErrNotFound) {
		return nil, objstore.Absent, problem.New("%w at %s", ErrNoLake, store.URL("")).
			WithTry("lakefeed init, or check the storage settings")
	}
	if err != nil {
		return nil, objstore.Absent, fmt.Errorf("read the manifest: %w", err)
	}
	if version == at && at != objstore.Absent {
		return earlier, version, nil
	}
	m, err := Parse(data, store.URL(Key))
	return m, version, err
}

// Parse reads a manifest, and refuses one of another format or a newer version.
func Parse(data []byte, location string) (*Manifest, error) {
	m := New("")
	m.Format, m.Version = "", 0
	// A field of the wrong type does not keep the others from being read.
	err := json.Unmarshal(data, m)
	switch {
	case m.Format != Format:
		return nil, problem.New("%s is not a lakefeed manifest, and is left as it is", location).
			WithTry("an empty folder or prefix for this lake")
	case m.Version > Version:
		return nil, problem.New("%s has format version %d, and this lakefeed reads up to %d", location, m.Version, Version).
			WithTry("a newer lakefeed")
	case err == nil:
		err = m.validate()
	}
	if err != nil {
		return nil, problem.New("%s is damaged: %w", location, err).
			WithTry("restore it from a backup, or export to an empty folder or prefix")
	}
	return m, nil
}

func (m *Manifest) validate() error {
	if m.LakeID == "" || m.Tables == nil || m.Schemas == nil {
		return errors.New("it lacks lake_id, tables or schemas")
	}
	for name, table := range m.Tables {
		if table == nil || table.HasData() && (m.Schemas[name] == nil || table.Path == "") {
			return fmt.Errorf("the entry of %s is incomplete", name)
		}
	}
	return nil
}

// Marshal gives the bytes of manifest.json.
func (m *Manifest) Marshal() ([]byte, error) {
	// Indentation helps people, who do not read the manifests that it would slow down.
	const maxIndentedTables = 200
	if len(m.Tables) > maxIndentedTables {
		return json.Marshal(m)
	}
	return json.MarshalIndent(m, "", "  ")
}

// Store makes all earlier writes durable, and then commits m if the stored manifest is still at the expected version.
// After ErrFenced nothing has changed; after any other error the commit may or may not have happened.
func (m *Manifest) Store(ctx context.Context, store objstore.Store, expected objstore.Version) (objstore.Version, error) {
	synced := make(chan error, 1)
	go func() { synced <- store.Sync(ctx) }()
	data, err := m.Marshal()
	if err := errors.Join(err, <-synced); err != nil {
		return objstore.Absent, err
	}
	version, err := store.Swap(ctx, Key, data, expected)
	if errors.Is(err, objstore.ErrConflict) {
		return objstore.Absent, ErrFenced
	}
	if err != nil {
		return objstore.Absent, fmt.Errorf("write the manifest: %w", err)
	}
	return version, nil
}
