package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/lakefeed/lakefeed/internal/testserver"
	"github.com/lakefeed/lakefeed/manifest"
)

// commit is what lakefeed logs of one.
type commit struct {
	Message string        `json:"msg"`
	Number  int64         `json:"commit"`
	Changes int           `json:"changes"`
	Took    time.Duration `json:"took"`
}

// writer is a running "lakefeed start" that commits every second.
type writer struct {
	*lake
	cmd     *exec.Cmd
	process *testserver.Process
	// commits has those that hold changes. It is closed when the log ends, with lastLine.
	commits  chan commit
	lastLine string
}

func (l *lake) start() *writer {
	const everySecond = "flush: {interval_sec: 1}\n"
	l.config = strings.TrimSuffix(l.config, everySecond) + everySecond
	w := &writer{lake: l, cmd: l.command("start"), commits: make(chan commit, 10_000)}
	if l.failure != nil {
		return w
	}
	log, pipe := io.Pipe()
	w.cmd.Stderr = pipe
	var err error
	if w.process, err = testserver.StartProcess(w.cmd, syscall.SIGKILL); l.fail(err) {
		return w
	}
	go func() {
		<-w.process.Done()
		_ = pipe.Close()
	}()
	go w.readLog(log)
	return w
}

func (w *writer) readLog(log *io.PipeReader) {
	defer close(w.commits)
	defer func() { _ = log.Close() }()
	for lines := bufio.NewScanner(log); lines.Scan(); {
		w.lastLine = lines.Text()
		var c commit
		if json.Unmarshal(lines.Bytes(), &c) == nil && c.Message == "committed" && c.Changes > 0 {
			w.commits <- c
		}
	}
}

// startWithInit starts a writer that loads the tables itself, and so has their files in its cache.
func (l *lake) startWithInit() *writer {
	w := l.start()
	for deadline := time.Now().Add(l.trial.timeout); !w.fail(nil); time.Sleep(time.Second) {
		m, _, err := manifest.Load(context.Background(), l.store)
		if err == nil && m.Phase == manifest.Streaming {
			if _, _, err = l.store.Get(context.Background(), manifest.CurrentFolder("public.t")+"/_SUCCESS"); err == nil {
				break
			}
		}
		if time.Now().After(deadline) {
			w.fail(fmt.Errorf("lakefeed did not finish its init in %s", l.trial.timeout))
		}
	}
	return w
}

// next waits for a commit.
func (w *writer) next() commit {
	if w.fail(nil) {
		return commit{}
	}
	select {
	case c, open := <-w.commits:
		if !open {
			w.fail(failure(w.cmd, "ended early", w.lastLine))
		}
		return c
	case <-time.After(w.trial.timeout):
		w.fail(fmt.Errorf("lakefeed made no commit in %s", w.trial.timeout))
		return commit{}
	}
}

// commit makes one transaction of so many changes, and waits until the lake has it.
func (w *writer) commit(changes int, statements string) commit {
	w.change("BEGIN; " + statements + " COMMIT;")
	c := w.next()
	if c.Changes != changes {
		w.fail(fmt.Errorf("a commit has %d changes, and its transaction had %d", c.Changes, changes))
	}
	return c
}

// stop ends the writer, checks the lake, and returns the CPU and memory of the whole run.
func (w *writer) stop() (u usage) {
	if w.process != nil {
		w.fail(w.process.Stop(syscall.SIGTERM))
		for range w.commits {
		}
		u.add(w.cmd, w.lastLine)
	}
	w.fail(u.err)
	w.checkManifest()
	u.err = w.failure
	return u
}
