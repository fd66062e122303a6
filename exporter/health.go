package exporter

import (
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/lakefeed/lakefeed/internal/monitor"
	"github.com/lakefeed/lakefeed/manifest"
)

// health gathers what a writer reports about itself. It is safe for concurrent use.
type health struct {
	log     *slog.Logger
	tracker *monitor.Tracker

	mu    sync.Mutex
	value manifest.Health
	// troubles has the present error of each activity.
	troubles map[string]string
	loggedAt map[string]time.Time
}

func (e *Exporter) newHealth() *health {
	return &health{
		log: e.log, tracker: e.tracker, value: manifest.Health{FlushInterval: e.config.Flush.Interval, GlueDatabase: e.config.Catalog.Database},
		troubles: map[string]string{}, loggedAt: map[string]time.Time{},
	}
}

func (h *health) get() manifest.Health {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.value
}

func (h *health) update(change func(*manifest.Health)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change(&h.value)
	h.tracker.SetHealth(h.value)
}

// note records how an activity went. A failure is logged when it begins and now and then while it lasts.
func (h *health) note(activity string, err error) {
	const repeatLog = 30 * time.Second
	h.mu.Lock()
	defer h.mu.Unlock()
	_, troubled := h.troubles[activity]
	switch {
	case err == nil && !troubled:
		return
	case err == nil:
		delete(h.troubles, activity)
		h.log.Info("going on", "activity", activity)
	default:
		h.tracker.CountError()
		h.troubles[activity] = err.Error()
		if !troubled || time.Since(h.loggedAt[activity]) > repeatLog {
			h.loggedAt[activity] = time.Now()
			h.log.Warn("paused, and trying again", "activity", activity, "error", err)
		}
	}
	var all []string
	for _, activity := range sortedKeys(h.troubles) {
		all = append(all, activity+": "+h.troubles[activity])
	}
	h.value.Error = strings.Join(all, "; ")
	h.tracker.SetHealth(h.value)
}

// end records why the writer stopped, if that was a failure.
func (h *health) end(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	clear(h.troubles)
	h.value.Error = ""
	if err != nil {
		h.value.Error = err.Error()
	}
}
