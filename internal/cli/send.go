package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/files"
	"github.com/weir/weir/internal/transfer/sending"
	"github.com/weir/weir/sinks"
)

type send struct {
	Streams
	connection
	flags    *pflag.FlagSet
	input    inputFlags
	producer sending.Producer
	feed     feedFlags
	stream   streamFlags
	json     bool
}

func sendCommand(streams Streams) *cobra.Command {
	s := &send{Streams: streams}
	cmd := &cobra.Command{
		Use:   "send NAME [FILE...]",
		Short: "Produce the rows of CSV, JSON Lines, Parquet or Arrow files into an exchange",
		Long: `Produce the rows of CSV, JSON Lines, Parquet or Arrow files, of folders of them, or of
standard input, as one producer of an exchange.

The exchange is stored, and readers see the rows once this command has succeeded.
If it fails or is killed, run it again. With --live nothing is stored: rows go
straight to 'weir recv --live', which may start before or after.

With --continuous the exchange has no end. Rows are committed every second, and a
later send adds to it. If one is killed, the same files are taken up where it stopped.`,
		Example: `  weir send weather weather.csv --by origin --partitions 4
  weir send logs day2.arrow --producer 1 --producers 2 --ttl 24h
  tail -f -n +1 sensors.csv | weir send sensors --live
  read-sensors | weir send feed --continuous --by device --retain 1h
  weir send clicks --continuous --from-stream EVENTS --subject "clicks.>"`,
		Args: named(0),
		RunE: running(s.run),
	}
	s.flags = cmd.Flags()
	s.flags.SortFlags = false
	s.producer.Register(s.flags)
	s.feed.register(s.flags)
	s.stream.register(s.flags)
	s.flags.BoolVar(&s.json, "json", false, "report as JSON")
	s.registerData(s.flags, 256<<20)
	s.input.register(s.flags)
	return cmd
}

func (s *send) run(ctx context.Context, args []string) (err error) {
	name, paths, start := args[0], args[1:], time.Now()
	if err := cmp.Or(s.producer.Check(), s.feed.check(s.flags, s.producer.Continuous), s.stream.check(s.producer.Continuous, paths)); err != nil {
		return usageError{err}
	}
	if len(paths) == 0 && !isTerminal(s.In) {
		paths = []string{"-"}
	}
	node, err := s.open(ctx, s.Streams, s.producer.NodeName(name), 1)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, node.Close()) }()
	if s.stream.name != "" {
		return s.sendStream(ctx, node, name)
	}

	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	s.input.Options.Prompt = true
	quiet := s.sayWaiting(func() string { return waitingForInput(paths) })
	table, err := s.input.open(reading, paths, s.Streams)
	if quiet(); err != nil {
		return err
	}
	defer table.Close()
	ex, sink, err := s.openSink(ctx, node, name, table.Schema())
	if err != nil {
		return table.Explain(err)
	}
	// A pipe may stay silent long after its last reader has gone.
	sink.Listen(func(state weir.State, _ error) {
		if state.Terminal() {
			stopReading()
		}
	})

	ended := s.produce(ctx, ex, sink, table)
	if err := s.producer.Explain(ctx, node, name, ended); err != nil {
		return err
	}
	s.notices(table.Notices())
	s.notices(s.producer.Notices)
	s.noteSkew(ex.Route, sink)
	return s.report(ex, sink, ended == nil, time.Since(start))
}

func waitingForInput(paths []string) string {
	if len(paths) == 1 && paths[0] == "-" {
		return "more of standard input, to tell its columns' types"
	}
	return ""
}

func (s *send) openSink(ctx context.Context, node *broker.Node, name string, schema *arrow.Schema) (broker.Exchange, *sinks.Shuffle, error) {
	ex, err := s.producer.Exchange(name, schema)
	if err != nil {
		return ex, nil, err
	}
	defer s.sayIfSlow(theStore)()
	s.producer.Fill = s.input.Options.UnionByName
	sink, err := s.producer.Open(ctx, node, ex, schema)
	return ex, sink, err
}

// produce sends every file, and returns how the sink ended.
func (s *send) produce(ctx context.Context, ex broker.Exchange, sink *sinks.Shuffle, table *files.Table) error {
	defer s.showProgress("sending", table.Size(), table.Progress)()
	watch := stallWatch{sink: sink, name: ex.ID, live: s.producer.Live}
	defer s.sayWaiting(watch.look)()

	if ex.Continuous {
		err := s.feedFiles(ctx, ex, sink, table)
		if errors.Is(err, context.Canceled) { // perhaps as the sink ended first, and so stopped the reading
			return cmp.Or(sink.Err(), err)
		}
		return err
	}
	for _, in := range table.Inputs {
		if err := sendFile(ctx, ex, sink, in, s.producer.Send); err != nil {
			sink.Abort(err) // no effect if the sink ended first, and so stopped the reading
			return sink.Err()
		}
	}
	return sink.Finish(ctx)
}

type sendFunc func(context.Context, broker.Exchange, sinks.Sink, arrow.Record) error

func sendFile(ctx context.Context, ex broker.Exchange, sink *sinks.Shuffle, in *files.Input, send sendFunc) error {
	earlier := sending.Rows(ex.Route, sink)
	err := in.Each(func(rec arrow.Record) error { return send(ctx, ex, sink, rec) })
	switch {
	case !errors.Is(err, weir.ErrUnsorted) || sink.Err() != nil:
		return err
	case earlier > 0:
		return fmt.Errorf("%s, which follows %s: %w; sort the input, or leave out --sorted or --sorted-by", in.Name, count(earlier, "row"), err)
	default:
		return fmt.Errorf("%s: %w; sort it, or leave out --sorted or --sorted-by", in.Name, err)
	}
}

func (s *send) report(ex broker.Exchange, sink *sinks.Shuffle, sent bool, took time.Duration) error {
	report := struct {
		Name   string `json:"name"`
		Stored bool   `json:"stored"`
		exchangeReport
	}{ex.ID, sent && !s.producer.Live, exchangeReport{Seconds: took.Seconds(), Channels: []channelReport{}}}
	if sent {
		report.exchangeReport = newReport(ex.Route, took, sink)
	}
	rows, partitions := count(report.Rows, "row"), count(int64(len(ex.Consumers)), "partition")
	switch {
	case s.json:
		return printJSON(s.Out, report)
	case !sent:
		s.notice("nothing was stored: producer %d of exchange %q had already committed", s.producer.Index, ex.ID)
	case s.producer.Live:
		s.notice("sent %s to %s of exchange %q, whose readers have all they wanted", rows, partitions, ex.ID)
	case ex.Continuous:
		s.notice("added %s to %s of exchange %q", rows, partitions, ex.ID)
	default:
		s.notice("stored %s in %s of exchange %q", rows, partitions, ex.ID)
	}
	return nil
}
