// Package census is how nodes learn of each other, for package monitor. A survey finds only what
// is there at that moment. So nodes also tell of each sink and source that ends, and of their own
// closing, and a node that takes a census remembers that, and who has stopped answering.
package census

import (
	"strconv"
	"time"

	"github.com/weir/weir"
)

// A Census is all that one node knows of the others, and of itself.
type Census struct {
	// Nodes has those that answered, and the last answers of those that have stopped without closing.
	Nodes []Node
	// Endings are in no order, and the oldest have been forgotten.
	Endings []Ending
	// Alone says that the node has no channel type through which to ask the others.
	Alone bool
}

// A Node is one answer to a survey. A node of the first release sends and reads only the Snapshot.
type Node struct {
	weir.Snapshot
	// Endings has those that belong with its Ends, such as of the partitions that a reader has
	// already been through. No end is in both.
	Endings []Ending `json:"endings,omitempty"`
	// Waits has the stored exchanges that its readers wait for, before they have a source.
	Waits []Wait `json:"waits,omitempty"`
	// Silent is how long ago it gave this answer, if it has missed several surveys since.
	Silent time.Duration `json:"-"`
}

// A Key names an exchange. A live and a stored one may share a name.
type Key struct {
	Query    string `json:"query,omitempty"`
	Exchange string `json:"exchange"`
	Stored   bool   `json:"stored,omitempty"`
}

// KeyOf returns the exchange of an end, which has at least one channel.
func KeyOf(e weir.EndStats) Key {
	c := e.Channels[0]
	return Key{c.Query, c.Exchange, c.Type == "stored"}
}

// IndexOf returns which producer or partition an end is, which has at least one channel.
func IndexOf(e weir.EndStats) int {
	if e.Role == weir.RoleSink {
		return e.Channels[0].Producer
	}
	return e.Channels[0].Partition
}

// Who names the task of a sink or source.
func Who(role weir.Role, index int) string {
	if role == weir.RoleSink {
		return "producer " + strconv.Itoa(index)
	}
	return "the reader of partition " + strconv.Itoa(index)
}

// Rows returns those of all channels.
func Rows(s weir.Stats) (rows int64) {
	for _, c := range s.Channels {
		rows += c.Rows
	}
	return rows
}

// An Ending sums up sinks, or sources, that ended on one node, in one exchange, at about the same
// time, and that either all finished or all did not. It is told again each time that it grows.
type Ending struct {
	Key
	Node string `json:"node,omitempty"`
	// Run is the node's, and Serial and Index are those of the first end. Run and Serial identify the Ending.
	Run    string    `json:"run"`
	Serial int64     `json:"serial"`
	Index  int       `json:"index"`
	Role   weir.Role `json:"role"`
	// Ends counts the producers or partitions, of the exchange's Producers or Partitions.
	Ends       int  `json:"ends"`
	Producers  int  `json:"producers"`
	Partitions int  `json:"partitions"`
	Continuous bool `json:"continuous,omitempty"`

	State weir.State `json:"state"`
	Rows  int64      `json:"rows"`
	Began time.Time  `json:"began"`
	Ended time.Time  `json:"ended"`
	// Cause is the error of the first end. Relayed says that it came from the other end of a channel.
	Cause   string `json:"cause,omitempty"`
	Relayed bool   `json:"relayed,omitempty"`
	// Lost says that the node never told of it, but was given up. The figures are from its last answer.
	Lost bool `json:"lost,omitempty"`
}
