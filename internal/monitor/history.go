package monitor

import (
	"sync"
	"time"
)

// The page plots the last hour.
const (
	sampleInterval = 5 * time.Second
	maxSamples     = int(time.Hour / sampleInterval)
)

// sample is a point of the page's plots.
type sample struct {
	Time          time.Time `json:"time"`
	LagSeconds    *float64  `json:"lag_seconds"`
	RowsPerSecond float64   `json:"rows_per_second"`
}

// history keeps samples in the process, so that a page which is opened after an alert shows what led to it.
type history struct {
	mu      sync.Mutex
	samples []sample
	// rows is the count of loaded and changed rows at the last sample.
	rows int64
}

func (h *history) record(t *Tracker) {
	r, rows := t.latest(), t.Progress().RowsLoaded
	t.locked(func() { rows += t.changedRows })
	next := sample{Time: t.now()}
	if r.role == Writer && r.manifest != nil {
		next.LagSeconds = secondsSince(caughtUpTo(r.manifest, r.health), next.Time)
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	if n := len(h.samples); n > 0 && next.Time.After(h.samples[n-1].Time) {
		next.RowsPerSecond = float64(rows-h.rows) / next.Time.Sub(h.samples[n-1].Time).Seconds()
	}
	h.rows = rows
	h.samples = append(h.samples[max(0, len(h.samples)+1-maxSamples):], next)
}

// list stays valid, since samples are only appended.
func (h *history) list() []sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.samples
}
