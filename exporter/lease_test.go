package exporter

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/objstore/memstore"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

func TestARequestThatHangsIsCutOffBeforeARivalCanTakeTheLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &lease{store: memstore.New(), report: func() manifest.Health { return manifest.Health{} }}
		taken, err := l.take(t.Context(), "holder")
		require.NoError(t, err)
		require.True(t, taken)
		renewing, stop := context.WithTimeout(t.Context(), time.Minute+time.Second)
		defer stop()
		go func() { _ = l.keep(renewing) }()

		began := time.Now()
		err = l.while(t.Context(), func(ctx context.Context) error { return source.Sleep(ctx, time.Hour) })
		require.ErrorIs(t, err, context.Canceled)
		require.Equal(t, time.Minute+leaseTTL-leaseRenewal, time.Since(began))
		require.ErrorIs(t, l.while(t.Context(), nil), errLeaseLapsed)
	})
}
