package cli

import (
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
	"github.com/weir/weir/internal/transfer/live"
	"github.com/weir/weir/internal/transfer/sending"
	"github.com/weir/weir/sinks"
)

type send struct {
	Streams
	connection
	flags      *pflag.FlagSet
	input      inputFlags
	producer   sending.Producer
	live, json bool
}

func sendCommand(streams Streams) *cobra.Command {
	s := &send{Streams: streams}
	cmd := &cobra.Command{
		Use:   "send NAME [FILE...]",
		Short: "Produce the rows of CSV, Parquet or Arrow files into an exchange",
		Long: `Produce the rows of CSV, Parquet or Arrow files, or of standard input, as one
producer of an exchange.

The exchange is stored, and readers see the rows once this command has succeeded.
If it fails or is killed, run it again. With --live nothing is stored: rows go
straight to 'weir recv --live', which may start before or after.`,
		Example: `  weir send weather weather.csv --by origin --partitions 4
  weir send logs day2.arrow --producer 1 --producers 2 --ttl 24h
  tail -f -n +1 sensors.csv | weir send sensors --live`,
		Args: named(0),
		RunE: running(s.run),
	}
	s.flags = cmd.Flags()
	s.flags.SortFlags = false
	s.producer.Register(s.flags)
	s.flags.BoolVar(&s.live, "live", false, "send straight to the readers, and store nothing")
	s.flags.BoolVar(&s.json, "json", false, "report as JSON")
	s.registerData(s.flags, 256<<20)
	s.input.register(s.flags)
	return cmd
}

func (s *send) check() error {
	for _, flag := range sending.StoredOnly {
		if s.live && s.flags.Changed(flag) {
			return fmt.Errorf("--%s is for stored exchanges, not --live", flag)
		}
	}
	return s.producer.Check()
}

func (s *send) run(ctx context.Context, args []string) (err error) {
	name, paths, start := args[0], args[1:], time.Now()
	if err := s.check(); err != nil {
		return usageError{err}
	}
	if len(paths) == 0 && !isTerminal(s.In) {
		paths = []string{"-"}
	}
	nodeName := ""
	if s.live {
		nodeName = live.ProducerNode(name, s.producer.Index)
	}
	node, err := s.open(ctx, s.Streams, nodeName, 1)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, node.Close()) }()

	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	s.input.options.Prompt = true
	quiet := s.sayWaiting(func() string { return waitingForInput(paths) })
	table, err := s.input.open(reading, paths, s.Streams)
	if quiet(); err != nil {
		return err
	}
	defer table.Close()
	ex, sink, err := s.openSink(ctx, node, name, table.Schema())
	if err != nil {
		return err
	}
	// A pipe may stay silent long after its last reader has gone.
	sink.Listen(func(state weir.State, _ error) {
		if state.Terminal() {
			stopReading()
		}
	})

	stored, err := true, s.produce(ctx, ex, sink, table)
	if !s.live {
		stored, err = s.producer.Outcome(name, err)
	}
	if err != nil {
		return err
	}
	s.notices(table.Notices())
	s.noteSkew(ex.Route, sink)
	return s.report(ex, sink, stored, time.Since(start))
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
	if !s.live {
		defer s.sayIfSlow(theStore)() // --force deletes first
		sink, err := s.producer.Open(ctx, node, ex, schema)
		return ex, sink, err
	}
	sink, err := live.Sink(node, ex, s.producer.Index, s.producer.Schema(schema))
	return ex, sink, err
}

// produce sends every file, and returns how the sink ended.
func (s *send) produce(ctx context.Context, ex broker.Exchange, sink *sinks.Shuffle, table *files.Table) error {
	defer s.showProgress("sending", table.Size(), table.Progress)()
	watch := stallWatch{sink: sink, name: ex.ID, live: s.live}
	defer s.sayWaiting(watch.look)()

	for _, in := range table.Inputs {
		if err := sendFile(ctx, ex, sink, in); err != nil {
			sink.Abort(err) // no effect if the sink ended first, and so stopped the reading
			return sink.Err()
		}
	}
	return sink.Finish(ctx)
}

func sendFile(ctx context.Context, ex broker.Exchange, sink *sinks.Shuffle, in *files.Input) error {
	earlier := sending.Rows(ex.Route, sink)
	err := in.Each(func(rec arrow.Record) error { return sending.Send(ctx, ex, sink, rec) })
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
	}{ex.ID, sent && !s.live, exchangeReport{Seconds: took.Seconds(), Channels: []channelReport{}}}
	if sent {
		report.exchangeReport = newReport(ex.Route, took, sink)
	}
	rows, partitions := count(report.Rows, "row"), count(int64(len(ex.Consumers)), "partition")
	switch {
	case s.json:
		return printJSON(s.Out, report)
	case !sent:
		s.notice("nothing was stored: producer %d of exchange %q had already committed", s.producer.Index, ex.ID)
	case s.live:
		s.notice("sent %s to %s of exchange %q, whose readers have all they wanted", rows, partitions, ex.ID)
	default:
		s.notice("stored %s in %s of exchange %q", rows, partitions, ex.ID)
	}
	return nil
}
