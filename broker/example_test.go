package broker_test

import (
	"context"
	"fmt"
	"log"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/embedded"
	"github.com/weir/weir/sinks"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// readings returns a block with a row for each device.
func readings(devices ...string) arrowblock.Block {
	schema := arrowblock.Series(arrowblock.Column{Name: "device", Type: arrowblock.Text})
	builder, err := arrowblock.NewBuilder(schema, arrowblock.BuilderConfig{})
	check(err)
	defer builder.Release()
	for i, device := range devices {
		check(builder.Append(i, device))
	}
	return builder.Build()
}

// Plain data: a planner sends the same value to every task.
var byDevice = broker.Exchange{
	Query: "q1", ID: "by-device",
	Producers: []string{"a"},      // the node of each producer
	Consumers: []string{"a", "b"}, // the node that reads each partition
	Route:     sinks.Hash("device"),
}

func produce(ctx context.Context, node *broker.Node, block arrowblock.Block) error {
	sink, err := node.Sink(byDevice, 0, block.Schema())
	if err != nil {
		return err
	}
	defer sink.Close()
	if err := sink.Send(ctx, block); err != nil { // waits while the sink is full
		return err
	}
	return sink.Finish(ctx) // waits until readers have taken everything
}

func consume(ctx context.Context, node *broker.Node, partition int) error {
	source, err := node.Source(byDevice, partition)
	if err != nil {
		return err
	}
	defer source.Close()
	for block, err := range source.All(ctx) {
		if err != nil {
			return err // a failure never looks like the end
		}
		fmt.Println(node.Name(), block.Column(1))
	}
	return nil
}

// A producer on node a splits its rows between a local reader and a remote one.
// The two nodes would usually be processes, with the URL of a NATS server.
func Example() {
	ctx := context.Background()
	server, err := embedded.Start(ctx, embedded.Config{})
	check(err)
	defer func() { check(server.Close()) }()
	a, err := broker.Open(ctx, broker.Config{Name: "a", URL: server.URL(), Drivers: server.Drivers()})
	check(err)
	defer func() { check(a.Close()) }()
	b, err := broker.Open(ctx, broker.Config{Name: "b", URL: server.URL(), Drivers: server.Drivers()})
	check(err)
	defer func() { check(b.Close()) }()

	block := readings("boiler", "chiller", "pump", "chiller")
	defer block.Release()
	var tasks errgroup.Group
	tasks.Go(func() error { return produce(ctx, a, block) })
	tasks.Go(func() error { return consume(ctx, a, 0) })
	tasks.Go(func() error { return consume(ctx, b, 1) })
	check(tasks.Wait())
	// Unordered output:
	// a ["boiler" "pump"]
	// b ["chiller" "chiller"]
}

// A reader that has seen enough closes its source, and the producer stops.
func ExampleNode_Source_limit() {
	ctx := context.Background()
	node, err := broker.Open(ctx, broker.Config{Name: "a"})
	check(err)
	defer func() { check(node.Close()) }()
	ex := broker.Exchange{Query: "q2", ID: "limit", Producers: []string{"a"}, Consumers: []string{"a"}}

	block := readings("boiler")
	defer block.Release()
	sink, err := node.Sink(ex, 0, block.Schema())
	check(err)
	defer sink.Close()
	source, err := node.Source(ex, 0)
	check(err)
	go func() {
		defer source.Close()
		first, err := source.Next(ctx)
		check(err)
		first.Release()
	}()

	for !sink.State().Terminal() {
		check(sink.Send(ctx, block))
	}
	fmt.Println(sink.State(), sink.Err())
	// Output: finished <nil>
}

// The producer of a stored exchange finishes before there is any reader.
func ExampleNode_Lookup() {
	ctx := context.Background()
	server, err := embedded.Start(ctx, embedded.Config{})
	check(err)
	defer func() { check(server.Close()) }()
	node, err := broker.Open(ctx, broker.Config{URL: server.URL(), Drivers: server.Drivers()})
	check(err)
	defer func() { check(node.Close()) }()
	block := readings("boiler", "chiller", "pump", "chiller")
	defer block.Release()

	ex := broker.Exchange{
		ID: "readings", Stored: true, TTL: 24 * time.Hour,
		Producers: make([]string, 1), Consumers: make([]string, 2), // only their number counts
		Route: sinks.Hash("device"),
	}
	sink, err := node.Sink(ex, 0, block.Schema()) // an attempt
	check(err)
	defer sink.Close()
	check(sink.Send(ctx, block))
	check(sink.Finish(ctx)) // commits it

	info, err := node.Lookup(ctx, "readings") // in any process, later
	check(err)
	source, err := node.Source(info.Exchange, 1)
	check(err)
	defer source.Close()
	for block, err := range source.All(ctx) {
		check(err)
		fmt.Println(info.Rows, block.Column(1))
	}
	// Output: [2 2] ["chiller" "chiller"]
}

// A producer of a continuous exchange goes on from its last commit, and a reader from its last cursor.
func ExampleExchange_continuous() {
	ctx := context.Background()
	server, err := embedded.Start(ctx, embedded.Config{})
	check(err)
	defer func() { check(server.Close()) }()
	node, err := broker.Open(ctx, broker.Config{URL: server.URL(), Drivers: server.Drivers()})
	check(err)
	defer func() { check(node.Close()) }()
	block := readings("boiler", "chiller")
	defer block.Release()

	for range 2 { // each round stands for a start of both programs
		feed := broker.Exchange{
			ID: "feed", Continuous: true, RetainFor: time.Hour,
			Producers: make([]string, 1), Consumers: make([]string, 1),
		}
		sink, err := node.Sink(feed, 0, block.Schema())
		check(err)
		position, err := sink.Position(ctx) // "" the first time
		check(err)
		offset, _ := strconv.Atoi(position)
		check(sink.Send(ctx, block)) // the input from that offset on
		check(sink.Commit(ctx, strconv.Itoa(offset+block.Len())))
		check(sink.Finish(ctx))

		cursor, err := node.LoadCursor(ctx, "feed", "printer", 0) // in any process
		check(err)
		source, err := node.Source(feed, 0, broker.From(cursor)) // add broker.Follow() to wait for more
		check(err)
		for block, err := range source.All(ctx) {
			check(err)
			fmt.Println(offset, block.Column(1))
			check(node.SaveCursor(ctx, "feed", "printer", source.Cursor()))
		}
	}
	// Output:
	// 0 ["boiler" "chiller"]
	// 2 ["boiler" "chiller"]
}
