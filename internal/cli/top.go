package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/monitor"
	"github.com/weir/weir/plugins"
)

type top struct {
	Streams
	connection
	interval          time.Duration
	once, json, ended bool
}

func topCommand(streams Streams) *cobra.Command {
	t := &top{Streams: streams}
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Show the running exchanges of all nodes, and what holds them back",
		Long: `Show the running exchanges of all nodes that share a NATS server, and say what holds
them back. BLOCKED is the part of the time that a producer was held back, and STARVED
that a reader had nothing, each on its worst channel. SKEW is the largest partition
over the mean. Ctrl-C ends it.

With --ended it lists what has finished or failed, and why. Once a process has
exited, only a gateway that was running at the time remembers its exchanges.`,
		Example: "  weir top\n  weir top --once --json\n  weir top --ended",
		Args:    cobra.NoArgs,
		RunE:    running(t.run),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.BoolVar(&t.once, "once", false, "print one report, and exit")
	flags.BoolVar(&t.ended, "ended", false, "print the last 300 exchanges that have ended, and exit")
	flags.BoolVar(&t.json, "json", false, "print each report as a line of JSON, with every channel")
	flags.DurationVar(&t.interval, "interval", time.Second, "`time` between reports, and the least that each covers")
	t.registerStore(flags)
	return cmd
}

func (t *top) run(ctx context.Context, _ []string) error {
	if t.interval < 500*time.Millisecond {
		return usagef("--interval is at least 500ms")
	}
	t.once = t.once || t.ended
	err := t.with(ctx, t.Streams, func(node *broker.Node) error { return t.watch(ctx, monitor.NewWatcher(node, t.interval)) })
	if errors.Is(err, errors.ErrUnsupported) { // as a node with no name needs a store, which tcp lacks
		scheme, _, _ := strings.Cut(t.url.chosen(), "://")
		return fmt.Errorf("the nodes of the channel type %s cannot be surveyed, so what runs there is not known; 'weir top' needs NATS, and a Go program can watch its own node with package monitor", scheme)
	}
	return err
}

func (t *top) watch(ctx context.Context, watcher *monitor.Watcher) error {
	for {
		report, err := t.next(ctx, watcher)
		switch {
		case err == nil && report.Alone:
			return errors.ErrUnsupported
		case err == nil:
			err = t.show(report)
		case ctx.Err() != nil && !t.once:
			return nil
		}
		if err != nil || t.once {
			return err
		}
	}
}

// next waits for a report, which takes an interval if all is well. It outlasts a server's restart.
func (t *top) next(ctx context.Context, watcher *monitor.Watcher) (monitor.Report, error) {
	const what = "the nodes to answer"
	since := time.Now().Format(time.TimeOnly)
	defer time.AfterFunc(t.interval+patience, func() { t.notice("waiting for %s; nothing is known since %s", what, since) }).Stop()
	limit := t.serverTimeout()
	asking, cancel := context.WithTimeout(ctx, t.interval+limit)
	defer cancel()
	for {
		report, err := watcher.Next(asking)
		if err == nil || ctx.Err() != nil || errors.Is(err, plugins.ErrPermanent) {
			return report, err
		}
		select {
		case <-asking.Done():
			return report, cmp.Or(ctx.Err(), gaveUp(limit, what))
		case <-time.After(quietFor):
		}
	}
}

func (t *top) show(report monitor.Report) error {
	switch {
	case t.ended && t.json:
		return json.NewEncoder(t.Out).Encode(map[string][]monitor.Ended{"ended": append([]monitor.Ended{}, report.Ended...)})
	case t.ended:
		return printEnded(t.Out, report.Ended)
	case t.json:
		report.Ended = nil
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
