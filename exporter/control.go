package exporter

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/lakefeed/lakefeed/internal/objstore"
)

// readControl reads one of the lake's small JSON objects. One that is missing or unreadable gives the zero value,
// since each can be made again.
func readControl[T any](ctx context.Context, store objstore.Store, key string) (value T, version objstore.Version, err error) {
	data, version, err := store.Get(ctx, key)
	if errors.Is(err, objstore.ErrNotFound) {
		return value, objstore.Absent, nil
	}
	if err != nil {
		return value, objstore.Absent, err
	}
	var parsed T
	if json.Unmarshal(data, &parsed) == nil {
		value = parsed
	}
	return value, version, nil
}

func writeControl[T any](ctx context.Context, store objstore.Store, key string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return fmt.Errorf("encode %s: %w", key, err)
	}
	_, err = store.Put(ctx, key, bytes.NewReader(data))
	return err
}
