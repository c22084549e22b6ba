// Stream runs an endless job on three worker processes, and survives their deaths:
//
//	read events ── by device ──> sum each device's second ── by second ──> total each second
//
// Events come out of order, and one of the three readers soon has no more. The job takes a checkpoint
// every 200 ms, and writes each second's total to windows.csv exactly once. Run it over JetStream,
// with a server in this process, or over TCP:
//
//	go run ./examples/stream -state /tmp/job
//	go run ./examples/stream -state /tmp/job -url 'tcp://?dir=/tmp/job/nodes'
//
// Kill a worker, and the job goes back to its last checkpoint. Stop it with Ctrl-C, and it goes on from
// there when it is run again, also with another number of -consumers. docs/engines.md explains how.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"

	"github.com/weir/weir/broker/embedded"
)

func main() {
	url := flag.String("url", "", "the channel type; by default NATS, in this process")
	state := flag.String("state", "", "the `folder` for the checkpoint and windows.csv")
	consumers := flag.Int("consumers", 3, "how many tasks sum the devices")
	worker := flag.String("worker", "", "be the worker of this `name`, with orders on stdin")
	flag.Parse()
	log.SetFlags(0)

	var err error
	switch {
	case *worker != "":
		signal.Ignore(os.Interrupt) // it ends with its stdin
		err = work(context.Background(), *url, *worker)
	case *state == "" || *consumers < 1:
		err = errors.New("give -state a folder, and -consumers a number from 1")
	default:
		err = run(*url, *state, *consumers)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(url, state string, consumers int) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if url == "" {
		server, startErr := embedded.Start(ctx, embedded.Config{Listen: "127.0.0.1:0"})
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, server.Close()) }()
		url = server.URL()
	}
	return coordinate(ctx, url, state, consumers)
}
