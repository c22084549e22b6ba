// Query runs two queries on three worker processes, and prints their answers. One has no end but its LIMIT:
//
//	SELECT time, device, value, mean
//	FROM live JOIN (SELECT device, avg(value) AS mean FROM history GROUP BY device) USING (device)
//	WHERE value > 1.9 * mean ORDER BY time LIMIT 10
//
// The other, with -query ranking, has a join with half of its rows on one key, and scans that are
// handed out while it runs:
//
//	SELECT site, value, time FROM alarms JOIN devices USING (device)
//	ORDER BY site DESC, value DESC, time LIMIT 10
//
// Run them over JetStream, with a server in this process, or over TCP:
//
//	go run ./examples/query
//	go run ./examples/query -query ranking -url 'tcp://?dir=/tmp/query'
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/embedded"
)

// A query has the part of the root, which plans it and prints the answer, and that of a worker.
// The root gives orders to each worker through its stdin.
type query struct {
	root func(ctx context.Context, node *broker.Node, orders []io.Writer, limit int) error
	work func(w worker, ctx context.Context, orders io.Reader) error
}

var queries = map[string]query{"outliers": {outliersRoot, worker.outliers}, "ranking": {rankingRoot, worker.ranking}}

func main() {
	url := flag.String("url", "", "the channel type; by default NATS, in this process")
	name := flag.String("query", "outliers", "outliers or ranking")
	limit := flag.Int("limit", 10, "how many rows to print")
	worker := flag.Int("worker", -1, "be this worker, with orders on stdin")
	flag.Parse()
	log.SetFlags(0)

	var err error
	switch q, known := queries[*name]; {
	case !known:
		err = fmt.Errorf("there is no query %q", *name)
	case *worker >= 0:
		err = work(context.Background(), *url, *worker, q)
	default:
		err = coordinate(context.Background(), *url, *name, *limit)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// coordinate starts the workers, and is the root.
func coordinate(ctx context.Context, url, name string, limit int) (err error) {
	if url == "" {
		server, startErr := embedded.Start(ctx, embedded.Config{Listen: "127.0.0.1:0"})
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, server.Close()) }()
		url = server.URL()
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	node, err := broker.Open(ctx, broker.Config{Name: root, URL: url})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, node.Close()) }()

	group, ctx := errgroup.WithContext(ctx)
	orders := make([]io.Writer, len(workers))
	for i := range workers {
		cmd := exec.CommandContext(ctx, self, "-url", url, "-query", name, "-worker", fmt.Sprint(i))
		cmd.Stderr = os.Stderr
		if orders[i], err = cmd.StdinPipe(); err != nil {
			return err
		}
		group.Go(cmd.Run)
	}
	group.Go(func() error { return queries[name].root(ctx, node, orders, limit) })
	return group.Wait()
}
