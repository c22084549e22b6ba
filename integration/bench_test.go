package integration

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/compute"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

// An arm is one contestant. Each run does the same work.
type arm struct {
	name string
	run  func() error
}

// compare runs arms in turn, and reports each one's median rate, and the ratio
// of the first to the best of the rest.
func compare(b *testing.B, work float64, unit string, arms ...arm) {
	b.Helper()
	floor := make([]byte, 256*miB) // so that the collector paces all arms alike
	rates := make([][]float64, len(arms))
	for b.Loop() {
		for i, arm := range arms {
			runtime.GC()
			start := time.Now()
			testkit.Check(b, arm.run())
			rates[i] = append(rates[i], work/time.Since(start).Seconds())
		}
	}
	runtime.KeepAlive(floor)
	var medians []float64
	for i, arm := range arms {
		slices.Sort(rates[i])
		medians = append(medians, rates[i][len(rates[i])/2])
		b.ReportMetric(medians[i], arm.name+"-"+unit)
	}
	b.ReportMetric(medians[0]/slices.Max(medians[1:]), "ratio")
	b.ReportMetric(0, "ns/op")
}

// numbers returns a block of four 8-byte columns of random values.
func numbers(rows int) arrowblock.Block {
	var fields []arrow.Field
	for _, name := range []string{"key", "a", "b", "c"} {
		fields = append(fields, arrow.Field{Name: name, Type: arrowblock.Int64})
	}
	b, rng := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema(fields, nil)), rand.New(rand.NewPCG(1, 1))
	for _, column := range b.Fields() {
		for range rows {
			column.(*array.Int64Builder).Append(rng.Int64())
		}
	}
	return arrowblock.New(b.NewRecord())
}

func openNode(b *testing.B, config broker.Config) *broker.Node {
	b.Helper()
	node, err := broker.Open(b.Context(), config)
	testkit.Check(b, err)
	b.Cleanup(func() { testkit.Check(b, node.Close()) })
	return node
}

func wantCount(got, want int) error {
	if got != want {
		return fmt.Errorf("%d arrived of %d", got, want)
	}
	return nil
}

// BenchmarkJetStream moves 1 GiB between two clients of one server, all in this
// process and joined by loopback sockets.
func BenchmarkJetStream(b *testing.B) {
	const total = 1024 * miB
	ctx, url, block := b.Context(), startServer(b, "127.0.0.1:0").URL(), numbers(4096)
	from, to := openNode(b, broker.Config{Name: "from", URL: url}), openNode(b, broker.Config{Name: "to", URL: url})
	runs := 0
	throughWeir := func() error {
		runs++
		ex := broker.Exchange{Query: "q", ID: fmt.Sprint(runs), Producers: []string{"from"}, Consumers: []string{"to"}}
		sink, source := testkit.Must(from.Sink(ex, 0, block.Schema())), testkit.Must(to.Source(ex, 0))
		var producer errgroup.Group
		producer.Go(func() error {
			for range total / block.Size() {
				if err := sink.Send(ctx, block); err != nil {
					return err
				}
			}
			return sink.Finish(ctx)
		})
		bytes := 0
		for block, err := range source.All(ctx) {
			if bytes += block.Size(); err != nil {
				return err
			}
		}
		return errors.Join(producer.Wait(), wantCount(bytes, total))
	}
	compare(b, total/1e6, "MB/s", arm{"weir", throughWeir},
		arm{"bare128K", bareJetStream(b, url, 128*kiB, total)}, arm{"bare512K", bareJetStream(b, url, 512*kiB, total)})
}

// bareJetStream moves messages through a memory work queue, with no encoding or
// checksum, and with a window that costs no messages.
func bareJetStream(b *testing.B, url string, size, total int) func() error {
	b.Helper()
	connect := func() natsjs.JetStream {
		conn := testkit.Must(nats.Connect(url))
		b.Cleanup(conn.Close)
		return testkit.Must(natsjs.New(conn))
	}
	sender, name := connect(), fmt.Sprint("bare", size)
	stream := testkit.Must(connect().CreateStream(b.Context(), natsjs.StreamConfig{
		Name: name, Retention: natsjs.WorkQueuePolicy, Storage: natsjs.MemoryStorage,
	}))
	consumer := testkit.Must(stream.CreateConsumer(b.Context(), natsjs.ConsumerConfig{AckPolicy: natsjs.AckExplicitPolicy}))
	window, payload := make(chan struct{}, 16*miB/size), make([]byte, size)
	b.Cleanup(testkit.Must(consumer.Consume(func(m natsjs.Msg) {
		_ = m.Ack()
		<-window
	}, natsjs.PullMaxBytes(8*miB))).Stop)
	return func() error {
		for range total / size {
			window <- struct{}{}
			if _, err := sender.PublishAsync(name, payload); err != nil {
				return err
			}
		}
		for len(window) > 0 {
			time.Sleep(100 * time.Microsecond)
		}
		return nil
	}
}

// BenchmarkHashRouting splits 8,192-row blocks by an int64 key, on one core.
func BenchmarkHashRouting(b *testing.B) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	for _, partitions := range []int{16, 256} {
		b.Run(fmt.Sprint(partitions), func(b *testing.B) {
			runtime.GOMAXPROCS(1) // each sub-benchmark starts with the default
			const blocks = 512
			block, node := numbers(8192), openNode(b, broker.Config{Name: "n"})
			runs := 0
			compare(b, blocks*8192/1e6, "Mrows/s",
				arm{"weir", func() error {
					runs++
					return routeByWeir(b.Context(), node, fmt.Sprint(runs), block, blocks, partitions)
				}},
				arm{"take", func() error { return routeByTake(b.Context(), block, blocks, partitions) }})
		})
	}
}

// routeByWeir goes all the way through local channels, to blocks in a reader's hands.
func routeByWeir(ctx context.Context, node *broker.Node, id string, block arrowblock.Block, blocks, partitions int) error {
	ex := broker.Exchange{Query: "q", ID: id, Producers: []string{"n"}, Consumers: slices.Repeat([]string{"n"}, partitions), Route: sinks.Hash("key")}
	sink := testkit.Must(node.Sink(ex, 0, block.Schema()))
	all := make([]*sources.Source, partitions)
	for i := range all {
		all[i] = testkit.Must(node.Source(ex, i))
	}
	source, rows := sources.Gather(all...), 0
	for i := range blocks {
		if err := sink.Send(ctx, block); err != nil {
			return err
		}
		if i == blocks-1 {
			sink.CloseSend()
		}
		for err := error(nil); err == nil; {
			var got arrowblock.Block
			got, err = source.TryNext()
			rows += got.Len()
			if got.Release(); errors.Is(err, weir.ErrAborted) {
				return err
			}
		}
	}
	return wantCount(rows, blocks*block.Len())
}

// routeByTake uses the same hash, then one Take of the record for each partition.
func routeByTake(ctx context.Context, block arrowblock.Block, blocks, partitions int) error {
	hasher := testkit.Must(arrowblock.NewHasher(block.Schema(), []string{"key"}, 0))
	lists, rows := make([][]int32, partitions), 0
	values := compute.NewDatumWithoutOwning(block.Record())
	for range blocks {
		for row, hash := range hasher.Hash(block) {
			p := arrowblock.Partition(hash, partitions)
			lists[p] = append(lists[p], int32(row))
		}
		for p, list := range lists {
			indices := array.NewData(arrowblock.Int32, len(list), []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(list))}, nil, 0, 0)
			taken, err := compute.Take(ctx, compute.TakeOptions{BoundsCheck: false}, values, &compute.ArrayDatum{Value: indices})
			if err != nil {
				return err
			}
			rows += int(taken.Len())
			taken.Release()
			lists[p] = list[:0]
		}
	}
	return wantCount(rows, blocks*block.Len())
}
