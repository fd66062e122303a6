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

	"github.com/prometheus/procfs"

	"github.com/lakefeed/lakefeed/internal/testserver"
)

const mib = 1 << 20

// usage is what a command cost.
type usage struct {
	Wall float64 `json:"wall_seconds,omitempty"`
	CPU  float64 `json:"cpu_seconds,omitempty"`
	// Others is the CPU time of the rest of the machine meanwhile: the database, the store and its proxy.
	Others float64 `json:"others_cpu_seconds,omitempty"`
	Peak   int64   `json:"peak_bytes,omitempty"`
	Output int64   `json:"output_bytes,omitempty"`
	err    error
}

// timed runs commands at once, from the first one's start to the last one's exit.
func timed(timeout time.Duration, commands ...*exec.Cmd) (u usage) {
	forgetOwnPeak()
	busyBefore := machineCPU()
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
	u.Others = max(0, machineCPU()-busyBefore-u.CPU)
	return u
}

// machineCPU is the time that all cores have been busy for. It is zero but on Linux.
func machineCPU() float64 {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0
	}
	stat, _ := proc.Stat()
	total := stat.CPUTotal
	return total.User + total.Nice + total.System + total.IRQ + total.SoftIRQ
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
