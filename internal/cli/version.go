package cli

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

type versionReport struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// thisVersion has what the go command stamps on a program: its tag, or else its commit.
func thisVersion() versionReport {
	report := versionReport{"(devel)", runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok {
		report.Version = info.Main.Version
	}
	return report
}

func versionCommand(streams Streams) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the version of this program",
		Args:  cobra.NoArgs,
		RunE: running(func(context.Context, []string) error {
			report := thisVersion()
			if asJSON {
				return printJSON(streams.Out, report)
			}
			_, err := fmt.Fprintln(streams.Out, "weir", report.Version, report.Go, report.Platform)
			return err
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "report as JSON")
	return cmd
}
