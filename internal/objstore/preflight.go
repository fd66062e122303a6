package objstore

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lakefeed/lakefeed/internal/problem"
)

// ProbeConditionalWrites proves that the store refuses a Swap from the wrong version, which some S3-compatible
// stores do not. It writes to new keys that begin with prefix, so probes do not disturb each other. The caller has to
// call remove, also after an error, and may do so more than once.
func ProbeConditionalWrites(ctx context.Context, store Store, prefix string) (remove func() error, err error) {
	kept, replaced := prefix+"-"+rand.Text(), prefix+"-"+rand.Text()
	remove = sync.OnceValue(func() error { return cleanUp(ctx, store, kept, replaced) })
	swap := func(key, content string, expected Version, allowed bool) (Version, error) {
		version, err := store.Swap(ctx, key, []byte(content), expected)
		switch refused := errors.Is(err, ErrConflict); {
		case err != nil && !refused:
			return Absent, err
		case refused == allowed:
			return Absent, noConditionalWrites(store.URL(""))
		}
		return version, nil
	}

	var other Version
	var first, second errgroup.Group
	first.Go(func() error { _, err := swap(kept, "kept", Absent, true); return err })
	first.Go(func() (err error) { other, err = swap(replaced, "old", Absent, true); return err })
	if err := first.Wait(); err != nil {
		return remove, err
	}
	second.Go(func() error { _, err := swap(replaced, "new", other, true); return err })
	for _, stale := range []Version{Absent, other} {
		second.Go(func() error { _, err := swap(kept, "stale", stale, false); return err })
	}
	return remove, second.Wait()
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
	removeProbe, probeErr := ProbeConditionalWrites(ctx, store, folder+"swap")
	probeErr = cmp.Or(probeErr, removeProbe())
	return []problem.Check{
		written,
		problem.CheckOf("storage: read", "", probeRead(ctx, store, original, content)),
		problem.CheckOf("storage: list", "", probeList(ctx, store, folder, original)),
		problem.CheckOf("storage: copy", "", store.Copy(ctx, original, duplicate)),
		problem.CheckOf("storage: conditional write", "", probeErr),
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
