package main

import (
	"errors"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lakefeed/lakefeed/internal/config"
	"github.com/lakefeed/lakefeed/internal/problem"
)

const (
	textFormat = "text"
	jsonFormat = "json"
)

// app holds what all commands share.
type app struct {
	out     *printer
	console *console
	log     *slog.Logger
	// parsed is set once the command line has been understood.
	parsed bool

	configFile          string
	flags               config.Flags
	logFormat, logLevel string
	profiles            profiles
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "lakefeed",
		Short: "Keep PostgreSQL and MySQL tables current in S3 as Parquet",
		Long: `lakefeed keeps PostgreSQL and MySQL tables current in S3 or a folder as Parquet, ready for Athena and Spark.

Exit codes: 0 done, 1 failed, 2 wrong usage or configuration.`,
		Example: `  # Export a database to a folder, with no configuration file
  lakefeed start --once --source postgresql://cdc@localhost/app --to ./lake

  # Write a configuration, check it, and follow changes
  lakefeed discover --source postgresql://cdc@localhost/app --config-out lakefeed.yml
  lakefeed preflight
  lakefeed start`,
		Version:           buildVersion(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: a.prepare,
	}
	root.SetVersionTemplate(versionLine() + "\n")
	root.SetFlagErrorFunc(withoutFlagValue)
	a.addGlobalFlags(root)
	root.AddCommand(
		a.discoverCommand(), a.preflightCommand(), a.initCommand(), a.startCommand(), a.snapshotCommand(),
		a.statusCommand(), a.resyncCommand(), a.verifyCommand(), a.compactCommand(), a.catalogCommand(),
		a.teardownCommand(), a.versionCommand(),
	)
	root.SetOut(a.out.destination)
	root.InitDefaultCompletionCmd()
	for _, cmd := range append(root.Commands(), root) {
		if cmd.HasSubCommands() {
			// By itself cobra would print the help and exit with 0, which hides a typo in a script.
			cmd.Args, cmd.RunE, cmd.SuggestionsMinimumDistance = cobra.ArbitraryArgs, rejectMissingCommand, 2
		} else {
			cmd.ValidArgsFunction = cobra.NoFileCompletions
		}
	}
	return root
}

func (a *app) addGlobalFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVarP(&a.configFile, "config", "c", config.DefaultFile, "read the configuration from `FILE`")
	flags.StringVar(&a.flags.Source, "source", "", "with no file: the database's `URL`, postgresql:// or mysql://")
	flags.StringVar(&a.flags.To, "to", "", "with no file: the `LAKE`, a folder or s3://bucket/prefix")
	flags.StringVar(&a.flags.Glue, "glue", "", "with no file: register the tables in this Glue `DATABASE`")
	flags.StringVar(&a.logFormat, "log-format", textFormat, "the log's `FORMAT`: text or json")
	flags.StringVar(&a.logLevel, "log-level", "info", "the least `LEVEL` to log: debug, info, warn or error")
	flags.StringVar(&a.profiles.cpuPath, "cpuprofile", "", "write a CPU profile to `FILE`")
	flags.StringVar(&a.profiles.memoryPath, "memprofile", "", "write an allocation profile to `FILE`")
	flags.Lookup("cpuprofile").Hidden, flags.Lookup("memprofile").Hidden = true, true

	// These fail only for a flag that is not defined above.
	_ = root.MarkPersistentFlagFilename("config", "yml", "yaml")
	_ = root.MarkPersistentFlagDirname("to")
	_ = root.RegisterFlagCompletionFunc("log-format", choices(textFormat, jsonFormat))
	_ = root.RegisterFlagCompletionFunc("log-level", choices("debug", "info", "warn", "error"))
}

func choices(words ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
}

func (a *app) prepare(*cobra.Command, []string) error {
	var level slog.Level
	if err := level.UnmarshalText([]byte(a.logLevel)); err != nil {
		return problem.Usage("--log-level must be debug, info, warn or error")
	}
	options := &slog.HandlerOptions{Level: level}
	switch a.logFormat {
	case textFormat:
		a.log = slog.New(slog.NewTextHandler(a.console, options))
	case jsonFormat:
		a.log = slog.New(slog.NewJSONHandler(a.console, options))
	default:
		return problem.Usage("--log-format must be text or json")
	}
	slog.SetDefault(a.log)
	a.parsed = true
	return a.profiles.start()
}

func rejectMissingCommand(cmd *cobra.Command, args []string) error {
	var names []string
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			names = append(names, sub.Name())
		}
	}
	if len(args) == 0 {
		return problem.Usage("a command is missing: %s", strings.Join(names, ", ")).WithTry("%s --help", cmd.CommandPath())
	}
	try := "--help"
	if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
		try = similar[0]
	}
	return problem.Usage("unknown command %s", shownArgument(args[0])).WithTry("%s %s", cmd.CommandPath(), try)
}

// withoutFlagValue keeps the parser from repeating the URL of a mistyped -source=URL.
func withoutFlagValue(_ *cobra.Command, err error) error {
	text, _, _ := strings.Cut(err.Error(), "=")
	return errors.New(text)
}

// noArguments is cobra.NoArgs without the echo of a misplaced URL and its password.
func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return problem.Usage("%s takes no argument, and got %s", cmd.Name(), shownArgument(args[0]))
	}
	return nil
}

// tableArguments refuses a URL that has lost its --source.
func tableArguments(cmd *cobra.Command, args []string) error {
	for _, arg := range args {
		if strings.Contains(arg, "://") {
			return problem.Usage("%s takes tables as SCHEMA.TABLE, and got a URL", cmd.Name())
		}
	}
	return nil
}

func shownArgument(arg string) string {
	if strings.ContainsAny(arg, "@=") || strings.Contains(arg, "://") {
		return "a URL (which belongs after --source or --to)"
	}
	return `"` + safe(arg) + `"`
}
