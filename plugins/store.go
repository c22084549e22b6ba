package plugins

import (
	"context"
	"errors"
)

// A StoreDriver is a [Driver] whose channel type can also hold stored exchanges.
type StoreDriver interface {
	Driver
	// OpenStore connects to the store. ctx bounds the call, not the store's life.
	// A driver that turns out to have none returns [errors.ErrUnsupported].
	OpenStore(ctx context.Context, options Options) (Store, error)
}

// A Store keeps volumes. A volume holds logs, to which frames are appended, and
// records, which are written once. Weir's core builds attempts, commits, expiry
// and all checks on those.
//
// Names of logs and keys of records are parts made like node names, with dots
// between them. No character of those is a wildcard, and case matters. A log and a record
// may have the same name. Stores that were opened at one URL, in any processes, are
// the same store: each sees at once what another's calls have done. Methods may be called from several goroutines at once, and return
// soon after ctx ends, which always has a deadline. An error is taken as passing,
// and the call is repeated, unless it is marked with [Permanent] or wraps
// [ErrNotFound] or [ErrStoreFull].
//
// A method that takes a Volume acts on that generation only. If that is gone, it
// returns ErrNotFound, or acts as on an empty volume if it writes nothing.
//
// A Store may also be a [CellStore], a [LogCounter], a [RecordScanner] or a [StatusReporter].
type Store interface {
	// Create makes a volume unless one has the name, and returns the one that then
	// does. Of several calls at once, all return the same generation.
	//
	// Weir makes a new Generation for each call, and repeats it when it tries again. A
	// store may put its own in its place, if no earlier volume of the name had that.
	Create(ctx context.Context, volume Volume) (Volume, error)
	// Find returns the volume with a name, or ErrNotFound.
	Find(ctx context.Context, name string) (Volume, error)
	// List returns all volumes, however many, in any order. One that cannot be reached at the
	// moment may come without its Label.
	List(ctx context.Context) ([]Volume, error)
	// Delete removes a volume and all that is in it.
	Delete(ctx context.Context, volume Volume) error
	// Shrink says that little more will be written, so that the store can give
	// back room that it set aside. Writing must still work afterwards.
	Shrink(ctx context.Context, volume Volume) error

	// Append adds each frame to the log that its Channel names, and returns once
	// all are as durable as the store makes anything. It keeps none of their memory.
	//
	// A log may also hold repeats, and the leavings of a call that failed, as long
	// as it has the frames of each successful call in their order. A full store
	// returns ErrStoreFull, and never evicts.
	//
	// Calls for one log may overlap, also from several processes. Their frames may then be
	// interleaved, and a Read that runs meanwhile may pass over some. A later one has all.
	Append(ctx context.Context, volume Volume, frames []Frame) error
	// Read returns the entries of a log that follow a position, which at first is
	// "". It stops with the entry that reaches maxBytes, or sooner. It does not
	// wait, and returns none only if no earlier Append left any. The caller keeps
	// their memory.
	Read(ctx context.Context, volume Volume, log, after string, maxBytes int) ([]Entry, error)
	// Drop removes the logs whose names begin with prefix and a dot.
	Drop(ctx context.Context, volume Volume, prefix string) error

	// Claim writes a record unless the key has one, and returns the value that it
	// then has. A value is not empty, and at most MaxFrame bytes.
	Claim(ctx context.Context, volume Volume, key string, value []byte) ([]byte, error)
	// Get returns a record, or nil. It sees every Claim that has returned.
	Get(ctx context.Context, volume Volume, key string) ([]byte, error)

	// MaxFrame returns the largest [Frame.Size] that Append takes: at least [MinFrame].
	MaxFrame() int
	// Close is called once, after all other calls have returned.
	Close() error
}

// A Volume is one stored exchange, as its store sees it.
type Volume struct {
	// Name is made like a node name. So is Generation, which tells a volume from
	// earlier ones of the same name.
	Name, Generation string
	// Label is UTF-8 text of up to 64 KiB, which the store keeps unchanged.
	Label string
	// Replicas is how many copies there are. To Create, zero leaves it to the store.
	Replicas int
	// Bytes is how much the volume holds, or zero if the store cannot tell. Create ignores it.
	Bytes int64
	// Missing is how many of the Replicas are down or behind, as far as the store can
	// tell. Create ignores it.
	Missing int
	// Fault says why the volume cannot be read, if the store has lost it or finds it
	// damaged. Delete still removes it. Create ignores it.
	Fault string
}

// An Entry is a frame in a log.
type Entry struct {
	Frame
	// Position is for the next Read. It stays valid for as long as the log does.
	Position string
}

var (
	// ErrNotFound means that there is no such volume.
	ErrNotFound = errors.New("no such volume")
	// ErrStoreFull means that the store has no room. From Claim or Swap it also means that the
	// record or cell was not written. Where that is not certain, the error wraps [os.ErrDeadlineExceeded]
	// too. That does not cross RPC, so a plugin process then returns another error.
	ErrStoreFull = errors.New("no room")
)
