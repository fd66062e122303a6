package monitor

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/manifest"
)

var noon = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

func ago(d time.Duration) time.Time { return noon.Add(-d) }

// lake is a healthy lake with a live writer, for a test to change.
type lake struct {
	m          *manifest.Manifest
	lease      manifest.Lease
	projection manifest.Projection
}

func newLake() *lake {
	m := manifest.New("5f2c91d07ab3")
	m.Phase, m.Epoch, m.Commit, m.UpdatedAt, m.FoldedAt = manifest.Streaming, 2, 7, ago(20*time.Second), ago(40*time.Minute)
	m.Source = manifest.Source{Kind: "postgres", Version: "18.1", InitPosition: "0/10", Position: "0/20", PositionTime: ago(21 * time.Second)}
	m.Tables["public.orders"] = &manifest.Table{
		Status: manifest.Active, RowCount: 12, LastLoad: manifest.Loaded, Parts: "p", Current: manifest.Copy{Parts: "p"},
	}
	m.Tables["public.cards"] = &manifest.Table{Status: manifest.Excluded, Reason: "policy:pii"}
	health := manifest.Health{SourcePosition: "0/30", CaughtUpTo: ago(3 * time.Second), RetainedBytes: 16, FlushInterval: 30 * time.Second}
	return &lake{
		m:          m,
		lease:      manifest.Lease{Holder: "h", Command: "start", Host: "a", RenewedAt: ago(time.Second), TTL: 15 * time.Second, Health: health},
		projection: manifest.Projection{Commit: 7, ConsistentAsOf: m.UpdatedAt},
	}
}

func (l *lake) status() Status { return StatusOf(l.m, l.lease, l.projection, noon) }

// leftAlone makes the lake one whose last writer ended some time ago.
func (l *lake) leftAlone(d time.Duration) {
	l.lease = manifest.Lease{}
	l.m.UpdatedAt, l.m.Source.PositionTime = ago(d), ago(d)
}

// reloading adds a table that stopped being active some time ago.
func (l *lake) reloading(d time.Duration) *manifest.Table {
	l.m.Tables["a.b"] = &manifest.Table{Status: manifest.Loading, Reason: "cause", Parts: "p", ExactUntil: ago(d)}
	return l.m.Tables["a.b"]
}

func TestStatusAsJSON(t *testing.T) {
	text, err := json.Marshal(newLake().status().Report(0))
	require.NoError(t, err)
	assert.JSONEq(t, `{
		"time": "2026-03-02T12:00:00Z", "lake_id": "5f2c91d07ab3", "phase": "streaming", "epoch": 2, "commit": 7,
		"updated_at": "2026-03-02T11:59:40Z", "source_kind": "postgres", "source_version": "18.1",
		"init_position": "0/10", "position": "0/20", "source_position": "0/30", "retained_bytes": 16,
		"caught_up_to": "2026-03-02T11:59:57Z", "lag_seconds": 3,
		"writer": {"live": true, "command": "start", "host": "a", "renewed_at": "2026-03-02T11:59:59Z"},
		"projected_commit": 7, "consistent_as_of": "2026-03-02T11:59:40Z", "current_age_seconds": 3,
		"tables": [
			{"name": "public.cards", "status": "excluded", "reason": "policy:pii", "rows": 0},
			{"name": "public.orders", "status": "active", "last_load": "loaded", "rows": 12}
		],
		"problems": []
	}`, string(text))
}

func TestCurrentAgesFromTheLastFoldWhileThereIsAnOverlay(t *testing.T) {
	l := newLake()
	l.m.Tables["public.orders"].Overlay = "o"
	assert.Equal(t, new(2400.0), l.status().CurrentAgeSeconds)
	l.m.Tables["public.orders"].Current = manifest.Copy{}
	assert.Nil(t, l.status().CurrentAgeSeconds)
}

func TestADeadWritersViewOfTheSourceIsNotShown(t *testing.T) {
	l := newLake()
	l.lease.RenewedAt = ago(16 * time.Second)
	s := l.status()
	assert.False(t, s.Writer.Live)
	assert.Zero(t, s.RetainedBytes)
	assert.Empty(t, s.SourcePosition)
}

func TestProblems(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*lake)
		maxLag time.Duration
		want   string
	}{
		"streaming":              {change: func(*lake) {}},
		"idle for a day":         {change: func(l *lake) { l.m.UpdatedAt, l.m.Source.PositionTime = ago(24*time.Hour), ago(24*time.Hour) }},
		"fresh without a writer": {change: func(l *lake) { l.leftAlone(time.Minute) }},
		"on an hourly schedule":  {change: func(l *lake) { l.leftAlone(time.Hour) }, maxLag: 90 * time.Minute},
		"abandoned": {
			change: func(l *lake) { l.leftAlone(time.Hour) },
			want:   "the lake is 1h0m0s behind the source, more than 5m0s, and no writer is running",
		},
		"behind with a live writer": {
			change: func(l *lake) { l.m.Source.PositionTime, l.lease.Health.CaughtUpTo = ago(time.Hour), ago(7*time.Minute) },
			want:   "the lake is 7m0s behind the source, more than 6m0s",
		},
		"an old snapshot": {change: func(l *lake) { l.leftAlone(time.Hour); l.m.Phase = manifest.SnapshotOnly }},
		"an overdue snapshot": {
			change: func(l *lake) { l.leftAlone(time.Hour); l.m.Phase = manifest.SnapshotOnly }, maxLag: time.Minute,
			want: "the lake is 1h0m0s behind the source, more than 1m0s, and no writer is running",
		},
		"a long init": {change: func(l *lake) {
			l.m.Phase, l.m.UpdatedAt, l.projection = manifest.Initialising, ago(time.Hour), manifest.Projection{}
		}},
		"an interrupted init": {
			change: func(l *lake) { l.leftAlone(0); l.m.Phase = manifest.Initialising },
			want:   "init was interrupted, and no writer is continuing it",
		},
		"torn down": {change: func(l *lake) { l.m.Phase = manifest.TornDown }, want: "the lake is torn down and follows no source"},
		"paused":    {change: func(l *lake) { l.lease.Health.Error = "disk full" }, want: "the writer reports: disk full"},
		"a failed table": {
			change: func(l *lake) { l.m.Tables["a.b"] = &manifest.Table{Status: manifest.Failed, Reason: "misfit"} },
			want:   "a.b has failed: misfit",
		},
		"a table that became unfit": {
			change: func(l *lake) {
				l.m.Tables["a.b"] = &manifest.Table{Status: manifest.Excluded, Reason: "no key", Parts: "p"}
			},
			want: "a.b is left out now, and its data in the lake is no longer kept current: no key",
		},
		"a damaged table": {
			change: func(l *lake) { l.reloading(time.Second).Damaged = true },
			want:   "a.b is damaged until it has been loaded again: cause",
		},
		"a long reload": {
			change: func(l *lake) { l.reloading(time.Hour) },
			want:   "a.b is still loading, and its data is 1h0m0s behind the source: cause",
		},
		"a short reload":                 {change: func(l *lake) { l.reloading(time.Minute) }},
		"a long first load":              {change: func(l *lake) { l.reloading(time.Hour).Parts = "" }},
		"a dropped table":                {change: func(l *lake) { l.reloading(time.Hour).Status = manifest.Dropped }},
		"projecting after a quiet spell": {change: func(l *lake) { l.projection = manifest.Projection{Commit: 6, ConsistentAsOf: ago(time.Hour)} }},
		"Glue is down": {
			change: func(l *lake) { l.projection = manifest.Projection{Commit: 3, ConsistentAsOf: ago(time.Hour)} },
			want:   "Glue or the base and current folders are at commit 3, behind commit 7",
		},
		"Glue has never been reached": {
			change: func(l *lake) { l.projection, l.m.Source.InitTimestamp = manifest.Projection{}, ago(time.Hour) },
			want:   "Glue or the base and current folders are at commit 0, behind commit 7",
		},
	} {
		l := newLake()
		c.change(l)
		assert.Equal(t, c.want, strings.Join(l.status().Problems(c.maxLag), "|"), name)
	}
}
