package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/monitor"
)

type top struct {
	Streams
	connection
	interval   time.Duration
	once, json bool
}

func topCommand(streams Streams) *cobra.Command {
	t := &top{Streams: streams}
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Show the running exchanges of all nodes, and what holds them back",
		Long: `Show the running exchanges of all nodes that share a NATS server, and say what holds
them back. BLOCKED is the part of the time that a producer was held back, and STARVED
that a reader had nothing, each on its worst channel. SKEW is the largest partition
over the mean. Ctrl-C ends it.`,
		Example: "  weir top\n  weir top --once --json",
		Args:    cobra.NoArgs,
		RunE:    running(t.run),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.BoolVar(&t.once, "once", false, "print one report, and exit")
	flags.BoolVar(&t.json, "json", false, "print each report as a line of JSON, with every channel")
	flags.DurationVar(&t.interval, "interval", time.Second, "`time` that each report covers")
	t.registerStore(flags)
	return cmd
}

func (t *top) run(ctx context.Context, _ []string) error {
	if t.interval < 500*time.Millisecond {
		return usagef("--interval is at least 500ms")
	}
	return t.with(ctx, t.Streams, func(node *broker.Node) error {
		for watcher := monitor.NewWatcher(node, t.interval); ; {
			report, err := t.next(ctx, watcher)
			switch {
			case err == nil:
				err = t.show(report)
			case ctx.Err() != nil && !t.once:
				return nil
			}
			if err != nil || t.once {
				return err
			}
		}
	})
}

// next waits for a report, which takes an interval if all is well.
func (t *top) next(ctx context.Context, watcher *monitor.Watcher) (monitor.Report, error) {
	const what = "the nodes to answer"
	defer time.AfterFunc(t.interval+patience, func() { t.notice("waiting for %s", what) }).Stop()
	limit := t.serverTimeout()
	asking, cancel := context.WithTimeout(ctx, t.interval+limit)
	defer cancel()
	report, err := watcher.Next(asking)
	if err != nil && ctx.Err() == nil && asking.Err() != nil {
		err = gaveUp(limit, what)
	}
	return report, err
}

func (t *top) show(report monitor.Report) error {
	if t.json {
		return json.NewEncoder(t.Out).Encode(report)
	}
	var page bytes.Buffer
	if err := printReport(&page, report); err != nil {
		return err
	}
	text := page.Bytes()
	if width, height, err := term.GetSize(int(t.Out.Fd())); err == nil && width > 0 && !t.once {
		text = []byte("\x1b[H\x1b[2J") // a new screen, with as much as fits
		for line := range bytes.Lines(page.Bytes()) {
			if height -= 1 + len(line)/width; height > 0 {
				text = append(text, line...)
			}
		}
	}
	_, err := t.Out.Write(text)
	return err
}

func printReport(w io.Writer, report monitor.Report) error {
	percent := func(part float64) string { return fmt.Sprintf("%.0f%%", 100*part) }
	table := [][]string{{"EXCHANGE", "SHAPE", "ROWS", "ROWS/S", "BYTES/S", "HELD", "BLOCKED", "STARVED", "SKEW"}}
	var findings [][]string
	for _, x := range report.Exchanges {
		table = append(table, []string{
			x.Name(), fmt.Sprintf("%dx%d", x.Producers, x.Partitions), humanize.Comma(x.Rows), humanize.Comma(int64(x.RowsPerSecond)),
			humanize.IBytes(uint64(x.BytesPerSecond)), humanize.IBytes(uint64(x.Held)), percent(x.Blocked), percent(x.Starved), fmt.Sprintf("%.1f", x.Skew),
		})
		for _, f := range x.Findings {
			findings = append(findings, []string{"! " + x.Name() + ": " + f.Text})
		}
	}
	if len(report.Exchanges) == 0 {
		table = [][]string{{"No exchange is running."}}
	} else if len(findings) > 0 {
		table = append(append(findings, nil), table...)
	}

	memory := func(m weir.MemoryStats) string {
		return humanize.IBytes(uint64(m.Used)) + " of " + humanize.IBytes(uint64(m.Limit))
	}
	table = append(table, nil, []string{"NODE", "SINKS", "SOURCES", "SEND MEMORY", "RECEIVE MEMORY"})
	for _, n := range report.Nodes {
		if n.Name != "" || n.Sinks+n.Sources > 0 {
			table = append(table, []string{cmp.Or(n.Name, "(unnamed)"), strconv.Itoa(n.Sinks), strconv.Itoa(n.Sources), memory(n.Send), memory(n.Receive)})
		}
	}
	return printTable(w, table)
}
