package weir

import "time"

// A Snapshot is all the numbers of one node, at one moment. Package monitor turns
// them into rates and a diagnosis.
type Snapshot struct {
	// Node is its name, if it has one. Run tells it from all other nodes.
	Node   string        `json:"node"`
	Run    string        `json:"run"`
	Uptime time.Duration `json:"uptime_ns"`
	// PeerTimeout is as in its configuration. A node of the first release leaves it out.
	PeerTimeout time.Duration `json:"peer_timeout_ns,omitempty"`
	NodeStats
	// Queries has the accounts of those with a sink or source that has not ended.
	Queries []QueryStats `json:"queries"`
	// Ends has those sinks and sources. In a merge, each channel has a source of its own.
	Ends []EndStats `json:"ends"`
	// Totals are since the node was opened, and never go down.
	Totals []Totals `json:"totals"`
}

// QueryStats is a snapshot of a query's memory on one node.
type QueryStats struct {
	Query   string      `json:"query"`
	Send    MemoryStats `json:"send"`
	Receive MemoryStats `json:"receive"`
}

// A Role tells sinks from sources.
type Role string

// The roles.
const (
	RoleSink   Role = "sink"
	RoleSource Role = "source"
)

// EndStats is a snapshot of a sink or source, and of its place in an exchange.
type EndStats struct {
	// Serial tells it from the node's other ends.
	Serial     int64         `json:"serial"`
	Role       Role          `json:"role"`
	Age        time.Duration `json:"age_ns"`
	Route      string        `json:"route"`
	Producers  int           `json:"producers"`
	Partitions int           `json:"partitions"`
	Continuous bool          `json:"continuous,omitempty"`
	// Idle is how long it has moved no rows, and Pause the longest such time of late that has
	// ended. Both are only what snapshots have seen, and so may be too short.
	Idle  time.Duration `json:"idle_ns,omitempty"`
	Pause time.Duration `json:"pause_ns,omitempty"`
	Stats
}

// Totals sums up the channels of one type, at the sinks or the sources of a node.
type Totals struct {
	Role Role   `json:"role"`
	Type string `json:"type"`
	// Channels counts those opened, and Failures those of them that were aborted or failed.
	Channels int64         `json:"channels"`
	Failures int64         `json:"failures"`
	Rows     int64         `json:"rows"`
	Bytes    int64         `json:"bytes"`
	Dropped  int64         `json:"dropped"`
	Resends  int64         `json:"resends"`
	Blocked  time.Duration `json:"blocked_ns"`
	Starved  time.Duration `json:"starved_ns"`
}
