package monitor

import (
	"io"
	"net/http"
	"os"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/manifest"
)

// trackerAt has a clock that only advance moves.
func trackerAt(start time.Time) (tracker *Tracker, advance func(time.Duration)) {
	var elapsed atomic.Int64
	tracker = NewTracker()
	tracker.now = func() time.Time { return start.Add(time.Duration(elapsed.Load())) }
	return tracker, func(d time.Duration) { elapsed.Add(int64(d)) }
}

func (l *lake) reportTo(tracker *Tracker) {
	tracker.SetRole(Writer)
	tracker.SetManifest(l.m)
	tracker.SetProjection(l.projection)
	tracker.SetHealth(l.lease.Health)
	tracker.SetSlots(3, 10)
}

func serve(t *testing.T, tracker *Tracker) *Server {
	t.Helper()
	server, err := Listen("127.0.0.1:0", tracker)
	require.NoError(t, err)
	t.Cleanup(server.Close)
	return server
}

func request(t *testing.T, server *Server, method, path string) (int, string) {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, "http://"+server.Addr+path, nil)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(r)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(body)
}

func busyServer(t *testing.T) *Server {
	tracker, _ := trackerAt(noon)
	l := newLake()
	l.m.Tables["a.\"\n\xff"] = &manifest.Table{Status: manifest.Failed}
	l.reportTo(tracker)
	tracker.CountRows("public.orders", "insert", 2)
	tracker.CountRows("public.orders", "insert", 3)
	tracker.CountRequest("s3", "put")
	tracker.CountError()
	tracker.StartLoad("public.new", 10).Add(4)
	return serve(t, tracker)
}

func TestProbesSpareAStandbyAndAPausedWriter(t *testing.T) {
	tracker := NewTracker()
	tracker.SetHealth(manifest.Health{Error: "the store is unreachable"})
	server := serve(t, tracker)
	for role, readiness := range map[Role]int{Starting: 503, Standby: 200, Writer: 200} {
		tracker.SetRole(role)
		for path, want := range map[string]int{"/readyz": readiness, "/healthz": 200, "/metrics": 200, "/status.json": 200, "/": 200, "/other": 404} {
			code, _ := request(t, server, http.MethodGet, path)
			assert.Equal(t, want, code, "%s of a %s", path, role)
		}
	}
	code, _ := request(t, server, http.MethodPost, "/status.json")
	assert.Equal(t, http.StatusMethodNotAllowed, code)
}

func TestATakenAddressNamesTheSetting(t *testing.T) {
	_, err := Listen(serve(t, NewTracker()).Addr, NewTracker())
	require.ErrorContains(t, err, "monitor.listen")
	assert.True(t, problem.Is(err))
}

func TestMetrics(t *testing.T) {
	server := busyServer(t)
	_, text := request(t, server, http.MethodGet, "/metrics")
	for _, line := range []string{
		`role{role="writer"} 1`, `role{role="standby"} 0`, `phase{phase="streaming"} 1`, "lag_seconds 3", "retained_log_bytes 16",
		"commit 7", "commit_age_seconds 20", "current_age_seconds 3", "projection_delay_seconds 0", "paused 0", "slots_used 3",
		`rows_total{op="insert",table="public.orders"} 5`, `requests_total{op="put",service="s3"} 1`, "errors_total 1",
		"loads 1", "loaded_rows_total 4", `tables{status="failed"} 1`, `tables{status="dropped"} 0`,
		`table_status{status="failed",table="a.\"\n�"} 1`,
		`table_unhealthy{table="a.\"\n�"} 1`,
	} {
		assert.Contains(t, text, "\nlakefeed_"+line+"\n")
	}

	server.tracker.SetRole(Standby)
	_, text = request(t, server, http.MethodGet, "/metrics")
	assert.Contains(t, text, `lakefeed_role{role="standby"} 1`)
	assert.NotContains(t, text, "lakefeed_lag_seconds")
	assert.NotContains(t, text, "lakefeed_table_status")
}

func TestDocsAndAlertsNameTheMetricsThatAreServed(t *testing.T) {
	names := func(text string) map[string]bool {
		set := map[string]bool{}
		for _, name := range regexp.MustCompile(`lakefeed_\w+`).FindAllString(text, -1) {
			set[name] = true
		}
		return set
	}
	file := func(name string) string {
		text, err := os.ReadFile("../../docs/deploy/" + name)
		require.NoError(t, err)
		return string(text)
	}
	_, served := request(t, busyServer(t), http.MethodGet, "/metrics")
	assert.Equal(t, names(served), names(file("README.md")))
	assert.Subset(t, names(served), names(file("alerts.yml")))
}

func TestLoadProgress(t *testing.T) {
	tracker, advance := trackerAt(noon)
	abandoned := tracker.StartLoad("a.big", 1000)
	abandoned.Add(7)
	advance(time.Minute)
	big, small := tracker.StartLoad("a.big", 1000), tracker.StartLoad("a.small", -1)
	abandoned.Done()
	big.Add(250)
	small.Add(50)
	advance(5 * time.Second)
	small.Writing()
	advance(5 * time.Second)
	assert.Equal(t, Progress{RowsLoaded: 307, Loads: []LoadStatus{
		{Table: "a.big", Rows: 250, EstimatedRows: 1000, RowsPerSecond: 25, SecondsLeft: 30},
		{Table: "a.small", Rows: 50, RowsPerSecond: 10, Writing: true},
	}}, tracker.Progress())

	big.Done()
	small.Done()
	small.Done()
	assert.Equal(t, Progress{RowsLoaded: 307, LoadsFinished: 2}, tracker.Progress())
}

func TestConcurrentReportsAreAllCounted(t *testing.T) {
	tracker := NewTracker()
	load := tracker.StartLoad("a.b", 0)
	var reporters sync.WaitGroup
	for range 8 {
		reporters.Go(func() {
			for range 500 {
				load.Add(1)
				tracker.CountRows("a.b", "update", 2)
				tracker.Status()
			}
		})
	}
	reporters.Wait()
	assert.Equal(t, int64(4000), tracker.Status().RowsLoaded)
	assert.Equal(t, int64(8000), tracker.changedRows)
}

func TestHistoryKeepsAnHourOfRates(t *testing.T) {
	tracker, advance := trackerAt(noon)
	newLake().reportTo(tracker)
	load := tracker.StartLoad("a.b", 0)
	var h history
	for range 2 * maxSamples {
		advance(sampleInterval)
		tracker.CountRows("a.c", "insert", 100)
		load.Add(400)
		h.record(tracker)
	}
	samples := h.list()
	require.Len(t, samples, 720)
	assert.Equal(t, sample{Time: noon.Add(2 * time.Hour), LagSeconds: new(7203.0), RowsPerSecond: 100}, samples[719])
}
