package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"sync"
	"time"
)

// A coordinator starts the workers, takes checkpoints, and recovers from a worker's death.
// It is no node: rows never pass through it.
type coordinator struct {
	url, dir string
	last     checkpoint                // that was committed
	orders   map[string]io.WriteCloser // by worker
	reports  chan report
	exits    chan exit
	running  sync.WaitGroup
}

type exit struct {
	worker string
	err    error
}

// coordinate runs the job until ctx ends.
func coordinate(ctx context.Context, url, dir string, consumers int) (err error) {
	c := &coordinator{url: url, dir: dir, orders: map[string]io.WriteCloser{}, reports: make(chan report), exits: make(chan exit, len(workers))}
	if c.last, err = restore(dir); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		cancel()
		for _, orders := range c.orders {
			_ = orders.Close() // which ends the worker
		}
		c.running.Wait()
	}()
	for _, name := range workers {
		if err := c.startWorker(ctx, name); err != nil {
			return err
		}
	}
	for {
		log.Printf("running from checkpoint %d, with %d consumers", c.last.ID, consumers)
		dead, err := c.attempt(ctx, newPlan(consumers, c.last))
		if dead == "" {
			return err
		}
		// The others would otherwise wait 30 s before they gave up its channels.
		c.tellAll(order{Evict: dead})
		if err := c.startWorker(ctx, dead); err != nil {
			return err
		}
	}
}

// attempt runs a plan and takes its checkpoints, one at a time. It returns the worker that died, if one did.
func (c *coordinator) attempt(ctx context.Context, p plan) (dead string, err error) {
	c.tellAll(order{Run: &p})
	var next checkpoint
	for missing, ticks := 0, time.Tick(200*time.Millisecond); err == nil; {
		select {
		case <-ctx.Done():
			return "", nil
		case e := <-c.exits:
			if failed, ok := errors.AsType[*exec.ExitError](e.err); ok && failed.Exited() {
				return "", fmt.Errorf("worker %s failed: %w", e.worker, e.err) // a new one would, too
			}
			return e.worker, nil
		case <-ticks:
			if missing == 0 {
				next, missing = c.last.next(), p.tasks()
				c.tellAll(order{Checkpoint: next.ID})
			}
		case r := <-c.reports:
			if r.Attempt != p.attempt() {
				continue
			} else if r.Failure != "" {
				return "", errors.New(r.Failure)
			}
			next.add(r.State)
			missing--
			if missing == 0 {
				c.last, err = next, next.commit(c.dir)
			}
		}
	}
	return "", err
}

func (c *coordinator) tellAll(o order) {
	for _, orders := range c.orders {
		_ = json.NewEncoder(orders).Encode(o) // a worker that has died shows in exits
	}
}

func (c *coordinator) startWorker(ctx context.Context, name string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self, "-url", c.url, "-worker", name)
	cmd.Stderr = os.Stderr
	orders, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return err
	}
	log.Printf("worker %s is process %d", name, cmd.Process.Pid)
	c.orders[name] = orders
	c.running.Go(func() {
		for reports := json.NewDecoder(out); ; {
			var r report
			if err := reports.Decode(&r); err != nil {
				c.exits <- exit{name, cmd.Wait()}
				return
			}
			select {
			case c.reports <- r:
			case <-ctx.Done():
			}
		}
	})
	return nil
}
