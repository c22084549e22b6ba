// Package plugins is the seam for channel types: the ways that frames travel
// between nodes.
//
// A channel type does I/O and nothing else. It may lose, repeat, reorder, delay
// or damage frames. Weir's core numbers, checks, acknowledges and resends them,
// and applies backpressure, in the same way over every channel type.
//
// To use one, put its [Driver] in broker.Config under its URL scheme, or serve it
// as a plugin with package rpc. Package channeltest checks it.
package plugins

import (
	"context"
	"errors"
	"log/slog"
	"time"
)

// A Driver opens transports of one channel type. Nodes may share a Driver, and
// then call it from several goroutines at once.
type Driver interface {
	// Open connects one node. Once it returns, frames sent to that node can
	// reach it. ctx bounds the call, not the transport's life.
	//
	// If it can tell that a live node has the same name, Open returns an error
	// that wraps [ErrNameTaken]. Once that node has closed, or soon after it has
	// crashed, the name is free. Frames that were sent to it may be delivered to the
	// new node, which passes over them, or be dropped.
	//
	// Weir never removes the inbox of a node that has crashed. If that takes room, the
	// channel type does, as by letting it expire. One that stays does no other harm.
	Open(ctx context.Context, options Options) (Transport, error)
}

// Options is what a node tells its driver.
type Options struct {
	// URL says where to connect. It may hold a password: keep it out of errors.
	URL string
	// Node is the name that other nodes send to. Like all node names at this
	// seam, it is at most 64 ASCII letters, digits, '-' and '_', and names that differ
	// in any of them, or in case, are different. For a store or a survey it is only a label, which several nodes may share.
	Node string
	// MaxAge is how long a frame is of use. A transport that stores frames
	// may discard older ones, and should, so that they do not pile up.
	MaxAge time.Duration
	// Logger is never nil.
	Logger *slog.Logger
}

// A Transport carries frames between one node and the others.
//
// An error from Send or Receive is taken as passing, and the core tries again,
// unless it is marked with [Permanent].
type Transport interface {
	// Send hands frames to a node's inbox. It need not wait for them to arrive,
	// and the node may be this one, or not exist. It may block while the link is congested, and
	// returns soon after ctx ends. It neither changes the frames nor keeps their
	// memory after it returns.
	//
	// The frames of one call are all control frames or all data frames. Calls
	// overlap, but at most one of each sort for a node at a time. Control frames
	// should not wait behind data. Data goes only to a node that has been heard
	// from, and that has been sent a control frame.
	Send(ctx context.Context, node string, frames []Frame) error

	// Receive passes this node's frames to deliver until ctx ends or the
	// transport fails, and does not call deliver after it returns. deliver may be
	// called from several goroutines at once, never waits for a reader, and keeps
	// the frame's memory, which the transport must not reuse unless [Frame.Recycle]
	// is called.
	//
	// Receive is not called again until it has returned.
	Receive(ctx context.Context, deliver func(Frame)) error

	// MaxFrame returns the largest [Frame.Size] that Send takes: at least
	// [MinFrame]. It is asked once.
	MaxFrame() int

	// Close makes a brief effort to pass on what Send has accepted, then frees
	// everything. It is called once, after all other calls have returned.
	Close() error
}

// A DirectTransport is a [Transport] that reaches some nodes without its broker, and
// can say which, for stats. It works only compiled in.
type DirectTransport interface {
	Transport
	// Direct reports whether data frames now go straight to a node. It never waits
	// for Send or deliver, and may be called at any time, even after Close.
	Direct(node string) bool
}

// MinFrame is the least that [Transport.MaxFrame] may be.
const MinFrame = 4 << 10

var (
	// ErrNameTaken means that another live node has this node's name.
	ErrNameTaken = errors.New("another live node has this name")
	// ErrPermanent is what [errors.Is] finds in an error from [Permanent].
	ErrPermanent = errors.New("permanent failure")
)

// Permanent marks an error that trying again cannot cure, such as a refused
// permission. From Send, it fails the channels with that node. From Receive, it
// fails all of this node's remote channels. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanent{err}
}

type permanent struct{ error }

func (p permanent) Unwrap() []error { return []error{p.error, ErrPermanent} }
