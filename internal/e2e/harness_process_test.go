package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/testserver"
	"github.com/lakefeed/lakefeed/manifest"
)

// patience bounds every wait. It is long enough for a busy machine, since only a failing test uses it up.
const patience = 2 * time.Minute

// output collects what a process prints while others read it.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// process is one run of the binary.
type process struct {
	*testserver.Process
	lake *lake
	cmd  *exec.Cmd
	// printed has both streams.
	stdout, printed output
	// awaited is set once the test expects the process to end.
	awaited bool
}

// spawn starts a command in the background. If the test fails, what it printed is logged.
func (l *lake) spawn(args ...string) *process {
	l.t.Helper()
	if l.program == "" {
		l.program = must(binary())(l.t)
	}
	p := &process{lake: l, cmd: exec.Command(l.program, args...)}
	p.cmd.Dir, p.cmd.Env = l.dir, append(os.Environ(), l.env...)
	p.cmd.Stdout, p.cmd.Stderr = io.MultiWriter(&p.stdout, &p.printed), &p.printed
	p.Process = must(testserver.StartProcess(p.cmd, syscall.SIGKILL))(l.t)
	l.processes = append(l.processes, p)
	if len(l.processes) == 1 {
		l.t.Cleanup(l.endProcesses)
	}
	return p
}

func (l *lake) endProcesses() {
	for i, p := range l.processes {
		_ = p.Stop(syscall.SIGKILL)
		if printed := p.printed.String(); l.t.Failed() && i >= len(l.processes)-6 {
			l.t.Logf("lakefeed %s: %v\n%s", strings.Join(p.cmd.Args[1:], " "), p.cmd.ProcessState, printed[max(0, len(printed)-6000):])
		}
	}
}

func (l *lake) start(flags ...string) *process {
	l.t.Helper()
	return l.spawn(append([]string{"start"}, flags...)...)
}

// run requires a command to succeed, and returns its standard output.
func (l *lake) run(args ...string) string {
	l.t.Helper()
	p := l.spawn(args...)
	p.requireExit(0)
	return p.stdout.String()
}

// catchUpAfterEach runs each script in the source, and `start --once` after it.
func (l *lake) catchUpAfterEach(scripts ...string) {
	l.t.Helper()
	for _, script := range scripts {
		l.src.run(script)
		l.run("start", "--once")
	}
}

// exits requires a command to end with an exit code and to print the words, in any case. It returns all that was printed.
func (l *lake) exits(code int, command string, words ...string) string {
	l.t.Helper()
	p := l.spawn(strings.Fields(command)...)
	p.requireExit(code)
	for _, word := range words {
		require.Contains(l.t, strings.ToLower(p.printed.String()), strings.ToLower(word))
	}
	return p.printed.String()
}

// sync runs `start --once` and requires the lake to equal the source.
func (l *lake) sync() {
	l.t.Helper()
	l.spawn("start", "--once").requireExit(l.expected.exitCode())
	l.requireExact()
}

// wait returns the exit code. A process that hangs is made to print its stacks.
func (p *process) wait() int {
	p.lake.t.Helper()
	p.awaited = true
	select {
	case <-p.Done():
	case <-time.After(patience):
		_ = p.Stop(syscall.SIGQUIT)
		p.lake.t.Fatalf("%v did not end:\n%s", p.cmd.Args[1:], &p.printed)
	}
	require.NotRegexp(p.lake.t, `(?m)^(panic|fatal error): `, p.printed.String())
	return p.cmd.ProcessState.ExitCode()
}

// Exit codes that stand for several.
const (
	anyCode = -1
	nonZero = -2
)

func (p *process) requireExit(code int) {
	p.lake.t.Helper()
	got := p.wait()
	require.True(p.lake.t, got == code || code == anyCode || code == nonZero && got != 0, "lakefeed %v exited with %d", p.cmd.Args[1:], got)
}

func (p *process) signal(signal syscall.Signal) {
	p.lake.t.Helper()
	require.NoError(p.lake.t, p.cmd.Process.Signal(signal), "lakefeed has ended by itself")
}

// stop requires a clean end on SIGTERM.
func (p *process) stop() {
	p.lake.t.Helper()
	p.signal(syscall.SIGTERM)
	p.requireExit(0)
}

func (p *process) kill() {
	p.lake.t.Helper()
	p.signal(syscall.SIGKILL)
	p.wait()
}

// hasPrinted tests for a text, in any case.
func (p *process) hasPrinted(text string) func() error {
	return func() error {
		return expect(strings.Contains(strings.ToLower(p.printed.String()), text), "lakefeed has not printed %q", text)
	}
}

// printed is everything that the lake's commands have printed.
func (l *lake) printed() string {
	var all strings.Builder
	for _, p := range l.processes {
		all.WriteString(p.printed.String())
	}
	return all.String()
}

// await polls until the condition holds. It gives up at once if a background process has ended by itself.
func (l *lake) await(condition func() error) {
	l.t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 400*time.Millisecond) {
		err := condition()
		if err == nil {
			return
		}
		for _, p := range l.processes {
			select {
			case <-p.Done():
				require.True(l.t, p.awaited, "lakefeed %v ended while the test waited: %v", p.cmd.Args[1:], err)
			default:
			}
		}
		require.True(l.t, time.Now().Before(deadline), "waited in vain: %v", err)
		time.Sleep(pause)
	}
}

// awaitCommits waits for n more commits of a streaming lake.
func (l *lake) awaitCommits(n int64) {
	l.t.Helper()
	var target int64
	l.await(func() error {
		m, err := l.loadManifest()
		if err != nil || m.Phase != manifest.Streaming {
			return errors.Join(errors.New("the lake is not streaming"), err)
		}
		if target == 0 {
			target = m.Commit + n
		}
		return expect(m.Commit >= target, "the lake is at commit %d of %d", m.Commit, target)
	})
}

// expect turns a condition into an error.
func expect(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(format, args...)
}
