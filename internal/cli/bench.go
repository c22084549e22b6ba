package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/bench"
)

type benchmark struct {
	Streams
	options   bench.Options
	names     []string
	all, json bool
}

func benchCommand(streams Streams) *cobra.Command {
	b := &benchmark{Streams: streams}
	cmd := &cobra.Command{
		Use: "bench", Short: "Measure Weir beside its peers", Long: benchHelp(),
		Example: "  weir bench --case direct-128k\n  weir bench --all --json", Args: cobra.NoArgs, RunE: running(b.run),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringSliceVar(&b.names, "case", nil, "run only the cases with these `names`")
	flags.BoolVar(&b.all, "all", false, "run the second list of cases too")
	flags.BoolVar(&b.json, "json", false, "report as JSON")
	flags.IntVar(&b.options.Rounds, "rounds", 7, "`number` of rounds, in each of which Weir and its peer run once")
	flags.DurationVar(&b.options.Time, "round-time", time.Second, "`time` that each runs in a round")
	flags.StringVar(&b.options.Profile, "profile", "", "run one case without its peer, and write CPU profiles into this `folder`")
	return cmd
}

func benchHelp() string {
	var usual, extra strings.Builder
	for _, c := range bench.Cases {
		list := &usual
		if c.Extra {
			list = &extra
		}
		fmt.Fprintf(list, "  %-18s%s\n", c.Name, c.About)
	}
	return `Measure Weir beside its peers, on this machine. Run nothing else meanwhile. A ratio
above 1 means that Weir is better. Each case takes about 20 s.

Cases:
` + usual.String() + "\nWith --all or --case:\n" + extra.String()
}

// choose returns the cases to run, or reports wrong usage.
func (b *benchmark) choose() (cases []bench.Case, err error) {
	var known []string
	for _, c := range bench.Cases {
		known = append(known, c.Name)
		if slices.Contains(b.names, c.Name) || len(b.names) == 0 && (b.all || !c.Extra) {
			cases = append(cases, c)
		}
	}
	for _, name := range b.names {
		if !slices.Contains(known, name) {
			return nil, usagef("there is no case %q; choose from %s", name, strings.Join(known, ", "))
		}
	}
	switch {
	case b.options.Rounds < 1 || b.options.Time < time.Millisecond:
		return nil, usagef("--rounds is at least 1, and --round-time at least 1ms")
	case b.options.Profile != "" && len(cases) > 1:
		return nil, usagef("--profile takes one --case")
	default:
		return cases, nil
	}
}

func (b *benchmark) run(ctx context.Context, _ []string) error {
	cases, err := b.choose()
	if err != nil {
		return err
	}
	var results []bench.Result
	table := [][]string{{"CASE", "UNIT", "WEIR", "PEER", "RATIO", "TARGET", ""}}
	for i, c := range cases {
		if len(cases) > 1 {
			b.notice("%d of %d: %s", i+1, len(cases), c.About)
		}
		result, err := c.Run(ctx, b.options)
		if err != nil {
			return err
		}
		results, table = append(results, result), append(table, benchRow(result))
	}
	if b.json {
		return printJSON(b.Out, results)
	}
	return printTable(b.Out, table)
}

func benchRow(r bench.Result) []string {
	number := func(n float64) string {
		if n >= 100 {
			return humanize.Comma(int64(n + 0.5))
		}
		return fmt.Sprintf("%.3g", n)
	}
	measured := func(n, spread float64) string { return fmt.Sprintf("%s ±%.0f%%", number(n), 100*spread) }
	var peer, ratio, target, notes string
	if r.Peer > 0 {
		peer, ratio = measured(r.Peer, r.PeerSpread), number(r.Ratio)
	}
	if r.Peer > 0 && r.Target > 0 {
		target = number(r.Target)
		if r.Ratio < r.Target {
			target += ", missed"
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.Notes)) {
		notes += name + "=" + number(r.Notes[name]) + " "
	}
	return []string{r.Case, r.Unit, measured(r.Weir, r.WeirSpread), peer, ratio, target, notes}
}
