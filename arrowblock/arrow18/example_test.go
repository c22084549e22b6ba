package arrow18_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/weir/weir/arrowblock/arrow18"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/sinks"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A batch of v18 goes into a sink, and comes out of a source.
func Example() {
	ctx := context.Background()
	node, err := broker.Open(ctx, broker.Config{Name: "a"})
	check(err)
	defer func() { check(node.Close()) }()
	ex := broker.Exchange{Query: "q1", ID: "by-price", Producers: []string{"a"}, Consumers: []string{"a"}, Route: sinks.Hash("price")}

	columns := arrow.NewSchema([]arrow.Field{{Name: "price", Type: &arrow.Decimal64Type{Precision: 15, Scale: 2}}}, nil)
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, columns, strings.NewReader(`[{"price": "12.5"}, {"price": "0.25"}]`))
	check(err)
	defer batch.Release()

	schema, err := arrow18.FromSchema(columns)
	check(err)
	sink, err := node.Sink(ex, 0, schema)
	check(err)
	defer sink.Close()
	block, err := arrow18.FromRecordBatch(batch) // for sink.Send; it shares the batch's buffers
	check(err)
	defer block.Release()
	check(sink.Send(ctx, block))
	sink.CloseSend()

	source, err := node.Source(ex, 0)
	check(err)
	reader, err := arrow18.NewRecordReader(ctx, source) // an array.RecordReader of v18
	check(err)
	defer reader.Release()
	for reader.Next() {
		prices := reader.RecordBatch().Column(0)
		fmt.Println(prices.DataType(), prices.ValueStr(0), prices.ValueStr(1))
	}
	check(reader.Err())
	// Output: decimal64(15, 2) 12.5 0.25
}
