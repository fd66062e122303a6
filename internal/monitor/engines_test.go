//go:build engines

package monitor

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"image/color"
	"image/png"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/testserver"
	"github.com/lakefeed/lakefeed/manifest"
)

func runProgram(t *testing.T, name, stdin string, args ...string) string {
	t.Helper()
	path, err := testserver.Program(name)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s%s", out, &stderr)
	return string(out)
}

func browse(t *testing.T, server *Server, args ...string) string {
	t.Helper()
	args = append(args, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--user-data-dir="+t.TempDir(), "--virtual-time-budget=1500", "--window-size=1120,865", "--hide-scrollbars")
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	return runProgram(t, "chromium", "", append(args, "http://"+server.Addr+"/")...)
}

// shopServer shows made-up figures: a shop that has streamed for 20 minutes and is reloading a table.
func shopServer(t *testing.T) *Server {
	const samples, reloadAt = 240, 225
	tracker, advance := trackerAt(ago(samples * sampleInterval))
	l := newLake()
	l.m.Commit, l.projection.Commit = 1482, 1482
	l.m.Source.InitPosition, l.m.Source.Position, l.lease.Health.SourcePosition = "4/1A2B3C48", "7/C41F09D0", "7/C6A27E18"
	l.m.Source.PositionTime, l.lease.Health.RetainedBytes = ago(time.Hour), 42<<20
	orders := l.m.Tables["public.orders"]
	orders.RowCount, orders.Overlay = 18_204_113, "o"
	l.m.Tables["public.customers"] = &manifest.Table{Status: manifest.Active, RowCount: 912_440, LastLoad: manifest.Kept}
	l.m.Tables["public.order_items"] = &manifest.Table{Status: manifest.Loading, RowCount: 6_100_000, Reason: "the table was rewritten"}
	l.m.Tables["public.events"] = &manifest.Table{
		Status: manifest.Excluded, Reason: "it has no primary key", Try: "ALTER TABLE public.events REPLICA IDENTITY FULL;",
	}
	server := serve(t, tracker)
	random := rand.New(rand.NewPCG(1, 1))
	var load *Load
	for i := range samples {
		if i == reloadAt {
			load = tracker.StartLoad("public.order_items", 6_100_000)
		}
		advance(sampleInterval)
		if load != nil {
			load.Add(240_000 + random.Int64N(30_000))
		}
		tracker.CountRows("public.orders", "update", 40_000+random.Int64N(20_000))
		l.lease.Health.CaughtUpTo = tracker.now().Add(-time.Duration(2+(i+2)%6*5) * time.Second)
		l.reportTo(tracker)
		server.history.record(tracker)
	}
	return server
}

func TestEnginesPageShowsTheRun(t *testing.T) {
	page := browse(t, shopServer(t), "--dump-dom")
	for _, text := range []string{
		">streaming<", "<dd class=\"\">7 s</dd>", "Last commit (1,482)", "20 s ago", "40 min", "42 MiB", "3 of 10", "4/1A2B3C48",
		"<progress value=\"0.6", "K/s", "18,204,113", "policy:pii", "Try: ALTER TABLE public.events", "<path d=\"M",
	} {
		assert.Contains(t, page, text)
	}
	assert.NotContains(t, page, "NaN")
	assert.NotContains(t, page, "undefined")
}

func TestEnginesPageKeepsNamesAsTextAndStaysShort(t *testing.T) {
	const markup = "<img src=x><b>bold</b>"
	tracker, _ := trackerAt(noon)
	l := newLake()
	for i := range 5000 {
		l.m.Tables[fmt.Sprint("a.t", i)] = &manifest.Table{Status: manifest.Active}
	}
	l.m.Tables["z."+markup] = &manifest.Table{Status: manifest.Failed, Reason: markup, Try: markup}
	l.reportTo(tracker)
	tracker.StartLoad(markup, 0)
	page := browse(t, serve(t, tracker), "--dump-dom")
	assert.Contains(t, page, "z.&lt;img src=x&gt;&lt;b&gt;bold&lt;/b&gt; has failed")
	assert.NotContains(t, page, "<img")
	assert.Contains(t, page, "4,803 more")
}

func TestEnginesPageOfAStandby(t *testing.T) {
	tracker := NewTracker()
	tracker.SetRole(Standby)
	page := browse(t, serve(t, tracker), "--dump-dom")
	assert.Contains(t, page, "Another process writes this lake")
	assert.NotContains(t, page, "NaN")
	assert.NotContains(t, page, "undefined")
}

// The screenshots are kept in $LAKEFEED_SCREENSHOTS, if that is set.
func TestEnginesPageFollowsTheColourScheme(t *testing.T) {
	dir := cmp.Or(os.Getenv("LAKEFEED_SCREENSHOTS"), t.TempDir())
	for scheme, name := range []string{"dark", "light"} {
		path := filepath.Join(dir, name+".png")
		browse(t, shopServer(t), fmt.Sprint("--blink-settings=preferredColorScheme=", scheme), "--screenshot="+path)
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		picture, err := png.Decode(bytes.NewReader(data))
		require.NoError(t, err)
		background := color.GrayModel.Convert(picture.At(2, 2)).(color.Gray)
		assert.Equal(t, name == "light", background.Y > 128, name)
	}
}

func TestEnginesPrometheusAcceptsTheMetricsAndAlerts(t *testing.T) {
	_, metrics := request(t, busyServer(t), "GET", "/metrics")
	runProgram(t, "promtool", metrics, "check", "metrics")
	assert.Contains(t, runProgram(t, "promtool", "", "test", "rules", "testdata/alerts_test.yml"), "SUCCESS")
}
