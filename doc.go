// Package weir holds what every part of Weir shares: errors, states and stats.
//
// Weir moves Arrow blocks between the tasks of a distributed query or pipeline.
// A producer writes to a sink, a reader takes from a source, and a channel
// joins each producer to each partition. A channel within one node is a shared
// queue. A channel between nodes runs over a channel type, such as NATS
// JetStream.
//
// Whatever the channel type:
//
//   - A reader gets every row once, in the order sent, or an error. Block
//     boundaries may change. A failure never looks like the end of the data.
//   - A slow reader slows its producer, and memory stays within a budget.
//   - Every wait takes a context, and ends on close, abort or the loss of the
//     peer.
//
// Start with package broker, which turns the description of an exchange into
// sinks and sources. Package arrowblock has the blocks, packages sinks and
// sources have the two ends, and package plugins is the seam for channel types.
package weir
