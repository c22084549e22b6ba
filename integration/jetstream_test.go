package integration

import (
	"bytes"
	"context"
	"errors"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/arrow/go/v15/arrow/ipc"
	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/jetstream"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

// bystander connects a plain NATS client.
func (r *rig) bystander() (*nats.Conn, natsjs.JetStream) {
	r.Helper()
	conn, err := nats.Connect(r.config.URL)
	r.check(err)
	r.Cleanup(conn.Close)
	return conn, testkit.Must(natsjs.New(conn))
}

func (r *rig) overhear(subject string) *nats.Subscription {
	r.Helper()
	conn, _ := r.bystander()
	sub := testkit.Must(conn.SubscribeSync(subject))
	r.check(conn.Flush())
	return sub
}

// storedBytes returns a gauge of what the broker holds, if there is one.
func (r *rig) storedBytes() func() uint64 {
	if r.kind != "nats" {
		return func() uint64 { return 0 }
	}
	_, js := r.bystander()
	return func() uint64 { return testkit.Must(js.AccountInfo(r.ctx)).Memory }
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
	acks := r.overhear("_INBOX.*.to")
	sink, source := r.pipe()
	source.Ready() // begins to read, and so lends credit
	r.check(r.send(sink, 0, 30, 1000))

	ack := testkit.Must(acks.NextMsgWithContext(r.ctx))
	if !bytes.Contains(ack.Data, []byte(`"seq":1`)) || bytes.Contains(ack.Data, []byte("error")) {
		t.Fatalf("JetStream answered %s", ack.Data)
	}
	// A resend, a second later, shows that the sink has long had that ack.
	testkit.Must(acks.NextMsgWithContext(r.ctx))
	if used := r.from.Stats().Send.Used; used < 30000 {
		t.Fatalf("after JetStream's ack only %d bytes are reserved", used)
	}

	close(open)
	r.eventually("the memory is released", func() bool { return r.from.Stats().Send.Used == 0 })
	r.wantRun(r.next(source), 30)
}

func TestAPlainSubscriberOpensDataWithTheStockReader(t *testing.T) {
	r := natsRig(t, broker.Config{})
	data := r.overhear("weir.data.to.*.q.x1.0.0")
	sink, source := r.pipe()
	r.readAll([]*sources.Source{source}, func() error {
		// Rows so uneven that batching by their average overfills a frame.
		light, heavy := r.block(0, 40000, 0), r.block(40000, 8, 300*kiB)
		defer light.Release()
		defer heavy.Release()
		both := concat(light, heavy)
		defer both.Release()
		return errors.Join(sink.Send(r.ctx, both), r.send(sink, 40008, 1, 3*miB), sink.Finish(r.ctx))
	})

	var ids []int64
	var stream []byte
	fragments := 0
	for seq := 0; ; {
		m := testkit.Must(data.NextMsgWithContext(r.ctx))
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
				ids = append(ids, testkit.Must(idsOf(arrowblock.New(reader.Record())))...)
			}
			r.check(reader.Err())
		}
		if totals := m.Header.Get("Weir-End"); totals != "" {
			if r.wantRun(ids, 40009); !strings.HasPrefix(totals, "40009 ") || fragments != 3 {
				t.Errorf("the end has %v, and only the 3 MiB row needs fragments: got %d", m.Header, fragments)
			}
			return
		}
	}
}

func TestAReaderMayPausePastTheBrokersAckWait(t *testing.T) {
	r := natsRig(t, small)
	_, js := r.bystander()
	inbox := testkit.Must(js.StreamNameBySubject(r.ctx, "weir.data.to.>"))
	consumer := testkit.Must(js.Consumer(r.ctx, inbox, "node"))
	config := consumer.CachedInfo().Config
	config.AckWait = 100 * time.Millisecond
	testkit.Must(js.UpdateConsumer(r.ctx, inbox, config))

	data := r.overhear("weir.data.to.>")
	sink, source := r.pipe()
	var group errgroup.Group
	group.Go(func() error { return r.produce(sink, 0, 30, 100, 1000) })
	first := r.next(source)
	time.Sleep(15 * config.AckWait) // the server's clock is not ours to move
	r.wantRun(append(first, testkit.Must(r.read(source))...), 3000)
	r.check(group.Wait())

	published, _, _ := data.Pending()
	delivered := testkit.Must(consumer.Info(r.ctx)).Delivered
	if resends := sink.Stats().Channels[0].Resends; resends != 0 || delivered.Consumer != delivered.Stream || published == 0 {
		t.Errorf("the sink resent %d frames, and the broker delivered %d for %d", resends, delivered.Consumer, delivered.Stream)
	}
}

func TestTheBrokerMayRestartEmptyInMidStream(t *testing.T) {
	r := natsRig(t, small)
	sink, source := r.pipe()
	var group errgroup.Group
	group.Go(func() error { return r.produce(sink, 0, 100, 100, 1000) })
	var ids []int64
	for len(ids) < 3000 {
		ids = append(ids, r.next(source)...)
	}
	r.check(r.server.Close())
	second := startServer(t, strings.TrimPrefix(r.config.URL, "nats://"))
	r.wantRun(append(ids, testkit.Must(r.read(source))...), 10000)
	r.check(errors.Join(group.Wait(), r.from.Close(), r.to.Close(), second.Close()))
}

func TestChannelsLeaveNothingBehind(t *testing.T) {
	everywhere(t, broker.Config{}, func(r *rig) {
		objects := func() int { return 0 }
		if r.server != nil {
			_, js := r.bystander()
			objects = func() int {
				info := testkit.Must(js.AccountInfo(r.ctx))
				return info.Streams + info.Consumers
			}
		}
		oneRow := func() error {
			sink, source := r.pipe()
			err := r.send(sink, 0, 1, 1)
			sink.CloseSend()
			ids, readErr := r.read(source)
			if err := errors.Join(err, readErr, sink.Finish(r.ctx)); err != nil || len(ids) == 1 {
				return err
			}
			return errors.New("the row was lost")
		}
		r.check(oneRow())
		wantObjects, goroutines, heap := objects(), runtime.NumGoroutine(), liveHeap()

		width := scale(30, 100)
		if inBubble(r.kind) {
			width = 100 // enough for a table that keeps its peak size to show
		}
		ex := r.exchange(width, width, sinks.Broadcast())
		readers := r.sources(ex)
		var sent sync.WaitGroup
		var producers []func() error
		sent.Add(width)
		for p := range width {
			sink := r.sink(ex, p)
			producers = append(producers, func() error {
				err := r.send(sink, p, 1, 1)
				sent.Done()
				sent.Wait()
				if p == 0 && objects() != wantObjects {
					return errors.New("channels made objects on the broker")
				}
				return errors.Join(err, sink.Finish(r.ctx))
			})
		}
		for _, ids := range r.readAll(readers, producers...) {
			r.wantRun(slices.Sorted(slices.Values(ids)), width)
		}

		short := scale(3000, 100000)
		var group errgroup.Group
		group.SetLimit(32)
		for range short {
			group.Go(oneRow)
		}
		r.check(group.Wait())
		r.wantIdle()
		r.eventually("the goroutines are gone", func() bool { return runtime.NumGoroutine() <= goroutines+2 })

		// A channel leaves a small tombstone for a while. Where the clock is ours,
		// wait for those to go too.
		allowed := 2*miB + 1000*(short+width*width)
		if inBubble(r.kind) {
			time.Sleep(5 * time.Minute)
			allowed = miB / 2
		}
		if grown := liveHeap() - heap; grown > allowed || objects() != wantObjects {
			r.Errorf("the heap grew by %d bytes, and the broker has %d objects for %d", grown, objects(), wantObjects)
		}
	})
}

func TestANodeTakesItsNameAndCleansUpItsInbox(t *testing.T) {
	r := natsRig(t, broker.Config{})
	_, js := r.bystander()
	twin := r.config
	twin.Name = "to"
	_, err := broker.Open(r.ctx, twin)
	r.wantErr(err, weir.ErrDuplicate, `"to"`)

	r.check(r.to.Close())
	// What a killed node would have left.
	testkit.Must(js.CreateStream(r.ctx, natsjs.StreamConfig{Name: "WEIR_INBOX_to_OLD", Subjects: []string{"weir.data.to.OLD.>"}}))
	r.to = r.node("to")
	r.eventually("the old inbox is swept", func() bool { return testkit.Must(js.AccountInfo(r.ctx)).Streams == 2 })
	sink, source := r.pipe()
	r.wantRun(r.readAll([]*sources.Source{source}, func() error { return r.produce(sink, 0, 1, 5, 1) })[0], 5)

	r.check(errors.Join(r.from.Close(), r.to.Close()))
	if streams := testkit.Must(js.AccountInfo(r.ctx)).Streams; streams != 0 {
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
