package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// A limit on the size of the writer's files stands in for a full disk, which only root could make.
func TestFailingWritesPauseTheRun(t *testing.T) {
	t.Parallel()
	src := newPostgres(t).createItems("items", 1000)
	l := newLake(src)
	writer := l.start()
	l.awaitExact()
	limitFiles := func(size uint64) {
		require.NoError(t, unix.Prlimit(writer.cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil))
	}

	limitFiles(4096)
	src.run("UPDATE items SET n = 1;")
	l.await(writer.hasPrinted("file too large"))
	require.Zero(t, l.rows("items").Sum("n"))
	limitFiles(unix.RLIM_INFINITY)
	l.awaitExact()
	writer.stop()
}
