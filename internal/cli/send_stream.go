package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/spf13/pflag"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/files/jsonl"
	"github.com/weir/weir/internal/transfer/events"
	"github.com/weir/weir/plugins"
	weirjs "github.com/weir/weir/plugins/jetstream"
	"github.com/weir/weir/sinks"
)

// streamFlags are those of send that take its rows from a JetStream stream.
type streamFlags struct {
	name, subject string
	skipMisfits   bool
}

func (f *streamFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.name, "from-stream", "", "copy the JSON events of this JetStream `stream` into a continuous exchange, each once, until interrupted")
	flags.StringVar(&f.subject, "subject", "", "with --from-stream: only the events of this `subject`, which may have wildcards")
	flags.BoolVar(&f.skipMisfits, "skip-misfits", false, "with --from-stream: count and pass over events that do not fit the columns, instead of stopping")
}

func (f *streamFlags) check(continuous bool, paths []string) error {
	switch {
	case f.name == "" && (f.subject != "" || f.skipMisfits):
		return errors.New("--subject and --skip-misfits go with --from-stream")
	case f.name != "" && (!continuous || len(paths) > 0):
		return errors.New("--from-stream goes with --continuous, and takes the place of files")
	default:
		return nil
	}
}

// openStream connects as the node does. The caller closes the store that it returns.
func (s *send) openStream(ctx context.Context) (*events.Stream, plugins.Store, error) {
	var config broker.Config
	s.url.apply(&config, defaultListen)
	driver, _, err := s.url.plugins.finder(config.URL).Find(config.URL)
	nats, ok := driver.(weirjs.Driver)
	if err != nil || !ok {
		return nil, nil, cmp.Or(err, usagef("--from-stream reads from the server of --url, which has to be NATS"))
	}
	ctx, cancel := context.WithTimeout(ctx, s.serverTimeout())
	defer cancel()
	store, err := nats.OpenStore(ctx, plugins.Options{URL: config.URL, Node: "events", Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, nil, err
	}
	stream, err := events.Open(ctx, store.(interface{ JetStream() jetstream.JetStream }).JetStream(), s.stream.name, s.stream.subject)
	if err != nil {
		return nil, nil, errors.Join(err, store.Close())
	}
	return stream, store, nil
}

// streamSchema returns the columns that the exchange has, or else those of a sample.
func (s *send) streamSchema(ctx context.Context, node *broker.Node, name string, stream *events.Stream) (*arrow.Schema, error) {
	if info, err := node.Lookup(ctx, name); !errors.Is(err, weir.ErrNotFound) && !s.producer.Replaces() {
		return info.Schema, err
	}
	defer s.sayIfSlow(fmt.Sprintf("events in stream %q, to tell their columns", s.stream.name))()
	schema, notices, err := stream.Sample(ctx, s.input.Options.Types)
	s.notices(notices)
	return schema, err
}

// sendStream is send with --from-stream. An interrupt is its normal end.
func (s *send) sendStream(ctx context.Context, node *broker.Node, name string) (err error) {
	start := time.Now()
	if err := s.input.Resolve(); err != nil {
		return usagef("%v", err)
	}
	stream, store, err := s.openStream(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	schema, err := s.streamSchema(ctx, node, name, stream)
	if err != nil {
		return err
	}
	copying := events.Copy{SkipMisfits: s.stream.skipMisfits, Notice: s.notice}
	if copying.Builder, err = jsonl.NewBuilder(schema, s.input.Options.Types); err != nil {
		return err
	}
	ex, sink, err := s.openSink(ctx, node, name, schema)
	if err != nil {
		return err
	}
	err = s.copyEvents(ctx, ex, sink, stream, &copying)
	if copying.Skipped > 0 {
		s.notice("skipped %s that did not fit", count(copying.Skipped, "event"))
	}
	switch {
	case errors.Is(err, events.ErrMisfit):
		return fmt.Errorf("%w; the events before it are committed, and --skip-misfits goes on after it; other types take a new exchange", err)
	case errors.Is(err, events.ErrElsewhere):
		return fmt.Errorf("%w; pass --resume=false to copy this stream from its first event, or choose another --producer", err)
	case err != nil:
		return s.producer.Explain(ctx, node, name, err)
	default:
		return s.report(ex, sink, true, time.Since(start))
	}
}

func (s *send) copyEvents(ctx context.Context, ex broker.Exchange, sink *sinks.Shuffle, stream *events.Stream, copying *events.Copy) error {
	last, err := sink.Position(ctx)
	if err != nil {
		return err
	} else if s.flags.Changed("resume") && !s.feed.resume {
		last = ""
	}
	reading, stopReading := untilEnded(ctx, sink)
	defer stopReading()
	lingering, cancel := withGrace(ctx)
	defer cancel()
	feeder := s.producer.NewFeeder(ex, sink, s.feed.every)
	stopped := copying.Run(lingering, reading, stream, last, feeder)
	if err := feeder.Commit(lingering); err != nil {
		return err
	} else if ctx.Err() == nil {
		return stopped
	}
	return sink.Finish(lingering)
}

// untilEnded returns a context that also ends when a sink does.
func untilEnded(ctx context.Context, sink sinks.Sink) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	sink.Listen(func(state weir.State, _ error) {
		if state.Terminal() {
			cancel()
		}
	})
	return ctx, cancel
}
