package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/bench"
)

// Streams are a process's standard files.
type Streams struct{ In, Out, Err *os.File }

// notice tells the user something, on one line.
func (s Streams) notice(format string, args ...any) {
	_, _ = fmt.Fprintln(s.Err, "weir:", printable(strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", "; ")))
}

// A failure is an error of a command that was called correctly. Any other error
// is wrong usage.
type failure struct{ error }

// A usageError is wrong usage that a command finds once it is running.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// running adapts a command's body to cobra.
func running(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		err := run(cmd.Context(), args)
		if err == nil || errors.As(err, new(usageError)) {
			return err
		}
		return failure{err}
	}
}

func rootCommand(streams Streams) *cobra.Command {
	root := &cobra.Command{
		Use:           "weir",
		Short:         "Weir moves Arrow tables between the tasks of a query or pipeline",
		Version:       thisVersion().Version,
		SilenceErrors: true, SilenceUsage: true, DisableSuggestions: true,
	}
	root.AddCommand(
		shuffleCommand(streams), serveCommand(streams), sendCommand(streams), recvCommand(streams),
		lsCommand(streams), infoCommand(streams), rmCommand(streams), backupCommand(streams), restoreCommand(streams),
		healthCommand(streams), topCommand(streams), benchCommand(streams), pluginCommand(streams), versionCommand(streams),
	)
	return root
}

// Run runs the command, and returns its exit code: 0, 1 for a failure, or 2 for
// wrong usage.
func Run(ctx context.Context, args []string, streams Streams) int {
	if bench.Assist() {
		return 0
	}
	root := rootCommand(streams)
	root.SetArgs(args)
	root.SetOut(streams.Out)
	root.SetErr(streams.Err)

	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		streams.notice("interrupted")
		return 1
	case errors.As(err, new(failure)):
		streams.notice("%v", err)
		return 1
	default:
		streams.notice("%v; see '%s --help'", err, cmd.CommandPath())
		return 2
	}
}
