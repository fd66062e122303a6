package simulation

import (
	"context"
	"fmt"
	"maps"
	"os"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const defaultSchedules = 1000

// situations must all come about in a full run, which shows that the schedules reach what they are meant to.
func situations() []string {
	all := []string{"an overlay", "a table that the catalog refuses", "a current folder that waits for a fold"}
	for prefix, kinds := range map[string][]string{
		"a table that is ":  {"active", "loading", "dropped", "excluded", "failed"},
		"a table that was ": {"loaded", "reloaded", "reshaped", "resumed", "kept"},
		"a finished ":       {"init", "start --once", "resync", "compact", "compact --expire", "verify", "teardown"},
	} {
		for _, kind := range kinds {
			all = append(all, prefix+kind)
		}
	}
	for _, f := range []fault{failBefore, failAfter, crashBefore, crashAfter, pause} {
		for _, to := range []service{storeService, catalogService, sourceService} {
			all = append(all, string(f)+" at the "+string(to))
		}
	}
	return all
}

func setting(t *testing.T, name string, otherwise uint64) uint64 {
	if os.Getenv(name) == "" {
		return otherwise
	}
	value, err := strconv.ParseUint(os.Getenv(name), 10, 64)
	require.NoError(t, err, name)
	return value
}

func TestMain(m *testing.M) {
	// A panic or a hang then prints the seed of each goroutine.
	if err := os.Setenv("GODEBUG", "tracebacklabels=1"); err != nil {
		panic(err)
	}
	m.Run()
}

func TestSchedules(t *testing.T) {
	// The live heap is tiny, so the collector would otherwise run all the time.
	defer debug.SetGCPercent(debug.SetGCPercent(800))
	first, count, shownLines := setting(t, "LAKEFEED_SEED", 1), uint64(defaultSchedules), 30
	if os.Getenv("LAKEFEED_SEED") != "" {
		count, shownLines = 1, maxRequests
	}
	count = setting(t, "LAKEFEED_SCHEDULES", count)

	var mu sync.Mutex
	var longestSpoil time.Duration
	schedulesWith := map[string]int{}
	t.Run("seed", func(t *testing.T) {
		for seed := first; seed < first+count; seed++ {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				t.Parallel()
				result := runInBubble(t, seed)
				if result.failure != nil {
					trace := strings.Join(result.trace[max(0, len(result.trace)-shownLines):], "\n")
					t.Errorf("%s\nLAKEFEED_SEED=%d fails: %v", trace, seed, result.failure)
				}
				mu.Lock()
				defer mu.Unlock()
				longestSpoil = max(longestSpoil, result.longestSpoil)
				for situation := range result.seen {
					schedulesWith[situation]++
				}
			})
		}
	})
	for _, situation := range slices.Sorted(maps.Keys(schedulesWith)) {
		t.Logf("%5d schedules had %s", schedulesWith[situation], situation)
	}
	t.Logf("a late write spoiled a folder for at most %v", longestSpoil)
	for _, situation := range situations() {
		assert.True(t, count < defaultSchedules || schedulesWith[situation] > 0, "no schedule had %s", situation)
	}
}

func runInBubble(t *testing.T, seed uint64) (result outcome) {
	dir := t.TempDir()
	pprof.Do(t.Context(), pprof.Labels("LAKEFEED_SEED", fmt.Sprint(seed)), func(context.Context) {
		synctest.Test(t, func(*testing.T) { result = runSchedule(seed, dir) })
	})
	return result
}
