package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/channeltest"
	"github.com/weir/weir/plugins/rpc"
)

type plugin struct {
	Streams
	pluginFlags
	json bool
}

func pluginCommand(streams Streams) *cobra.Command {
	p := &plugin{Streams: streams}
	cmd := &cobra.Command{
		Use: "plugin", Short: "List channel types, and check one", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return errors.New("choose list or check") },
	}
	p.register(cmd.PersistentFlags())
	cmd.PersistentFlags().BoolVar(&p.json, "json", false, "report as JSON")
	cmd.AddCommand(&cobra.Command{
		Use: "list", Short: "List the built-in channel types, and the plugins, each of which it starts",
		Example: "  weir plugin list --plugin-dir ./plugins",
		Args:    cobra.NoArgs, RunE: running(p.list),
	}, &cobra.Command{
		Use: "check URL", Short: "Check that a channel type keeps the contract",
		Long: `Check that a channel type keeps the contract: directly, under whole exchanges, and
its store if it has one. It stops at the first check that fails, and says why.`,
		Example: "  weir plugin check redis://localhost:6379 --plugin-dir ./plugins",
		Args:    cobra.ExactArgs(1), RunE: running(p.check),
	})
	return cmd
}

type pluginReport struct {
	Scheme string `json:"scheme"`
	Path   string `json:"path,omitempty"` // unless it is built in
	Store  bool   `json:"store"`
	Error  string `json:"error,omitempty"`
}

func (p *plugin) list(ctx context.Context, _ []string) error {
	schemes, failures := p.finder("").Schemes()
	if failures != nil {
		return failures
	}
	var reports []pluginReport
	table := [][]string{{"SCHEME", "STORE", "FROM"}}
	for _, scheme := range schemes {
		report, err := p.describe(ctx, scheme)
		row := []string{scheme, strconv.FormatBool(report.Store), report.Path}
		if err != nil {
			report.Error, row[1], failures = err.Error(), "?", errors.Join(failures, err)
		} else if report.Path == "" {
			row[2] = "built in"
		}
		reports, table = append(reports, report), append(table, row)
	}
	if p.json {
		return errors.Join(printJSON(p.Out, reports), failures)
	}
	return errors.Join(printTable(p.Out, table), failures)
}

func (p *plugin) describe(ctx context.Context, scheme string) (pluginReport, error) {
	report, url := pluginReport{Scheme: scheme}, scheme+"://"
	driver, _, err := p.finder(url).Find(url)
	if plugin, ok := driver.(rpc.Plugin); ok && err == nil {
		description, err := plugin.Describe(ctx)
		report.Path, report.Store = plugin.Path, description.Store
		return report, err
	}
	_, report.Store = driver.(plugins.StoreDriver)
	return report, err
}

type checkReport struct {
	Name string `json:"name"`
	// Result is ok, skipped or failed.
	Result  string  `json:"result"`
	Reason  string  `json:"reason,omitempty"`
	Seconds float64 `json:"seconds"`
}

func (p *plugin) check(ctx context.Context, args []string) error {
	driver, scheme, err := p.finder(args[0]).Find(args[0])
	if err != nil {
		return err
	}
	var reports []checkReport
	for result := range channeltest.Check(ctx, channeltest.Config{Driver: driver, URL: args[0]}) {
		report := checkReport{result.Name, "ok", result.Skipped, result.Took.Seconds()}
		line := result.Name
		if result.Err != nil {
			report.Result, report.Reason = "failed", result.Err.Error()
			err = fmt.Errorf("%s:// fails the check %q: %w", scheme, result.Name, result.Err)
		} else if result.Skipped != "" {
			report.Result, line = "skipped", line+": "+result.Skipped
		}
		if reports = append(reports, report); !p.json {
			if _, failed := fmt.Fprintf(p.Out, "%-8s %s\n", report.Result, line); failed != nil {
				return failed
			}
		}
	}
	if p.json {
		return errors.Join(printJSON(p.Out, reports), err)
	} else if err == nil {
		p.notice("%s:// keeps the contract", scheme)
	}
	return err
}
