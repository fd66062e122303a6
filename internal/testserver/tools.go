// Package testserver runs real databases, object stores and query engines for
// tests, the demo and the benchmarks.
//
// Every server listens on a free loopback port, keeps its files in a temporary
// folder and dies with the process that started it. A program that is missing
// is installed with the package manager that is there.
package testserver

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/gofrs/flock"
)

// tool says where a program may be found and how to get it.
type tool struct {
	name    string   // folder under the tools folder, such as "postgresql-18"
	program string   // a file of the tool's bin folder
	conda   []string // conda-forge specs
	apt     []string
	brew    string
	// system lists globs of bin folders that a system package may have filled.
	system []string
	// version, if set, must occur in what a system program prints for --version.
	version string
}

// toolsDir is $LAKEFEED_TOOLS, or .tools at the module root.
func toolsDir() string {
	dir := os.Getenv("LAKEFEED_TOOLS")
	if dir == "" {
		dir = filepath.Join(moduleRoot(), ".tools")
	}
	if os.Geteuid() == 0 && !reachableByAll(dir) {
		// Root runs PostgreSQL as another user, who must be able to read its files.
		return "/var/cache/lakefeed-tools"
	}
	return dir
}

func moduleRoot() string {
	start, _ := os.Getwd()
	for dir := start; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if exists(filepath.Join(dir, "go.mod")) {
			return dir
		}
	}
	return start
}

func reachableByAll(path string) bool {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if info, err := os.Stat(path); err == nil && info.Mode()&0o001 == 0 {
			return false
		}
	}
	return true
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// find returns the tool's bin folder if it is installed.
func (t tool) find() (string, bool) {
	prefix := filepath.Join(toolsDir(), t.name)
	if exists(filepath.Join(prefix, "conda-meta", "history")) && !exists(prefix+".installing") {
		return filepath.Join(prefix, "bin"), true
	}
	for _, dir := range t.systemDirs() {
		program := filepath.Join(dir, t.program)
		if !exists(program) {
			continue
		}
		if out, _ := exec.Command(program, "--version").Output(); strings.Contains(string(out), t.version) {
			return dir, true
		}
	}
	return "", false
}

func (t tool) systemDirs() []string {
	var dirs []string
	for _, glob := range t.system {
		matches, _ := filepath.Glob(glob)
		dirs = append(dirs, matches...)
	}
	if t.brew != "" {
		dirs = append(dirs, "/opt/homebrew/opt/"+t.brew+"/bin", "/usr/local/opt/"+t.brew+"/bin")
	}
	if t.version != "" {
		dirs = append(dirs, filepath.SplitList(os.Getenv("PATH"))...)
	}
	return dirs
}

// ensure returns the tool's bin folder, and installs the tool first if need be.
// Several processes may call it at once.
func (t tool) ensure() (string, error) {
	if bin, ok := t.find(); ok {
		return bin, nil
	}
	if err := os.MkdirAll(toolsDir(), 0o755); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(toolsDir(), "install.lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer func() { _ = lock.Unlock() }()
	if bin, ok := t.find(); ok {
		return bin, nil
	}
	fmt.Fprintf(os.Stderr, "installing %s\n", t.name)
	err := t.install()
	if bin, ok := t.find(); ok {
		return bin, nil
	}
	return "", errors.Join(fmt.Errorf("%s is not installed.\nTry: %s", t.name, t.advice()), err)
}

func (t tool) install() error {
	switch {
	case len(t.conda) > 0 && condaProgram() != "":
		return t.installWithConda()
	case len(t.apt) > 0 && onPath("apt-get"):
		if err := aptGet("update"); err != nil {
			return err
		}
		return aptGet(append([]string{"install", "-y", "--no-install-recommends"}, t.apt...)...)
	case t.brew != "" && onPath("brew"):
		return run(exec.Command("brew", "install", t.brew))
	}
	return nil
}

func (t tool) installWithConda() error {
	prefix := filepath.Join(toolsDir(), t.name)
	marker := prefix + ".installing"
	if err := errors.Join(os.WriteFile(marker, nil, 0o644), os.RemoveAll(prefix)); err != nil {
		return err
	}
	args := []string{"create", "-y", "-q", "-p", prefix, "--override-channels", "-c", "conda-forge"}
	if err := run(exec.Command(condaProgram(), append(args, t.conda...)...)); err != nil {
		return err
	}
	return os.Remove(marker)
}

func (t tool) advice() string {
	var ways []string
	if len(t.conda) > 0 {
		prefix := filepath.Join(toolsDir(), t.name)
		ways = append(ways, "micromamba create -p "+prefix+" -c conda-forge "+strings.Join(t.conda, " "))
	}
	if len(t.apt) > 0 && runtime.GOOS == "linux" {
		ways = append(ways, "sudo apt-get install "+strings.Join(t.apt, " "))
	}
	if t.brew != "" {
		ways = append(ways, "brew install "+t.brew)
	}
	return strings.Join(ways, "\n or: ")
}

func condaProgram() string {
	for _, program := range []string{"micromamba", "mamba", "conda"} {
		if onPath(program) {
			return program
		}
	}
	return ""
}

func onPath(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}

// aptGet never prompts: without root or a passwordless sudo it fails, and the user gets the advice.
func aptGet(args ...string) error {
	argv := append([]string{"env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-q"}, args...)
	if os.Geteuid() != 0 {
		argv = append([]string{"sudo", "-n"}, argv...)
	}
	return run(exec.Command(argv[0], argv[1:]...))
}

// run runs cmd to its end, and puts its output in the error.
func run(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(cmd.Args, " "), err, tail(out))
	}
	return nil
}

func tail(out []byte) []byte { return out[max(0, len(out)-4000):] }
