package stored_test

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow/go/v15/arrow/array"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/channel/wire"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

// stalled returns an attempt that has stored so many blocks, and not finished.
func (n node) stalled(ex broker.Exchange, blocks int) *sinks.Shuffle {
	sink := n.sink(ex, 0)
	testkit.Check(n.link.t, send(n.link.t.Context(), sink, 0, blocks))
	time.Sleep(time.Second)
	return sink
}

func (n node) wantRows(ex broker.Exchange, first int64, blocks int) {
	t := n.link.t
	t.Helper()
	ids := testkit.Must(read(t.Context(), n.gather(ex)))
	if slices.Sort(ids); len(ids) != blocks*blockRows || ids[0] != first || len(slices.Compact(ids)) != int(ids[len(ids)-1]-first+1) {
		t.Errorf("got %d rows from %d, want %d from %d", len(ids), ids[0], blocks*blockRows, first)
	}
}

func TestAStoreThatHangsFailsTheCallAtTheDeliveryTimeout(t *testing.T) {
	for _, method := range []string{"Create", "Claim", "Get", "Append"} {
		onServers(t, func(t *testing.T, s *server) {
			t.Helper()
			n, start := s.node(), time.Now()
			n.link.set(func() { n.link.stuck = method })
			wantErr(t, n.produce(exchange("x", 1, 1), 0, 0, 4), weir.ErrDeliveryTimeout)
			if took := time.Since(start); took.Round(time.Second) != time.Minute {
				t.Errorf("with %s stuck it took %s", method, took)
			}
		})
	}
}

func TestManyReadersOfAStoreThatHangsFailTogether(t *testing.T) {
	for _, method := range []string{"Find", "Read"} {
		onServers(t, func(t *testing.T, s *server) {
			t.Helper()
			n, ex := s.node(), exchange("x", 1, 64)
			testkit.Check(t, n.produce(ex, 0, 0, 64))
			time.Sleep(time.Second) // for the producer to tidy up
			n.link.set(func() { n.link.stuck = method })
			var readers sync.WaitGroup
			start := time.Now()
			for partition := range ex.Consumers {
				readers.Go(func() {
					if _, err := read(t.Context(), testkit.Must(n.Source(ex, partition))); !errors.Is(err, weir.ErrDeliveryTimeout) {
						t.Errorf("got %v", err)
					}
				})
			}
			if readers.Wait(); time.Since(start).Round(time.Second) != time.Minute {
				t.Errorf("with %s stuck it took %s", method, time.Since(start))
			}
		})
	}
}

func TestClosingANodeEndsItsCallsAndRefusesMore(t *testing.T) {
	onServers(t, func(t *testing.T, s *server) {
		t.Helper()
		n, ctx := s.node(), t.Context()
		n.link.set(func() { n.link.stuck = "List" })
		underWay := make(chan error)
		go func() {
			_, err := n.List(ctx)
			underWay <- err
		}()
		synctest.Wait()
		testkit.Check(t, n.Close())
		_, lookup := n.Lookup(ctx, "x")
		_, list := n.List(ctx)
		_, status := n.StoreStatus(ctx)
		for _, err := range []error{<-underWay, lookup, list, status, n.Delete(ctx, "x")} {
			wantErr(t, err, weir.ErrClosed)
		}
	})
}

func TestACallThatIsGivenUpSaysWhyTheStoreFailed(t *testing.T) {
	onServers(t, func(t *testing.T, s *server) {
		t.Helper()
		n := s.node()
		n.link.set(func() { n.link.dead = true })
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := n.List(ctx); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), errFault.Error()) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAnAttemptWhoseFrameWasForgottenCommitsNothing(t *testing.T) {
	onServers(t, func(t *testing.T, s *server) {
		t.Helper()
		n, ex := s.node(), exchange("x", 1, 2)
		sink := n.stalled(ex, 8)
		n.link.set(func() {
			v := s.volumes["x"]
			i := slices.IndexFunc(v.entries, func(e entry) bool { return strings.HasPrefix(e.Channel, "data.") })
			v.entries = slices.Delete(v.entries, i, i+1)
		})
		wantErr(t, sink.Finish(t.Context()), weir.ErrCorrupt)
		testkit.Check(t, n.produce(ex, 0, perAttempt, 8))
		n.wantRows(ex, perAttempt, 8)
	})
}

func TestAnEarlierAttemptGivesWayInAFullStore(t *testing.T) {
	onServers(t, func(t *testing.T, s *server) {
		t.Helper()
		s.capacity = 24 * blockBytes
		ex, retry := exchange("x", 1, 1), s.node()
		earlier := s.node().stalled(ex, 17)
		later := retry.sink(ex, 0)
		testkit.Check(t, send(t.Context(), later, perAttempt, 20))
		time.Sleep(time.Second)
		wantErr(t, earlier.Finish(t.Context()), weir.ErrCorrupt) // it was only asleep
		testkit.Check(t, later.Finish(t.Context()))
		retry.wantRows(ex, perAttempt, 20)
	})
}

func TestAnExpiredExchangeGivesWayInAFullStore(t *testing.T) {
	onServers(t, func(t *testing.T, s *server) {
		t.Helper()
		s.capacity = 24 * blockBytes
		n, old := s.node(), exchange("old", 1, 1)
		old.TTL = time.Hour
		testkit.Check(t, n.produce(old, 0, 0, 17))
		wantErr(t, n.produce(exchange("x", 1, 1), 0, 0, 20), weir.ErrStoreFull)
		time.Sleep(time.Hour)
		testkit.Check(t, n.produce(exchange("x", 1, 1), 0, 0, 20))
	})
}

func TestReadersOfManyPartitionsFetchEachCommitOnce(t *testing.T) {
	onServers(t, func(t *testing.T, s *server) {
		t.Helper()
		ex := exchange("x", 8, 100)
		for producer := range ex.Producers {
			testkit.Check(t, s.node().produce(ex, producer, int64(producer*blockRows), 1))
		}
		n := s.node()
		time.Sleep(time.Second) // for the producers to tidy up
		n.link.set(func() { clear(s.calls) })
		n.wantRows(ex, 0, 8)
		// How many calls the readers share for the schema depends on when each comes.
		if calls := s.calls["Get"] + s.calls["Scan"]; calls > 2*8 {
			t.Errorf("%d calls fetched a schema and 8 commits", calls)
		}
	})
}

func TestAGatherOfTwoExchangesResumesFromItsCursor(t *testing.T) {
	onServers(t, func(t *testing.T, s *server) {
		t.Helper()
		n, a, b := s.node(), exchange("a", 1, 2), exchange("b", 1, 2)
		testkit.Check(t, errors.Join(n.produce(a, 0, 0, 6), n.produce(b, 0, 6*blockRows, 6)))
		both := func(cursor sources.Cursor) *sources.Source {
			return sources.Gather(n.gather(a, broker.From(cursor)), n.gather(b, broker.From(cursor)))
		}
		source := both("")
		block := testkit.Must(source.Next(t.Context()))
		time.Sleep(time.Second) // for all four readers to find their exchange
		source.Close()

		// The first release named no exchange in a cursor.
		var bookmarks []map[string]json.RawMessage
		testkit.Check(t, json.Unmarshal([]byte(source.Cursor()), &bookmarks))
		for _, bookmark := range bookmarks {
			delete(bookmark, "exchange")
		}
		for _, cursor := range []sources.Cursor{source.Cursor(), sources.Cursor(testkit.Must(json.Marshal(bookmarks)))} {
			ids := slices.Concat(block.Column(0).(*array.Int64).Int64Values(), testkit.Must(read(t.Context(), both(cursor))))
			if slices.Sort(ids); len(ids) != 12*blockRows || len(slices.Compact(ids)) != 12*blockRows {
				t.Errorf("from %s came %d rows in all", cursor, len(ids))
			}
		}

		testkit.Check(t, errors.Join(n.Delete(t.Context(), "b"), n.produce(b, 0, 0, 6)))
		_, err := read(t.Context(), both(source.Cursor()))
		wantErr(t, err, weir.ErrNotFound)
	})
}

func TestACursorOverTwoGenerationsOfAnExchangeIsRefused(t *testing.T) {
	onServers(t, func(t *testing.T, s *server) {
		t.Helper()
		n, ex := s.node(), exchange("x", 1, 2)
		var partitions []*sources.Source
		for partition := range ex.Consumers {
			_ = n.Delete(t.Context(), "x") // which at first is not there
			testkit.Check(t, n.produce(ex, 0, 0, 4))
			partitions = append(partitions, testkit.Must(n.Source(ex, partition)))
			testkit.Must(read(t.Context(), partitions[partition]))
		}
		cursor := string(sources.Gather(partitions...).Cursor())
		for _, cursor := range []string{cursor, strings.ReplaceAll(cursor, `"exchange":"x",`, "")} {
			_, err := read(t.Context(), n.gather(ex, broker.From(sources.Cursor(cursor))))
			wantErr(t, err, weir.ErrNotFound)
		}
	})
}

func TestACommitIsNotEvictedThoughItsBeatIsLost(t *testing.T) {
	onServers(t, func(t *testing.T, s *server) {
		t.Helper()
		n, ex := s.node(), exchange("x", 1, 1)
		testkit.Check(t, n.produce(ex, 0, 0, 8))
		n.link.set(func() {
			v := s.volumes["x"]
			v.entries = slices.DeleteFunc(v.entries, func(e entry) bool { return strings.Contains(string(e.Payload), `"committing"`) })
			s.capacity = 1
		})
		wantErr(t, s.node().produce(ex, 0, perAttempt, 8), weir.ErrSuperseded)
		n.wantRows(ex, 0, 8)
	})
}

func TestAnExchangeThatLostItsLabelIsListedAndDeletedByThatName(t *testing.T) {
	onServers(t, func(t *testing.T, s *server) {
		t.Helper()
		n := s.node()
		testkit.Check(t, n.produce(exchange("any name", 1, 1), 0, 0, 1))
		token := wire.Token("any name")
		wantErr(t, n.Delete(t.Context(), token), weir.ErrNotFound) // which is not its name
		n.link.set(func() { s.volumes[token].Label, s.volumes[token].Fault = "", "it is lost" })
		listed := testkit.Must(n.List(t.Context()))
		wantErr(t, listed[0].Err, weir.ErrCorrupt)
		testkit.Check(t, n.Delete(t.Context(), listed[0].Exchange.Name()))
		if left := testkit.Must(n.List(t.Context())); len(left) > 0 {
			t.Errorf("%+v is left", left)
		}
	})
}

func TestAReaderAsksAgainForAFrameThatOneReplicaLacks(t *testing.T) {
	onServers(t, func(t *testing.T, s *server) {
		t.Helper()
		n, ex := s.node(), exchange("x", 1, 1)
		ex.Replicas = 3
		testkit.Check(t, n.produce(ex, 0, 0, 4))
		n.link.set(func() { n.link.holes = 3 })
		n.wantRows(ex, 0, 4)
		n.link.set(func() {
			if n.link.holes > 0 {
				t.Errorf("the frame was hidden only %d times", 3-n.link.holes)
			}
			n.link.holes = math.MaxInt
		})
		_, err := read(t.Context(), n.gather(ex))
		wantErr(t, err, weir.ErrCorrupt)
	})
}
