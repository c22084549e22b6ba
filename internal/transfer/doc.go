// Package transfer groups the jobs that move whole tables in and out of exchanges, for the
// commands and the gateway. sending is a producer with its options, and receiving a reader. live
// finds the other side of a live exchange by its name, describing reports on a stored one, and backup copies stored exchanges to a
// folder and back. events copies a JetStream stream into an exchange. They use sinks and sources, and never a channel.
//
// May import: weir, arrowblock, broker, sinks, sources, internal/columnar, internal/files, internal/support, internal/channel/naming, internal/channel/wiring.
package transfer
