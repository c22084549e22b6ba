package integration

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/embedded"
	"github.com/weir/weir/internal/gather"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

var (
	long        = flag.Bool("long", false, "run tests of sizes and counts in full")
	natsVersion = flag.String("nats", "", "run the library's tests on this `version` of the stock nats-server, such as "+testkit.NATS210)
)

// scale picks a test's size.
func scale(quick, full int) int {
	if *long {
		return full
	}
	return quick
}

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(removeBinary)) }

const kiB, miB = 1 << 10, 1 << 20

var errBoom = errors.New("boom")

// A rig is a producer's node and a reader's node, joined by one channel type.
// For local channels the two are the same.
type rig struct {
	*testing.T
	ctx      context.Context
	kind     string // of its channels
	config   broker.Config
	mem      *memory.CheckedAllocator
	server   *embedded.Server // nil unless kind is nats, and that runs in this process
	from, to *broker.Node
	ids      atomic.Int64
}

// everywhere runs a test over every channel type.
func everywhere(t *testing.T, config broker.Config, test func(*rig)) {
	t.Helper()
	t.Run("nats", func(t *testing.T) { test(natsRig(t, config)) })
	t.Run("tcp", func(t *testing.T) {
		config := config
		config.URL = "tcp://"
		test(newRig(t, "tcp", config, nil))
	})
	t.Run("redis", func(t *testing.T) { test(redisRig(t, config)) })
	inBubbles(t, config, test)
}

// redisRig runs the Redis channel type as a plugin process.
func redisRig(t *testing.T, config broker.Config) *rig {
	t.Helper()
	config.URL, config.PluginDir = testkit.Redis(t), pluginDir(t)
	return newRig(t, "redis", config, nil)
}

// inBubble reports whether the clock is the test's own.
func inBubble(kind string) bool { return kind == "local" || kind == "wire" }

// inBubbles runs a test where the clock is the test's own: over local channels,
// and over a wire that loses, repeats, reorders and damages tiny frames.
func inBubbles(t *testing.T, config broker.Config, test func(*rig)) {
	t.Helper()
	withFaults(t, 0.005, config, test)
}

func withFaults(t *testing.T, faults float64, config broker.Config, test func(*rig)) {
	t.Helper()
	t.Run("local", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(newRig(t, "local", config, nil)) })
	})
	t.Run("wire", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(wireRig(t, config, &testkit.Wire{Faults: faults})) })
	})
}

func wireRig(t *testing.T, config broker.Config, wire *testkit.Wire) *rig {
	t.Helper()
	config.URL, config.Drivers = "wire://", map[string]plugins.Driver{"wire": wire}
	return newRig(t, "wire", config, nil)
}

func startServer(tb testing.TB, address string) *embedded.Server {
	tb.Helper()
	server, err := embedded.Start(tb.Context(), embedded.Config{Listen: address})
	testkit.Check(tb, err)
	tb.Cleanup(func() { testkit.Check(tb, server.Close()) })
	return server
}

func natsRig(t *testing.T, config broker.Config) *rig {
	t.Helper()
	if *natsVersion != "" {
		config.URL = testkit.StartNATS(t, testkit.BuildNATS(t, *natsVersion))
		return newRig(t, "nats", config, nil)
	}
	server := startServer(t, "127.0.0.1:0")
	config.URL = server.URL()
	return newRig(t, "nats", config, server)
}

func newRig(t *testing.T, kind string, config broker.Config, server *embedded.Server) *rig {
	t.Helper()
	patience := time.Duration(scale(1, 10)) * time.Minute
	if inBubble(kind) {
		patience = 24 * time.Hour // of the bubble's clock
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	r := &rig{T: t, ctx: ctx, kind: kind, config: config, mem: testkit.Allocator(t), server: server}
	if kind != "wire" { // which keeps the pooled buffers, overwritten on release in race builds
		r.config.Allocator = r.mem
	}
	r.from = r.node("from")
	if r.to = r.from; kind != "local" {
		r.to = r.node("to")
	}
	return r
}

// node opens a node that must hold nothing once it has been closed.
func (r *rig) node(name string) *broker.Node {
	r.Helper()
	config := r.config
	config.Name = name
	node, err := broker.Open(r.ctx, config)
	r.check(err)
	r.Cleanup(func() { r.check(node.Close()) })
	return node
}

func (r *rig) check(err error) {
	r.Helper()
	testkit.Check(r.T, err)
}

func (r *rig) wantErr(got, want error, texts ...string) {
	r.Helper()
	if !errors.Is(got, want) || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(fmt.Sprint(got), text) }) {
		r.Fatalf("got the error %v; want %q with %q", got, want, texts)
	}
}

// eventually waits for what has no signal of its own.
func (r *rig) eventually(what string, holds func() bool) {
	r.Helper()
	for !holds() {
		select {
		case <-r.ctx.Done():
			r.Fatalf("it never came true that %s", what)
		case <-time.After(2 * time.Millisecond):
		}
	}
}

func (r *rig) await(what string, signal <-chan struct{}) {
	r.Helper()
	select {
	case <-signal:
	case <-r.ctx.Done():
		r.Fatalf("%s never came", what)
	}
}

// wantIdle waits until no node has an open end or a byte charged.
func (r *rig) wantIdle() {
	r.Helper()
	r.eventually("the nodes hold nothing", func() bool {
		return !slices.ContainsFunc([]weir.NodeStats{r.from.Stats(), r.to.Stats()}, func(s weir.NodeStats) bool {
			return s.Send.Used != 0 || s.Receive.Used != 0 || s.Sinks != 0 || s.Sources != 0
		})
	})
}

func (r *rig) exchange(producers, partitions int, route sinks.Route) broker.Exchange {
	return broker.Exchange{
		Query: "q", ID: fmt.Sprint("x", r.ids.Add(1)), Route: route,
		Producers: slices.Repeat([]string{r.from.Name()}, producers),
		Consumers: slices.Repeat([]string{r.to.Name()}, partitions),
	}
}

func (r *rig) sink(ex broker.Exchange, producer int, options ...sinks.Option) *sinks.Shuffle {
	r.Helper()
	sink, err := r.from.Sink(ex, producer, schema, options...)
	r.check(err)
	return sink
}

func (r *rig) source(ex broker.Exchange, partition int) *sources.Source {
	r.Helper()
	source, err := r.to.Source(ex, partition)
	r.check(err)
	return source
}

func (r *rig) sources(ex broker.Exchange) []*sources.Source {
	r.Helper()
	all := make([]*sources.Source, len(ex.Consumers))
	for i := range all {
		all[i] = r.source(ex, i)
	}
	return all
}

// pipe returns the two ends of one channel.
func (r *rig) pipe() (*sinks.Shuffle, *sources.Source) {
	r.Helper()
	ex := r.exchange(1, 1, sinks.Direct())
	return r.sink(ex, 0), r.source(ex, 0)
}

// Test rows have a number, and a text made from it.
var schema = arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrowblock.Int64}, {Name: "text", Type: arrowblock.Text}}, nil)

func letter(id int64) byte { return byte('a' + id%26) }

// block returns n rows from the id first, each with a text of width bytes.
func (r *rig) block(first, n, width int) arrowblock.Block {
	b := array.NewRecordBuilder(r.mem, schema)
	defer b.Release()
	ids, texts := b.Field(0).(*array.Int64Builder), b.Field(1).(*array.StringBuilder)
	b.Reserve(n)
	texts.ReserveData(n * width)
	text := make([]byte, width)
	for id := int64(first); id < int64(first+n); id++ {
		if width > 0 {
			text[0], text[width-1] = letter(id), letter(id)
		}
		ids.Append(id)
		texts.BinaryBuilder.Append(text)
	}
	rec := b.NewRecord()
	defer rec.Release()
	return arrowblock.New(rec)
}

type sender interface {
	Send(context.Context, arrowblock.Block) error
	TrySend(arrowblock.Block) error
}

func (r *rig) send(to sender, first, n, width int) error {
	block := r.block(first, n, width)
	defer block.Release()
	return to.Send(r.ctx, block)
}

func (r *rig) trySend(to sender, first, n, width int) error {
	block := r.block(first, n, width)
	defer block.Release()
	return to.TrySend(block)
}

// produce sends so many blocks of n rows, numbered on from first, and finishes.
func (r *rig) produce(sink sinks.Sink, first, blocks, n, width int) error {
	for i := range blocks {
		if err := r.send(sink, first+i*n, n, width); err != nil {
			return err
		}
	}
	return sink.Finish(r.ctx)
}

// fill sends until the sink is full, and returns the number of rows. The blocks
// are past the first window, so nothing moves until the reader reads.
func (r *rig) fill(sink sender) (rows int) {
	r.Helper()
	for ; ; rows += 100 {
		if err := r.trySend(sink, rows, 100, 1000); err != nil {
			r.wantErr(err, weir.ErrFull)
			return rows
		}
	}
}

// idsOf checks a block's texts, and returns its ids.
func idsOf(block arrowblock.Block) ([]int64, error) {
	ids, texts := block.Column(0).(*array.Int64).Int64Values(), block.Column(1).(*array.String)
	for i, id := range ids {
		if text := texts.Value(i); text != "" && (text[0] != letter(id) || text[len(text)-1] != letter(id)) {
			return nil, fmt.Errorf("row %d has another row's text", id)
		}
	}
	return slices.Clone(ids), nil
}

// read returns the ids up to the end, or up to the error.
func (r *rig) read(source *sources.Source) (all []int64, err error) {
	for block, err := range source.All(r.ctx) {
		if err != nil {
			return all, err
		}
		ids, err := idsOf(block)
		if err != nil {
			return all, err
		}
		all = append(all, ids...)
	}
	return all, nil
}

// readAll reads sources at the same time as producers run, and returns the ids of each.
func (r *rig) readAll(all []*sources.Source, producers ...func() error) [][]int64 {
	r.Helper()
	var group errgroup.Group
	for _, produce := range producers {
		group.Go(produce)
	}
	ids := make([][]int64, len(all))
	for i, source := range all {
		group.Go(func() (err error) {
			ids[i], err = r.read(source)
			return err
		})
	}
	r.check(group.Wait())
	return ids
}

// wantRun checks that ids are exactly 0 to n-1, in order.
func (r *rig) wantRun(ids []int64, n int) {
	r.Helper()
	for i, id := range ids {
		if id != int64(i) {
			r.Fatalf("row %d has the id %d", i, id)
		}
	}
	if len(ids) != n {
		r.Fatalf("got %d rows, want %d", len(ids), n)
	}
}

// wantSplit checks that partitions share the ids 0 to n-1, and each is in order.
func (r *rig) wantSplit(partitions [][]int64, n int) {
	r.Helper()
	for i, ids := range partitions {
		if !slices.IsSortedFunc(ids, cmp.Compare) {
			r.Fatalf("partition %d is out of order", i)
		}
	}
	r.wantRun(slices.Sorted(slices.Values(slices.Concat(partitions...))), n)
}

// next returns the ids of the next block.
func (r *rig) next(source *sources.Source) []int64 {
	r.Helper()
	block, err := source.Next(r.ctx)
	r.check(err)
	defer block.Release()
	return testkit.Must(idsOf(block))
}

func (r *rig) wantEnd(source *sources.Source) {
	r.Helper()
	_, err := source.Next(r.ctx)
	r.wantErr(err, io.EOF)
}

func fired(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// liveHeap collects twice, since a pool keeps its buffers for one collection.
func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// concat joins blocks on the Go heap.
func concat(blocks ...arrowblock.Block) arrowblock.Block {
	rows := gather.New(schema, memory.DefaultAllocator)
	for _, block := range blocks {
		rows.Append(block.Record(), gather.All(block.Record()))
	}
	return arrowblock.New(rows.View())
}
