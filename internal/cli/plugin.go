package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/channeltest"
	"github.com/weir/weir/plugins/rpc"
)

type plugin struct {
	Streams
	pluginFlags
	json bool
	kit  channeltest.Config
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
	})
	check := &cobra.Command{
		Use: "check URL", Short: "Check that a channel type keeps the contract",
		Long: `Check that a channel type keeps the contract: directly, under whole exchanges, and
its store if it has one. It stops at the first check that fails, and says why.`,
		Example: `  weir plugin check redis://localhost:6379 --plugin-dir ./plugins --keep-going
  weir plugin check redis://localhost:6379 --plugin-dir ./plugins --only "one Claim wins"`,
		Args: cobra.ExactArgs(1), RunE: running(p.check),
	}
	check.Flags().StringVar(&p.kit.Only, "only", "", "run only the check of this `name`, or else those whose names contain it")
	check.Flags().BoolVar(&p.kit.KeepGoing, "keep-going", false, "run the other checks after one has failed")
	check.Flags().DurationVar(&p.kit.Patience, "patience", 10*time.Second, "`time` that the channel type has for what should be prompt")
	cmd.AddCommand(check)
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
	if p.kit.Patience <= 0 {
		return usagef("--patience takes a time such as 10s")
	}
	var reports []checkReport
	var failed []string
	p.kit.Driver, p.kit.URL = driver, args[0]
	for result := range channeltest.Check(ctx, p.kit) {
		report := checkReport{result.Name, "ok", result.Skipped, result.Took.Seconds()}
		if result.Err != nil {
			report.Result, report.Reason, failed = "failed", result.Err.Error(), append(failed, strconv.Quote(result.Name))
		} else if result.Skipped != "" {
			report.Result = "skipped"
		}
		if reports = append(reports, report); !p.json {
			if _, err := io.WriteString(p.Out, report.String()); err != nil {
				return err
			}
		}
	}
	if failed != nil {
		err = fmt.Errorf("%s:// fails %s: %s", scheme, count(int64(len(failed)), "check"), strings.Join(failed, ", "))
	}
	switch {
	case p.json:
		return errors.Join(printJSON(p.Out, reports), err)
	case err == nil && p.kit.Only == "":
		p.notice("%s:// keeps the contract", scheme)
	}
	return err
}

// String has a line for the result, and those of a failure below it.
func (r checkReport) String() string {
	text := fmt.Sprintf("%-8s %s", r.Result, printable(r.Name))
	if r.Result == "skipped" {
		return text + ": " + r.Reason + "\n"
	}
	for line := range strings.Lines(r.Reason) {
		text += "\n           " + printable(strings.Join(strings.Fields(line), " "))
	}
	return text + "\n"
}
