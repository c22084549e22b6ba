package arrowblock_test

import (
	"fmt"
	"log"
	"time"

	"github.com/weir/weir/arrowblock"
)

func ExampleBuilder() {
	schema := arrowblock.Series(
		arrowblock.Column{Name: "device", Type: arrowblock.Text},
		arrowblock.Column{Name: "celsius", Type: arrowblock.Double},
	)
	builder, err := arrowblock.NewBuilder(schema, arrowblock.BuilderConfig{MaxRows: 2})
	if err != nil {
		log.Fatal(err)
	}
	for i, celsius := range []any{20.5, nil, 21.0, 21.5} {
		if err := builder.Append(time.UnixMilli(int64(i)), "boiler", celsius); err != nil {
			log.Fatal(err)
		}
		if builder.Full() {
			block := builder.Build()
			fmt.Println(block.Times(), block.Column(2))
			block.Release()
		}
	}
	builder.Release()
	// Output:
	// [0 1] [20.5 (null)]
	// [2 3] [21 21.5]
}
