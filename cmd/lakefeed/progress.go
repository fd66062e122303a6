package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/mattn/go-runewidth"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/lakefeed/lakefeed/internal/monitor"
)

// Only the largest loads are shown, however many tables there are.
const (
	maxBars        = 8
	maxLoggedLoads = 3
	barInterval    = 200 * time.Millisecond
	logInterval    = 10 * time.Second
)

// showProgress shows the tracker's loads until the returned function is called.
func (a *app) showProgress(ctx context.Context, tracker *monitor.Tracker) (stop func()) {
	interval, show := logInterval, func(p monitor.Progress) { logProgress(a.log, p) }
	if a.console.isTerminal() && a.logFormat == textFormat && a.log.Enabled(ctx, slog.LevelInfo) {
		interval, show = barInterval, (&bars{console: a.console}).show
	}
	done := make(chan struct{})
	var showing sync.WaitGroup
	showing.Go(func() {
		for ticks := time.Tick(interval); ; {
			select {
			case <-ticks:
				show(tracker.Progress())
			case <-done:
				show(monitor.Progress{})
				return
			}
		}
	})
	return func() {
		close(done)
		showing.Wait()
	}
}

func logProgress(log *slog.Logger, p monitor.Progress) {
	if len(p.Loads) > 1 || len(p.Loads) == 1 && p.LoadsFinished > 0 {
		log.Info("loading tables", "under_way", len(p.Loads), "finished", p.LoadsFinished, "rows", p.RowsLoaded)
	}
	for _, load := range p.Loads[:min(len(p.Loads), maxLoggedLoads)] {
		log.Info("loading", "table", load.Table, "rows", load.Rows, "estimated_rows", load.EstimatedRows,
			"rows_per_second", int64(load.RowsPerSecond), "left", timeLeft(load))
	}
}

func timeLeft(load monitor.LoadStatus) string {
	switch {
	case load.Writing:
		return "writing"
	case load.SecondsLeft == 0:
		return "unknown"
	default:
		return max(roughly(load.SecondsLeft), time.Second).String()
	}
}

func roughly(seconds float64) time.Duration {
	return time.Duration(seconds * float64(time.Second)).Round(time.Second)
}

// bars draws a line of totals and a bar for each of the largest loads. It is on the screen only while there are loads.
type bars struct {
	console   *console
	container *mpb.Progress
	view      *mpb.Bar
	latest    atomic.Pointer[monitor.Progress]
}

func (b *bars) show(p monitor.Progress) {
	b.latest.Store(&p)
	switch {
	case len(p.Loads) > 0 && b.container == nil:
		b.container = mpb.New(mpb.WithOutput(b.console.stderr), mpb.WithAutoRefresh(), mpb.WithRefreshRate(barInterval))
		b.view = b.container.New(0, mpb.NopStyle(),
			mpb.PrependDecorators(decor.Any(b.totals)), mpb.BarBtmExtender(b.lines()...))
		b.console.divert(b.container)
	case len(p.Loads) == 0 && b.container != nil:
		b.console.restore(func() {
			b.view.Abort(true)
			b.container.Wait()
		})
		b.container = nil
	}
}

func (b *bars) totals(decor.Statistics) string {
	p := b.latest.Load()
	return fmt.Sprintf("Loading %s; %d finished, %s read", counted(len(p.Loads), "table"), p.LoadsFinished, counted(p.RowsLoaded, "row"))
}

// lines has a filler for each bar, since the container counts a filler as one line when it redraws.
func (b *bars) lines() (lines []mpb.BarFiller) {
	for i := range maxBars {
		lines = append(lines, mpb.BarFillerFunc(func(w io.Writer, screen decor.Statistics) error {
			if loads := b.latest.Load().Loads; i < len(loads) {
				return drawLoad(w, loads[i], screen.AvailableWidth)
			}
			return nil
		}))
	}
	return lines
}

var barFiller = mpb.BarStyle().Build()

func drawLoad(w io.Writer, load monitor.LoadStatus, width int) error {
	const nameWidth, maxBarWidth = 24, 40
	name := runewidth.FillRight(runewidth.Truncate(safe(load.Table), nameWidth, "…"), nameWidth)
	figures := fmt.Sprintf("%13s rows %9s/s %8s", humanize.Comma(load.Rows), humanize.Comma(int64(load.RowsPerSecond)), timeLeft(load))
	// The estimate may be too low, and only a load that is writing is full.
	bar := decor.Statistics{Current: load.Rows, Total: max(load.EstimatedRows, load.Rows+1), Completed: load.Writing}
	if load.Writing {
		bar.Current = bar.Total
	}
	bar.AvailableWidth = min(max(width-nameWidth-len(figures)-2, 0), maxBarWidth)

	var drawn strings.Builder
	if err := barFiller.Fill(&drawn, bar); err != nil {
		return err
	}
	_, err := fmt.Fprintln(w, runewidth.Truncate(name+" "+drawn.String()+figures, width, ""))
	return err
}
