// Query runs this on three worker processes, and prints the answer:
//
//	SELECT time, device, value, mean
//	FROM live JOIN (SELECT device, avg(value) AS mean FROM history GROUP BY device) USING (device)
//	WHERE value > 1.9 * mean ORDER BY time LIMIT 10
//
// The table live has no end, so only the LIMIT can stop its scans. Run it over JetStream,
// with a server in this process, or over TCP:
//
//	go run ./examples/query
//	go run ./examples/query -url 'tcp://?dir=/tmp/query'
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"

	"github.com/apache/arrow/go/v15/arrow/array"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/embedded"
)

func main() {
	url := flag.String("url", "", "the channel type; by default NATS, in this process")
	limit := flag.Int("limit", 10, "how many rows to print")
	worker := flag.Int("worker", -1, "be this worker, with the plan on stdin")
	flag.Parse()
	log.SetFlags(0)

	var err error
	if *worker >= 0 {
		err = work(context.Background(), *url, *worker)
	} else {
		err = coordinate(context.Background(), *url, *limit)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// coordinate plans the query, hands the plan to the workers, and is the root.
func coordinate(ctx context.Context, url string, limit int) (err error) {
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
	p := newPlan()
	text, err := json.Marshal(p)
	if err != nil {
		return err
	}
	node, err := broker.Open(ctx, broker.Config{Name: root, URL: url})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, node.Close()) }()

	group, ctx := errgroup.WithContext(ctx)
	for i := range workers {
		cmd := exec.CommandContext(ctx, self, "-url", url, "-worker", fmt.Sprint(i))
		cmd.Stdin, cmd.Stderr = bytes.NewReader(text), os.Stderr
		group.Go(cmd.Run)
	}
	group.Go(func() error { return printFirst(ctx, node, p.Answer, limit) })
	return group.Wait()
}

// printFirst is the LIMIT. Closing its source stops the joins, and they stop the scans.
func printFirst(ctx context.Context, node *broker.Node, answer broker.Exchange, limit int) error {
	source, err := node.Source(answer, 0)
	if err != nil {
		return err
	}
	defer source.Close()
	fmt.Println("time,device,value,mean")
	for block, err := range source.All(ctx) {
		if err != nil {
			return err
		}
		rows, means := readingsOf(block), block.Column(3).(*array.Float64)
		for i := 0; i < block.Len() && limit > 0; i, limit = i+1, limit-1 {
			r := rows(i)
			fmt.Printf("%d,%s,%d,%v\n", r.time, r.device, r.value, means.Value(i))
		}
		if limit <= 0 {
			break
		}
	}
	return nil
}
