package exporter

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/manifest"
)

// checkpointsPerRetention bounds how much longer than the retention garbage stays.
const checkpointsPerRetention = 4

// checkpoint is a manifest that the catalog had reached at a time.
type checkpoint struct {
	key string
	// floor is the lowest commit in the names of files that could still get listed.
	floor int64
	time  time.Time
}

const checkpointFormat = manifest.CheckpointsFolder + "%013d-%d.json"

func (j *janitor) checkpoints(ctx context.Context) ([]checkpoint, error) {
	if found := j.found; found != nil {
		j.found = nil
		return *found, nil
	}
	return listCheckpoints(ctx, j.store)
}

func listCheckpoints(ctx context.Context, store objstore.Store) (all []checkpoint, err error) {
	objects, err := store.List(ctx, manifest.CheckpointsFolder)
	for _, object := range objects {
		c := checkpoint{key: object.Key}
		var millis int64
		if _, err := fmt.Sscanf(object.Key, manifest.CheckpointsFolder+"%d-%d.json", &millis, &c.floor); err == nil {
			c.time = time.UnixMilli(millis)
			all = append(all, c)
		}
	}
	return all, err
}

// takeCheckpoint takes one unless the newest is recent. It leaves out the tables that are behind.
func (j *janitor) takeCheckpoint(ctx context.Context, existing []checkpoint) error {
	reached, interval := j.session.projector.lastReached(), j.session.config.Storage.Retention/checkpointsPerRetention
	if reached.m == nil || len(existing) > 0 && time.Since(existing[len(existing)-1].time) < interval {
		return nil
	}
	m := *reached.m
	m.Tables = maps.Clone(m.Tables)
	for _, name := range reached.behind {
		delete(m.Tables, name)
	}
	data, err := m.Marshal()
	if err == nil {
		_, err = j.store.Put(ctx, fmt.Sprintf(checkpointFormat, time.Now().UnixMilli()+1, reached.floor), bytes.NewReader(data))
	}
	return err
}
