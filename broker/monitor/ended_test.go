package monitor_test

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/monitor"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

// wantEnded wants the names and outcomes, the latest first.
func (s *stage) wantEnded(report monitor.Report, want ...string) {
	s.Helper()
	var got []string
	for _, e := range report.Ended {
		got = append(got, fmt.Sprint(e.Name(), " ", e.Outcome))
	}
	if !slices.Equal(got, want) {
		s.Fatalf("want %q; got %+v", want, report.Ended)
	}
}

// finish runs an exchange of five rows to its end.
func finish(r *rig.Rig, ex broker.Exchange) {
	r.Helper()
	sink, source := r.Sink(ex, 0), r.Source(ex, 0)
	time.Sleep(time.Millisecond)
	r.ReadAll([]*sources.Source{source}, func() error { return r.Produce(sink, 0, 1, 5, 1) })
	time.Sleep(time.Millisecond)
}

func TestEachRunUnderOneNameIsRememberedAfterItsNodesHaveClosed(t *testing.T) {
	onStage(t, rig.Small, func(s *stage) {
		s.watch(1)
		ex := s.Exchange(1, 1, sinks.Direct())
		for _, fails := range []bool{false, true, false, false} {
			if fails {
				sink, source := s.Sink(ex, 0), s.Source(ex, 0)
				time.Sleep(time.Millisecond)
				source.Abort(rig.ErrBoom)
				s.Await("the sink's end", sink.Done())
				time.Sleep(time.Millisecond)
			} else {
				finish(s.Rig, ex)
			}
			s.Check(s.From.Close())
			s.Check(s.To.Close())
			s.From, s.To = s.Node("from"), s.Node("to")
		}
		report := s.visit()
		s.wantEnded(report, "q/x1 finished", "q/x1 finished", "q/x1 failed", "q/x1 finished")
		if good, bad := report.Ended[0], report.Ended[2]; good.Rows != 5 || good.Cause != "" || !good.Ended.After(good.Began) || bad.Cause != "the reader of partition 0: boom" {
			s.Errorf("got %+v", report.Ended)
		}
	})
}

func TestAnExchangeHasNotEndedWhileAPartOfItRuns(t *testing.T) {
	onStage(t, rig.Small, func(s *stage) {
		ex := s.Exchange(1, 2, sinks.Hash("id"))
		sink := s.Sink(ex, 0)
		s.Source(ex, 0).Close()
		s.wantEnded(s.watch(5))
		s.ReadAll([]*sources.Source{s.Source(ex, 1)}, func() error { return s.Produce(sink, 0, 1, 50, 1) })
		s.wantEnded(s.watch(1), "q/x1 finished")
	})
}

func TestOnlyTheLastExchangesAreRememberedAlsoByANodeAlone(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, "local", broker.Config{}, nil)
		for range 1000 {
			finish(r, r.Exchange(1, 1, sinks.Direct()))
		}
		report := testkit.Must(monitor.NewWatcher(r.From, time.Second).Next(r.Ctx))
		if n := len(report.Ended); !report.Alone || n != 300 || report.Ended[0].ID != "x1000" || report.Ended[n-1].ID != "x701" {
			t.Errorf("got %d, alone %t: %+v", n, report.Alone, report.Ended[:min(n, 2)])
		}
		if kept := len(testkit.Must(r.From.Census(r.Ctx)).Endings); kept > 1000 {
			t.Errorf("the node keeps %d of 2,000 endings", kept)
		}
	})
}
