// Package monitor says where the backpressure is, who has died, and what has ended. A
// [Watcher] follows all nodes, and gives rates and a diagnosis in plain words. [Compare] does
// that for two snapshots, and [NewCollector] gives a node's totals to Prometheus.
package monitor

import (
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/broker/internal/census"
)

// A Report is what some nodes have been doing.
type Report struct {
	Nodes []Node `json:"nodes"`
	// Exchanges has those with a sink or source that has not ended, or a reader that waits
	// for them: first those with findings, and then by name.
	Exchanges []Exchange `json:"exchanges"`
	// Ended has the last 300 that have, the latest first. Only a Watcher fills it.
	Ended []Ended `json:"ended,omitempty"`
	// Alone says that the Watcher's node has no channel type through which to ask others. There
	// may then be any number of nodes that it does not see.
	Alone bool `json:"alone,omitempty"`
}

// A Node is one line of a Report.
type Node struct {
	// Name is empty for a node that takes part in stored exchanges only.
	Name string `json:"name"`
	// NodeStats are from its last answer, if it is silent and has ever given one.
	weir.NodeStats
	Silence
}

// A Silence is zero for whatever answers.
type Silence struct {
	// Silent is how long it has not been heard, and GiveUpIn how much longer it has.
	Silent   time.Duration `json:"silent_ns,omitempty"`
	GiveUpIn time.Duration `json:"give_up_in_ns,omitempty"`
}

// An Exchange joins what all its sinks and sources have seen.
type Exchange struct {
	Query  string `json:"query"`
	ID     string `json:"id"`
	Stored bool   `json:"stored"`
	Route  string `json:"route"`
	// Continuous goes with Stored.
	Continuous bool `json:"continuous,omitempty"`
	// Producers is zero in an open exchange. Both are while readers wait for one that has not begun.
	Producers  int `json:"producers"`
	Partitions int `json:"partitions"`
	// Flow has as its Rows, for a stored exchange, those written or those read, whichever are more.
	Flow
	// Window is the time that the rates and the findings rest on.
	Window time.Duration `json:"window_ns"`
	// Ways has how its channels' rows travel, each way once, as [weir.ChannelStats.Way] names them.
	Ways []string `json:"ways,omitempty"`
	// Waiting says that a reader waits for the exchange to begin or, if it is stored, to be complete.
	Waiting bool `json:"waiting,omitempty"`
	// Skew is the rows of the largest partition over the mean.
	Skew float64 `json:"skew"`
	// Findings is empty for a healthy exchange.
	Findings []Finding `json:"findings"`
	// Channels has those with an end on one of the nodes, by producer and partition.
	Channels []Channel `json:"channels,omitempty"`
	// Tasks has the sinks and sources of a stored exchange, where a producer or partition may have several.
	Tasks []Task `json:"tasks,omitempty"`
}

// A Task is a producer or a reader at work on a stored exchange.
type Task struct {
	Role weir.Role `json:"role"`
	// Index is its producer or partition, and Rows what it has written or read.
	Index int   `json:"index"`
	Rows  int64 `json:"rows"`
	Silence
}

// Name is Query/ID, or the ID alone.
func (x Exchange) Name() string { return name(x.Query, x.ID) }

func name(query, id string) string {
	if query == "" {
		return id
	}
	return query + "/" + id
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
	// Direct is [weir.ChannelStats.Direct].
	Direct bool `json:"direct,omitempty"`
}

// Compare reports on the time between two snapshots of each node. An end that is
// not in before is measured from its creation, so before may be nil. Five seconds or
// more give steady figures. It remembers nothing, so a [Watcher] knows more.
func Compare(before, after []weir.Snapshot) Report {
	earlier := map[endID]weir.EndStats{}
	for _, s := range before {
		for _, e := range s.Ends {
			earlier[endID{s.Run, e.Serial}] = e
		}
	}
	var c census.Census
	for _, s := range after {
		c.Nodes = append(c.Nodes, census.Node{Snapshot: s})
	}
	scene := newScene(c, time.Now())
	for _, x := range scene.exchanges {
		x.join(func(e end) weir.EndStats { return earlier[e.id()] })
		x.summarize(x.judge())
	}
	return scene.report()
}
