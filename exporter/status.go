package exporter

import (
	"cmp"
	"context"
	"time"

	"github.com/lakefeed/lakefeed/internal/monitor"
	"github.com/lakefeed/lakefeed/manifest"
)

// Status reads the lake. If no writer is running, it asks the source how much log it keeps, if that is quick.
func (e *Exporter) Status(ctx context.Context) (status monitor.Status, err error) {
	store, err := e.openStore(ctx)
	if err != nil {
		return status, err
	}
	var lease manifest.Lease
	var projection manifest.Projection
	// These come first, so that neither is newer than the manifest.
	controlErr := atOnce(
		func() (err error) {
			lease, _, err = readControl[manifest.Lease](ctx, store, manifest.LeaseKey)
			return err
		},
		func() (err error) {
			projection, _, err = readControl[manifest.Projection](ctx, store, manifest.ProjectionKey)
			return err
		},
	)
	m, _, err := manifest.Load(ctx, store)
	if err = cmp.Or(err, controlErr); err != nil {
		return status, err
	}
	status = monitor.StatusOf(m, lease, projection, time.Now())
	if status.Writer.Live || e.config.Source.URL == "" || m.Phase != manifest.Streaming {
		return status, nil
	}
	const patience = 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if src, err := e.openSource(ctx, m, false); err == nil {
		defer src.Close()
		if usage, err := src.Usage(ctx, m.Source.Position); err == nil {
			status.SourcePosition, status.RetainedBytes = usage.End, usage.RetainedBytes
		}
	}
	return status, nil
}
