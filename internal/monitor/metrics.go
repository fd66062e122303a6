package monitor

import (
	"maps"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lakefeed/lakefeed/manifest"
)

// collector reads the tracker at each scrape, so that a run pays nothing for metrics that nobody reads.
type collector struct{ tracker *Tracker }

// Describe sends nothing, which makes the collector unchecked: its series come and go with the role.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	s, out := c.tracker.Status(), scrape(metrics)
	role := out.gauge("role", "1 for the role of this process.", "role")
	for _, r := range []Role{Starting, Standby, Writer} {
		role(oneIf(s.Role == r), string(r))
	}
	c.collectCounters(out, s)
	// A standby's view of the lake may be old, and would raise false alerts.
	if s.Role == Writer {
		out.gauge("paused", "1 while the writer waits for an error to pass.")(oneIf(s.Writer.Error != ""))
		out.gauge("loads", "Tables that are being loaded.")(float64(len(s.Loads)))
		collectLake(out, s)
		collectTables(out, s)
	}
}

func (c collector) collectCounters(out scrape, s Status) {
	var rows, requests map[labels]int64
	var errors int64
	t := c.tracker
	t.locked(func() { rows, requests, errors = maps.Clone(t.rows), maps.Clone(t.requests), t.errors })

	countRows := out.counter("rows_total", "Changed rows received from the source.", "table", "op")
	for key, n := range rows {
		countRows(float64(n), key.subject, key.op)
	}
	countRequests := out.counter("requests_total", "Requests to the store and the catalog.", "service", "op")
	for key, n := range requests {
		countRequests(float64(n), key.subject, key.op)
	}
	out.counter("loaded_rows_total", "Rows read from snapshots.")(float64(s.RowsLoaded))
	out.counter("errors_total", "Failures, including those that were retried.")(float64(errors))
}

func collectLake(out scrape, s Status) {
	if s.Phase == "" {
		return
	}
	phase := out.gauge("phase", "1 for the phase of the lake.", "phase")
	for _, p := range []manifest.Phase{manifest.Initialising, manifest.Streaming, manifest.SnapshotOnly, manifest.TornDown} {
		phase(oneIf(s.Phase == p), string(p))
	}
	out.gauge("commit", "The number of the last commit.")(float64(s.Commit))
	out.gauge("retained_log_bytes", "Log that the source keeps for this lake.")(float64(s.RetainedBytes))
	out.gauge("projection_delay_seconds", "How long Glue, base/ and current/ have been behind the last commit.")(s.projectionDelay().Seconds())
	if age := secondsSince(s.UpdatedAt, s.Time); age != nil {
		out.gauge("commit_age_seconds", "Time since the last commit.")(*age)
	}
	if s.LagSeconds != nil {
		out.gauge("lag_seconds", "Every source transaction older than this is in the lake.")(*s.LagSeconds)
	}
	if s.CurrentAgeSeconds != nil {
		out.gauge("current_age_seconds", "Time since current/ last held every change.")(*s.CurrentAgeSeconds)
	}
	if s.SlotsMax > 0 {
		out.gauge("slots_used", "Replication slots in use on the server.")(float64(s.SlotsUsed))
		out.gauge("slots_max", "Replication slots that the server allows.")(float64(s.SlotsMax))
	}
}

func collectTables(out scrape, s Status) {
	tables := out.gauge("tables", "Tables by status.", "status")
	for _, status := range Statuses {
		tables(float64(s.Count(status)), string(status))
	}
	status := out.gauge("table_status", "1 for the status of a table.", "table", "status")
	unhealthy := out.gauge("table_unhealthy", "1 for a table that has failed, or whose data is damaged or no longer kept current.", "table")
	for _, table := range s.Tables {
		status(1, table.Name, string(table.Status))
		if s.tableProblem(table, s.usualMaxLag()) != "" {
			unhealthy(1, table.Name)
		}
	}
}

// scrape takes the samples of one request.
type scrape chan<- prometheus.Metric

// series sends one sample of a metric.
type series func(value float64, labelValues ...string)

func (out scrape) gauge(name, help string, labelNames ...string) series {
	return out.metric(prometheus.GaugeValue, name, help, labelNames)
}

func (out scrape) counter(name, help string, labelNames ...string) series {
	return out.metric(prometheus.CounterValue, name, help, labelNames)
}

func (out scrape) metric(kind prometheus.ValueType, name, help string, labelNames []string) series {
	desc := prometheus.NewDesc("lakefeed_"+name, help, labelNames, nil)
	return func(value float64, labelValues ...string) {
		for i, text := range labelValues {
			labelValues[i] = strings.ToValidUTF8(text, "\uFFFD")
		}
		out <- prometheus.MustNewConstMetric(desc, kind, value, labelValues...)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
