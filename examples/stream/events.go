package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/apache/arrow/go/v15/arrow/array"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/sinks"
)

// A row is an event, with a count of 1, or the sum of several. So saved sums can be sent as events are.
type row struct {
	Time       int64 // in milliseconds
	Device     string
	Count, Sum int64
}

var schema = arrowblock.Series(
	arrowblock.Column{Name: "device", Type: arrowblock.Text},
	arrowblock.Column{Name: "count", Type: arrowblock.Int64},
	arrowblock.Column{Name: "sum", Type: arrowblock.Int64},
)

// eventAt makes up a reader's input, which it can read again from any offset as from a log. An event's
// time is its offset, and up to half a second more. The last reader's input ends after five seconds.
func eventAt(reader int, offset int64) (event row, ok bool) {
	random := rand.New(rand.NewPCG(uint64(offset), uint64(reader)))
	event = row{offset + random.Int64N(500), fmt.Sprintf("pump-%02d", random.IntN(40)), 1, random.Int64N(100)}
	return event, reader < len(workers)-1 || offset < 5000
}

func send(ctx context.Context, sink sinks.Sink, rows []row) error {
	builder, err := arrowblock.NewBuilder(schema, arrowblock.BuilderConfig{})
	if err != nil {
		return err
	}
	defer builder.Release()
	for _, r := range rows {
		if err := builder.Append(r.Time, r.Device, r.Count, r.Sum); err != nil {
			return err
		}
	}
	block := builder.Build()
	defer block.Release()
	return sink.Send(ctx, block)
}

func rowsOf(block arrowblock.Block) (rows []row) {
	devices, counts, sums := block.Column(1).(*array.String), block.Column(2).(*array.Int64), block.Column(3).(*array.Int64)
	for i, time := range block.Times() {
		rows = append(rows, row{time, strings.Clone(devices.Value(i)), counts.Value(i), sums.Value(i)})
	}
	return rows
}
