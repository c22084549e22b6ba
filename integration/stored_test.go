package integration

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/embedded"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/jetstream"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

func storedExchange(r *rig.Rig, producers, partitions int, route sinks.Route) broker.Exchange {
	ex := r.Exchange(producers, partitions, route)
	ex.Stored = true
	return ex
}

func readStored(r *rig.Rig, ex broker.Exchange, partition int, options ...broker.SourceOption) ([]int64, error) {
	return r.Read(testkit.Must(r.To.Source(ex, partition, options...)))
}

func readInTurn(r *rig.Rig, ex broker.Exchange) (partitions [][]int64) {
	r.Helper()
	for p := range ex.Consumers {
		ids, err := readStored(r, ex, p)
		r.Check(err)
		partitions = append(partitions, ids)
	}
	return partitions
}

func lookUp(r *rig.Rig, ex broker.Exchange) broker.Info {
	r.Helper()
	info, err := r.To.Lookup(r.Ctx, ex.Name())
	r.Check(err)
	return info
}

// awaitStored waits until the store has all that a sink has been given.
func awaitStored(r *rig.Rig, sink sinks.Sink) {
	r.Helper()
	r.Eventually("the store has it", func() bool {
		stats := sink.Stats()
		return stats.Memory.Used == 0 && stats.Channels[0].Matched
	})
}

// theStream returns the stream of the only stored exchange.
func theStream(r *rig.Rig) natsjs.Stream {
	r.Helper()
	_, js := r.Bystander()
	return testkit.Must(js.Stream(r.Ctx, testkit.Must(js.StreamNameBySubject(r.Ctx, "weir.store.>"))))
}

func TestAStoredExchangeOutlastsItsProducersAndIsReadAgain(t *testing.T) {
	r := natsRig(t, rig.Small)
	ex := storedExchange(r, 2, 3, sinks.Hash("id"))
	r.Check(r.Produce(r.Sink(ex, 1), 5000, 5, 1000, 50))
	if info := lookUp(r, ex); !slices.Equal(info.Pending, []int{0}) || info.TotalRows() != 5000 || !info.Schema.Equal(rig.Schema) {
		t.Errorf("halfway it is %+v", info)
	}
	early := r.Source(ex, 0)
	early.Ready()
	r.Check(errors.Join(r.Produce(r.Sink(ex, 0), 0, 5, 1000, 50), r.From.Close()))

	r.To = r.Node("")
	first, again := readInTurn(r, lookUp(r, ex).Exchange), readInTurn(r, ex)
	again[0] = testkit.Must(r.Read(early))
	for p := range first {
		slices.Sort(first[p])
		if slices.Sort(again[p]); !slices.Equal(first[p], again[p]) || int64(len(first[p])) != lookUp(r, ex).Rows[p] {
			t.Errorf("partition %d has %d rows, then %d", p, len(first[p]), len(again[p]))
		}
	}
	r.WantSplit(first, 10000)
}

func TestReadingPartitionsInTurn(t *testing.T) {
	config := broker.Config{SendMemory: 4 * miB, ReceiveMemory: 4 * miB}
	t.Run("stored, it finishes", func(t *testing.T) {
		r := natsRig(t, config)
		ex := storedExchange(r, 1, 4, sinks.Hash("id"))
		r.Check(r.Produce(r.Sink(ex, 0), 0, 512, 128, 1012))
		r.WantSplit(readInTurn(r, ex), 512*128)
		r.WantWithinBudget(0)
		r.WantIdle()
	})

	var log transcript
	config.Logger = loggerTo(&log)
	rig.InBubbles(t, config, func(r *rig.Rig) {
		ex := r.Exchange(1, 4, sinks.Hash("id"))
		sink, readers := r.Sink(ex, 0), r.Sources(ex)
		var group errgroup.Group
		group.Go(func() error {
			_, err := r.Read(readers[0])
			return err
		})
		before := len(log.String())
		ctx, cancel := context.WithTimeout(r.Ctx, time.Minute)
		defer cancel()
		var err error
		for i := 0; i < 512 && err == nil; i++ {
			block := r.Block(128*i, 128, 1012)
			err = sink.Send(ctx, block)
			block.Release()
		}
		stalled := new(weir.ChannelError)
		if !errors.As(err, &stalled) || stalled.Channel.Partition == 0 || !strings.Contains(log.String()[before:], fmt.Sprint("to partition ", stalled.Channel.Partition)) {
			r.Errorf("live, a partition that nobody reads should be named; got %v, and the log %q", err, log.String()[before:])
		}
		sink.Close()
		r.WantErr(group.Wait(), weir.ErrTruncated)
	})
}

func TestAStoredRowMayBeBiggerThanAFrameAndTheBudget(t *testing.T) {
	r := natsRig(t, rig.Small)
	ex := storedExchange(r, 1, 2, sinks.Broadcast())
	r.Check(r.Produce(r.Sink(ex, 0), 0, 2, 1, 20_000_000))
	for _, ids := range readInTurn(r, ex) {
		r.WantRun(ids, 2)
	}
}

func TestAnEmptyStoredPartitionHasTheSchema(t *testing.T) {
	r := natsRig(t, rig.Small)
	ex := storedExchange(r, 1, 1, sinks.Direct())
	r.Check(r.Sink(ex, 0).Finish(r.Ctx))
	source := r.Source(ex, 0)
	if !testkit.Must(source.Schema(r.Ctx)).Equal(rig.Schema) {
		t.Error("it has another")
	}
	r.WantEnd(source)
}

func TestAProducerThatStoppedHalfwayIsRunAgain(t *testing.T) {
	r := natsRig(t, broker.Config{})
	ex := storedExchange(r, 1, 3, sinks.RoundRobin())
	stopped, crashed := r.Sink(ex, 0), r.Sink(ex, 0) // the second is never heard from again
	for _, sink := range []sinks.Sink{stopped, crashed} {
		for i := range 5 {
			r.Check(r.Send(sink, 1000*i, 1000, 100))
		}
		awaitStored(r, sink)
	}
	stopped.Abort(rig.ErrBoom)

	again := r.Sink(ex, 0)
	for i := range 10 {
		r.Check(r.Send(again, 9000-1000*i, 1000, 100))
	}
	r.Check(again.Finish(r.Ctx))
	r.WantRun(slices.Sorted(slices.Values(slices.Concat(readInTurn(r, ex)...))), 10000)
	if bytes := lookUp(r, ex).Bytes; bytes > 1_200_000 {
		t.Errorf("1.1 MB of rows take %d bytes: the other attempts are still there", bytes)
	}
	r.WantErr(crashed.Finish(r.Ctx), weir.ErrSuperseded)
}

func TestOfRacingAttemptsReadersSeeExactlyOne(t *testing.T) {
	r := natsRig(t, broker.Config{})
	for range scale(20, 500) {
		ex := storedExchange(r, 1, 2, sinks.Broadcast())
		readers, ends := r.Sources(ex), make([]error, 3)
		var attempts []func() error
		for i, node := range []*broker.Node{r.From, r.From, r.To} {
			sink := testkit.Must(node.Sink(ex, 0, rig.Schema))
			attempts = append(attempts, func() error {
				ends[i] = r.Produce(sink, 1000*i, 3, 10, 1)
				return nil
			})
		}
		partitions := r.ReadAll(readers, attempts...)
		winner := int(partitions[0][0] / 1000)
		for i, err := range ends {
			if (err == nil) != (i == winner) || err != nil && !errors.Is(err, weir.ErrSuperseded) {
				t.Fatalf("readers saw attempt %d, and the attempts ended with %v", winner, ends)
			}
		}
		if ids := partitions[0]; len(ids) != 30 || ids[29] != ids[0]+29 || !slices.Equal(ids, partitions[1]) {
			t.Fatalf("readers saw %v", partitions)
		}
	}
}

// A forgetfulStore does each write, and then loses the answer to its first try.
type forgetfulStore struct {
	plugins.Store
	tried map[string]bool
}

type forgetfulDriver struct{ jetstream.Driver }

func (d forgetfulDriver) OpenStore(ctx context.Context, options plugins.Options) (plugins.Store, error) {
	store, err := d.Driver.OpenStore(ctx, options)
	return forgetfulStore{store, map[string]bool{}}, err
}

func (s forgetfulStore) answer(call string, err error) error {
	if s.tried[call] = !s.tried[call]; s.tried[call] {
		return io.EOF
	}
	return err
}

func (s forgetfulStore) Append(ctx context.Context, v plugins.Volume, frames []plugins.Frame) error {
	return s.answer("append", s.Store.Append(ctx, v, frames))
}

func (s forgetfulStore) Claim(ctx context.Context, v plugins.Volume, key string, value []byte) ([]byte, error) {
	value, err := s.Store.Claim(ctx, v, key, value)
	return value, s.answer("claim", err)
}

func TestLostAnswersRepeatNoRowAndLoseNoCommit(t *testing.T) {
	r := natsRig(t, broker.Config{SendMemory: miB, Drivers: map[string]plugins.Driver{"nats": forgetfulDriver{}}})
	ex := storedExchange(r, 1, 2, sinks.Hash("id"))
	r.Check(r.Produce(r.Sink(ex, 0), 0, 20, 500, 100))
	r.WantSplit(readInTurn(r, ex), 10000)
}

func TestAMessageDeletedFromTheStoreIsReported(t *testing.T) {
	for _, lost := range []int{0, 2, -1} {
		r := natsRig(t, broker.Config{})
		ex := storedExchange(r, 1, 1, sinks.Direct())
		r.Check(r.Produce(r.Sink(ex, 0), 0, 20, 100, 1000))
		stream := theStream(r)
		var frames []*natsjs.RawStreamMsg
		for next := uint64(1); ; next = frames[len(frames)-1].Sequence + 1 {
			m, err := stream.GetMsg(r.Ctx, next, natsjs.WithGetMsgSubject("weir.store.*.*.data.>"))
			if err != nil {
				break
			}
			frames = append(frames, m)
		}
		seq := frames[(lost+len(frames))%len(frames)].Header.Get("Weir-Seq")
		for _, m := range frames {
			if m.Header.Get("Weir-Seq") == seq { // with any repeat of it
				r.Check(stream.DeleteMsg(r.Ctx, m.Sequence))
			}
		}
		_, err := readStored(r, ex, 0)
		r.WantErr(err, weir.ErrCorrupt, "frame "+seq+" is missing", "of 2000 rows")
	}
}

func TestFollowingReadsRowsBeforeTheCommit(t *testing.T) {
	r := natsRig(t, broker.Config{})
	follow := func() (broker.Exchange, *sinks.Shuffle, *sources.Source) {
		ex := storedExchange(r, 1, 1, sinks.Direct())
		source, sink := testkit.Must(r.To.Source(ex, 0, broker.Follow())), r.Sink(ex, 0)
		r.Check(r.Send(sink, 0, 5, 1))
		r.WantRun(r.Next(source), 5)
		return ex, sink, source
	}
	ends := func(source *sources.Source, want error, texts ...string) {
		t.Helper()
		_, err := r.Read(source)
		r.WantErr(err, want, texts...)
	}

	_, sink, source := follow()
	r.Check(r.Produce(sink, 0, 1, 7, 1))
	r.WantRun(testkit.Must(r.Read(source)), 7)

	_, sink, source = follow()
	sink.Abort(rig.ErrBoom)
	ends(source, weir.ErrAborted, "boom")

	ex, _, source := follow()
	r.Check(r.Produce(r.Sink(ex, 0), 0, 1, 5, 1))
	ends(source, weir.ErrSuperseded)

	ex, sink, source = follow()
	r.Check(r.To.Delete(r.Ctx, ex.Name()))
	r.Check(r.Produce(r.Sink(ex, 0), 0, 1, 9, 1))
	ends(source, weir.ErrNotFound, "replaced")
	r.WantErr(r.Produce(sink, 5, 1, 1, 1), weir.ErrNotFound)
	r.WantRun(readInTurn(r, ex)[0], 9)
}

func TestAReaderResumesFromItsCursor(t *testing.T) {
	r := natsRig(t, rig.Small)
	ex := storedExchange(r, 2, 2, sinks.Broadcast())
	for p := range 2 {
		r.Check(r.Produce(r.Sink(ex, p), 1000*p, 10, 100, 1000))
	}
	var cursor sources.Cursor
	byProducer := make([][]int64, 2)
	for stops := 0; ; stops++ {
		source := testkit.Must(r.To.Source(ex, 1, broker.From(cursor)))
		block, err := source.Next(r.Ctx)
		source.Close()
		if cursor = source.Cursor(); errors.Is(err, io.EOF) && stops > 10 {
			break
		}
		r.Check(err)
		for _, id := range testkit.Must(rig.IDs(block)) {
			byProducer[id/1000] = append(byProducer[id/1000], id)
		}
		block.Release()
	}
	r.WantSplit(byProducer, 2000)

	if _, err := r.To.Source(ex, 0, broker.From(cursor)); err == nil {
		t.Error("another partition's cursor was accepted")
	}
	r.Check(r.To.Delete(r.Ctx, ex.Name()))
	_, err := readStored(r, ex, 1, broker.From(cursor))
	r.WantErr(err, weir.ErrNotFound)
}

func TestStoredEndsThatDisagreeSaySo(t *testing.T) {
	r := natsRig(t, broker.Config{OpenTimeout: 300 * time.Millisecond})
	ex := storedExchange(r, 2, 2, sinks.Hash("id"))
	_, err := readStored(r, ex, 0)
	r.WantErr(err, weir.ErrOpenTimeout, "no such stored exchange")

	r.Check(r.Sink(ex, 0).Finish(r.Ctx))
	wider, renamed := ex, ex
	wider.Consumers = make([]string, 3)
	renamed.Query, renamed.ID = "", ex.Name()
	for _, other := range []broker.Exchange{wider, renamed} {
		r.WantErr(r.Sink(other, 1).Finish(r.Ctx), weir.ErrMismatch)
		_, err = readStored(r, other, 0)
		r.WantErr(err, weir.ErrMismatch)
	}
	other := arrowblock.Series(arrowblock.Column{Name: "id", Type: arrowblock.Int64})
	r.WantErr(testkit.Must(r.From.Sink(ex, 1, other)).Finish(r.Ctx), weir.ErrSchema, `"time"`)
}

func TestAnExchangeLastsWholeUntilItsTTL(t *testing.T) {
	r := natsRig(t, broker.Config{})
	lasting, brief := storedExchange(r, 1, 1, sinks.Direct()), storedExchange(r, 1, 1, sinks.Direct())
	lasting.TTL, brief.TTL = time.Hour, 300*time.Millisecond
	r.Check(r.Produce(r.Sink(lasting, 0), 0, 1, 5, 1))
	if err := r.Produce(r.Sink(brief, 0), 0, 1, 5, 1); err != nil { // a busy machine may be too slow
		r.WantErr(err, weir.ErrNotFound)
	}
	_, js := r.Bystander()
	r.Eventually("only one is left", func() bool { return len(testkit.Must(r.To.List(r.Ctx))) == 1 })
	if streams := testkit.Must(js.AccountInfo(r.Ctx)).Streams; streams != 4 { // with two inboxes and the register of names
		t.Errorf("the broker has %d streams", streams)
	}
	if r.WantRun(readInTurn(r, lasting)[0], 5); lookUp(r, lasting).Exchange.TTL != time.Hour {
		t.Error("the TTL was not kept")
	}
}

func TestAFullStoreRefusesAndEvictsNothing(t *testing.T) {
	server := testkit.Must(embedded.Start(t.Context(), embedded.Config{Listen: "127.0.0.1:0", MaxStore: 20 * miB}))
	t.Cleanup(func() { testkit.Check(t, server.Close()) })
	r := rig.New(t, "nats", broker.Config{URL: server.URL(), SendMemory: 8 * miB}, server)
	store := func(mebibytes int) (broker.Exchange, error) {
		ex := storedExchange(r, 1, 2, sinks.Hash("id"))
		return ex, r.Produce(r.Sink(ex, 0), 0, 8*mebibytes, 128, 1012)
	}
	first, err := store(8)
	r.Check(err)
	_, err = store(16)
	r.WantErr(err, weir.ErrStoreFull)

	// The failed attempt gives its room back.
	r.Check(r.From.Close())
	r.From = r.Node("next")
	third, err := store(8)
	r.Check(err)
	r.WantSplit(readInTurn(r, first), 8*1024)
	r.WantSplit(readInTurn(r, third), 8*1024)
}

func TestANewerFormatIsRefusedByName(t *testing.T) {
	r := natsRig(t, broker.Config{})
	ex := storedExchange(r, 1, 1, sinks.Direct())
	r.Check(r.Sink(ex, 0).Finish(r.Ctx))
	_, js := r.Bystander()
	config := theStream(r).CachedInfo().Config
	config.Metadata["weir.label"] = `{"format": 99, "name": "q/x1", "producers": "some new thing"}`
	testkit.Must(js.UpdateStream(r.Ctx, config))

	_, readErr := readStored(r, ex, 0)
	listed := testkit.Must(r.To.List(r.Ctx))[0]
	for _, err := range []error{readErr, r.Sink(ex, 0).Finish(r.Ctx), listed.Err} {
		r.WantErr(err, errors.ErrUnsupported, "format 99", "upgrade")
	}
	r.Check(r.To.Delete(r.Ctx, listed.Exchange.Name()))
}

func TestRoomSetAsideByOthersIsTakenBackBeforeRefusing(t *testing.T) {
	server := testkit.Must(embedded.Start(t.Context(), embedded.Config{Listen: "127.0.0.1:0", MaxStore: 40 * miB}))
	t.Cleanup(func() { testkit.Check(t, server.Close()) })
	r := rig.New(t, "nats", broker.Config{URL: server.URL()}, server)
	stalled := r.Sink(storedExchange(r, 1, 1, sinks.Direct()), 0)
	r.Check(r.Send(stalled, 0, 2000, 1000))
	awaitStored(r, stalled)
	r.Check(r.Produce(r.Sink(storedExchange(r, 1, 1, sinks.Direct()), 0), 0, 24, 1000, 1000))
	r.Check(r.Produce(stalled, 2000, 1, 1000, 1000))
}

// All find the old exchange expired, and all delete it, some after the new one is there.
func TestProducersThatReplaceAnExpiredExchangeAtOnceLoseNothing(t *testing.T) {
	r := natsRig(t, broker.Config{})
	for range scale(5, 200) {
		ex := storedExchange(r, 8, 1, sinks.Direct())
		expired := ex
		expired.TTL = time.Hour
		r.Check(r.Sink(expired, 0).Finish(r.Ctx))
		_, js := r.Bystander()
		config := theStream(r).CachedInfo().Config
		config.Metadata["weir.label"] = strings.Replace(config.Metadata["weir.label"], `"expires":"2`, `"expires":"1`, 1)
		testkit.Must(js.UpdateStream(r.Ctx, config))

		var producers []func() error
		for i := range ex.Producers {
			producers = append(producers, func() error { return r.Produce(r.Sink(ex, i), 10*i, 1, 10, 1) })
		}
		r.ReadAll(nil, producers...)
		r.WantRun(slices.Sorted(slices.Values(readInTurn(r, ex)[0])), 80)
		r.Check(r.To.Delete(r.Ctx, ex.Name()))
		if streams := testkit.Must(js.AccountInfo(r.Ctx)).Streams; streams != 3 {
			t.Fatalf("the broker has %d streams, not two inboxes and the register", streams)
		}
	}
}

func TestTheRegisterOfNamesGrows(t *testing.T) {
	r := natsRig(t, broker.Config{})
	ex := storedExchange(r, 1, 1, sinks.Direct())
	r.Check(r.Sink(ex, 0).Finish(r.Ctx))
	_, js := r.Bystander()
	config := testkit.Must(js.Stream(r.Ctx, "WEIR_NAMES")).CachedInfo().Config
	config.MaxBytes = 4 * kiB // the first release gave it a cap on every server
	testkit.Must(js.UpdateStream(r.Ctx, config))
	for i, err := 0, error(nil); err == nil; i++ { // stale entries, until it is full
		_, err = js.Publish(r.Ctx, fmt.Sprint("weir.names.", i), []byte("GONE"))
	}
	for _, ex.ID = range []string{"a new name, longer than the others", "7"} {
		ex.Query = ""
		r.Check(r.Sink(ex, 0).Finish(r.Ctx))
	}
	if listed := testkit.Must(r.To.List(r.Ctx)); len(listed) != 3 {
		t.Errorf("%d exchanges are listed", len(listed))
	}
}

func TestLookingAnExchangeUpDoesNotUndoItsDelete(t *testing.T) {
	r := natsRig(t, rig.Small)
	nodes := []*broker.Node{r.Node("a"), r.Node("b"), r.Node("c")}
	for range 20 {
		ex := storedExchange(r, 1, 1, sinks.Direct())
		r.Check(r.Produce(r.Sink(ex, 0), 0, 1, 1, 1))
		var looking sync.WaitGroup
		var deleted atomic.Bool
		for _, node := range nodes {
			looking.Go(func() {
				for !deleted.Load() {
					_, _ = node.Lookup(r.Ctx, ex.Name())
				}
			})
		}
		err := r.From.Delete(r.Ctx, ex.Name())
		deleted.Store(true)
		looking.Wait()
		r.Check(err)
		_, err = r.To.Lookup(r.Ctx, ex.Name())
		r.WantErr(err, weir.ErrNotFound)
	}
}
