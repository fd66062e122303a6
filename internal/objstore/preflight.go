package objstore

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/lakefeed/lakefeed/internal/problem"
)

// ProbeConditionalWrites proves that the store refuses a Swap from the wrong version, which some S3-compatible
// stores do not. It writes to a new key that begins with key, so probes do not disturb each other, and removes it.
func ProbeConditionalWrites(ctx context.Context, store Store, key string) error {
	key += "-" + rand.Text()
	err := probeSwaps(ctx, store, key)
	cleanErr := cleanUp(ctx, store, key)
	if err != nil {
		return err
	}
	return cleanErr
}

func probeSwaps(ctx context.Context, store Store, key string) error {
	first, err := store.Swap(ctx, key, []byte("first"), Absent)
	if err == nil {
		_, err = store.Swap(ctx, key, []byte("second"), first)
	}
	if errors.Is(err, ErrConflict) {
		return noConditionalWrites(store.URL(""))
	}
	if err != nil {
		return err
	}
	for _, stale := range []Version{Absent, first} {
		_, err := store.Swap(ctx, key, []byte("stale"), stale)
		if err == nil {
			return noConditionalWrites(store.URL(""))
		}
		if !errors.Is(err, ErrConflict) {
			return err
		}
	}
	return nil
}

func noConditionalWrites(location string) error {
	return problem.New("%s does not honour conditional writes, so two writers could overwrite each other's commits", location).
		WithTry("a store that supports If-Match and If-None-Match on PUT, such as Amazon S3 or a current MinIO")
}

// cleanUp deletes the keys even after an interrupt.
func cleanUp(ctx context.Context, store Store, keys ...string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	return store.Delete(ctx, keys...)
}

// Preflight tries each kind of request that a writer makes, in a new folder below the given one, and leaves nothing.
func Preflight(ctx context.Context, store Store, folder string) []problem.Check {
	folder = strings.TrimPrefix(strings.TrimSuffix(folder, "/")+"/preflight-"+rand.Text()+"/", "/")
	original, duplicate, content := folder+"original", folder+"copy", []byte("lakefeed preflight")

	_, err := store.Put(ctx, original, bytes.NewReader(content))
	written := problem.CheckOf("storage: write", store.URL(""), err)
	if err != nil {
		return []problem.Check{written}
	}
	return []problem.Check{
		written,
		problem.CheckOf("storage: read", "", probeRead(ctx, store, original, content)),
		problem.CheckOf("storage: list", "", probeList(ctx, store, folder, original)),
		problem.CheckOf("storage: copy", "", store.Copy(ctx, original, duplicate)),
		problem.CheckOf("storage: conditional write", "", ProbeConditionalWrites(ctx, store, folder+"swap")),
		problem.CheckOf("storage: delete", "", cleanUp(ctx, store, original, duplicate)),
	}
}

func probeRead(ctx context.Context, store Store, key string, content []byte) error {
	tail := make([]byte, len(content)-1)
	if err := store.ReadAt(ctx, key, tail, 1); err != nil {
		return err
	}
	if !bytes.Equal(tail, content[1:]) {
		return fmt.Errorf("%s reads back with other bytes than were written", store.URL(key))
	}
	return nil
}

func probeList(ctx context.Context, store Store, folder, key string) error {
	objects, err := store.List(ctx, folder)
	if err == nil && (len(objects) != 1 || objects[0].Key != key) {
		return fmt.Errorf("a listing of %s does not show the object that was just written", store.URL(folder))
	}
	return err
}
