package backup

import (
	"errors"
	"reflect"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sinks"
)

func (s *store) add(ex broker.Exchange, producer int, seed uint64, position string) {
	s.Helper()
	sink := s.begin(ex, table, producer, seed)
	testkit.Check(s, sink.Commit(s.Context(), position))
	testkit.Check(s, sink.Finish(s.Context()))
}

// unread returns a named reader's rows of each producer in partition 1, and moves it past them if asked.
func (s *store) unread(ex broker.Exchange, reader string, move bool, options ...broker.SourceOption) (rows [][]string, err error) {
	s.Helper()
	options = append(options, broker.From(testkit.Must(s.node.LoadCursor(s.Context(), ex.Name(), reader, 1))))
	for _, source := range testkit.Must(s.node.Sources(ex, 1, options...)) {
		var own []string
		for block, failed := range source.All(s.Context()) {
			if err = errors.Join(err, failed); failed == nil {
				own = append(own, testkit.Rows(block.Record())...)
			}
		}
		if rows = append(rows, own); move {
			testkit.Check(s, s.node.SaveCursor(s.Context(), ex.Name(), reader, source.Cursor()))
		}
	}
	return rows, err
}

func TestAContinuousExchangeKeepsItsPositionsAndReaders(t *testing.T) {
	testkit.Slow(t, "starts servers")
	from, to, dir := natsStore(t), redisStore(t), t.TempDir()
	ex := define("feed", 3, 2, sinks.Hash("key"))
	ex.Continuous, ex.RetainBytes = true, 30<<10
	from.add(ex, 0, 1, "a")
	testkit.Must(from.unread(ex, "behind", true))
	for seed := range uint64(20) {
		from.add(ex, int(seed%2), seed, "b")
	}
	testkit.Must(from.unread(ex, "halfway", true))
	from.add(ex, 0, 30, "zero")
	from.add(ex, 1, 31, "one")
	testkit.Must(from.unread(ex, "level", true))
	from.begin(ex, table, 0, 32) // never committed

	from.save(&Job{Dir: dir}, Saved)
	to.restore(&Job{Dir: dir}, Restored)
	to.restore(&Job{Dir: dir}, Present)
	to.wantContents("feed", from.contents("feed"))
	was, is := testkit.Must(from.lookup("feed")), testkit.Must(to.lookup("feed"))
	if is.Commits[0].Position != "zero" || is.Commits[1].Position != "one" || !is.Commits[2].Time.IsZero() {
		t.Errorf("the commits are %+v", is.Commits)
	}
	if was.Readers[0].Missed == 0 || was.Readers[1].Lag == 0 {
		t.Fatalf("the readers are %+v", was.Readers)
	}
	for i, want := range was.Readers {
		if got := is.Readers[i]; got.Name != want.Name || got.Lag != want.Lag || got.Missed != want.Missed {
			t.Errorf("the reader %+v became %+v", want, got)
		}
		if _, err := to.unread(ex, want.Name, false); errors.Is(err, weir.ErrTrimmed) != (want.Missed > 0) {
			t.Errorf("reader %s: %v", want.Name, err)
		}
		skip := broker.SkipTrimmed(func(int64) {})
		if !reflect.DeepEqual(testkit.Must(to.unread(ex, want.Name, true, skip)), testkit.Must(from.unread(ex, want.Name, false, skip))) {
			t.Errorf("reader %s goes on with other rows", want.Name)
		}
	}

	// A second restore that found the producer missing a moment ago does not add its rows again.
	j := &Job{Dir: dir, Node: to.node}
	if err := j.restoreProducer(t.Context(), testkit.Must(j.folder().readManifest()).exchanges[0], table, 0); !errors.Is(err, weir.ErrSuperseded) {
		t.Errorf("got %v", err)
	}

	// A restore that was killed before its last reader adds that. One after further commits changes nothing.
	testkit.Must(to.node.DeleteReader(t.Context(), "feed", "level"))
	to.restore(&Job{Dir: dir}, Restored)
	to.add(ex, 1, 33, "later")
	wantText(t, to.restore(&Job{Dir: dir}, Failed), "other positions")
}

func (s *store) lookup(name string) (broker.Info, error) { return s.node.Lookup(s.Context(), name) }
