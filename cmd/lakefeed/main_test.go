package main

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"lakefeed": main})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			env.Setenv("AWS_EC2_METADATA_DISABLED", "true")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}

// exits CODE PROGRAM ARGS... is exec with an exact exit code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code, err := 0, ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

func newRoot() *cobra.Command {
	return (&app{out: newPrinter(new(bytes.Buffer))}).rootCommand()
}

func ownCommands(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, sub := range cmd.Commands() {
		if sub.Name() != "completion" {
			all = append(all, ownCommands(sub)...)
		}
	}
	return all
}

func TestEveryCommandAndFlagIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/commands.md")
	require.NoError(t, err)
	for _, cmd := range ownCommands(newRoot()) {
		assert.Contains(t, cmd.Example, cmd.CommandPath())
		assert.Contains(t, string(page), cmd.CommandPath())
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			assert.Equal(t, !flag.Hidden, bytes.Contains(page, []byte("--"+flag.Name)), flag.Name)
		})
	}
}

var (
	shellBlock = regexp.MustCompile("(?ms)^ *```(?:sh|bash|shell|console)\n(.*?)^ *```")
	shellLine  = regexp.MustCompile(`(?m)^[ $]*(?:\S*/)?lakefeed +([^|>#&;\n]*)`)
	shellWord  = regexp.MustCompile(`(?:'[^']*'|"[^"]*"|\S)+`)
	// deployedLine is the command line of the systemd unit, the Dockerfile or a Kubernetes container.
	deployedLine = regexp.MustCompile(`(?m)(?:^ExecStart=\S+ |^CMD \[|args: \[)([^\]\n]*)`)
)

func TestEveryExampleCommandLineParses(t *testing.T) {
	var scripts, lines []string
	for _, cmd := range ownCommands(newRoot()) {
		scripts = append(scripts, cmd.Example)
	}
	for _, pattern := range []string{"README.md", "docs/*.md", "docs/deploy/*"} {
		paths, err := filepath.Glob("../../" + pattern)
		require.NoError(t, err)
		for _, path := range paths {
			page, err := os.ReadFile(path)
			require.NoError(t, err)
			scripts = append(scripts, captures(shellBlock, string(page))...)
			for _, line := range captures(deployedLine, string(page)) {
				lines = append(lines, strings.NewReplacer(`"`, "", ",", "").Replace(line))
			}
		}
	}
	require.Len(t, lines, 4)
	lines = append(lines, captures(shellLine, strings.ReplaceAll(strings.Join(scripts, "\n"), "\\\n", ""))...)
	require.Greater(t, len(lines), 40)

	for _, line := range lines {
		cmd, args, err := newRoot().Find(shellWord.FindAllString(line, -1))
		require.NoError(t, err, line)
		if err = cmd.ParseFlags(args); !errors.Is(err, pflag.ErrHelp) {
			assert.NoError(t, errors.Join(err, cmd.ValidateArgs(cmd.Flags().Args())), line)
			assert.False(t, cmd.HasSubCommands(), line)
		}
	}
}

func captures(pattern *regexp.Regexp, text string) (found []string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space left") }

func TestAResultThatCannotBeWrittenIsAFailure(t *testing.T) {
	var stderr bytes.Buffer
	assert.Equal(t, exitFailed, Run(t.Context(), []string{"version"}, fullDisk{}, &stderr))
	assert.Equal(t, "lakefeed: no space left\n", stderr.String())
}
