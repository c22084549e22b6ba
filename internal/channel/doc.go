// Package channel is what a sink or source sees of the channels under it: their two ends,
// the messages that they carry, a reader's place in a stored one, and the timeouts.
//
// The channels themselves are in its folders. None of them knows of routes, sinks or sources.
//
//   - queue is the local channel.
//   - protocol is the remote channel, as state machines. remote runs them over a transport.
//   - stored is the stored channel: attempts, commits and reading, over a store.
//   - framing turns rows into messages and back, and wire has what all frames share.
//   - drivers finds the channel type of a URL, and wiring is how a node gives channels to an end.
//   - naming has the names by which the ends of the commands' live exchanges find each other.
//
// May import: weir, arrowblock, plugins, internal/columnar, internal/memory, internal/support.
package channel
