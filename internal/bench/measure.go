package main

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/lakefeed/lakefeed/internal/testserver"
)

const mib = 1 << 20

// usage is what a command cost the client. The server's CPU shows only in the wall time.
type usage struct {
	Wall   float64 `json:"wall_seconds,omitempty"`
	CPU    float64 `json:"cpu_seconds,omitempty"`
	Peak   int64   `json:"peak_bytes,omitempty"`
	Output int64   `json:"output_bytes,omitempty"`
	err    error
}

// timed runs commands at once, from the first one's start to the last one's exit.
func timed(timeout time.Duration, commands ...*exec.Cmd) (u usage) {
	forgetOwnPeak()
	began, deadline := time.Now(), time.After(timeout)
	processes, logs := make([]*testserver.Process, len(commands)), make([]bytes.Buffer, len(commands))
	for i, cmd := range commands {
		cmd.Stderr = &logs[i]
		if processes[i], u.err = testserver.StartProcess(cmd, syscall.SIGKILL); u.err != nil {
			return u
		}
		defer func() { _ = processes[i].Stop(syscall.SIGKILL) }()
	}
	for i, cmd := range commands {
		select {
		case <-processes[i].Done():
		case <-deadline:
			return usage{err: fmt.Errorf("%s took more than %s", filepath.Base(cmd.Path), timeout)}
		}
		u.add(cmd, logs[i].String())
	}
	u.Wall = time.Since(began).Seconds()
	return u
}

// forgetOwnPeak keeps this program's peak out of its children's, which Linux starts at their parent's. What it holds
// at the moment still counts.
func forgetOwnPeak() {
	debug.FreeOSMemory()
	_ = os.WriteFile("/proc/self/clear_refs", []byte("5"), 0) // other systems have neither the file nor the need
}

// add counts a command that has ended.
func (u *usage) add(cmd *exec.Cmd, log string) {
	state := cmd.ProcessState
	u.CPU += (state.UserTime() + state.SystemTime()).Seconds()
	peak := state.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS != "darwin" {
		peak *= 1024
	}
	u.Peak += peak
	if !state.Success() {
		u.err = cmp.Or(u.err, failure(cmd, state.String(), log))
	}
}

func failure(cmd *exec.Cmd, outcome, log string) error {
	log = strings.TrimSpace(log)
	return fmt.Errorf("%s: %s: %s", filepath.Base(cmd.Path), outcome, log[max(0, len(log)-1000):])
}

// output runs a command that is not measured.
func output(cmd *exec.Cmd) (string, error) {
	var log bytes.Buffer
	cmd.Stderr = &log
	out, err := cmd.Output()
	if err != nil {
		return "", failure(cmd, err.Error(), log.String())
	}
	return strings.TrimSpace(string(out)), nil
}

func expectRows(what string, got, want int64) error {
	if got != want {
		return fmt.Errorf("%s has %d rows, and the source has %d", what, got, want)
	}
	return nil
}

// check is a figure, and its target if it has one.
type check struct {
	What  string  `json:"what"`
	Value float64 `json:"value"`
	Unit  string  `json:"unit,omitempty"`
	// Limit is the largest value that meets the target.
	Limit float64 `json:"limit,omitempty"`
	// Base is the floor or peer that a ratio of wall times refers to.
	Base usage `json:"base,omitzero"`
	err  error
}

const (
	noTarget = 0
	times    = "×"
)

func (c check) missed() bool { return c.Limit != noTarget && c.Value > c.Limit }

func timeRatio(u usage, what string, base usage, limit float64) check {
	return check{What: what, Value: u.Wall / base.Wall, Unit: times, Limit: limit, Base: base, err: base.err}
}

func sizeRatio(what string, size, base int64, limit float64) check {
	c := check{What: what, Value: float64(size) / float64(base), Unit: times, Limit: limit}
	if base == 0 {
		c.err = fmt.Errorf("%s is zero", what)
	}
	return c
}

func underOneGiB(u usage) check {
	return check{What: "peak", Value: float64(u.Peak) / mib, Unit: " MiB", Limit: 1024}
}

func underSeconds(u usage, limit float64) check {
	return check{What: "wall", Value: u.Wall, Unit: " s", Limit: limit}
}
