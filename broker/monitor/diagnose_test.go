package monitor_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/monitor"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/sinks"
)

func snapshots(l *rig.Load) []weir.Snapshot {
	if l.From == l.To {
		return []weir.Snapshot{l.From.Snapshot()}
	}
	return []weir.Snapshot{l.From.Snapshot(), l.To.Snapshot()}
}

// wantFindings lets the load settle, and compares the diagnosis of one second.
func wantFindings(l *rig.Load, ex broker.Exchange, want string, texts ...string) {
	l.Helper()
	time.Sleep(2 * time.Second)
	before := snapshots(l)
	time.Sleep(time.Second)
	for _, x := range monitor.Compare(before, snapshots(l)).Exchanges {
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
	for name, test := range map[string]func(*rig.Load, broker.Exchange){
		"healthy": func(l *rig.Load, ex broker.Exchange) {
			l.Feed(ex, 0, brisk)
			l.Feed(ex, 1, 2*brisk)
			for _, source := range l.Sources(ex) {
				l.Drain(source, brisk/4)
			}
			wantFindings(l, ex, "")
		},
		"slow reader": func(l *rig.Load, ex broker.Exchange) {
			l.Feed(ex, 0, brisk)
			l.Feed(ex, 1, brisk)
			for i, source := range l.Sources(ex) {
				l.Drain(source, map[int]time.Duration{2: slow / 4}[i])
			}
			wantFindings(l, ex, "slow-reader[] [2]", "the reader of partition 2 is slow")
		},
		"slow producer": func(l *rig.Load, ex broker.Exchange) {
			l.Feed(ex, 0, brisk)
			l.Feed(ex, 1, slow)
			for _, source := range l.Sources(ex) {
				l.Drain(source, 0)
			}
			wantFindings(l, ex, "slow-producer[1] []")
		},
		"missing peers": func(l *rig.Load, ex broker.Exchange) {
			l.Feed(ex, 0, brisk)
			l.Drain(l.Source(ex, 0), 0)
			l.Drain(l.Source(ex, 2), 0)
			wantFindings(l, ex, "missing-peer[1] [1]", fmt.Sprintf("no reader of partition 1 has appeared; start it on node %q", l.To.Name()))
		},
		"stall": func(l *rig.Load, ex broker.Exchange) {
			l.Feed(ex, 0, brisk)
			l.Feed(ex, 1, brisk)
			l.Drain(l.Sources(ex)[0], 0)
			wantFindings(l, ex, "stall[] [1 2]", "read all partitions at the same time")
		},
		"hot partition": func(l *rig.Load, ex broker.Exchange) {
			ex.Route, ex.Producers = sinks.Custom(), ex.Producers[:1]
			l.Feed(ex, 0, brisk, sinks.WithRouter(func(_ arrowblock.Block, partitions []int32) error {
				partitions[0], partitions[1] = 1, 2
				return nil
			}))
			for _, source := range l.Sources(ex) {
				l.Drain(source, 0)
			}
			wantFindings(l, ex, "hot-partition[] [0]", "99% of the rows")
		},
		"used up budget": func(l *rig.Load, ex broker.Exchange) {
			for i := range 6 {
				unread := l.Exchange(1, 1, sinks.Direct())
				unread.Query = fmt.Sprint("other ", i)
				l.Feed(unread, 0, 0)
			}
			time.Sleep(time.Second) // for them to take all that they can
			l.Feed(ex, 0, brisk)
			l.Feed(ex, 1, brisk)
			for _, source := range l.Sources(ex) {
				l.Drain(source, 4*brisk)
			}
			wantFindings(l, ex, "budget-used-up[0 1] []", `SendMemory on node "from"`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			rig.WithFaults(t, 0, config, func(r *rig.Rig) { test(rig.NewLoad(r), r.Exchange(2, 3, sinks.Hash("id"))) })
		})
	}

	t.Run("slow link", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			config.URL, config.Drivers = "wire://", map[string]plugins.Driver{"wire": narrowWire{&testkit.Wire{}}}
			l := rig.NewLoad(rig.New(t, "wire", config, nil))
			ex := l.Exchange(1, 1, sinks.Direct())
			l.Feed(ex, 0, brisk)
			l.Drain(l.Source(ex, 0), 0)
			wantFindings(l, ex, "slow-link[] [0]", "the wire link to partition 0 is slow")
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
	var log testkit.Transcript
	rig.InBubbles(t, broker.Config{SendMemory: miB, Logger: slog.New(slog.NewTextHandler(&log, nil))}, func(r *rig.Rig) {
		before := strings.Count(log.String(), "stalled")
		sink, _ := r.Pipe()
		r.Fill(sink)
		time.Sleep(9 * time.Second)
		early := strings.Count(log.String(), "stalled") - before
		if time.Sleep(time.Minute); early != 0 || strings.Count(log.String(), "stalled; read all partitions at the same time") != before+1 {
			r.Errorf("the log has %q", log.String())
		}
	})
}

func TestStatsFollowSequencesAndCredit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.OnWire(t, broker.Config{}, &testkit.Wire{})
		sink, source := r.Pipe()
		source.Ready()
		time.Sleep(time.Second)
		r.Check(r.Send(sink, 0, 100, 1000))
		synctest.Wait()
		out, in := sink.Stats().Channels[0], source.Stats().Channels[0]
		if out.Sent < 25 || out.Acked != out.Sent || in.Acked != out.Sent || out.Credit == 0 || in.Credit != out.Credit ||
			out.Held != 0 || in.Held != out.Bytes || in.Starved != time.Second || out.Peer != "to" || in.Peer != "from" {
			t.Errorf("the sink has %+v, and the source %+v", out, in)
		}
	})
}
