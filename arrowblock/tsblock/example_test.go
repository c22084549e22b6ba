package tsblock_test

import (
	"context"
	"encoding/hex"
	"fmt"
	"log"

	"github.com/apache/arrow/go/v15/arrow"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/arrowblock/tsblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/sinks"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// query stands for a client of IoTDB. A result has names and types beside its TsBlocks.
func query() (names, types []string, blocks [][]byte) {
	block, err := hex.DecodeString("00000002" + "0501" + "00000003" + "020301" + // TEXT and INT32, 3 rows
		"00" + "0000000000000001" + "0000000000000002" + "0000000000000003" + // the times
		"00" + "00000004" + "70756d70" + "00000007" + "6368696c6c6572" + "00000004" + "70756d70" + // pump, chiller, pump
		"01" + "20" + "00000014" + "00000007") // 20, 7, null
	check(err)
	return []string{"device", "celsius"}, []string{"TEXT", "INT32"}, [][]byte{block}
}

// A result of IoTDB enters a sink, which splits it by device. Each partition then
// becomes TsBlocks again.
func Example() {
	names, types, result := query()
	var columns []arrowblock.Column
	for i, name := range names {
		dtype, err := tsblock.ArrowType(types[i], arrow.Millisecond)
		check(err)
		columns = append(columns, arrowblock.Column{Name: name, Type: dtype})
	}
	schema := arrowblock.Series(columns...) // puts a time in milliseconds first
	codec, err := tsblock.NewCodec(schema, tsblock.Config{})
	check(err)

	ctx := context.Background()
	node, err := broker.Open(ctx, broker.Config{Name: "a"})
	check(err)
	defer func() { check(node.Close()) }()
	ex := broker.Exchange{
		Query: "q1", ID: "by-device",
		Producers: []string{"a"}, Consumers: []string{"a", "a"},
		Route: sinks.Hash("device"),
	}

	var tasks errgroup.Group
	tasks.Go(func() error {
		sink, err := node.Sink(ex, 0, schema)
		if err != nil {
			return err
		}
		defer sink.Close()
		for _, data := range result {
			block, err := codec.Decode(data)
			if err != nil {
				return err
			}
			err = sink.Send(ctx, block)
			block.Release()
			if err != nil {
				return err
			}
		}
		return sink.Finish(ctx)
	})
	for partition := range ex.Consumers {
		tasks.Go(func() error {
			source, err := node.Source(ex, partition)
			if err != nil {
				return err
			}
			defer source.Close()
			for block, err := range source.All(ctx) {
				if err != nil {
					return err
				}
				data, err := codec.Encode(block)
				if err != nil {
					return err
				}
				fmt.Printf("%d: %v %v %v in %d bytes\n", partition, block.Times(), block.Column(1), block.Column(2), len(data))
			}
			return nil
		})
	}
	check(tasks.Wait())
	// Unordered output:
	// 0: [1 3] ["pump" "pump"] [20 (null)] in 53 bytes
	// 1: [2] ["chiller"] [7] in 39 bytes
}
