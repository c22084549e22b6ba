// Shufflejob is one task of a hash shuffle from two producers to three consumers.
// Run all five, in any order and on any machines, with the same $WEIR_URL:
//
//	shufflejob producer-0|producer-1|consumer-0|consumer-1|consumer-2
//
// The rows follow a rule, so each consumer can check that it got exactly its own,
// in the order sent. docker-compose.yml runs it over NATS, with and without
// the direct path, and over Redis.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/sinks"
)

// Each producer sends the readings 0, 1, 2 and on. Reading n is of device n % devices.
const readings, devices = 500_000, 1000

var (
	exchange = broker.Exchange{
		Query: "demo", ID: "by-device",
		Producers: []string{"producer-0", "producer-1"},
		Consumers: []string{"consumer-0", "consumer-1", "consumer-2"},
		Route:     sinks.Hash("device"),
	}
	schema = arrow.NewSchema([]arrow.Field{
		{Name: "producer", Type: arrowblock.Int64}, {Name: "reading", Type: arrowblock.Int64}, {Name: "device", Type: arrowblock.Int64},
	}, nil)
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 || os.Getenv("WEIR_URL") == "" {
		log.Fatal("usage: WEIR_URL=nats://host:4222 shufflejob TASK")
	}
	if err := run(os.Args[1]); err != nil {
		log.Fatalf("%s: %v", os.Args[1], err)
	}
}

func run(task string) (err error) {
	producer, partition := slices.Index(exchange.Producers, task), slices.Index(exchange.Consumers, task)
	if producer < 0 && partition < 0 {
		return fmt.Errorf("there is no such task; choose from %v", slices.Concat(exchange.Producers, exchange.Consumers))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	node, err := broker.Open(ctx, broker.Config{Name: task, URL: os.Getenv("WEIR_URL"), PluginDir: os.Getenv("WEIR_PLUGIN_DIR")})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, node.Close()) }()
	if producer >= 0 {
		return produce(ctx, node, producer)
	}
	return consume(ctx, node, partition)
}

// oneOfEach returns a reading of every device, from the reading first on.
func oneOfEach(producer, first int) (arrowblock.Block, error) {
	builder, err := arrowblock.NewBuilder(schema, arrowblock.BuilderConfig{})
	if err != nil {
		return arrowblock.Block{}, err
	}
	defer builder.Release()
	for device := range devices {
		if err := builder.Append(producer, first+device, device); err != nil {
			return arrowblock.Block{}, err
		}
	}
	return builder.Build(), nil
}

func produce(ctx context.Context, node *broker.Node, producer int) error {
	sink, err := node.Sink(exchange, producer, schema)
	if err != nil {
		return err
	}
	defer sink.Close()
	for first := 0; first < readings; first += devices {
		block, err := oneOfEach(producer, first)
		if err == nil {
			err = sink.Send(ctx, block)
			block.Release()
		}
		if err != nil {
			return err
		}
	}
	if err := sink.Finish(ctx); err != nil {
		return err
	}
	fmt.Printf("sent %d rows\n", readings)
	return nil
}

// devicesOf returns, in order, the devices that hash to a partition.
func devicesOf(partition int) (own []int, err error) {
	width := len(exchange.Consumers)
	hasher, err := arrowblock.NewHasher(schema, exchange.Route.Columns, uint64(width))
	if err != nil {
		return nil, err
	}
	block, err := oneOfEach(0, 0)
	if err != nil {
		return nil, err
	}
	defer block.Release()
	for device, hash := range hasher.Hash(block) {
		if arrowblock.Partition(hash, width) == partition {
			own = append(own, device)
		}
	}
	return own, nil
}

func consume(ctx context.Context, node *broker.Node, partition int) error {
	own, err := devicesOf(partition)
	if err != nil {
		return err
	}
	source, err := node.Source(exchange, partition)
	if err != nil {
		return err
	}
	defer source.Close()
	got := map[int]int{} // rows, by producer
	for block, err := range source.All(ctx) {
		if err != nil {
			return err
		}
		cell := func(column, row int) int { return int(block.Column(column).(*array.Int64).Value(row)) }
		for row := range block.Len() {
			producer, reading, device := cell(0, row), cell(1, row), cell(2, row)
			n := got[producer]
			if want := n/len(own)*devices + own[n%len(own)]; reading != want || device != want%devices {
				return fmt.Errorf("row %d from producer %d is reading %d of device %d, not reading %d", n, producer, reading, device, want)
			}
			got[producer]++
		}
	}
	want := readings / devices * len(own)
	for producer := range exchange.Producers {
		if got[producer] != want {
			return fmt.Errorf("%d rows came from producer %d, not %d", got[producer], producer, want)
		}
	}
	fmt.Printf("checked %d rows of %d devices: each once, and in order\n", want*len(exchange.Producers), len(own))
	for _, c := range source.Stats().Channels {
		fmt.Printf("the way from %s: %s\n", c.Peer, c.Way())
	}
	return nil
}
