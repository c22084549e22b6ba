package bench

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/embedded"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/rpc"
	"github.com/weir/weir/sinks"
)

// A job is one exchange from this process to the other. It is an alias because net/rpc
// takes only types that are exported or have no name.
type job = struct {
	// Via is the channel type: nats, direct for that with its direct path, tcp, or plugin for TCP in a process of its own.
	Via, ID                       string
	Shape                         shape
	Producers, Partitions, Blocks int
	Stored                        bool
	// Watch takes snapshots of both nodes meanwhile. Unread opens the sources, and reads one block of each.
	Watch, Unread bool
	// Marked has all producers send a marker every markEvery.
	Marked bool
}

func exchangeOf(j job) broker.Exchange {
	ex := broker.Exchange{Query: j.ID, ID: "bench", Stored: j.Stored, Markers: j.Marked,
		Producers: slices.Repeat([]string{"sender"}, j.Producers), Consumers: slices.Repeat([]string{"receiver"}, j.Partitions)}
	if j.Partitions > 1 {
		ex.Route = sinks.Hash(j.Shape.key())
	}
	return ex
}

func (s *session) openNode(config broker.Config, via string) (*broker.Node, error) {
	if via == "plugin" {
		self, err := os.Executable()
		if err = errors.Join(err, os.Setenv(roleVariable, "plugin")); err != nil {
			return nil, err
		}
		config.Drivers = map[string]plugins.Driver{"tcp": rpc.Plugin{Path: self, Env: []string{roleVariable}}}
	}
	node, err := broker.Open(s.ctx, config)
	if err == nil {
		s.later(node.Close)
	}
	return node, err
}

// Serve returns the URL of a NATS server, which it starts in this process if there is none.
func (r *Receiver) Serve(_ bool, url *string) (err error) {
	r.raiseFloor()
	if r.serveURL != "" {
		*url = r.serveURL
		return nil
	}
	if r.server == nil {
		if r.server, err = embedded.Start(r.ctx, embedded.Config{Listen: "127.0.0.1:0"}); err != nil {
			return err
		}
		r.later(r.server.Close)
	}
	*url = r.server.URL()
	return nil
}

// Open opens the receiving node of a channel type, and returns the URL for the sending one.
func (r *Receiver) Open(via string, address *string) (err error) {
	config := broker.Config{Name: "receiver"}
	r.raiseFloor()
	switch {
	case via == "direct":
		config.URL = r.serveURL + "?direct=true"
	case r.serveURL != "":
		config.URL = r.serveURL
	case via == "nats":
		if err := r.Serve(true, &config.URL); err != nil {
			return err
		}
		config.Drivers = r.server.Drivers()
	default:
		dir, err := os.MkdirTemp("", "weir-bench-")
		if err != nil {
			return err
		}
		r.later(func() error { return os.RemoveAll(dir) })
		config.URL = "tcp://?dir=" + url.QueryEscape(dir)
	}
	r.nodes[via], err = r.openNode(config, via)
	*address = config.URL
	return err
}

// connect returns the sending node of a channel type.
func (s *session) connect(via string) (*broker.Node, error) {
	url, err := call[string](s, "Open", via)
	if err != nil {
		return nil, err
	}
	node, err := s.openNode(broker.Config{Name: "sender", URL: url}, via)
	if via == "direct" && err == nil {
		err = s.awaitDirect(node)
	}
	return node, err
}

// awaitDirect returns once a channel to the receiver goes direct, so that JetStream is
// never measured under that name.
func (s *session) awaitDirect(node *broker.Node) error {
	sink, err := node.Sink(exchangeOf(job{ID: "link", Producers: 1, Partitions: 1}), 0, tiny.schema())
	if err != nil {
		return err
	}
	defer sink.Close()
	for !sink.Stats().Channels[0].Direct {
		if err := errors.Join(sink.Err(), s.ctx.Err()); err != nil {
			return fmt.Errorf("no direct link came up: %w", err)
		}
		time.Sleep(time.Millisecond)
	}
	return nil
}

// Read reads all partitions of a job.
func (r *Receiver) Read(j job, total *Tally) (err error) {
	*total, err = consume(r.ctx, r.nodes[j.Via], j)
	return err
}

func consume(ctx context.Context, node *broker.Node, j job) (total Tally, err error) {
	defer watch(node, j)()
	group, ctx := errgroup.WithContext(ctx)
	ex, tallies := exchangeOf(j), make([]Tally, j.Partitions)
	for p := range tallies {
		group.Go(func() error {
			source, err := node.Source(ex, p)
			if err != nil {
				return err
			}
			for block, err := range source.All(ctx) {
				if err != nil || j.Unread {
					return err
				}
				tallies[p].add(block.Record()) // a marker has the columns too
			}
			return nil
		})
	}
	err = group.Wait()
	for _, t := range tallies {
		total.Rows, total.Sum = total.Rows+t.Rows, total.Sum+t.Sum
	}
	return total, err
}

func produce(ctx context.Context, node *broker.Node, j job, blocks deck) error {
	defer watch(node, j)()
	group, ctx := errgroup.WithContext(ctx)
	ex, start := exchangeOf(j), time.Now()
	for p := range j.Producers {
		group.Go(func() error {
			sink, err := node.Sink(ex, p, blocks[0].Schema())
			if err != nil {
				return err
			}
			defer sink.Close()
			for i, marks := p, time.Duration(0); i < j.Blocks; i += j.Producers {
				for ; j.Marked && marks < time.Since(start)/markEvery; marks++ {
					if err := sink.Mark(ctx, nil); err != nil {
						return err
					}
				}
				if err := sink.Send(ctx, blocks.at(i)); err != nil {
					return err
				}
			}
			return sink.Finish(ctx)
		})
	}
	return group.Wait()
}

func watch(node *broker.Node, j job) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() {
		for tick := time.Tick(100 * time.Millisecond); j.Watch && ctx.Err() == nil; {
			select {
			case <-tick:
				node.Snapshot()
			case <-ctx.Done():
			}
		}
	})
	return func() {
		cancel()
		watching.Wait()
	}
}

// weirArm sends blocks to the other process.
func (s *session) weirArm(node *broker.Node, j job) arm {
	blocks := j.Shape.deck()
	return timed(func(n int) error {
		j.ID, j.Blocks = s.nextID(), n
		got, err := together(s, "Read", j, func(ctx context.Context) error { return produce(ctx, node, j, blocks) })
		if err != nil {
			return err
		}
		return blocks.verify(got, n)
	})
}

// oneChannel connects, and returns the arm of one producer and one partition.
func (s *session) oneChannel(via string, of shape) (arm, error) {
	node, err := s.connect(via)
	return s.weirArm(node, job{Via: via, Shape: of, Producers: 1, Partitions: 1}), err
}

func plugin(s *session) (Result, error) {
	apart, apartErr := s.oneChannel("plugin", large)
	within, withinErr := s.oneChannel("tcp", large)
	if err := errors.Join(apartErr, withinErr); err != nil {
		return Result{}, err
	}
	return s.race("MB/s", large.deck().megabytes(), apart, within)
}
