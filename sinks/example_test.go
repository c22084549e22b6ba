package sinks_test

import (
	"context"
	"fmt"
	"log"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/sinks"
)

// A chained sink feeds the next operator without a queue. This one is a LIMIT 3.
func ExampleChain() {
	rows := 0
	sink := sinks.Chain(func(_ context.Context, block arrowblock.Block) error {
		if rows += block.Len(); rows >= 3 {
			return sinks.ErrStop
		}
		return nil
	})
	builder, err := arrowblock.NewBuilder(arrowblock.Series(), arrowblock.BuilderConfig{})
	for millis := 0; err == nil && !sink.State().Terminal(); millis++ {
		if err = builder.Append(millis); err == nil {
			block := builder.Build()
			err = sink.Send(context.Background(), block)
			block.Release()
		}
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(rows, "rows,", sink.State())
	// Output: 3 rows, finished
}
