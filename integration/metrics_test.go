package integration

import (
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/monitor"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

func TestMetricsCountWhatHasEndedAndHaveNoNames(t *testing.T) {
	r, registry := rig.OnNATS(t, broker.Config{}), prometheus.NewPedanticRegistry()
	registry.MustRegister(monitor.NewCollector(r.From), monitor.NewCollector(r.To))
	series := 0
	for i := range 3 {
		sink, source := r.Pipe()
		r.ReadAll([]*sources.Source{source}, func() error { return r.Produce(sink, 0, 1, 5, 1) })
		if n := testkit.Must(testutil.GatherAndCount(registry)); i > 0 && n != series {
			t.Errorf("there were %d series, and another exchange made it %d", series, n)
		} else {
			series = n
		}
	}
	open, _ := r.Pipe()
	r.Check(r.Send(open, 0, 2, 1))
	r.Check(testutil.GatherAndCompare(registry, strings.NewReader(`# HELP weir_rows_total Rows that sinks accepted, or readers took.
# TYPE weir_rows_total counter
weir_rows_total{node="from",role="sink",type="nats"} 17
weir_rows_total{node="to",role="source",type="nats"} 15
`), "weir_rows_total"))
}

func TestASurveyBringsAnswersBiggerThanAMessage(t *testing.T) {
	r := rig.OnNATS(t, broker.Config{})
	ex := r.Exchange(1, 5000, sinks.Hash("id"))
	ex.Consumers = slices.Repeat([]string{"from"}, 5000)
	r.Sink(ex, 0)
	r.Eventually("it has both nodes, one with all its channels", func() bool {
		all := testkit.Must(r.To.Survey(r.Ctx))
		return len(all) == 2 && slices.ContainsFunc(all, func(s weir.Snapshot) bool { return len(s.Ends) == 1 && len(s.Ends[0].Channels) == 5000 })
	})
}
