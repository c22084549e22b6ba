// Package monitor says where the backpressure is. [Compare] turns snapshots of nodes
// into rates and a diagnosis in plain words, and [NewCollector] gives a node's totals
// to Prometheus.
package monitor

import (
	"cmp"
	"slices"

	"github.com/weir/weir"
)

// A Report is what some nodes did between two snapshots of each.
type Report struct {
	Nodes []Node `json:"nodes"`
	// Exchanges has those with a sink or source that has not ended: first those with
	// findings, and then by name.
	Exchanges []Exchange `json:"exchanges"`
}

// A Node is one line of a Report.
type Node struct {
	// Name is empty for a node that takes part in stored exchanges only.
	Name string `json:"name"`
	weir.NodeStats
}

// An Exchange joins what all its sinks and sources have seen.
type Exchange struct {
	Query      string `json:"query"`
	ID         string `json:"id"`
	Stored     bool   `json:"stored"`
	Route      string `json:"route"`
	Producers  int    `json:"producers"`
	Partitions int    `json:"partitions"`
	Flow
	// Skew is the rows of the largest partition over the mean.
	Skew float64 `json:"skew"`
	// Findings is empty for a healthy exchange.
	Findings []Finding `json:"findings"`
	// Channels has those with an end on one of the nodes, by producer and partition.
	Channels []Channel `json:"channels,omitempty"`
}

// Name is Query/ID, or the ID alone.
func (x Exchange) Name() string {
	if x.Query == "" {
		return x.ID
	}
	return x.Query + "/" + x.ID
}

// A Flow is how much moves: into the reader if its node is in the report, and else
// out of the producer.
type Flow struct {
	Rows           int64   `json:"rows"`
	RowsPerSecond  float64 `json:"rows_per_second"`
	BytesPerSecond float64 `json:"bytes_per_second"`
	// Held is the bytes that wait at both ends.
	Held int64 `json:"held"`
	// Blocked is the part of the time, from 0 to 1, that a producer was held back, and
	// Starved that a reader had nothing. An exchange has the worst of its channels.
	Blocked float64 `json:"blocked_share"`
	Starved float64 `json:"starved_share"`
}

// A Channel is one cell of an Exchange.
type Channel struct {
	Producer  int        `json:"producer"`
	Partition int        `json:"partition"`
	Type      string     `json:"type"`
	State     weir.State `json:"state"`
	Flow
}

// Compare reports on the time between two snapshots of each node. An end that is
// not in before is measured from its creation, so before may be nil. A second or
// more gives steady figures.
func Compare(before, after []weir.Snapshot) Report {
	report := Report{Nodes: []Node{}, Exchanges: []Exchange{}}
	for _, s := range after {
		report.Nodes = append(report.Nodes, Node{s.Node, s.NodeStats})
	}
	for _, x := range join(before, after) {
		report.Exchanges = append(report.Exchanges, x.summary())
	}
	slices.SortStableFunc(report.Nodes, func(a, b Node) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(report.Exchanges, func(a, b Exchange) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.Name(), b.Name()))
	})
	return report
}

// rank puts exchanges with findings before the healthy ones.
func (x Exchange) rank() int {
	if len(x.Findings) > 0 {
		return 0
	}
	return 1
}
