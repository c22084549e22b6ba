package monitor_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/monitor"
	"github.com/weir/weir/internal/channel/naming"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/internal/transfer/live"
	"github.com/weir/weir/sinks"
)

// flow starts a healthy exchange of one producer and two partitions.
func (s *stage) flow() {
	ex := s.Exchange(1, 2, sinks.Hash("id"))
	s.Feed(ex, 0, time.Second)
	for _, source := range s.Sources(ex) {
		s.Drain(source, 0)
	}
}

func TestTheDeadAreNamedWithinFiveSecondsAndUntilTheyAreGivenUp(t *testing.T) {
	for name, test := range map[string]struct {
		dead []string
		want string
	}{
		"producer": {[]string{"from"}, "silent[0] []"},
		"readers":  {[]string{"to"}, "silent[] [0 1]"},
		"both":     {[]string{"from", "to"}, "silent[0] [0 1]"},
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, rig.Small, func(s *stage) {
				s.flow()
				s.wantSteadily(5, "")
				s.kill(test.dead...)
				report := s.watch(4)
				s.want(report, test.want, `on node "`+test.dead[0]+`"`, "silent for", "will be given up in 2")
				silence := report.Exchanges[0].Findings[0].Silence
				if silence.Silent < 3*time.Second || silence.Silent+silence.GiveUpIn != 30*time.Second ||
					!slices.ContainsFunc(report.Nodes, func(n monitor.Node) bool { return n.Name == test.dead[0] && n.Silent > 0 }) {
					s.Errorf("got %+v, and the nodes %+v", silence, report.Nodes)
				}
				s.wantSteadily(20, test.want)
				report = s.watch(6)
				s.wantEnded(report, "q/x1 failed")
				if len(report.Exchanges) > 0 || !strings.Contains(report.Ended[0].Cause, "silent") {
					s.Errorf("got %+v", report)
				}
			})
		})
	}
}

func TestPeersNameTheDeadToAWatcherThatNeverSawThem(t *testing.T) {
	onStage(t, broker.Config{PeerTimeout: time.Hour}, func(s *stage) {
		s.flow()
		time.Sleep(time.Minute)
		s.kill("from")
		time.Sleep(3 * time.Second)
		s.want(s.visit(), "silent[0] []", "will be given up in 59m5")
	})
}

func TestANodeThatOnlyCannotBeAskedIsNotCalledDead(t *testing.T) {
	onStage(t, broker.Config{PeerTimeout: time.Hour}, func(s *stage) {
		s.set(s.hidden, "to", true)
		s.Pipe() // over which only heartbeats pass
		s.wantSteadily(40, "")
	})
}

func TestANodeThatComesBackIsForgiven(t *testing.T) {
	onStage(t, rig.Small, func(s *stage) {
		s.flow()
		s.watch(2)
		s.kill("to")
		s.want(s.watch(10), "silent[] [0 1]")
		s.set(s.cut, "to", false)
		s.set(s.hidden, "to", false)
		s.watch(10)
		s.wantSteadily(30, "")
		s.wantEnded(s.watch(1))
	})
}

func TestChannelsThatAreCutAreNamedThoughBothNodesAnswer(t *testing.T) {
	onStage(t, rig.Small, func(s *stage) {
		s.flow()
		s.watch(2)
		s.set(s.cut, "to", true)
		s.want(s.watch(8), "silent[] [0 1]", "can be asked, but")
	})
}

func TestAnIdleNodeIsSilentIfItDiesAndGoneIfItCloses(t *testing.T) {
	onStage(t, rig.Small, func(s *stage) {
		s.watch(1)
		s.kill("from")
		s.Check(s.To.Close())
		if nodes := s.watch(3).Nodes; len(nodes) != 2 || nodes[0].Name != "from" || nodes[0].Silent != 3*time.Second || nodes[1].Silent != 0 {
			s.Errorf("got %+v", nodes)
		}
	})
}

func TestAFailedExchangeIsNotHealthyWhileAReaderIsBusy(t *testing.T) {
	onStage(t, rig.Small, func(s *stage) {
		sink, _ := s.Pipe()
		s.watch(1)
		sink.Abort(rig.ErrBoom)
		s.want(s.watch(1), "failed[] [0]")
	})
}

func TestASlowReaderIsSteadilySlowAtAnyPace(t *testing.T) {
	// The producer is twice as fast as the reader, so the sink spends long between half and full.
	for name, perBlock := range map[string]time.Duration{"10 kB/s": 2 * time.Second, "50 kB/s": 400 * time.Millisecond, "400 kB/s": 50 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			onStage(t, broker.Config{SendMemory: miB, ReceiveMemory: miB / 2}, func(s *stage) {
				ex := s.Exchange(1, 2, sinks.Hash("id"))
				s.Feed(ex, 0, perBlock/4)
				s.Drain(s.Source(ex, 0), 0)
				s.Drain(s.Source(ex, 1), perBlock)
				s.watch(5 + int(15*perBlock/time.Second))
				s.wantSteadily(30, "slow-reader[] [1]")
			})
		})
	}
}

func TestAReaderThatStopsIsSlowAndThenStalled(t *testing.T) {
	onStage(t, rig.Small, func(s *stage) {
		ex := s.Exchange(1, 2, sinks.Hash("id"))
		s.Feed(ex, 0, 10*time.Millisecond)
		s.Drain(s.Source(ex, 0), 0)
		s.Drain(s.Source(ex, 1), time.Hour)
		s.watch(3)
		s.wantSteadily(10, "slow-reader[] [1]")
		s.want(s.watch(6), "stall[] [1]", "has stopped taking rows")
		s.wantSteadily(30, "stall[] [1]")
	})
}

func TestProducersThatSendInBurstsAreHealthy(t *testing.T) {
	onStage(t, rig.Small, func(s *stage) {
		ex := s.Exchange(2, 1, sinks.Hash("id"))
		s.Drain(s.Source(ex, 0), 0)
		s.Feed(ex, 0, 4*time.Second)
		s.Feed(ex, 1, 9*time.Second)
		s.watch(20)
		s.wantSteadily(100, "")
	})
}

func TestALoneProducerIsSlowOnlyAfterAMinuteOfNothing(t *testing.T) {
	onStage(t, rig.Small, func(s *stage) {
		ex := s.Exchange(1, 1, sinks.Direct())
		s.Drain(s.Source(ex, 0), 0)
		s.Feed(ex, 0, time.Hour)
		s.wantSteadily(45, "")
		s.watch(20)
		s.wantSteadily(20, "slow-producer[0] []")
	})
}

func TestAMergeThatWaitsForOneProducerIsNotASlowReader(t *testing.T) {
	onStage(t, rig.Small, func(s *stage) {
		ex := s.Exchange(2, 1, sinks.Direct())
		ex.SortBy = []arrowblock.SortKey{{Column: "id"}}
		s.Drain(s.Source(ex, 0), 0)
		s.Feed(ex, 0, 10*time.Millisecond)
		s.Sink(ex, 1)
		s.watch(70)
		s.wantSteadily(10, "slow-producer[1] []")
	})
}

func TestOnlyTheUsersExchangeShowsAndItsAdviceIsACommand(t *testing.T) {
	onStage(t, rig.Small, func(s *stage) {
		const name = "-it's mine"
		waitFor := func(partition string, node int) {
			ex := broker.Exchange{Query: naming.DefinitionQuery, ID: partition, Producers: []string{naming.ProducerNode(name, 0)}, Consumers: []string{naming.PartitionNode(name, node)}}
			testkit.Must(s.Node(ex.Consumers[0]).Source(ex, 0))
		}
		waitFor("9", 9)
		s.want(s.watch(1), "missing-peer[0] []", "run `weir send --live -- '-it'\\''s mine'`")

		plan := s.Exchange(1, 6, sinks.Hash("id"))
		plan.ID = name
		testkit.Must(live.Sink(s.Node(naming.ProducerNode(name, 0)), plan, 0, rig.Schema))
		report := s.watch(1)
		s.want(report, "missing-peer[] [0 1 2 3 4 5 9]", "no reader of partitions 0-5 has appeared; run `weir recv --live --", "waits for partition 9, but the last is 5")
		if len(report.Exchanges) != 1 || report.Exchanges[0].Name() != name {
			s.Errorf("got %+v", report.Exchanges)
		}

		// A program may have such a query of its own.
		own := s.Exchange(1, 1, sinks.Direct())
		own.Query, own.ID = naming.DefinitionQuery, "0"
		s.Sink(own, 0)
		if all := s.watch(1).Exchanges; len(all) != 2 || all[1].Name() != "definition/0" {
			s.Errorf("got %+v", all)
		}
	})
}
