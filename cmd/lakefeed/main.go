// Command lakefeed keeps PostgreSQL and MySQL tables current in S3 as Parquet.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/lakefeed/lakefeed/internal/problem"
)

// The exit codes.
const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// Without the handler, a second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(Run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// Run runs a command line and returns its exit code. Cancelling ctx stops it cleanly.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	a := &app{out: newPrinter(stdout), console: &console{stderr: stderr}}
	root := a.rootCommand()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)

	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err != nil && !a.parsed:
		err = problem.Usage("%w", err).WithTry("%s --help", cmd.CommandPath())
	case errors.Is(err, context.Canceled) && ctx.Err() != nil:
		err = problem.New("%s was interrupted; the lake is at its last commit", cmd.Name()).WithTry("run it again")
	}
	err = errors.Join(err, a.out.flush(), a.profiles.stop())
	if err == nil {
		return exitDone
	}
	a.report(err)
	if problem.IsUsage(err) {
		return exitUsage
	}
	return exitFailed
}

// report prints the error that ends a command, as a record if programs read the log.
func (a *app) report(err error) {
	if a.log != nil && a.logFormat == jsonFormat {
		a.log.Error("lakefeed: " + err.Error())
		return
	}
	_, _ = fmt.Fprintln(a.console, "lakefeed:", safeLines(err.Error())) // there is nowhere else to say it
}
