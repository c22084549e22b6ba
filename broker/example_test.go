package broker_test

import (
	"context"
	"fmt"
	"log"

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

// A producer on node a splits its rows between a local reader and a remote one.
// The two nodes would usually be processes, with the URL of a NATS server.
func Example() {
	ctx := context.Background()
	server, err := embedded.Start(ctx, embedded.Config{})
	check(err)
	defer func() { check(server.Close()) }()
	var nodes []*broker.Node
	for _, name := range []string{"a", "b"} {
		node, err := broker.Open(ctx, broker.Config{Name: name, URL: server.URL(), Drivers: server.Drivers()})
		check(err)
		defer func() { check(node.Close()) }()
		nodes = append(nodes, node)
	}

	ex := broker.Exchange{
		Query: "q1", ID: "by-device",
		Producers: []string{"a"},
		Consumers: []string{"a", "b"},
		Route:     sinks.Hash("device"),
	}

	block := readings("boiler", "chiller", "pump", "chiller")
	defer block.Release()
	sink, err := nodes[0].Sink(ex, 0, block.Schema())
	check(err)
	defer sink.Close()
	check(sink.Send(ctx, block))
	sink.CloseSend()

	// So few rows fit the budget. With more, read partitions at the same time.
	for partition, node := range nodes {
		source, err := node.Source(ex, partition)
		check(err)
		for block, err := range source.All(ctx) {
			check(err)
			fmt.Println(source.Stats().Channels[0].Type, block.Column(1))
		}
		source.Close()
	}
	check(sink.Finish(ctx))
	// Output:
	// local ["boiler" "pump"]
	// nats ["chiller" "chiller"]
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
