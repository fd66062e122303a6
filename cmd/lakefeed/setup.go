package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lakefeed/lakefeed/exporter"
	"github.com/lakefeed/lakefeed/internal/config"
	"github.com/lakefeed/lakefeed/internal/monitor"
	"github.com/lakefeed/lakefeed/internal/problem"
)

// action is the body of a command.
type action func(context.Context, *exporter.Exporter) error

func (a *app) loadConfig(cmd *cobra.Command, required config.Sections) (*config.Config, error) {
	flags := cmd.Flags()
	for _, name := range []string{"config", "source", "to", "glue"} {
		// An unset shell variable must not send the command to the lake of some other file.
		if flag := flags.Lookup(name); flag.Changed && flag.Value.String() == "" {
			return nil, problem.Usage("--%s is empty", name).WithTry("%s --help", cmd.CommandPath())
		}
	}
	if strings.Contains(a.configFile, "://") {
		return nil, problem.Usage("--config takes a local file, and got a URL").WithTry("--source URL --to DIR")
	}
	if a.flags == (config.Flags{}) {
		return config.Load(a.configFile, required)
	}
	if flags.Changed("config") {
		return nil, problem.Usage("--source, --to and --glue stand in for a file, and cannot be used with --config").
			WithTry("put the setting in the file")
	}
	return config.FromFlags(a.flags, required)
}

// run runs an action that needs the given sections of the configuration.
func (a *app) run(cmd *cobra.Command, required config.Sections, do action) error {
	c, err := a.loadConfig(cmd, required)
	if err != nil {
		return err
	}
	if !required.Has(config.MonitorSection) {
		// The address belongs to the writer, which may be running beside this command.
		c.Monitor = config.Monitor{}
	}
	return a.runWith(cmd.Context(), c, do)
}

// runOrDelegate runs an action that a running writer can carry out, for a user who lacks the source's secrets.
func (a *app) runOrDelegate(cmd *cobra.Command, do action) error {
	const all = config.AllSections &^ config.MonitorSection
	c, incomplete := a.loadConfig(cmd, all)
	if incomplete != nil {
		var err error
		if c, err = a.loadConfig(cmd, all&^(config.SourceSection|config.TablesSection)); err != nil {
			return err
		}
		// The source must never be read without its table rules.
		c.Source.URL = ""
	}
	c.Monitor = config.Monitor{}
	err := a.runWith(cmd.Context(), c, do)
	if err != nil && incomplete != nil {
		a.log.Info("this command could not use the source itself", "cause", incomplete.Error())
	}
	return err
}

// tuneCollector returns a ballast for the caller to keep. It is never touched, so it takes no memory; it only spares
// a small heap the frequent collections that would cost more than its work.
func tuneCollector(memory int64) (ballast []byte) {
	if os.Getenv("GOGC") == "" {
		// A large heap is mostly row bytes, which cost the collector nothing, and fresh pages cost more than reused ones.
		debug.SetGCPercent(40)
		ballast = make([]byte, min(64<<20, memory/8))
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(memory/2*3 + int64(len(ballast)))
	}
	return ballast
}

func (a *app) runWith(ctx context.Context, c *config.Config, do action) error {
	defer runtime.KeepAlive(tuneCollector(c.State.Memory))
	tracker := monitor.NewTracker()
	if c.Monitor.Listen != "" {
		server, err := monitor.Listen(c.Monitor.Listen, tracker)
		if err != nil {
			return err
		}
		defer server.Close()
		a.log.Info("serving the monitor", "url", "http://"+server.Addr)
	}
	defer a.showProgress(ctx, tracker)()

	// For tests only: small tables then behave as large ones do. Unset or not a number, it is 0, which scales nothing.
	scaleDown, _ := strconv.ParseInt(os.Getenv("LAKEFEED_SCALE_DOWN"), 10, 64)
	return do(ctx, exporter.New(exporter.Options{Config: c, Log: a.log, Tracker: tracker, ScaleDown: scaleDown}))
}
