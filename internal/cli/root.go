// Package cli holds the commands of the varve binary.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/varvemq/varve/internal/admin"
)

// app is what every command gets: its process's surroundings, and the one global flag.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	environ        []string
	json           bool
}

// Main runs the command that the process was started with, and returns its exit code.
func Main() int {
	// A closed pipe must be an error that a command sees: a broker outlives the reader of its
	// logs, and bench has a topic to remove.
	signal.Ignore(syscall.SIGPIPE)
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, environ: os.Environ()}
	return a.run(context.Background(), os.Args[1:])
}

// Commands returns the tree of commands, to be looked at and not run.
func Commands() *cobra.Command { return new(app).rootCommand() }

func (a *app) run(ctx context.Context, args []string) (exitCode int) {
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // never nil, for which cobra reads os.Args
	err := root.ExecuteContext(ctx)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, syscall.EPIPE) && errors.Is(err, errOutput):
		// The reader has what it wanted, as in `varve consume orders | head`.
	case a.json || slices.Contains(args, "--json"): // parsing may have failed before that flag
		_ = writeJSON(a.stderr, admin.Error{Text: err.Error()})
	default:
		for line := range strings.SplitSeq(err.Error(), "\n") {
			a.note("varve: %s", line)
		}
	}
	return 1
}

func (a *app) rootCommand() *cobra.Command {
	root := parentCommand(&cobra.Command{
		Use:   "varve",
		Short: "Varve is a message broker for RocketMQ clients",
		Example: `  varve serve
  varve send orders 'first order'
  varve consume orders`,
		Version:       currentBuild().Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	},
		a.serveCommand(), a.statusCommand(), a.readyCommand(), a.configCommand(), a.clusterCommand(), a.topicCommand(), a.groupCommand(), a.sendCommand(),
		a.consumeCommand(), a.messageCommand(), a.timerCommand(), a.txnCommand(), a.dlqCommand(),
		a.tierCommand(), a.archiveCommand(), a.backupCommand(), a.restoreCommand(), a.importCommand(), a.userCommand(), a.aclCommand(), a.auditCommand(),
		a.benchCommand(), a.storeCommand(), a.versionCommand(),
	)
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print JSON, one value a line; errors too")
	root.AddCommand(a.completionCommand())
	a.addCompletions(root)
	root.CompletionOptions.DisableDefaultCmd = true
	root.SetHelpCommand(helpCommand())
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetFlagErrorFunc(usageError)
	return root
}

// parentCommand makes cmd hold subcommands. Left to itself, cobra would answer a misspelt one
// with the help and exit code 0.
func parentCommand(cmd *cobra.Command, children ...*cobra.Command) *cobra.Command {
	cmd.AddCommand(children...)
	cmd.SuggestionsMinimumDistance = 2
	cmd.FParseErrWhitelist.UnknownFlags = true // they are meant for the misspelt command
	cmd.Args = cobra.ArbitraryArgs
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return unknownCommand(cmd, args[0])
		}
		var names []string
		for _, child := range children {
			names = append(names, child.Name())
		}
		return usageError(cmd, fmt.Errorf("missing a command: %s", strings.Join(names, ", ")))
	}
	return cmd
}

func helpCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "help [COMMAND...]",
		Short:   "Show a command's help",
		Example: "  varve help group reset",
		RunE: func(cmd *cobra.Command, args []string) error {
			target, rest, err := cmd.Root().Find(args)
			if err != nil {
				return err
			}
			if len(rest) > 0 {
				return unknownCommand(target, rest[0])
			}
			target.InitDefaultHelpFlag()
			return target.Help()
		},
	}
}

func unknownCommand(parent *cobra.Command, name string) error {
	if near := parent.SuggestionsFor(name); len(near) > 0 {
		return fmt.Errorf("unknown command %q: did you mean `%s %s`?", name, parent.CommandPath(), near[0])
	}
	return usageError(parent, fmt.Errorf("unknown command %q", name))
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w (see `%s --help`)", err, cmd.CommandPath())
}

// checkArgs holds a command to its Use line, in which NAME is required, [NAME] is optional and [NAME...] may be repeated.
func checkArgs(cmd *cobra.Command, args []string) error {
	names := strings.Fields(cmd.Use)[1:]
	if len(args) > len(names) && !strings.HasSuffix(strings.TrimSuffix(cmd.Use, "]"), "...") {
		return usageError(cmd, fmt.Errorf("unexpected argument %q", args[len(names)]))
	}
	if len(args) < len(names) && !strings.HasPrefix(names[len(args)], "[") {
		return usageError(cmd, fmt.Errorf("missing %s", names[len(args)]))
	}
	return nil
}

// interruptible returns a context that ends at SIGINT or SIGTERM, for a command that has
// something to finish. A second signal ends the process.
func interruptible(parent context.Context) (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancel(parent)
	signals, stopped := make(chan os.Signal, 2), make(chan struct{})
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		for _, react := range []func(){cancel, func() { os.Exit(1) }} {
			select {
			case <-signals:
				react()
			case <-stopped:
				return
			}
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		close(stopped)
		cancel()
	}
}
