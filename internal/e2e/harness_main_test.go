package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/testserver"
	"github.com/lakefeed/lakefeed/internal/testserver/fakeaws"
)

const moduleRoot = "../.."

var (
	closersMu sync.Mutex
	closers   []func()
)

func TestMain(m *testing.M) {
	if err := fakeaws.SetEnv(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
	for _, closeShared := range slices.Backward(closers) {
		closeShared()
	}
}

func afterAllTests(f func()) {
	closersMu.Lock()
	defer closersMu.Unlock()
	closers = append(closers, f)
}

// shared starts a server when a test first asks for it, and keeps it for the others.
func shared[S interface{ Close() }](start func() (S, error)) func(*testing.T) S {
	once := sync.OnceValues(func() (S, error) {
		server, err := start()
		if err == nil {
			afterAllTests(server.Close)
		}
		return server, err
	})
	return func(t *testing.T) S {
		t.Helper()
		server, err := once()
		require.NoError(t, err)
		return server
	}
}

// own keeps a server that has just been started until the test ends: own(start())(t).
func own[S interface{ Close() }](server S, err error) func(*testing.T) S {
	return func(t *testing.T) S {
		t.Helper()
		require.NoError(t, err)
		t.Cleanup(server.Close)
		return server
	}
}

var (
	sharedPostgres = shared(func() (*testserver.Postgres, error) { return testserver.StartPostgres(testserver.PostgresOptions{}) })
	sharedMySQL    = shared(func() (*testserver.MySQL, error) { return testserver.StartMySQL(testserver.MySQLOptions{}) })
)

var binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("LAKEFEED_BINARY"); path != "" {
		return filepath.Abs(path)
	}
	dir, err := os.MkdirTemp("", "lakefeed-e2e-")
	if err != nil {
		return "", err
	}
	afterAllTests(func() { _ = os.RemoveAll(dir) })
	path := filepath.Join(dir, "lakefeed")
	if out, err := exec.Command("go", "build", "-o", path, moduleRoot+"/cmd/lakefeed").CombinedOutput(); err != nil {
		return "", fmt.Errorf("build lakefeed: %w\n%s", err, out)
	}
	return path, nil
})

// must returns a call's value, and ends the test on its error: must(call())(t).
func must[V any](value V, err error) func(*testing.T) V {
	return func(t *testing.T) V {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

func numberFromEnv(t *testing.T, name string, fallback int) int {
	t.Helper()
	if os.Getenv(name) == "" {
		return fallback
	}
	return must(strconv.Atoi(os.Getenv(name)))(t)
}

func newRandom(t *testing.T) *rand.Rand {
	t.Helper()
	seed := numberFromEnv(t, "LAKEFEED_SEED", rand.IntN(1e9))
	t.Logf("LAKEFEED_SEED=%d", seed)
	return rand.New(rand.NewPCG(uint64(seed), 0))
}

func readText(t *testing.T, path string) string {
	t.Helper()
	return string(must(os.ReadFile(path))(t))
}
