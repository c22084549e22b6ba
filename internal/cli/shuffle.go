package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/embedded"
	"github.com/weir/weir/internal/files"
	"github.com/weir/weir/internal/transfer/sending"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

type shuffle struct {
	Streams
	input       inputFlags
	output      outputFlags
	routing     sending.Routing
	server      connection
	out         string
	format      files.Format
	memory      size
	force, json bool
}

func shuffleCommand(streams Streams) *cobra.Command {
	s := &shuffle{Streams: streams, format: files.ArrowFile}
	cmd := &cobra.Command{
		Use:   "shuffle FILE... --out DIR",
		Short: "Split CSV, JSON Lines, Parquet or Arrow files into partitions",
		Long: `Split CSV, JSON Lines, Parquet or Arrow files into partitions, through an exchange
in one process. An input is a file, a folder, a pattern in quotes, or - for standard input.

Each file is a producer, or shares one if there are over 16. Producers and partitions
take turns on two nodes, so some channels are local and the rest run over NATS JetStream,
or --url. The files DIR/part-00000.arrow, ... appear only when all of them are complete.`,
		Example: `  weir shuffle sensors.csv --by device --partitions 4 --out out
  weir shuffle jan.arrow feb.arrow --by site,device --out out --force --json
  weir shuffle 'logs/**/*.jsonl.gz' --by user --format parquet --out out
  xzcat big.csv.xz | weir shuffle - --out out --url nats://localhost:4222`,
		RunE: running(s.run),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&s.out, "out", "", "`folder` for the partitions")
	s.routing.Register(flags, "4")
	flags.Var(&s.format, "format", "arrow (IPC file), arrows (IPC stream), parquet or csv")
	flags.BoolVar(&s.force, "force", false, "replace the partitions of an earlier run")
	flags.BoolVar(&s.json, "json", false, "report as JSON")
	flags.Var(&s.memory, "memory", "budget for rows on their way, over both nodes (default 256KiB a partition, from 32MiB to 1GiB)")
	s.server.registerTimeout(flags)
	s.server.url.register(flags, "a server in this process")
	s.input.register(flags)
	s.output.register(flags)
	return cmd
}

func (s *shuffle) run(ctx context.Context, paths []string) error {
	start := time.Now()
	if err := s.routing.Check(4); err != nil {
		return usageError{err}
	} else if s.out == "" || s.out == "-" {
		return usagef("name a folder for the partitions with --out")
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	s.input.Options.Output = s.out
	table, err := s.input.open(ctx, paths, s.Streams)
	if err != nil {
		return err
	}
	defer table.Close()
	ex, err := s.routing.Plan(table.Schema())
	if err != nil {
		return fmt.Errorf("%s: %w", table.Inputs[0].Name, table.Explain(err))
	}
	parts, err := files.NewParts(s.out, s.format, s.force)
	if err != nil {
		return err
	}
	defer parts.Discard()

	stop := s.showProgress("shuffling", table.Size(), table.Progress)
	producers, err := s.exchange(ctx, cancel, table, ex, parts)
	if stop(); err != nil {
		return err
	}
	if err := parts.Commit(); err != nil {
		return err
	}
	s.notices(table.Notices())
	s.notices(s.output.CSV.Notices())
	s.noteSkew(ex.Route, producers...)
	return s.report(newReport(ex.Route, time.Since(start), producers...))
}

func (s *shuffle) report(report exchangeReport) error {
	if s.json {
		return printJSON(s.Out, report)
	}
	if err := printTable(s.Out, report.table()); err != nil {
		return err
	}
	s.notice("wrote %s to %s in %s, in %s", count(report.Rows, "row"), count(int64(s.routing.Partitions), "partition"), s.out, duration(report.Seconds))
	return nil
}

// exchange runs all producers and readers. The first to fail cancels the rest.
func (s *shuffle) exchange(ctx context.Context, cancel context.CancelCauseFunc, table *files.Table, ex broker.Exchange, parts *files.Parts) (producers []*sinks.Shuffle, err error) {
	nodes, closeNodes, err := s.openNodes(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, closeNodes()) }()
	if s.server.url.chosen() != "" {
		defer s.sayIfStuck("the server", undelivered(nodes))()
	}
	ex.Query, ex.ID = "shuffle", "files"
	shares := share(ex, table.Inputs)
	for i := range shares {
		ex.Producers = append(ex.Producers, nodes[i%2].Name())
	}
	for i := range s.routing.Partitions {
		ex.Consumers = append(ex.Consumers, nodes[i%2].Name())
	}

	var tasks sync.WaitGroup
	start := func(task func() error) {
		tasks.Go(func() {
			if err := task(); err != nil {
				cancel(err)
			}
		})
	}
	producers = make([]*sinks.Shuffle, len(shares))
	for i, inputs := range shares {
		start(func() (err error) {
			if producers[i], err = nodes[i%2].Sink(ex, i, s.routing.Schema(table.Schema())); err != nil {
				return err
			}
			for _, in := range inputs {
				if err := sendFile(ctx, ex, producers[i], in, sending.Send); err != nil {
					return err
				}
			}
			return producers[i].Finish(ctx)
		})
	}
	for i := range ex.Consumers {
		start(func() error {
			source, err := nodes[i%2].Source(ex, i)
			if err != nil {
				return err
			}
			return s.writePart(ctx, source, table, parts, i)
		})
	}
	if tasks.Wait(); ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return producers, nil
}

// share gives each producer its files. Memory grows with the producers, so many files take turns
// on a few. Sorted ones cannot: they are merged, and so must all be read at once.
func share(ex broker.Exchange, inputs []*files.Input) [][]*files.Input {
	const mostProducers = 16
	each := (len(inputs) + mostProducers - 1) / mostProducers
	if ex.Order != arrowblock.Unsorted || len(ex.SortBy) > 0 {
		each = 1
	}
	return slices.Collect(slices.Chunk(inputs, each))
}

// budget returns --memory, or its default.
func (s *shuffle) budget() int64 {
	// With less for each partition, blocks get so small that their framing costs the most.
	const perPartition, least, most = 256 << 10, 32 << 20, 1 << 30
	usual := min(max(int64(s.routing.Partitions)*perPartition, least), most)
	return cmp.Or(int64(s.memory), usual)
}

// openNodes opens two nodes, on a server of their own unless there is a URL.
func (s *shuffle) openNodes(ctx context.Context) (nodes []*broker.Node, closeAll func() error, err error) {
	var server *embedded.Server
	closeAll = func() (err error) {
		for _, node := range nodes {
			node.Abort("shuffle", context.Canceled) // lets both nodes settle before either leaves
		}
		for _, node := range nodes {
			err = errors.Join(err, node.Close())
		}
		if server != nil {
			err = errors.Join(err, server.Close())
		}
		return err
	}
	budget := max(1, s.budget()/4) // each of two nodes sends and receives
	config := broker.Config{SendMemory: budget, ReceiveMemory: budget, QueryShare: 1}
	if s.server.timeout > 0 { // both nodes are in this process, so any of these waits is for the server
		limit := s.server.serverTimeout()
		config.OpenTimeout, config.DeliveryTimeout, config.PeerTimeout = limit, limit, limit
	}
	s.server.url.apply(&config, "")
	if config.URL == "" {
		if server, err = embedded.Start(ctx, embedded.Config{}); err != nil {
			return nil, nil, err
		}
		config.URL, config.Drivers = server.URL(), server.Drivers()
	}
	run := rand.Text()[:10] // others may use the same server
	for i := range 2 {
		config.Name = fmt.Sprintf("shuffle-%s-%d", run, i)
		node, err := s.server.connect(ctx, s.Streams, config)
		if err != nil {
			return nil, nil, errors.Join(err, closeAll())
		}
		nodes = append(nodes, node)
	}
	return nodes, closeAll, nil
}

func (s *shuffle) writePart(ctx context.Context, source *sources.Source, table *files.Table, parts *files.Parts, partition int) (err error) {
	file, err := parts.Create(partition)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	writer, err := s.output.New(s.format, file, table.Schema(), s.routing.Partitions)
	if err != nil {
		return err
	}
	for block, err := range source.All(ctx) {
		if block.Len() > 0 {
			err = writer.Write(block.Record())
		}
		if err != nil {
			return err
		}
	}
	return writer.Close()
}
