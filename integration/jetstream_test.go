package integration

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/ipc"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/columnar/gather"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/jetstream"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

func overhear(r *rig.Rig, subject string) *nats.Subscription {
	r.Helper()
	conn, _ := r.Bystander()
	sub := testkit.Must(conn.SubscribeSync(subject))
	r.Check(conn.Flush())
	return sub
}

// A holdingDriver keeps data frames from its node until open is closed.
type holdingDriver struct{ open chan struct{} }

type holdingTransport struct {
	plugins.Transport
	holdingDriver
}

func (d holdingDriver) Open(ctx context.Context, options plugins.Options) (plugins.Transport, error) {
	transport, err := jetstream.Driver{}.Open(ctx, options)
	return holdingTransport{transport, d}, err
}

func (t holdingTransport) Receive(ctx context.Context, deliver func(plugins.Frame)) error {
	return t.Transport.Receive(ctx, func(f plugins.Frame) {
		if !f.Control {
			select {
			case <-t.open:
			case <-ctx.Done():
			}
		}
		deliver(f)
	})
}

func TestOnlyTheReceiversAckReleasesMemory(t *testing.T) {
	open := make(chan struct{})
	r := natsRig(t, broker.Config{Drivers: map[string]plugins.Driver{"nats": holdingDriver{open}}})
	acks := overhear(r, "_INBOX.*.to")
	sink, source := r.Pipe()
	source.Ready() // begins to read, and so lends credit
	r.Check(r.Send(sink, 0, 30, 1000))

	ack := testkit.Must(acks.NextMsgWithContext(r.Ctx))
	if !bytes.Contains(ack.Data, []byte(`"seq":1`)) || bytes.Contains(ack.Data, []byte("error")) {
		t.Fatalf("JetStream answered %s", ack.Data)
	}
	// A resend, a second later, shows that the sink has long had that ack.
	testkit.Must(acks.NextMsgWithContext(r.Ctx))
	if used := r.From.Stats().Send.Used; used < 30000 {
		t.Fatalf("after JetStream's ack only %d bytes are reserved", used)
	}

	close(open)
	r.Eventually("the memory is released", func() bool { return r.From.Stats().Send.Used == 0 })
	r.WantRun(r.Next(source), 30)
}

func TestAPlainSubscriberOpensDataWithTheStockReader(t *testing.T) {
	r := natsRig(t, broker.Config{})
	data := overhear(r, "weir.data.to.*.q.x1.0.0")
	sink, source := r.Pipe()
	r.ReadAll([]*sources.Source{source}, func() error {
		// Rows so uneven that batching by their average overfills a frame.
		light, heavy := r.Block(0, 40000, 0), r.Block(40000, 8, 300*kiB)
		defer light.Release()
		defer heavy.Release()
		both := concat(light, heavy)
		defer both.Release()
		return errors.Join(sink.Send(r.Ctx, both), r.Send(sink, 40008, 1, 3*miB), sink.Finish(r.Ctx))
	})

	var ids []int64
	var stream []byte
	fragments := 0
	for seq := 0; ; {
		m := testkit.Must(data.NextMsgWithContext(r.Ctx))
		if m.Header.Get("Weir-Seq") != strconv.Itoa(seq) {
			continue // a resend
		}
		seq++
		stream = append(stream, m.Data...)
		switch m.Header.Get("Weir-Kind") {
		case "part":
			fragments++
		case "block":
			reader := testkit.Must(ipc.NewReader(bytes.NewReader(stream)))
			for stream = nil; reader.Next(); {
				ids = append(ids, testkit.Must(rig.IDs(arrowblock.New(reader.Record())))...)
			}
			r.Check(reader.Err())
		}
		if totals := m.Header.Get("Weir-End"); totals != "" {
			if r.WantRun(ids, 40009); !strings.HasPrefix(totals, "40009 ") || fragments != 3 {
				t.Errorf("the end has %v, and only the 3 MiB row needs fragments: got %d", m.Header, fragments)
			}
			return
		}
	}
}

func TestTheBrokerMayRestartEmptyInMidStream(t *testing.T) {
	r := natsRig(t, rig.Small)
	sink, source := r.Pipe()
	var group errgroup.Group
	group.Go(func() error { return r.Produce(sink, 0, 100, 100, 1000) })
	var ids []int64
	for len(ids) < 3000 {
		ids = append(ids, r.Next(source)...)
	}
	r.Check(r.Server.Close())
	second := startServer(t, strings.TrimPrefix(r.Config.URL, "nats://"))
	r.WantRun(append(ids, testkit.Must(r.Read(source))...), 10000)
	r.Check(errors.Join(group.Wait(), r.From.Close(), r.To.Close(), second.Close()))
}

func TestChannelsLeaveNothingBehind(t *testing.T) {
	rig.Everywhere(t, broker.Config{}, func(r *rig.Rig) {
		objects := func() int { return 0 }
		if r.Server != nil {
			_, js := r.Bystander()
			objects = func() int {
				info := testkit.Must(js.AccountInfo(r.Ctx))
				return info.Streams + info.Consumers
			}
		}
		oneRow := func() error {
			sink, source := r.Pipe()
			err := r.Send(sink, 0, 1, 1)
			sink.CloseSend()
			ids, readErr := r.Read(source)
			if err := errors.Join(err, readErr, sink.Finish(r.Ctx)); err != nil || len(ids) == 1 {
				return err
			}
			return errors.New("the row was lost")
		}
		r.Check(oneRow())
		wantObjects, goroutines, heap := objects(), runtime.NumGoroutine(), rig.LiveHeap()

		width := scale(30, 100)
		if rig.InBubble(r.Kind) {
			width = 100 // enough for a table that keeps its peak size to show
		}
		ex := r.Exchange(width, width, sinks.Broadcast())
		readers := r.Sources(ex)
		var sent sync.WaitGroup
		var producers []func() error
		sent.Add(width)
		for p := range width {
			sink := r.Sink(ex, p)
			producers = append(producers, func() error {
				err := r.Send(sink, p, 1, 1)
				sent.Done()
				sent.Wait()
				if p == 0 && objects() != wantObjects {
					return errors.New("channels made objects on the broker")
				}
				return errors.Join(err, sink.Finish(r.Ctx))
			})
		}
		for _, ids := range r.ReadAll(readers, producers...) {
			r.WantRun(slices.Sorted(slices.Values(ids)), width)
		}

		short := scale(3000, 100000)
		var group errgroup.Group
		group.SetLimit(32)
		for range short {
			group.Go(oneRow)
		}
		r.Check(group.Wait())
		r.WantIdle()
		r.Eventually("the goroutines are gone", func() bool { return runtime.NumGoroutine() <= goroutines+2 })

		// A channel leaves a small tombstone for a while. Where the clock is ours,
		// wait for those to go too.
		allowed := 2*miB + 1000*(short+width*width)
		if rig.InBubble(r.Kind) {
			time.Sleep(5 * time.Minute)
			allowed = miB / 2
		}
		// The ends that have finished since an endpoint's last tick are freed at its next.
		grown := rig.LiveHeap() - heap
		for deadline := time.Now().Add(5 * time.Second); grown > allowed && time.Now().Before(deadline); grown = rig.LiveHeap() - heap {
			time.Sleep(100 * time.Millisecond)
		}
		if grown > allowed || objects() != wantObjects {
			r.Errorf("the heap grew by %d bytes, and the broker has %d objects for %d", grown, objects(), wantObjects)
		}
	})
}

func TestANodeTakesItsNameAndCleansUpItsInbox(t *testing.T) {
	r := natsRig(t, broker.Config{})
	_, js := r.Bystander()
	twin := r.Config
	twin.Name = "to"
	_, err := broker.Open(r.Ctx, twin)
	r.WantErr(err, weir.ErrDuplicate, `"to"`)

	r.Check(r.To.Close())
	// What a killed node would have left.
	testkit.Must(js.CreateStream(r.Ctx, natsjs.StreamConfig{Name: "WEIR_INBOX_to_OLD", Subjects: []string{"weir.data.to.OLD.>"}}))
	r.To = r.Node("to")
	r.Eventually("the old inbox is swept", func() bool { return testkit.Must(js.AccountInfo(r.Ctx)).Streams == 2 })
	sink, source := r.Pipe()
	r.WantRun(r.ReadAll([]*sources.Source{source}, func() error { return r.Produce(sink, 0, 1, 5, 1) })[0], 5)

	r.Check(errors.Join(r.From.Close(), r.To.Close()))
	if streams := testkit.Must(js.AccountInfo(r.Ctx)).Streams; streams != 0 {
		t.Errorf("%d streams are left", streams)
	}
}

func TestTwoNodesCannotTakeOneNameAtOnce(t *testing.T) {
	config := broker.Config{URL: startServer(t, "127.0.0.1:0").URL()}
	for round := range 10 {
		config.Name = strconv.Itoa(round)
		var nodes [2]*broker.Node
		var both sync.WaitGroup
		for i := range nodes {
			both.Go(func() { nodes[i], _ = broker.Open(t.Context(), config) })
		}
		if both.Wait(); nodes[0] != nil && nodes[1] != nil {
			t.Error("both opened")
		}
		for _, node := range nodes {
			if node != nil {
				testkit.Check(t, node.Close())
			}
		}
	}
}

// concat joins blocks on the Go heap.
func concat(blocks ...arrowblock.Block) arrowblock.Block {
	rows := gather.New(rig.Schema, memory.DefaultAllocator)
	for _, block := range blocks {
		rows.Append(block.Record(), gather.All(block.Record()))
	}
	return arrowblock.New(rows.View())
}

func TestSmallBlocksGoAtOnceWhenIdleAndMergeWhenBusy(t *testing.T) {
	r := rig.OnNATS(t, broker.Config{FlushInterval: time.Hour})
	sink, source := r.Pipe()
	for id := range 3 {
		r.Check(r.Send(sink, id, 1, 1))
		r.Next(source)
	}

	sink, source = r.Pipe()
	r.Check(r.Send(sink, 0, 100, 1000)) // waits for credit, and so keeps the channel busy
	for id := 100; id < 600; id++ {
		r.Check(r.Send(sink, id, 1, 1))
	}
	if first, second := r.Next(source), r.Next(source); len(first) != 100 || len(second) != 500 {
		t.Errorf("blocks of %d and %d rows came", len(first), len(second))
	}
}

func TestAnExchangePicksAmongANodesChannelTypes(t *testing.T) {
	r := rig.OnNATS(t, broker.Config{MoreURLs: []string{"tcp://"}})
	for _, c := range []struct {
		via      string
		sameNode bool
		noLocal  bool
		want     string
	}{
		{"", false, false, "nats"}, {"tcp", false, false, "tcp"},
		{"tcp", true, false, "local"}, {"tcp", true, true, "tcp"}, {"", true, true, "nats"},
	} {
		ex := r.Exchange(1, 1, sinks.Direct())
		if ex.Via, ex.NoLocal = c.via, c.noLocal; c.sameNode {
			ex.Producers = ex.Consumers
		}
		sink := testkit.Must(map[bool]*broker.Node{false: r.From, true: r.To}[c.sameNode].Sink(ex, 0, rig.Schema))
		r.WantRun(r.ReadAll(r.Sources(ex), func() error { return r.Produce(sink, 0, 5, 100, 1000) })[0], 500)
		if got := sink.Stats().Channels[0].Type; got != c.want {
			t.Errorf("%+v went over %s", c, got)
		}
	}

	ex := r.Exchange(1, 1, sinks.Direct())
	ex.Via = "redis"
	_, err := r.From.Sink(ex, 0, rig.Schema)
	r.WantErr(err, err, `no channel type "redis"; it has nats, tcp`)
	ex.Via, ex.Stored = "tcp", true
	_, err = r.From.Sink(ex, 0, rig.Schema)
	r.WantErr(err, errors.ErrUnsupported, "tcp has no store")
}

func TestViewsAndDictionariesAreCutDownToEachPartition(t *testing.T) {
	const rows, width = 100_000, 64
	for _, dt := range []arrow.DataType{arrow.BinaryTypes.StringView, &arrow.DictionaryType{IndexType: arrowblock.Int32, ValueType: arrowblock.Text}} {
		blocks := rig.Table(rows, func(row, _ int) string { return fmt.Sprintf("%0*d", width, row) }, dt)
		r := rig.OnNATS(t, broker.Config{})
		if got := rig.WireBytes(r.WantPassed(r.Exchange(1, 200, sinks.Hash("c0")), 1, blocks)); got > rows*width*3/2 {
			t.Errorf("%d bytes of %s took %d on the wire", rows*width, dt, got)
		}
	}
}

func TestAnOrderedDictionaryDoesNotTravelWithEveryFewRows(t *testing.T) {
	const rows, entries, partitions = 100_000, 20_000, 4
	dt := &arrow.DictionaryType{IndexType: arrowblock.Int32, ValueType: arrowblock.Text, Ordered: true}
	schema := arrow.NewSchema([]arrow.Field{{Name: "c0", Type: dt}}, nil)
	for _, width := range []int{12, 100} { // a dictionary that fits a frame, and one that does not
		var blocks []arrowblock.Block
		for first := 0; first < rows; first += 2000 {
			values, indices := array.NewStringBuilder(memory.DefaultAllocator), array.NewInt32Builder(memory.DefaultAllocator)
			for i := 0; i < entries && first%50_000 == 0; i++ {
				values.Append(fmt.Sprintf("%0*d", width, i))
			}
			for row := range 2000 {
				indices.Append(int32((first + row) * 7 % entries))
			}
			dictionary := values.NewArray() // halfway, an equal one takes the place of the first
			if dictionary.Len() == 0 {
				dictionary = blocks[len(blocks)-1].Column(0).(*array.Dictionary).Dictionary()
			}
			blocks = append(blocks, arrowblock.New(array.NewRecord(schema, []arrow.Array{array.NewDictionaryArray(dt, indices.NewArray(), dictionary)}, 2000)))
		}
		r := rig.OnNATS(t, broker.Config{FlushInterval: time.Hour})
		for _, route := range []sinks.Route{sinks.Hash("c0"), sinks.RoundRobin()} {
			once := int64(4*rows + partitions*entries*(4+width))
			if got := rig.WireBytes(r.WantPassed(r.Exchange(1, partitions, route), 1, blocks)); got > once*11/10 {
				t.Errorf("by %s, rows that need %d bytes took %d", route.Kind, once, got)
			}
		}
	}
}

func TestCompressionIsUsedOnlyWhereItPays(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	dull := rig.Table(50_000, func(row, _ int) string { return fmt.Sprint(row / 100) }, arrowblock.Int64)
	noise := rig.Table(50_000, func(int, int) string { return fmt.Sprint(rng.Int64()) }, arrowblock.Int64)
	r := rig.OnNATS(t, broker.Config{})
	for _, codec := range []broker.Compression{broker.LZ4, broker.Zstd} {
		size := func(blocks []arrowblock.Block, stored bool) int64 {
			ex := r.Exchange(1, 1, sinks.Direct())
			ex.Compression, ex.Stored = codec, stored
			return rig.WireBytes(r.WantPassed(ex, 1, blocks))
		}
		if live, stored, plain := size(dull, false), size(dull, true), size(noise, false); max(live, stored) > 40_000 || plain < 400_000 || plain > 404_000 {
			t.Errorf("of 400,000 bytes, %s made %d and %d, and of noise %d", codec, live, stored, plain)
		}
	}
}
