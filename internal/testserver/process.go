package testserver

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

const (
	startTimeout = 3 * time.Minute
	stopTimeout  = time.Minute
)

// Process is a child that does not outlive this process, however that ends.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
}

// StartProcess starts cmd. If this process ends first, cmd gets the signal onOrphaned.
func StartProcess(cmd *exec.Cmd, onOrphaned syscall.Signal) (*Process, error) {
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	cancel, err := atExit(`kill -"$1" "$2"`, strconv.Itoa(int(onOrphaned)), strconv.Itoa(cmd.Process.Pid))
	if err != nil {
		return nil, errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	p := &Process{cmd: cmd, done: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // the outcome is in cmd.ProcessState
		cancel()
		close(p.done)
	}()
	return p, nil
}

// Done is closed when the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Stop sends the signal and waits for the process to end. One that takes over a minute is killed.
func (p *Process) Stop(signal syscall.Signal) error {
	if p == nil {
		return nil
	}
	_ = p.cmd.Process.Signal(signal) // fails only if it has ended already
	select {
	case <-p.done:
		return nil
	case <-time.After(stopTimeout):
		_ = p.cmd.Process.Kill()
		<-p.done
		return fmt.Errorf("%s ignored the signal %q for %s", p.cmd.Path, signal, stopTimeout)
	}
}

// atExit has a shell run script when this process ends. The shell learns of
// that from a pipe that closes, which works on every system and after a kill -9.
func atExit(script string, args ...string) (cancel func(), err error) {
	cmd := exec.Command("sh", append([]string{"-c", "read _; " + script, "sh"}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of reach of Ctrl-C
	var pipe io.WriteCloser
	if pipe, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() { _ = cmd.Wait() }()
	return func() {
		_ = cmd.Process.Kill()
		_ = pipe.Close()
	}, nil
}

// server is what all servers share: a port, a folder with a log, and a process.
type server struct {
	// Port is the server's TCP port on 127.0.0.1. It stays the same across restarts.
	Port int
	// Dir is a temporary folder that holds the server's files and server.log.
	Dir string

	bin          string
	process      *Process
	cancelRemove func()
}

func newServer(name, bin string) (server, error) {
	port, err := FreePort()
	if err != nil {
		return server{}, err
	}
	// Not os.TempDir: another user may have to reach it, and socket paths must be short.
	dir, err := os.MkdirTemp("/tmp", "lakefeed-"+name+"-")
	if err != nil {
		return server{}, err
	}
	cancel, err := atExit(`sleep 3; rm -rf "$1"`, dir)
	return server{Port: port, Dir: dir, bin: bin, cancelRemove: cancel}, err
}

// Addr is the server's host:port.
func (s *server) Addr() string { return "127.0.0.1:" + strconv.Itoa(s.Port) }

// Bin is the path of a program that came with the server.
func (s *server) Bin(program string) string {
	path := filepath.Join(s.bin, program)
	if !exists(path) {
		// Debian keeps servers in sbin and their clients in bin.
		if sibling := filepath.Join(s.bin, "..", "bin", program); exists(sibling) {
			return sibling
		}
	}
	return path
}

// Log is what the server has logged so far.
func (s *server) Log() string {
	log, _ := os.ReadFile(filepath.Join(s.Dir, "server.log"))
	return string(log)
}

// launch starts cmd and waits until ready succeeds.
func (s *server) launch(cmd *exec.Cmd, onOrphaned syscall.Signal, ready func() error) error {
	log, err := os.OpenFile(filepath.Join(s.Dir, "server.log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o644)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd.Stdout, cmd.Stderr, cmd.Dir = log, log, s.Dir
	if s.process, err = StartProcess(cmd, onOrphaned); err != nil {
		return err
	}
	deadline := time.After(startTimeout)
	for {
		if err = ready(); err == nil {
			return nil
		}
		select {
		case <-s.process.Done():
			return fmt.Errorf("%s ended while starting:\n%s", cmd.Path, tail([]byte(s.Log())))
		case <-deadline:
			return fmt.Errorf("%s is not ready: %w\n%s", cmd.Path, err, tail([]byte(s.Log())))
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// destroy ends the server with the signal and removes its files.
func (s *server) destroy(signal syscall.Signal) {
	_ = s.process.Stop(signal)
	if os.RemoveAll(s.Dir) == nil {
		s.cancelRemove()
	}
}
