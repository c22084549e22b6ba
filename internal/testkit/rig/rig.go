// Package rig joins two nodes by a channel type, so that one test can hold every
// channel type to the same contract. It uses only the public API of sinks and sources.
package rig

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/embedded"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

// Small is a configuration whose budgets a test fills quickly.
var Small = broker.Config{SendMemory: 1 << 20, ReceiveMemory: 1 << 20}

// ErrBoom is a failure that a test causes on purpose.
var ErrBoom = errors.New("boom")

// A Rig is a producer's node and a reader's node, joined by one channel type.
// For local channels the two are the same.
type Rig struct {
	*testing.T
	Ctx      context.Context
	Kind     string // of its channels
	Config   broker.Config
	Mem      *memory.CheckedAllocator
	Server   *embedded.Server // nil unless Kind is nats, and that runs in this process
	From, To *broker.Node
	ids      atomic.Int64
}

// New opens the nodes of a rig, which are closed and checked for leaks when the test ends.
func New(t *testing.T, kind string, config broker.Config, server *embedded.Server) *Rig {
	t.Helper()
	patience := time.Duration(Scale(1, 10)) * time.Minute
	if InBubble(kind) {
		patience = 24 * time.Hour // of the bubble's clock
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	r := &Rig{T: t, Ctx: ctx, Kind: kind, Config: config, Mem: testkit.Allocator(t), Server: server}
	if kind != "wire" { // which keeps the pooled buffers, overwritten on release in race builds
		r.Config.Allocator = r.Mem
	}
	r.From = r.Node("from")
	if r.To = r.From; kind != "local" {
		r.To = r.Node("to")
	}
	return r
}

// Node opens a node that must hold nothing once it has been closed.
func (r *Rig) Node(name string) *broker.Node {
	r.Helper()
	config := r.Config
	config.Name = name
	node, err := broker.Open(r.Ctx, config)
	r.Check(err)
	r.Cleanup(func() { r.Check(node.Close()) })
	return node
}

// Check fails the test on an error.
func (r *Rig) Check(err error) {
	r.Helper()
	testkit.Check(r.T, err)
}

// WantErr wants an error that is want, and says all of texts.
func (r *Rig) WantErr(got, want error, texts ...string) {
	r.Helper()
	if !errors.Is(got, want) || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(fmt.Sprint(got), text) }) {
		r.Fatalf("got the error %v; want %q with %q", got, want, texts)
	}
}

// Eventually waits for what has no signal of its own.
func (r *Rig) Eventually(what string, holds func() bool) {
	r.Helper()
	for !holds() {
		select {
		case <-r.Ctx.Done():
			r.Fatalf("it never came true that %s", what)
		case <-time.After(2 * time.Millisecond):
		}
	}
}

// Await waits for a signal.
func (r *Rig) Await(what string, signal <-chan struct{}) {
	r.Helper()
	select {
	case <-signal:
	case <-r.Ctx.Done():
		r.Fatalf("%s never came", what)
	}
}

// WantIdle waits until no node has an open end or a byte charged.
func (r *Rig) WantIdle() {
	r.Helper()
	r.Eventually("the nodes hold nothing", func() bool {
		return !slices.ContainsFunc([]weir.NodeStats{r.From.Stats(), r.To.Stats()}, func(s weir.NodeStats) bool {
			return s.Send.Used != 0 || s.Receive.Used != 0 || s.Sinks != 0 || s.Sources != 0
		})
	})
}

// Exchange returns a new exchange with its producers on From and its readers on To.
func (r *Rig) Exchange(producers, partitions int, route sinks.Route) broker.Exchange {
	return broker.Exchange{
		Query: "q", ID: fmt.Sprint("x", r.ids.Add(1)), Route: route,
		Producers: slices.Repeat([]string{r.From.Name()}, producers),
		Consumers: slices.Repeat([]string{r.To.Name()}, partitions),
	}
}

// Sink opens a producer of rows with [Schema].
func (r *Rig) Sink(ex broker.Exchange, producer int, options ...sinks.Option) *sinks.Shuffle {
	r.Helper()
	sink, err := r.From.Sink(ex, producer, Schema, options...)
	r.Check(err)
	return sink
}

// Source opens the reader of a partition.
func (r *Rig) Source(ex broker.Exchange, partition int) *sources.Source {
	r.Helper()
	source, err := r.To.Source(ex, partition)
	r.Check(err)
	return source
}

// Sources opens the reader of each partition.
func (r *Rig) Sources(ex broker.Exchange) []*sources.Source {
	r.Helper()
	all := make([]*sources.Source, len(ex.Consumers))
	for i := range all {
		all[i] = r.Source(ex, i)
	}
	return all
}

// Pipe returns the two ends of one channel.
func (r *Rig) Pipe() (*sinks.Shuffle, *sources.Source) {
	r.Helper()
	ex := r.Exchange(1, 1, sinks.Direct())
	return r.Sink(ex, 0), r.Source(ex, 0)
}

// Fired reports whether a signal has come, without waiting.
func Fired(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// LiveHeap collects twice, since a pool keeps its buffers for one collection.
func LiveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// WantWithinBudget allows an overdraft of so many bytes. Framing and spare
// capacity make a block weigh up to half as much again.
func (r *Rig) WantWithinBudget(overdraft int64) {
	r.Helper()
	send, receive := r.From.Stats().Send, r.To.Stats().Receive
	if send.Peak > send.Limit+overdraft*3/2 || receive.Peak > receive.Limit+overdraft*3/2 {
		r.Errorf("sending peaked at %+v, and receiving at %+v", send, receive)
	}
}
