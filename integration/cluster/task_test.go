package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/jetstream"
	"github.com/weir/weir/sources"
)

// taskVariable, in its environment, makes the test binary run a task.
const taskVariable = "WEIR_TEST_TASK"

type role int

const (
	producing role = iota
	consuming
	soaking
)

// A task is one process of a job. It writes a report on a line whenever it moves.
type task struct {
	Role     role
	URL      string
	Exchange broker.Exchange
	Index    int

	PeerTimeout, DeliveryTimeout time.Duration
	// A producer makes a block at each Pace, until its standard input ends.
	Pace time.Duration
	// A consumer goes on from where an earlier one was.
	From   report
	Follow bool

	Soak time.Duration
	Seed uint64
}

type report struct {
	Sent     int64
	Seen     ledger
	Cursor   sources.Cursor
	Rejected int64
}

const blockRows = 256

func play(text string) int {
	var k task
	err := json.Unmarshal([]byte(text), &k)
	if err == nil {
		err = k.run(context.Background())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func (k task) name() string {
	if k.Role == producing {
		return k.Exchange.Producers[k.Index]
	}
	return k.Exchange.Consumers[k.Index]
}

func (k task) run(ctx context.Context) error {
	if k.Role == soaking {
		return k.soak(ctx)
	}
	config := broker.Config{
		URL: k.URL, OpenTimeout: patience, PeerTimeout: k.PeerTimeout, DeliveryTimeout: k.DeliveryTimeout,
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug})),
		// Each starts on the first server of its URL, so that every server has clients.
		Drivers: map[string]plugins.Driver{"nats": jetstream.Driver{Options: []nats.Option{nats.DontRandomize()}}},
	}
	if !k.Exchange.Stored {
		config.Name = k.name()
	}
	node, err := broker.Open(ctx, config)
	if err != nil {
		return err
	}
	if k.Role == producing {
		return errors.Join(k.produce(ctx, node), node.Close())
	}
	return errors.Join(k.consume(ctx, node), node.Close())
}

func (k task) produce(ctx context.Context, node *broker.Node) error {
	sink, err := node.Sink(k.Exchange, k.Index, schema)
	if err != nil {
		return err
	}
	enough := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		close(enough)
	}()
	var r report
	for tick := time.Tick(k.Pace); ; {
		block := makeBlock(k.Exchange.ID, int64(k.Index), r.Sent, blockRows)
		err := sink.Send(ctx, block)
		block.Release()
		r.Sent += blockRows
		if err := errors.Join(err, json.NewEncoder(os.Stdout).Encode(r)); err != nil {
			return err
		}
		select {
		case <-enough:
			return sink.Finish(ctx)
		case <-tick:
		}
	}
}

func (k task) consume(ctx context.Context, node *broker.Node) error {
	options := []broker.SourceOption{broker.From(k.From.Cursor)}
	if k.Follow {
		options = append(options, broker.Follow())
	}
	source, err := node.Source(k.Exchange, k.Index, options...)
	if err != nil {
		return err
	}
	r := k.From
	for block, err := range source.All(ctx) {
		if err == nil {
			err = r.Seen.enter(k.Exchange.ID, block)
		}
		r.Cursor, r.Rejected = source.Cursor(), node.Stats().Rejected
		if err != nil {
			return err
		}
		if err := json.NewEncoder(os.Stdout).Encode(r); err != nil {
			return err
		}
	}
	return nil
}
