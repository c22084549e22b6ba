package plugins

import "context"

// The interfaces in this file are optional abilities of a [Store], under the same rules
// as its methods. They work only compiled in.

// A LogCounter is a [Store] that can tell the length of logs. Before a producer
// commits, Weir checks that the store still has all its frames. Without this it reads
// them all back.
type LogCounter interface {
	Store
	// Count returns how many entries each log has whose name begins with prefix and a
	// dot. It sees every Append and Drop that has returned, and may leave out empty logs.
	//
	// Weir trusts a log that has as many entries as it was sent frames, each in one call.
	// It reads back any that is longer, so an Append that succeeds should seldom repeat one.
	Count(ctx context.Context, volume Volume, prefix string) (map[string]uint64, error)
}

// A RecordScanner is a [Store] that can read many records at once. Without this, Weir
// looks for the commit of each producer with a Get of its own.
type RecordScanner interface {
	Store
	// Scan is Read for the records whose keys begin with prefix and a dot, in the order
	// in which they were written. An entry's Channel is the key, and its Payload the
	// value. If a key comes twice, the first counts.
	Scan(ctx context.Context, volume Volume, prefix, after string, maxBytes int) ([]Entry, error)
}

// A StatusReporter is a [Store] that knows more of its health than whether it answers.
type StatusReporter interface {
	Store
	// Status returns an error if the store could not take an exchange, for another
	// reason than being full.
	Status(ctx context.Context) (StoreStatus, error)
}

// A StoreStatus describes the servers of a store that works.
type StoreStatus struct {
	// Servers is how many there should be, or zero if the store cannot tell.
	Servers int
	// Missing names those of them that are down or behind.
	Missing []string
}
