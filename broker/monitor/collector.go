package monitor

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
)

// NewCollector returns the metrics of a node, for a program to register. Their labels
// are the node's name and a few fixed words, and never a query or a channel. Several
// nodes can share a registry if their names differ.
func NewCollector(node *broker.Node) prometheus.Collector {
	describe := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("weir_"+name, help, labels, prometheus.Labels{"node": strings.ToValidUTF8(node.Name(), "?")})
	}
	total := func(name, help string, value func(weir.Totals) float64) counter {
		return counter{describe(name+"_total", help, "role", "type"), value}
	}
	return &collector{
		node:     node,
		limit:    describe("memory_limit_bytes", "The node's budget.", "role"),
		used:     describe("memory_used_bytes", "What is charged to the budget, overdrafts included.", "role"),
		ends:     describe("ends", "Sinks or sources that have not ended.", "role"),
		rejected: describe("rejected_frames_total", "Frames that were damaged or malformed."),
		counters: []counter{
			total("channels", "Channels opened.", func(t weir.Totals) float64 { return float64(t.Channels) }),
			total("channel_failures", "Channels that were aborted or failed.", func(t weir.Totals) float64 { return float64(t.Failures) }),
			total("rows", "Rows that sinks accepted, or readers took.", func(t weir.Totals) float64 { return float64(t.Rows) }),
			total("bytes", "The size of those rows.", func(t weir.Totals) float64 { return float64(t.Bytes) }),
			total("dropped_blocks", "Blocks sent after their channel had ended.", func(t weir.Totals) float64 { return float64(t.Dropped) }),
			total("resent_frames", "Frames that were transmitted again.", func(t weir.Totals) float64 { return float64(t.Resends) }),
			total("waiting_seconds", "Time that sinks were full, or that a source's channels had nothing for it.", func(t weir.Totals) float64 { return (t.Blocked + t.Starved).Seconds() }),
		},
	}
}

type collector struct {
	node                        *broker.Node
	limit, used, ends, rejected *prometheus.Desc
	counters                    []counter
}

type counter struct {
	desc  *prometheus.Desc
	value func(weir.Totals) float64
}

func (c *collector) Describe(to chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{c.limit, c.used, c.ends, c.rejected} {
		to <- desc
	}
	for _, counter := range c.counters {
		to <- counter.desc
	}
}

func (c *collector) Collect(to chan<- prometheus.Metric) {
	s := c.node.Snapshot()
	gauges := func(role weir.Role, memory weir.MemoryStats, ends int) {
		to <- prometheus.MustNewConstMetric(c.limit, prometheus.GaugeValue, float64(memory.Limit), string(role))
		to <- prometheus.MustNewConstMetric(c.used, prometheus.GaugeValue, float64(memory.Used), string(role))
		to <- prometheus.MustNewConstMetric(c.ends, prometheus.GaugeValue, float64(ends), string(role))
	}
	gauges(weir.RoleSink, s.Send, s.Sinks)
	gauges(weir.RoleSource, s.Receive, s.Sources)
	to <- prometheus.MustNewConstMetric(c.rejected, prometheus.CounterValue, float64(s.Rejected))
	for _, t := range s.Totals {
		for _, counter := range c.counters {
			to <- prometheus.MustNewConstMetric(counter.desc, prometheus.CounterValue, counter.value(t), string(t.Role), t.Type)
		}
	}
}
