package objstore

import (
	"context"
	"io"
	"os"
)

// Op names a method of Store.
type Op string

// The methods that make requests.
const (
	OpGet    Op = "get"
	OpReadAt Op = "read_at"
	OpPut    Op = "put"
	OpSwap   Op = "swap"
	OpCopy   Op = "copy"
	OpList   Op = "list"
	OpDelete Op = "delete"
)

// Intercept passes every request to around, which may invoke call any number of times and decides the error.
// The key is the destination of a Copy, the folder of a List and the first key of a Delete.
func Intercept(store Store, around func(ctx context.Context, op Op, key string, call func() error) error) Store {
	return &intercepted{store: store, around: around}
}

type intercepted struct {
	store  Store
	around func(ctx context.Context, op Op, key string, call func() error) error
}

// result hides what the call returned when around fails it afterwards.
func result[T any](ctx context.Context, s *intercepted, op Op, key string, call func() (T, error)) (T, error) {
	var value, none T
	err := s.around(ctx, op, key, func() (err error) {
		value, err = call()
		return err
	})
	if err != nil {
		return none, err
	}
	return value, nil
}

func (s *intercepted) Get(ctx context.Context, key string) ([]byte, Version, error) {
	var version Version
	data, err := result(ctx, s, OpGet, key, func() (data []byte, err error) {
		data, version, err = s.store.Get(ctx, key)
		return data, err
	})
	if err != nil {
		return nil, Absent, err
	}
	return data, version, nil
}

func (s *intercepted) ReadAt(ctx context.Context, key string, p []byte, offset int64) error {
	return s.around(ctx, OpReadAt, key, func() error { return s.store.ReadAt(ctx, key, p, offset) })
}

func (s *intercepted) Put(ctx context.Context, key string, body io.ReadSeeker) (string, error) {
	return result(ctx, s, OpPut, key, func() (string, error) { return s.store.Put(ctx, key, body) })
}

func (s *intercepted) Swap(ctx context.Context, key string, data []byte, expected Version) (Version, error) {
	return result(ctx, s, OpSwap, key, func() (Version, error) { return s.store.Swap(ctx, key, data, expected) })
}

func (s *intercepted) Copy(ctx context.Context, from, to string) error {
	return s.around(ctx, OpCopy, to, func() error { return s.store.Copy(ctx, from, to) })
}

func (s *intercepted) List(ctx context.Context, folder string) ([]Object, error) {
	return result(ctx, s, OpList, folder, func() ([]Object, error) { return s.store.List(ctx, folder) })
}

func (s *intercepted) Delete(ctx context.Context, keys ...string) error {
	if len(keys) == 0 {
		return nil
	}
	return s.around(ctx, OpDelete, keys[0], func() error { return s.store.Delete(ctx, keys...) })
}

// Sync is no request, and must not be repeated after a failure.
func (s *intercepted) Sync(ctx context.Context) error { return s.store.Sync(ctx) }

func (s *intercepted) Draft(dir string) (*os.File, error) { return s.store.Draft(dir) }

func (s *intercepted) URL(key string) string { return s.store.URL(key) }
