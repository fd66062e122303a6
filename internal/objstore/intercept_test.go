package objstore_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/internal/objstore/memstore"
	"github.com/lakefeed/lakefeed/internal/objstore/storetest"
	"github.com/lakefeed/lakefeed/internal/problem"
)

func TestRepeatedCallsKeepTheContract(t *testing.T) {
	storetest.Run(t, func(*testing.T) objstore.Store {
		return objstore.Intercept(memstore.New(), func(_ context.Context, op objstore.Op, key string, call func() error) error {
			// A rival may replace the first of two swaps before the second.
			if err := call(); err != nil || op == objstore.OpSwap && key == "log" {
				return err
			}
			return call()
		})
	})
}

func TestInterceptCanFailAWriteThatLanded(t *testing.T) {
	inner, lost := memstore.New(), errors.New("the answer was lost")
	store := objstore.Intercept(inner, func(_ context.Context, op objstore.Op, key string, call func() error) error {
		assert.Equal(t, objstore.OpPut, op)
		assert.Equal(t, "key", key)
		return errors.Join(call(), lost)
	})
	tag, err := store.Put(t.Context(), "key", strings.NewReader("x"))
	require.ErrorIs(t, err, lost)
	assert.Empty(t, tag)
	assert.Equal(t, []string{"key"}, storetest.Keys(t, inner, ""))
}

type unconditional struct{ objstore.Store }

func (s unconditional) Swap(ctx context.Context, key string, data []byte, _ objstore.Version) (objstore.Version, error) {
	tag, err := s.Put(ctx, key, strings.NewReader(string(data)))
	return objstore.Version(tag), err
}

func TestProbeFindsAStoreThatIgnoresConditions(t *testing.T) {
	store := unconditional{memstore.New()}
	remove, err := objstore.ProbeConditionalWrites(t.Context(), store, "probe")
	assert.NoError(t, remove())
	assert.True(t, problem.Is(err))
	assert.ErrorContains(t, err, "does not honour conditional writes")
	assert.Empty(t, storetest.Keys(t, store, ""))
}
