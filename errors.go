package weir

import (
	"errors"
	"fmt"
)

// Errors that ask the caller to wait and try again.
var (
	// ErrFull is TrySend's answer when the sink has no room.
	ErrFull = errors.New("the sink is full")
	// ErrEmpty is TryNext's answer when no block has arrived yet.
	ErrEmpty = errors.New("no block has arrived yet")
)

// Errors that say how an end stopped. Like those below, they work with
// [errors.Is] at both ends of a channel, also on different nodes.
var (
	// ErrClosed means that the caller closed this sink, source or node.
	ErrClosed = errors.New("already closed")
	// ErrAborted means that the other end stopped the channel. The error also
	// carries its cause: whole within a node, and between nodes as text plus
	// any error of this package or of package context that it wraps, a [CodeError] included.
	ErrAborted = errors.New("aborted")
	// ErrTruncated means that the producer closed its sink too early.
	ErrTruncated = errors.New("the producer closed before its readers had taken everything")
	// ErrUnconfirmed means that the receiving node acknowledged every row, and
	// was lost before it said that its reader had taken them.
	ErrUnconfirmed = errors.New("delivery is unconfirmed")
)

// Errors of the surroundings. Running the query again may succeed.
var (
	// ErrOpenTimeout means that the other end of a channel was never created.
	ErrOpenTimeout = errors.New("the other end never appeared")
	// ErrPeerLost means that the other node fell silent, restarted or was evicted.
	ErrPeerLost = errors.New("peer lost")
	// ErrDeliveryTimeout means that the other node is alive, but data does not reach it.
	ErrDeliveryTimeout = errors.New("delivery timed out")
	// ErrCorrupt means that bytes are not what they claim to be.
	ErrCorrupt = errors.New("corrupt data")
)

// Errors of stored exchanges.
var (
	// ErrNotFound means that a stored exchange does not exist, or no longer does.
	ErrNotFound = errors.New("no such stored exchange")
	// ErrSuperseded means that another attempt of the same producer committed or, in a
	// continuous exchange, that a later run of it has begun.
	ErrSuperseded = errors.New("another attempt of this producer has committed")
	// ErrStoreFull means that the store has no room. Nothing was evicted.
	ErrStoreFull = errors.New("the store is full")
	// ErrTrimmed means that a continuous exchange no longer has rows that a reader has yet
	// to read. The error says how many.
	ErrTrimmed = errors.New("rows were trimmed before they were read")
)

// Errors of the program or its configuration. Running it again will not help.
var (
	// ErrMismatch means that two ends disagree about their exchange or protocol version,
	// or two producers about a marker.
	ErrMismatch = errors.New("the two ends disagree")
	// ErrSchema means that a block or a producer has other columns than expected.
	ErrSchema = errors.New("columns differ")
	// ErrUnsorted means that a row of a sorted exchange is out of order, or has no time where it needs one.
	ErrUnsorted = errors.New("rows are out of order")
	// ErrDuplicate means that an ID or a node's name is in use, or was a moment ago.
	ErrDuplicate = errors.New("used twice")
	// ErrTooLarge means that input is past a stated limit.
	ErrTooLarge = errors.New("too large")
	// ErrLeak means that memory was still charged when its owner closed.
	ErrLeak = errors.New("memory leak")
)

// A ChannelError names the channel on which an error happened.
type ChannelError struct {
	Channel ChannelID
	Err     error
}

func (e *ChannelError) Error() string { return e.Channel.String() + ": " + e.Err.Error() }

func (e *ChannelError) Unwrap() error { return e.Err }

// A CodeError is a cause that a program can act on, wherever the task that gave it ran. If the
// cause of an Abort wraps one, [errors.As] finds it in the errors that follow on every node.
type CodeError struct {
	// Code and Detail mean what the program says. Between nodes, Detail is cut to 1 KiB.
	Code   int
	Detail string
}

func (e *CodeError) Error() string { return fmt.Sprintf("code %d: %s", e.Code, e.Detail) }
