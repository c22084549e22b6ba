package integration

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/monitor"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

// A load is producers and readers that run, each at its own pace, until the test ends.
type load struct {
	*rig
	running sync.WaitGroup
}

func newLoad(r *rig) *load {
	ctx, cancel := context.WithCancel(r.ctx)
	l := &load{rig: r}
	r.ctx = ctx
	r.Cleanup(func() {
		cancel()
		l.running.Wait()
	})
	return l
}

func (l *load) pause(d time.Duration) bool {
	select {
	case <-l.ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// feed sends 20 kB, and pauses, again and again.
func (l *load) feed(ex broker.Exchange, producer int, pause time.Duration, options ...sinks.Option) {
	sink := l.sink(ex, producer, options...)
	l.running.Go(func() {
		for first := 0; l.send(sink, first, 200, 100) == nil && l.pause(pause); {
			first += 200
		}
	})
}

// drain reads, and pauses for each 20 kB.
func (l *load) drain(source *sources.Source, pause time.Duration) {
	l.running.Go(func() {
		for block, err := range source.All(l.ctx) {
			if err != nil || pause > 0 && !l.pause(pause*time.Duration(block.Len())/200) {
				return
			}
		}
	})
}

func (l *load) snapshots() []weir.Snapshot {
	if l.from == l.to {
		return []weir.Snapshot{l.from.Snapshot()}
	}
	return []weir.Snapshot{l.from.Snapshot(), l.to.Snapshot()}
}

// wantFindings lets the load settle, and compares the diagnosis of one second.
func (l *load) wantFindings(ex broker.Exchange, want string, texts ...string) {
	l.Helper()
	time.Sleep(2 * time.Second)
	before := l.snapshots()
	time.Sleep(time.Second)
	for _, x := range monitor.Compare(before, l.snapshots()).Exchanges {
		if x.ID != ex.ID {
			continue
		}
		var got []string
		for _, f := range x.Findings {
			got = append(got, fmt.Sprint(f.Kind, f.Producers, f.Partitions))
		}
		if strings.Join(got, " ") != want || !strings.Contains(fmt.Sprint(x.Findings), strings.Join(texts, "")) {
			l.Errorf("want %q with %q; got %+v", want, texts, x)
		}
		return
	}
	l.Errorf("exchange %s is not in the report", ex.ID)
}

func TestEachConditionGetsItsDiagnosis(t *testing.T) {
	const brisk, slow = 5 * time.Millisecond, 100 * time.Millisecond
	config := broker.Config{SendMemory: 2 * miB, ReceiveMemory: 2 * miB}
	for name, test := range map[string]func(*load, broker.Exchange){
		"healthy": func(l *load, ex broker.Exchange) {
			l.feed(ex, 0, brisk)
			l.feed(ex, 1, 2*brisk)
			for _, source := range l.sources(ex) {
				l.drain(source, brisk/4)
			}
			l.wantFindings(ex, "")
		},
		"slow reader": func(l *load, ex broker.Exchange) {
			l.feed(ex, 0, brisk)
			l.feed(ex, 1, brisk)
			for i, source := range l.sources(ex) {
				l.drain(source, map[int]time.Duration{2: slow / 4}[i])
			}
			l.wantFindings(ex, "slow-reader[] [2]", "the reader of partition 2 is slow")
		},
		"slow producer": func(l *load, ex broker.Exchange) {
			l.feed(ex, 0, brisk)
			l.feed(ex, 1, slow)
			for _, source := range l.sources(ex) {
				l.drain(source, 0)
			}
			l.wantFindings(ex, "slow-producer[1] []")
		},
		"missing peers": func(l *load, ex broker.Exchange) {
			l.feed(ex, 0, brisk)
			l.drain(l.source(ex, 0), 0)
			l.drain(l.source(ex, 2), 0)
			l.wantFindings(ex, "missing-peer[] [1] missing-peer[1] []", fmt.Sprintf("no reader of partition 1 has appeared; start it on node %q", l.to.Name()))
		},
		"stall": func(l *load, ex broker.Exchange) {
			l.feed(ex, 0, brisk)
			l.feed(ex, 1, brisk)
			l.drain(l.sources(ex)[0], 0)
			l.wantFindings(ex, "stall[] [1 2]", "read all partitions at the same time")
		},
		"hot partition": func(l *load, ex broker.Exchange) {
			ex.Route, ex.Producers = sinks.Custom(), ex.Producers[:1]
			l.feed(ex, 0, brisk, sinks.WithRouter(func(_ arrowblock.Block, partitions []int32) error {
				partitions[0], partitions[1] = 1, 2
				return nil
			}))
			for _, source := range l.sources(ex) {
				l.drain(source, 0)
			}
			l.wantFindings(ex, "hot-partition[] [0]", "99% of the rows")
		},
		"used up budget": func(l *load, ex broker.Exchange) {
			for i := range 6 {
				unread := l.exchange(1, 1, sinks.Direct())
				unread.Query = fmt.Sprint("other ", i)
				l.feed(unread, 0, 0)
			}
			l.feed(ex, 0, brisk)
			l.feed(ex, 1, brisk)
			for _, source := range l.sources(ex) {
				l.drain(source, 4*brisk)
			}
			l.wantFindings(ex, "budget-used-up[0 1] []", `SendMemory on node "from"`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			withFaults(t, 0, config, func(r *rig) { test(newLoad(r), r.exchange(2, 3, sinks.Hash("id"))) })
		})
	}

	t.Run("slow link", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			config.URL, config.Drivers = "wire://", map[string]plugins.Driver{"wire": narrowWire{&testkit.Wire{}}}
			l := newLoad(newRig(t, "wire", config, nil))
			ex := l.exchange(1, 1, sinks.Direct())
			l.feed(ex, 0, brisk)
			l.drain(l.source(ex, 0), 0)
			l.wantFindings(ex, "slow-link[] [0]", "the wire link to partition 0 is slow")
		})
	})
}

// A narrowWire carries a megabyte of data a second.
type narrowWire struct{ plugins.Driver }

type narrowTransport struct{ plugins.Transport }

func (w narrowWire) Open(ctx context.Context, options plugins.Options) (plugins.Transport, error) {
	t, err := w.Driver.Open(ctx, options)
	return narrowTransport{t}, err
}

func (t narrowTransport) Send(ctx context.Context, node string, frames []plugins.Frame) (err error) {
	for i := 0; i < len(frames) && err == nil; i++ {
		if !frames[i].Control {
			time.Sleep(time.Duration(frames[i].Size()) * time.Microsecond)
		}
		err = t.Transport.Send(ctx, node, frames[i:i+1])
	}
	return err
}

func TestALastingStallIsLoggedOnceAlsoWithoutABlockingSend(t *testing.T) {
	var log transcript
	inBubbles(t, broker.Config{SendMemory: miB, Logger: slog.New(slog.NewTextHandler(&log, nil))}, func(r *rig) {
		before := strings.Count(log.String(), "stalled")
		sink, _ := r.pipe()
		r.fill(sink)
		time.Sleep(9 * time.Second)
		early := strings.Count(log.String(), "stalled") - before
		if time.Sleep(time.Minute); early != 0 || strings.Count(log.String(), "stalled; read all partitions at the same time") != before+1 {
			r.Errorf("the log has %q", log.String())
		}
	})
}

func TestStatsFollowSequencesAndCredit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := wireRig(t, broker.Config{}, &testkit.Wire{})
		sink, source := r.pipe()
		source.Ready()
		time.Sleep(time.Second)
		r.check(r.send(sink, 0, 100, 1000))
		synctest.Wait()
		out, in := sink.Stats().Channels[0], source.Stats().Channels[0]
		if out.Sent < 25 || out.Acked != out.Sent || in.Acked != out.Sent || out.Credit == 0 || in.Credit != out.Credit ||
			out.Held != 0 || in.Held != out.Bytes || in.Starved != time.Second || out.Peer != "to" || in.Peer != "from" {
			t.Errorf("the sink has %+v, and the source %+v", out, in)
		}
	})
}

func TestMetricsCountWhatHasEndedAndHaveNoNames(t *testing.T) {
	r, registry := natsRig(t, broker.Config{}), prometheus.NewPedanticRegistry()
	registry.MustRegister(monitor.NewCollector(r.from), monitor.NewCollector(r.to))
	series := 0
	for i := range 3 {
		sink, source := r.pipe()
		r.readAll([]*sources.Source{source}, func() error { return r.produce(sink, 0, 1, 5, 1) })
		if n := testkit.Must(testutil.GatherAndCount(registry)); i > 0 && n != series {
			t.Errorf("there were %d series, and another exchange made it %d", series, n)
		} else {
			series = n
		}
	}
	open, _ := r.pipe()
	r.check(r.send(open, 0, 2, 1))
	r.check(testutil.GatherAndCompare(registry, strings.NewReader(`# HELP weir_rows_total Rows that sinks accepted, or readers took.
# TYPE weir_rows_total counter
weir_rows_total{node="from",role="sink",type="nats"} 17
weir_rows_total{node="to",role="source",type="nats"} 15
`), "weir_rows_total"))
}

func TestASurveyBringsAnswersBiggerThanAMessage(t *testing.T) {
	r := natsRig(t, broker.Config{})
	ex := r.exchange(1, 5000, sinks.Hash("id"))
	ex.Consumers = slices.Repeat([]string{"from"}, 5000)
	r.sink(ex, 0)
	r.eventually("it has both nodes, one with all its channels", func() bool {
		all := testkit.Must(r.to.Survey(r.ctx))
		return len(all) == 2 && slices.ContainsFunc(all, func(s weir.Snapshot) bool { return len(s.Ends) == 1 && len(s.Ends[0].Channels) == 5000 })
	})
}
