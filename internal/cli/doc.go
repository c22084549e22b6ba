// Package cli is the weir command: its flags, its messages and its exit codes. What a command
// does with rows belongs in the packages that it calls.
//
// May import: weir, arrowblock, broker, plugins, sinks, sources, internal/bench, internal/channel/drivers,
// internal/columnar/arrowipc, internal/files, internal/support, internal/transfer.
package cli
