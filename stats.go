package weir

import (
	"fmt"
	"time"
)

// A ChannelID names the channel from one producer to one partition.
type ChannelID struct {
	Query     string `json:"query"`
	Exchange  string `json:"exchange"`
	Producer  int    `json:"producer"`
	Partition int    `json:"partition"`
}

func (id ChannelID) String() string {
	query := ""
	if id.Query != "" {
		query = fmt.Sprintf(" of query %q", id.Query)
	}
	return fmt.Sprintf("exchange %q%s, producer %d to partition %d", id.Exchange, query, id.Producer, id.Partition)
}

// Stats is a snapshot of a sink or a source.
type Stats struct {
	State    State          `json:"state"`
	Memory   MemoryStats    `json:"memory"`
	Channels []ChannelStats `json:"channels"`
}

// ChannelStats is a snapshot of a channel, as one of its ends sees it.
type ChannelStats struct {
	ChannelID
	// Ended is set where Producer is -1. A live source of an open exchange keeps one such entry for each
	// type of channel, with the sums of so many producers that have ended.
	Ended int `json:"ended,omitempty"`
	// Type is "local", "chained", "stored", or the scheme of a channel type, such as "nats".
	Type string `json:"type"`
	// Direct says that its frames now go straight to the other node, past the broker, or did when it
	// ended. Only a type such as "nats" with direct=true sets it.
	Direct bool `json:"direct,omitempty"`
	// Peer is the node of the other end, unless the channel is stored.
	Peer  string `json:"peer,omitempty"`
	State State  `json:"state"`
	// Matched says that the other end has appeared. For a stored channel that is
	// the store, to a sink, and an attempt that it may read, to a source.
	Matched bool `json:"matched"`
	// Rows were accepted by the sink, or taken by the reader.
	Rows int64 `json:"rows"`
	// Bytes is the size of those rows: encoded on a remote channel, and of the
	// columns on a local one. A sink counts rows here once it has batched them.
	Bytes int64 `json:"bytes"`
	// Held is how many bytes wait in the channel at this end.
	Held int64 `json:"held"`
	// Dropped counts blocks, or a channel's share of one, that were sent after
	// the channel had ended.
	Dropped int64 `json:"dropped"`
	// Sent counts the frames that a sink has transmitted, and Acked those that have been
	// acknowledged. A source has only Acked.
	Sent  int64 `json:"sent"`
	Acked int64 `json:"acked"`
	// Credit is how many more bytes the source has set memory aside for.
	Credit int64 `json:"credit"`
	// Resends counts frames that were transmitted again.
	Resends int64 `json:"resends"`
	// Blocked is how long the sink was full while this channel held the most.
	Blocked time.Duration `json:"blocked_ns"`
	// AwaitingAck is how long a sink had frames on their way, and AwaitingCredit how long it
	// had frames that could not go, and none on their way.
	AwaitingAck    time.Duration `json:"awaiting_ack_ns"`
	AwaitingCredit time.Duration `json:"awaiting_credit_ns"`
	// Starved is how long a source had nothing for a reader that had asked, until this
	// channel ended.
	Starved time.Duration `json:"starved_ns"`
	// Silent is how long ago the Peer was last heard, while the channel depends on it. A healthy
	// node is heard at least every 3 s, and the channel fails at the PeerTimeout.
	Silent time.Duration `json:"silent_ns,omitempty"`
}

// Way returns how the channel's rows travel, to show to a person: "direct", or else its Type. Unlike
// the Type, it may change while the channel runs.
func (c ChannelStats) Way() string {
	if c.Direct {
		return "direct"
	}
	return c.Type
}

// MemoryStats is a snapshot of a memory account, in bytes. Used and Peak include
// overdrafts, so they may exceed Limit by one block for each sink or source.
type MemoryStats struct {
	Limit int64 `json:"limit"`
	Used  int64 `json:"used"`
	Peak  int64 `json:"peak"`
}

// NodeStats is a snapshot of a node.
type NodeStats struct {
	Send    MemoryStats `json:"send"`
	Receive MemoryStats `json:"receive"`
	// Sinks and Sources count the ends that have not reached a terminal state.
	Sinks   int `json:"sinks"`
	Sources int `json:"sources"`
	// Rejected counts frames that were damaged or malformed, and so ignored.
	Rejected int64 `json:"rejected"`
}

// HotPartition returns the partition that has far more than its share of the rows,
// if one has: four times the mean, or three quarters of all.
func (s Stats) HotPartition() (partition int, share float64, ok bool) {
	const enough = 1000 // rows, to rule out chance
	rows, total := map[int]int64{}, int64(0)
	for _, c := range s.Channels {
		rows[c.Partition] += c.Rows
		if total += c.Rows; rows[c.Partition] > rows[partition] {
			partition = c.Partition
		}
	}
	if len(rows) < 2 || total < max(enough, 20*int64(len(rows))) {
		return 0, 0, false
	}
	share = float64(rows[partition]) / float64(total)
	// With few partitions the hot one is much of the mean, so it is compared with the others.
	others := (1 - share) / float64(len(rows)-1)
	return partition, share, share >= others*min(4, float64(len(rows))+0.5)
}
