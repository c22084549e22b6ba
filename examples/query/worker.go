package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

// The nodes.
const root = "root"

var workers = []string{"a", "b", "c"}

// A worker is the same producer and the same partition in every exchange.
type worker struct {
	node  *broker.Node
	index int
}

func work(ctx context.Context, url string, index int, q query) (err error) {
	node, err := broker.Open(ctx, broker.Config{Name: workers[index], URL: url})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, node.Close()) }()
	return q.work(worker{node, index}, ctx, os.Stdin)
}

// tellAll gives every worker an order. An Exchange is plain data, so JSON will do.
func tellAll[T any](orders []io.Writer, order T) error {
	return json.NewEncoder(io.MultiWriter(orders...)).Encode(order)
}

func send(ctx context.Context, sink sinks.Sink, block arrowblock.Block) error {
	defer block.Release()
	return sink.Send(ctx, block)
}

// printFirst is the LIMIT. Closing the source stops the tasks that feed it, and they stop theirs.
func printFirst(ctx context.Context, source *sources.Source, limit int, line func(block arrowblock.Block, row int) string) error {
	defer source.Close()
	for block, err := range source.All(ctx) {
		if err != nil {
			return err
		}
		for row := 0; row < block.Len() && limit > 0; row, limit = row+1, limit-1 {
			fmt.Println(line(block, row))
		}
		if limit <= 0 {
			break
		}
	}
	return nil
}
