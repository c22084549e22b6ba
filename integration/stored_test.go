package integration

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/embedded"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/jetstream"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

func (r *rig) stored(producers, partitions int, route sinks.Route) broker.Exchange {
	ex := r.exchange(producers, partitions, route)
	ex.Stored = true
	return ex
}

func (r *rig) readStored(ex broker.Exchange, partition int, options ...broker.SourceOption) ([]int64, error) {
	return r.read(testkit.Must(r.to.Source(ex, partition, options...)))
}

func (r *rig) readInTurn(ex broker.Exchange) (partitions [][]int64) {
	r.Helper()
	for p := range ex.Consumers {
		ids, err := r.readStored(ex, p)
		r.check(err)
		partitions = append(partitions, ids)
	}
	return partitions
}

func (r *rig) info(ex broker.Exchange) broker.Info {
	r.Helper()
	info, err := r.to.Lookup(r.ctx, ex.Name())
	r.check(err)
	return info
}

// awaitStored waits until the store has all that a sink has been given.
func (r *rig) awaitStored(sink sinks.Sink) {
	r.Helper()
	r.eventually("the store has it", func() bool {
		stats := sink.Stats()
		return stats.Memory.Used == 0 && stats.Channels[0].Matched
	})
}

// theStream returns the stream of the only stored exchange.
func (r *rig) theStream() natsjs.Stream {
	r.Helper()
	_, js := r.bystander()
	return testkit.Must(js.Stream(r.ctx, testkit.Must(js.StreamNameBySubject(r.ctx, "weir.store.>"))))
}

func TestAStoredExchangeOutlastsItsProducersAndIsReadAgain(t *testing.T) {
	r := natsRig(t, small)
	ex := r.stored(2, 3, sinks.Hash("id"))
	r.check(r.produce(r.sink(ex, 1), 5000, 5, 1000, 50))
	if info := r.info(ex); !slices.Equal(info.Pending, []int{0}) || info.TotalRows() != 5000 || !info.Schema.Equal(schema) {
		t.Errorf("halfway it is %+v", info)
	}
	early := r.source(ex, 0)
	early.Ready()
	r.check(errors.Join(r.produce(r.sink(ex, 0), 0, 5, 1000, 50), r.from.Close()))

	r.to = r.node("")
	first, again := r.readInTurn(r.info(ex).Exchange), r.readInTurn(ex)
	again[0] = testkit.Must(r.read(early))
	for p := range first {
		slices.Sort(first[p])
		if slices.Sort(again[p]); !slices.Equal(first[p], again[p]) || int64(len(first[p])) != r.info(ex).Rows[p] {
			t.Errorf("partition %d has %d rows, then %d", p, len(first[p]), len(again[p]))
		}
	}
	r.wantSplit(first, 10000)
}

func TestReadingPartitionsInTurn(t *testing.T) {
	config := broker.Config{SendMemory: 4 * miB, ReceiveMemory: 4 * miB}
	t.Run("stored, it finishes", func(t *testing.T) {
		r := natsRig(t, config)
		ex := r.stored(1, 4, sinks.Hash("id"))
		r.check(r.produce(r.sink(ex, 0), 0, 512, 128, 1012))
		r.wantSplit(r.readInTurn(ex), 512*128)
		r.wantWithinBudget(0)
		r.wantIdle()
	})

	var log transcript
	config.Logger = loggerTo(&log)
	inBubbles(t, config, func(r *rig) {
		ex := r.exchange(1, 4, sinks.Hash("id"))
		sink, readers := r.sink(ex, 0), r.sources(ex)
		var group errgroup.Group
		group.Go(func() error {
			_, err := r.read(readers[0])
			return err
		})
		before := len(log.String())
		ctx, cancel := context.WithTimeout(r.ctx, time.Minute)
		defer cancel()
		var err error
		for i := 0; i < 512 && err == nil; i++ {
			block := r.block(128*i, 128, 1012)
			err = sink.Send(ctx, block)
			block.Release()
		}
		stalled := new(weir.ChannelError)
		if !errors.As(err, &stalled) || stalled.Channel.Partition == 0 || !strings.Contains(log.String()[before:], fmt.Sprint("to partition ", stalled.Channel.Partition)) {
			r.Errorf("live, a partition that nobody reads should be named; got %v, and the log %q", err, log.String()[before:])
		}
		sink.Close()
		r.wantErr(group.Wait(), weir.ErrTruncated)
	})
}

func TestAStoredRowMayBeBiggerThanAFrameAndTheBudget(t *testing.T) {
	r := natsRig(t, small)
	ex := r.stored(1, 2, sinks.Broadcast())
	r.check(r.produce(r.sink(ex, 0), 0, 2, 1, 20_000_000))
	for _, ids := range r.readInTurn(ex) {
		r.wantRun(ids, 2)
	}
}

func TestAnEmptyStoredPartitionHasTheSchema(t *testing.T) {
	r := natsRig(t, small)
	ex := r.stored(1, 1, sinks.Direct())
	r.check(r.sink(ex, 0).Finish(r.ctx))
	source := r.source(ex, 0)
	if !testkit.Must(source.Schema(r.ctx)).Equal(schema) {
		t.Error("it has another")
	}
	r.wantEnd(source)
}

func TestAProducerThatStoppedHalfwayIsRunAgain(t *testing.T) {
	r := natsRig(t, broker.Config{})
	ex := r.stored(1, 3, sinks.RoundRobin())
	stopped, crashed := r.sink(ex, 0), r.sink(ex, 0) // the second is never heard from again
	for _, sink := range []sinks.Sink{stopped, crashed} {
		for i := range 5 {
			r.check(r.send(sink, 1000*i, 1000, 100))
		}
		r.awaitStored(sink)
	}
	stopped.Abort(errBoom)

	again := r.sink(ex, 0)
	for i := range 10 {
		r.check(r.send(again, 9000-1000*i, 1000, 100))
	}
	r.check(again.Finish(r.ctx))
	r.wantRun(slices.Sorted(slices.Values(slices.Concat(r.readInTurn(ex)...))), 10000)
	if bytes := r.info(ex).Bytes; bytes > 1_200_000 {
		t.Errorf("1.1 MB of rows take %d bytes: the other attempts are still there", bytes)
	}
	r.wantErr(crashed.Finish(r.ctx), weir.ErrSuperseded)
}

func TestOfRacingAttemptsReadersSeeExactlyOne(t *testing.T) {
	r := natsRig(t, broker.Config{})
	for range scale(20, 500) {
		ex := r.stored(1, 2, sinks.Broadcast())
		readers, ends := r.sources(ex), make([]error, 3)
		var attempts []func() error
		for i, node := range []*broker.Node{r.from, r.from, r.to} {
			sink := testkit.Must(node.Sink(ex, 0, schema))
			attempts = append(attempts, func() error {
				ends[i] = r.produce(sink, 1000*i, 3, 10, 1)
				return nil
			})
		}
		partitions := r.readAll(readers, attempts...)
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
	ex := r.stored(1, 2, sinks.Hash("id"))
	r.check(r.produce(r.sink(ex, 0), 0, 20, 500, 100))
	r.wantSplit(r.readInTurn(ex), 10000)
}

func TestAMessageDeletedFromTheStoreIsReported(t *testing.T) {
	for _, lost := range []int{0, 2, -1} {
		r := natsRig(t, broker.Config{})
		ex := r.stored(1, 1, sinks.Direct())
		r.check(r.produce(r.sink(ex, 0), 0, 20, 100, 1000))
		stream := r.theStream()
		var frames []*natsjs.RawStreamMsg
		for next := uint64(1); ; next = frames[len(frames)-1].Sequence + 1 {
			m, err := stream.GetMsg(r.ctx, next, natsjs.WithGetMsgSubject("weir.store.*.*.data.>"))
			if err != nil {
				break
			}
			frames = append(frames, m)
		}
		seq := frames[(lost+len(frames))%len(frames)].Header.Get("Weir-Seq")
		for _, m := range frames {
			if m.Header.Get("Weir-Seq") == seq { // with any repeat of it
				r.check(stream.DeleteMsg(r.ctx, m.Sequence))
			}
		}
		_, err := r.readStored(ex, 0)
		r.wantErr(err, weir.ErrCorrupt, "frame "+seq+" is missing", "of 2000 rows")
	}
}

func TestFollowingReadsRowsBeforeTheCommit(t *testing.T) {
	r := natsRig(t, broker.Config{})
	follow := func() (broker.Exchange, *sinks.Shuffle, *sources.Source) {
		ex := r.stored(1, 1, sinks.Direct())
		source, sink := testkit.Must(r.to.Source(ex, 0, broker.Follow())), r.sink(ex, 0)
		r.check(r.send(sink, 0, 5, 1))
		r.wantRun(r.next(source), 5)
		return ex, sink, source
	}
	ends := func(source *sources.Source, want error, texts ...string) {
		t.Helper()
		_, err := r.read(source)
		r.wantErr(err, want, texts...)
	}

	_, sink, source := follow()
	r.check(r.produce(sink, 0, 1, 7, 1))
	r.wantRun(testkit.Must(r.read(source)), 7)

	_, sink, source = follow()
	sink.Abort(errBoom)
	ends(source, weir.ErrAborted, "boom")

	ex, _, source := follow()
	r.check(r.produce(r.sink(ex, 0), 0, 1, 5, 1))
	ends(source, weir.ErrSuperseded)

	ex, sink, source = follow()
	r.check(r.to.Delete(r.ctx, ex.Name()))
	r.check(r.produce(r.sink(ex, 0), 0, 1, 9, 1))
	ends(source, weir.ErrNotFound, "replaced")
	r.wantErr(r.produce(sink, 5, 1, 1, 1), weir.ErrNotFound)
	r.wantRun(r.readInTurn(ex)[0], 9)
}

func TestAReaderResumesFromItsCursor(t *testing.T) {
	r := natsRig(t, small)
	ex := r.stored(2, 2, sinks.Broadcast())
	for p := range 2 {
		r.check(r.produce(r.sink(ex, p), 1000*p, 10, 100, 1000))
	}
	var cursor sources.Cursor
	byProducer := make([][]int64, 2)
	for stops := 0; ; stops++ {
		source := testkit.Must(r.to.Source(ex, 1, broker.From(cursor)))
		block, err := source.Next(r.ctx)
		source.Close()
		if cursor = source.Cursor(); errors.Is(err, io.EOF) && stops > 10 {
			break
		}
		r.check(err)
		for _, id := range testkit.Must(idsOf(block)) {
			byProducer[id/1000] = append(byProducer[id/1000], id)
		}
		block.Release()
	}
	r.wantSplit(byProducer, 2000)

	if _, err := r.to.Source(ex, 0, broker.From(cursor)); err == nil {
		t.Error("another partition's cursor was accepted")
	}
	r.check(r.to.Delete(r.ctx, ex.Name()))
	_, err := r.readStored(ex, 1, broker.From(cursor))
	r.wantErr(err, weir.ErrNotFound)
}

func TestStoredEndsThatDisagreeSaySo(t *testing.T) {
	r := natsRig(t, broker.Config{OpenTimeout: 300 * time.Millisecond})
	ex := r.stored(2, 2, sinks.Hash("id"))
	_, err := r.readStored(ex, 0)
	r.wantErr(err, weir.ErrOpenTimeout, "no such stored exchange")

	r.check(r.sink(ex, 0).Finish(r.ctx))
	wider, renamed := ex, ex
	wider.Consumers = make([]string, 3)
	renamed.Query, renamed.ID = "", ex.Name()
	for _, other := range []broker.Exchange{wider, renamed} {
		r.wantErr(r.sink(other, 1).Finish(r.ctx), weir.ErrMismatch)
		_, err = r.readStored(other, 0)
		r.wantErr(err, weir.ErrMismatch)
	}
	other := arrowblock.Series(arrowblock.Column{Name: "id", Type: arrowblock.Int64})
	r.wantErr(testkit.Must(r.from.Sink(ex, 1, other)).Finish(r.ctx), weir.ErrSchema, `"time"`)
}

func TestAnExchangeLastsWholeUntilItsTTL(t *testing.T) {
	r := natsRig(t, broker.Config{})
	lasting, brief := r.stored(1, 1, sinks.Direct()), r.stored(1, 1, sinks.Direct())
	lasting.TTL, brief.TTL = time.Hour, 300*time.Millisecond
	r.check(r.produce(r.sink(lasting, 0), 0, 1, 5, 1))
	if err := r.produce(r.sink(brief, 0), 0, 1, 5, 1); err != nil { // a busy machine may be too slow
		r.wantErr(err, weir.ErrNotFound)
	}
	_, js := r.bystander()
	r.eventually("only one is left", func() bool { return len(testkit.Must(r.to.List(r.ctx))) == 1 })
	if streams := testkit.Must(js.AccountInfo(r.ctx)).Streams; streams != 4 { // with two inboxes and the register of names
		t.Errorf("the broker has %d streams", streams)
	}
	if r.wantRun(r.readInTurn(lasting)[0], 5); r.info(lasting).Exchange.TTL != time.Hour {
		t.Error("the TTL was not kept")
	}
}

func TestAFullStoreRefusesAndEvictsNothing(t *testing.T) {
	server := testkit.Must(embedded.Start(t.Context(), embedded.Config{Listen: "127.0.0.1:0", MaxStore: 20 * miB}))
	t.Cleanup(func() { testkit.Check(t, server.Close()) })
	r := newRig(t, "nats", broker.Config{URL: server.URL(), SendMemory: 8 * miB}, server)
	store := func(mebibytes int) (broker.Exchange, error) {
		ex := r.stored(1, 2, sinks.Hash("id"))
		return ex, r.produce(r.sink(ex, 0), 0, 8*mebibytes, 128, 1012)
	}
	first, err := store(8)
	r.check(err)
	_, err = store(16)
	r.wantErr(err, weir.ErrStoreFull)

	// The failed attempt gives its room back.
	r.check(r.from.Close())
	r.from = r.node("next")
	third, err := store(8)
	r.check(err)
	r.wantSplit(r.readInTurn(first), 8*1024)
	r.wantSplit(r.readInTurn(third), 8*1024)
}

func TestANewerFormatIsRefusedByName(t *testing.T) {
	r := natsRig(t, broker.Config{})
	ex := r.stored(1, 1, sinks.Direct())
	r.check(r.sink(ex, 0).Finish(r.ctx))
	_, js := r.bystander()
	config := r.theStream().CachedInfo().Config
	config.Metadata["weir.label"] = `{"format": 2, "name": "q/x1", "producers": "some new thing"}`
	testkit.Must(js.UpdateStream(r.ctx, config))

	_, readErr := r.readStored(ex, 0)
	listed := testkit.Must(r.to.List(r.ctx))[0]
	for _, err := range []error{readErr, r.sink(ex, 0).Finish(r.ctx), listed.Err} {
		r.wantErr(err, errors.ErrUnsupported, "format 2", "upgrade")
	}
	r.check(r.to.Delete(r.ctx, listed.Exchange.Name()))
}

func TestRoomSetAsideByOthersIsTakenBackBeforeRefusing(t *testing.T) {
	server := testkit.Must(embedded.Start(t.Context(), embedded.Config{Listen: "127.0.0.1:0", MaxStore: 40 * miB}))
	t.Cleanup(func() { testkit.Check(t, server.Close()) })
	r := newRig(t, "nats", broker.Config{URL: server.URL()}, server)
	stalled := r.sink(r.stored(1, 1, sinks.Direct()), 0)
	r.check(r.send(stalled, 0, 2000, 1000))
	r.awaitStored(stalled)
	r.check(r.produce(r.sink(r.stored(1, 1, sinks.Direct()), 0), 0, 24, 1000, 1000))
	r.check(r.produce(stalled, 2000, 1, 1000, 1000))
}

// All find the old exchange expired, and all delete it, some after the new one is there.
func TestProducersThatReplaceAnExpiredExchangeAtOnceLoseNothing(t *testing.T) {
	r := natsRig(t, broker.Config{})
	for range scale(5, 200) {
		ex := r.stored(8, 1, sinks.Direct())
		expired := ex
		expired.TTL = time.Hour
		r.check(r.sink(expired, 0).Finish(r.ctx))
		_, js := r.bystander()
		config := r.theStream().CachedInfo().Config
		config.Metadata["weir.label"] = strings.Replace(config.Metadata["weir.label"], `"expires":"2`, `"expires":"1`, 1)
		testkit.Must(js.UpdateStream(r.ctx, config))

		var producers []func() error
		for i := range ex.Producers {
			producers = append(producers, func() error { return r.produce(r.sink(ex, i), 10*i, 1, 10, 1) })
		}
		r.readAll(nil, producers...)
		r.wantRun(slices.Sorted(slices.Values(r.readInTurn(ex)[0])), 80)
		r.check(r.to.Delete(r.ctx, ex.Name()))
		if streams := testkit.Must(js.AccountInfo(r.ctx)).Streams; streams != 3 {
			t.Fatalf("the broker has %d streams, not two inboxes and the register", streams)
		}
	}
}

func TestTheRegisterOfNamesGrows(t *testing.T) {
	r := natsRig(t, broker.Config{})
	ex := r.stored(1, 1, sinks.Direct())
	r.check(r.sink(ex, 0).Finish(r.ctx))
	_, js := r.bystander()
	config := testkit.Must(js.Stream(r.ctx, "WEIR_NAMES")).CachedInfo().Config
	config.MaxBytes = 4 * kiB // the first release gave it a cap on every server
	testkit.Must(js.UpdateStream(r.ctx, config))
	for i, err := 0, error(nil); err == nil; i++ { // stale entries, until it is full
		_, err = js.Publish(r.ctx, fmt.Sprint("weir.names.", i), []byte("GONE"))
	}
	for _, ex.ID = range []string{"a new name, longer than the others", "7"} {
		ex.Query = ""
		r.check(r.sink(ex, 0).Finish(r.ctx))
	}
	if listed := testkit.Must(r.to.List(r.ctx)); len(listed) != 3 {
		t.Errorf("%d exchanges are listed", len(listed))
	}
}
