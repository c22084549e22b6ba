package stored_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

func onFeed(t *testing.T, producers, partitions int, test func(*server, broker.Exchange)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(newServer(t, 1, true), feed(producers, partitions)) })
}

func feed(producers, partitions int) broker.Exchange {
	ex := exchange("feed", producers, partitions)
	ex.Stored, ex.Continuous, ex.Route = false, true, sinks.Hash("id")
	return ex
}

// commitMore sends the blocks that follow a sink's position, which is its next number, and commits them.
func commitMore(ctx context.Context, sink *sinks.Shuffle, blocks int) error {
	position, err := sink.Position(ctx)
	if err != nil {
		return err
	}
	first, _ := strconv.ParseInt(position, 10, 64)
	if err := send(ctx, sink, first, blocks); err != nil {
		return err
	}
	return sink.Commit(ctx, fmt.Sprint(first+int64(blocks)*blockRows))
}

// add is one whole run of producer 0.
func (n node) add(ex broker.Exchange, blocks int) {
	t, sink := n.link.t, n.sink(ex, 0)
	testkit.Check(t, commitMore(t.Context(), sink, blocks))
	testkit.Check(t, sink.Finish(t.Context()))
}

// wantBlocks checks that a source yields just the numbers of some blocks, and returns its cursor.
func wantBlocks(t *testing.T, source *sources.Source, from, to int) sources.Cursor {
	t.Helper()
	ids, err := read(t.Context(), source)
	testkit.Check(t, err)
	slices.Sort(ids)
	if len(ids) != (to-from)*blockRows || len(ids) > 0 && (ids[0] != int64(from*blockRows) || len(slices.Compact(ids)) != (to-from)*blockRows) {
		t.Fatalf("got %d rows from %v, want the blocks from %d to %d", len(ids), ids[:min(1, len(ids))], from, to)
	}
	return source.Cursor()
}

func (n node) info(ex broker.Exchange) broker.Info {
	return testkit.Must(n.Lookup(n.link.t.Context(), ex.Name()))
}

func TestReadersSeeOnlyWhatIsCommittedAndGoOnFromACursor(t *testing.T) {
	onFeed(t, 2, 3, func(s *server, ex broker.Exchange) {
		t := s.t
		n := s.node()
		sink := n.sink(ex, 0)
		testkit.Check(t, commitMore(t.Context(), sink, 3))
		testkit.Check(t, send(t.Context(), sink, 3*blockRows, 100)) // more than the sink can hold back
		cursor := wantBlocks(t, n.gather(ex), 0, 3)
		early := n.info(ex)

		testkit.Check(t, sink.Commit(t.Context(), "the end"))
		cursor = wantBlocks(t, n.gather(ex, broker.From(cursor)), 3, 103)
		wantBlocks(t, n.gather(ex, broker.From(cursor)), 0, 0)

		var all []*sources.Source
		for partition := range ex.Consumers {
			all = append(all, testkit.Must(n.Source(early.Exchange, partition, broker.Until(early.End(partition)))))
		}
		wantBlocks(t, sources.Gather(all...), 0, 3)
		if info := n.info(ex); info.TotalRows() != 103*blockRows || info.Commits[0].Position != "the end" || !info.Commits[1].Time.IsZero() {
			t.Errorf("got %+v", info)
		}
	})
}

func TestALaterRunShutsOutTheEarlierAndLearnsItsPosition(t *testing.T) {
	onFeed(t, 1, 2, func(s *server, ex broker.Exchange) {
		t := s.t
		first := s.node().sink(ex, 0)
		testkit.Check(t, commitMore(t.Context(), first, 2))
		testkit.Check(t, send(t.Context(), first, 7_000_000, 50))
		second := s.node().sink(ex, 0)
		testkit.Check(t, commitMore(t.Context(), second, 3))
		wantErr(t, first.Commit(t.Context(), "late"), weir.ErrSuperseded)

		testkit.Check(t, commitMore(t.Context(), s.node().sink(ex, 0), 1))
		time.Sleep(5 * time.Second) // an idle run finds out too
		wantErr(t, second.Err(), weir.ErrSuperseded)
		wantBlocks(t, s.node().gather(ex), 0, 6)
	})
}

func TestARunThatNeverPausesIsStillShutOut(t *testing.T) {
	onFeed(t, 1, 1, func(s *server, ex broker.Exchange) {
		t := s.t
		busy, ended := s.node().sink(ex, 0), make(chan error)
		testkit.Check(t, commitMore(t.Context(), busy, 1))
		go func() {
			var err error
			for err == nil {
				err = commitMore(t.Context(), busy, 0)
			}
			ended <- err
		}()
		far := s.node()
		far.link.set(func() { far.link.distance = 100 * time.Millisecond })
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		testkit.Check(t, commitMore(ctx, far.sink(ex, 0), 1))
		wantErr(t, <-ended, weir.ErrSuperseded)
		wantBlocks(t, s.node().gather(ex), 0, 2)
	})
}

func TestFinishCommitsTheRestUnlessThatNeedsAPosition(t *testing.T) {
	onFeed(t, 1, 2, func(s *server, ex broker.Exchange) {
		t := s.t
		n := s.node()
		testkit.Check(t, n.produce(ex, 0, 0, 2))
		sink := n.sink(ex, 0)
		testkit.Check(t, sink.Commit(t.Context(), "here"))
		testkit.Check(t, send(t.Context(), sink, 2*blockRows, 1))
		if err := sink.Finish(t.Context()); err == nil || !strings.Contains(err.Error(), "after the last commit") {
			t.Errorf("got %v", err)
		}
		wantBlocks(t, n.gather(ex), 0, 2)
	})
}

func TestACommitThatWasNotWaitedForTakesNoLaterRows(t *testing.T) {
	onFeed(t, 1, 2, func(s *server, ex broker.Exchange) {
		t := s.t
		n := s.node()
		n.link.set(func() { n.link.distance = time.Second })
		sink := n.sink(ex, 0)
		testkit.Check(t, send(t.Context(), sink, 0, 2))
		impatient, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		wantErr(t, sink.Commit(impatient, fmt.Sprint(2*blockRows)), context.DeadlineExceeded)
		testkit.Check(t, send(t.Context(), sink, 2*blockRows, 2))
		sink.Flush()
		time.Sleep(time.Minute)
		wantBlocks(t, s.node().gather(ex), 0, 2)
		sink.Close()
		s.node().add(ex, 3)
		wantBlocks(t, s.node().gather(ex), 0, 5)
	})
}

func TestAFollowerIsWokenByACommitAndAsksNothingMeanwhile(t *testing.T) {
	onFeed(t, 1, 4, func(s *server, ex broker.Exchange) {
		t := s.t
		n := s.node()
		n.add(ex, 0)
		follower := s.node().gather(ex, broker.Follow())
		defer follower.Close()
		follower.Ready()
		time.Sleep(time.Second)
		if calls := s.callsDuring(func() { time.Sleep(time.Hour) }); calls > 0 {
			t.Errorf("an idle follower made %d calls", calls)
		}
		n.add(ex, 1)
		start := time.Now()
		testkit.Must(follower.Next(t.Context())).Release()
		if took := time.Since(start); took > 20*time.Millisecond {
			t.Errorf("the rows came after %s", took)
		}
		testkit.Check(t, n.Delete(t.Context(), ex.Name()))
		_, err := read(t.Context(), follower)
		wantErr(t, err, weir.ErrNotFound)
	})
}

func TestWaitEndsWithTheFirstRowsOrItsTime(t *testing.T) {
	onFeed(t, 1, 1, func(s *server, ex broker.Exchange) {
		t := s.t
		n, start := s.node(), time.Now()
		n.add(ex, 0)
		cursor := wantBlocks(t, n.gather(ex, broker.Wait(30*time.Second)), 0, 0)
		go func() {
			time.Sleep(5 * time.Second)
			n.add(ex, 2)
		}()
		wantBlocks(t, n.gather(ex, broker.From(cursor), broker.Wait(time.Hour)), 0, 2)
		if took := time.Since(start); took < 35*time.Second || took > 36*time.Second {
			t.Errorf("it took %s", took)
		}
		time.Sleep(time.Second)
	})
}

func TestNothingGrowsWithCommitsOrRuns(t *testing.T) {
	onFeed(t, 1, 2, func(s *server, ex broker.Exchange) {
		t := s.t
		n := s.node()
		n.add(ex, 1)
		measure := func() (objects, calls int) {
			cursor := n.gather(ex)
			testkit.Must(read(t.Context(), cursor))
			return s.objects(), s.callsDuring(func() {
				n.add(ex, 0)
				n.info(ex)
				wantBlocks(t, testkit.Must(n.Source(ex, 0, broker.From(cursor.Cursor()))), 0, 0)
			})
		}
		objects, calls := measure()
		for range 100 {
			n.add(ex, 1)
		}
		if objectsNow, callsNow := measure(); objectsNow != objects || callsNow != calls {
			t.Errorf("%d objects became %d, and %d calls to open %d", objects, objectsNow, calls, callsNow)
		}
	})
}

func TestOldRowsAreTrimmedAndAReaderHearsHowManyItMissed(t *testing.T) {
	onFeed(t, 1, 1, func(s *server, ex broker.Exchange) {
		t := s.t
		ex.RetainFor = time.Hour
		n := s.node()
		sink := n.sink(ex, 0)
		testkit.Check(t, commitMore(t.Context(), sink, 0))
		beforeAll := wantBlocks(t, n.gather(ex), 0, 0)
		testkit.Check(t, commitMore(t.Context(), sink, 1))
		testkit.Check(t, n.SaveCursor(t.Context(), ex.Name(), "slow", wantBlocks(t, n.gather(ex), 0, 1)))
		testkit.Check(t, commitMore(t.Context(), sink, 2))
		afterAll := wantBlocks(t, n.gather(ex), 0, 3)
		time.Sleep(59 * time.Minute)
		wantBlocks(t, n.gather(ex), 0, 3)
		testkit.Check(t, commitMore(t.Context(), sink, 4))
		time.Sleep(10 * time.Minute)

		wantBlocks(t, n.gather(ex), 3, 7)
		wantBlocks(t, n.gather(ex, broker.From(afterAll)), 3, 7)
		_, err := read(t.Context(), n.gather(ex, broker.From(beforeAll)))
		if wantErr(t, err, weir.ErrTrimmed); !strings.Contains(err.Error(), "missed 1,536") {
			t.Errorf("got %v", err)
		}
		if slow := n.info(ex).Readers[0]; slow.Name != "slow" || slow.Missed != 2*blockRows || slow.Lag != 4*blockRows {
			t.Errorf("got %+v", slow)
		}
		var missed int64
		slow := testkit.Must(n.LoadCursor(t.Context(), ex.Name(), "slow", 0))
		wantBlocks(t, n.gather(ex, broker.From(slow), broker.SkipTrimmed(func(rows int64) { missed += rows })), 3, 7)
		if missed != 2*blockRows {
			t.Errorf("it was told of %d rows", missed)
		}

		// With no producer left, a look at the exchange trims it.
		testkit.Check(t, sink.Finish(t.Context()))
		time.Sleep(time.Hour)
		if rows := n.info(ex).TotalRows(); rows != 0 || s.size() > blockBytes {
			t.Errorf("%d rows and %d bytes are left", rows, s.size())
		}
		n.add(ex, 1)
		wantBlocks(t, n.gather(ex), 7, 8)
	})
}

func TestASizeIsSharedByProducersAndKeepsTheNewestRows(t *testing.T) {
	onFeed(t, 2, 2, func(s *server, ex broker.Exchange) {
		t := s.t
		ex.RetainBytes = 100 * blockBytes
		n := s.node()
		testkit.Check(t, n.produce(ex, 1, -1_000_000, 150))
		if rows := n.info(ex).TotalRows(); rows != 150*blockRows {
			t.Fatalf("of the only commit, %d rows are left", rows)
		}
		sink := n.sink(ex, 0)
		for range 400 {
			testkit.Check(t, commitMore(t.Context(), sink, 1))
		}
		testkit.Check(t, sink.Finish(t.Context()))
		if size := int64(s.size()); size < ex.RetainBytes || size > ex.RetainBytes*5/4 {
			t.Errorf("it holds %d bytes for a limit of %d", size, ex.RetainBytes)
		}
		wantBlocks(t, n.gather(ex), 400-int(n.info(ex).TotalRows()/blockRows), 400)
	})
}

func TestOldRowsOfADeadProducerDoNotPushOutNewOnes(t *testing.T) {
	onFeed(t, 2, 1, func(s *server, ex broker.Exchange) {
		t := s.t
		ex.RetainFor, ex.RetainBytes = time.Hour, 100*blockBytes
		n, dead := s.node(), s.node()
		sink := dead.sink(ex, 1)
		testkit.Check(t, send(t.Context(), sink, -150*blockRows, 150))
		testkit.Check(t, sink.Commit(t.Context(), ""))
		dead.link.set(func() { dead.link.dead = true })
		time.Sleep(time.Second)
		n.add(ex, 10)
		wantBlocks(t, n.gather(ex), -150, 10)
	})
}

func TestTheLastRowsOfADeadProducerAreTrimmedToo(t *testing.T) {
	onFeed(t, 1, 1, func(s *server, ex broker.Exchange) {
		t := s.t
		ex.RetainFor = time.Hour
		n, dead := s.node(), s.node()
		testkit.Check(t, commitMore(t.Context(), dead.sink(ex, 0), 2))
		dead.link.set(func() { dead.link.dead = true })
		time.Sleep(61 * time.Minute)
		if rows := n.info(ex).TotalRows(); rows != 0 {
			t.Errorf("%d rows are left", rows)
		}

		// One that lives is shut out only if it has left rows uncommitted for as long.
		sink := n.sink(ex, 0)
		testkit.Check(t, commitMore(t.Context(), sink, 1))
		time.Sleep(2 * time.Hour)
		testkit.Check(t, commitMore(t.Context(), sink, 1))
		testkit.Check(t, send(t.Context(), sink, -blockRows, 1))
		sink.Flush()
		time.Sleep(2 * time.Hour)
		wantErr(t, sink.Err(), weir.ErrAborted)
		n.add(ex, 1)
		wantBlocks(t, n.gather(ex), 4, 5)
	})
}

func TestASlowReaderGetsWhatWasFetchedAndATrueCountOfTheRest(t *testing.T) {
	onFeed(t, 1, 1, func(s *server, ex broker.Exchange) {
		t := s.t
		ex.RetainFor = time.Hour
		n := s.node()
		n.add(ex, 100)
		source := n.gather(ex)
		first := testkit.Must(source.Next(t.Context()))
		defer first.Release()
		time.Sleep(2 * time.Hour)
		n.info(ex)
		rows := first.Len()
		for block, err := range source.All(t.Context()) {
			time.Sleep(time.Second)
			if rows += block.Len(); err != nil && !strings.Contains(err.Error(), "missed "+humanize.Comma(int64(100*blockRows-rows))+" ") {
				t.Errorf("after %d rows: %v", rows, err)
			}
		}
		_, err := source.TryNext()
		wantErr(t, err, weir.ErrTrimmed)
	})
}

func TestAReaderThatWaitedEndsThoughCommitsKeepComing(t *testing.T) {
	onFeed(t, 1, 1, func(s *server, ex broker.Exchange) {
		t := s.t
		n := s.node()
		sink, source := n.sink(ex, 0), s.node().gather(ex, broker.Wait(time.Minute))
		source.Ready()
		time.Sleep(time.Second)
		testkit.Check(t, commitMore(t.Context(), sink, 50))
		rows := 0
		for block, err := range source.All(t.Context()) {
			if rows += block.Len(); err != nil || rows > 50*blockRows {
				t.Fatalf("got %d rows, and %v", rows, err)
			}
			testkit.Check(t, commitMore(t.Context(), sink, 5))
		}
	})
}

func TestAFullStoreRecovers(t *testing.T) {
	onFeed(t, 1, 1, func(s *server, ex broker.Exchange) {
		t := s.t
		ex.RetainFor, s.capacity = time.Hour, 2<<20
		n := s.roomyNode()
		n.add(ex, 10)
		// What a commit that is too large has written is removed.
		wantErr(t, commitMore(t.Context(), n.sink(ex, 0), 2000), weir.ErrStoreFull)
		time.Sleep(time.Minute)
		n.add(ex, 300)
		wantBlocks(t, n.gather(ex), 0, 310)

		// Old rows go though there is no room to say so first.
		time.Sleep(30 * time.Minute)
		n.add(ex, 1)
		n.link.set(func() { s.capacity = s.used() })
		time.Sleep(31 * time.Minute)
		n.add(ex, 300)
		wantBlocks(t, n.gather(ex), 310, 611)
	})
}

func TestAStoreThatGoesBackFailsThoseWhoKnewBetter(t *testing.T) {
	onFeed(t, 1, 1, func(s *server, ex broker.Exchange) {
		t := s.t
		n := s.node()
		sink := n.sink(ex, 0)
		testkit.Check(t, commitMore(t.Context(), sink, 1))
		goBack := s.snapshot()
		testkit.Check(t, commitMore(t.Context(), sink, 1))
		cursor := wantBlocks(t, n.gather(ex), 0, 2)
		follower := n.gather(ex, broker.From(cursor), broker.Follow())
		follower.Ready()
		time.Sleep(time.Second)
		goBack()

		wantErr(t, commitMore(t.Context(), sink, 1), weir.ErrCorrupt)
		_, err := read(t.Context(), follower)
		wantErr(t, err, weir.ErrCorrupt)
		n.add(ex, 4)
		wantBlocks(t, n.gather(ex), 0, 5)
		_, err = read(t.Context(), n.gather(ex, broker.From(cursor)))
		wantErr(t, err, weir.ErrCorrupt)
	})
}

func TestCommittedRowsThatAreMissingAreAnError(t *testing.T) {
	onFeed(t, 1, 1, func(s *server, ex broker.Exchange) {
		t := s.t
		ex.RetainFor = time.Hour
		n := s.node()
		n.add(ex, 3)
		n.link.set(func() { n.link.holes = 1000 })
		_, err := read(t.Context(), n.gather(ex))
		wantErr(t, err, weir.ErrCorrupt)
	})
}

func TestNamedReadersAreKeptByPartition(t *testing.T) {
	onFeed(t, 1, 2, func(s *server, ex broker.Exchange) {
		t := s.t
		const name = "a reader. *"
		ctx, n := t.Context(), s.node()
		n.add(ex, 2)
		readOn := func(partition int) int {
			source := testkit.Must(n.Source(ex, partition, broker.From(testkit.Must(n.LoadCursor(ctx, ex.Name(), name, partition)))))
			rows := len(testkit.Must(read(ctx, source)))
			testkit.Check(t, n.SaveCursor(ctx, ex.Name(), name, source.Cursor()))
			return rows
		}
		rows := readOn(1)
		n.add(ex, 1)
		info := n.info(ex)
		if r := info.Readers; len(r) != 1 || r[0].Name != name || r[0].Partition != 1 || r[0].Lag != info.Rows[1]-int64(rows) {
			t.Errorf("got %+v", r)
		}
		if rows += readOn(0) + readOn(1) + readOn(0); rows != 3*blockRows {
			t.Errorf("it read %d rows", rows)
		}
		if !testkit.Must(n.DeleteReader(ctx, ex.Name(), name)) || testkit.Must(n.DeleteReader(ctx, ex.Name(), name)) || int64(readOn(0)) != info.Rows[0] {
			t.Error("the reader was not forgotten")
		}

		old := wantBlocks(t, n.gather(ex), 0, 3)
		wantErr(t, n.SaveCursor(ctx, ex.Name(), name, "junk"), weir.ErrCorrupt)
		wantErr(t, n.SaveCursor(ctx, ex.Name(), name, sources.Cursor(strings.ReplaceAll(string(old), "feed", "other"))), weir.ErrMismatch)
		testkit.Check(t, n.Delete(ctx, ex.Name()))
		n.add(ex, 1)
		wantErr(t, n.SaveCursor(ctx, ex.Name(), name, old), weir.ErrNotFound)
	})
}

func TestContinuousExchangesRefuseWhatTheyCannotDo(t *testing.T) {
	onFeed(t, 1, 1, func(s *server, ex broker.Exchange) {
		t := s.t
		_, err := newServer(t, 1, false).node().Sink(ex, 0, schema)
		wantErr(t, err, errors.ErrUnsupported)

		n := s.node()
		ex.RetainFor = time.Hour
		n.add(ex, 1)
		plain, longer, unsaid := ex, ex, ex
		plain.Continuous, plain.Stored, plain.RetainFor, longer.RetainFor, unsaid.RetainFor = false, true, 0, 2*time.Hour, 0
		wantErr(t, n.produce(plain, 0, 0, 1), weir.ErrMismatch)
		wantErr(t, n.produce(longer, 0, 0, 1), weir.ErrMismatch)
		n.add(unsaid, 1)
		wantErr(t, n.sink(ex, 0).Commit(t.Context(), strings.Repeat("x", sinks.MaxPositionSize+1)), weir.ErrTooLarge)
		if plain.ID = "plain"; n.sink(plain, 0).Commit(t.Context(), "") == nil {
			t.Error("a plain stored exchange took a commit")
		}
	})
}
