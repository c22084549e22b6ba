// Package channel has what sinks and sources share with the channels under them.
package channel

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/arrowipc"
	"github.com/weir/weir/internal/budget"
	"github.com/weir/weir/internal/wire"
)

// An End is one end of a channel, as the sink or source that owns it sees it.
type End interface {
	// Watch has notify called when the end has news: a terminal state, something
	// to take, or nothing left to send. notify runs under the channel's lock, so
	// it only signals.
	Watch(notify func())
	Status() Status
	// Abort fails the other end, and drops what the channel holds.
	Abort(cause error)
}

// An Outlet is the sink's end of a channel that carries encoded blocks.
type Outlet interface {
	End
	// Push queues a block, and takes over one reference to it.
	Push(Message)
	// Promise sends a watermark, which holds after the blocks so far.
	Promise(watermark int64)
	// CloseSend says that no more blocks will come.
	CloseSend()
	// Held returns the bytes of the blocks not yet acknowledged. It takes no lock.
	Held() int64
	// FrameSize returns the size of block that the other end prefers, or zero.
	FrameSize() int
}

// An Inlet is the source's end of a channel that carries encoded blocks.
type Inlet interface {
	End
	// Peek returns the next block and leaves it there. If there is none, it
	// returns weir.ErrEmpty, io.EOF or the failure.
	Peek() (Delivery, error)
	// Take removes the block that Peek returned, unless the channel has failed since.
	Take() error
	// Watermark takes the latest watermark, if it comes just after the last block taken.
	Watermark() (int64, bool)
	// Close says that the reader wants no more. The channel finishes normally.
	Close()
}

// Status is a snapshot of an End.
type Status struct {
	State   weir.State
	Err     error // set with Unconfirmed and Failed
	Matched bool
	Held    int64

	Sent, Acked, Credit, Resends int64
	AwaitingAck, AwaitingCredit  time.Duration
}

// Fill copies all but the state into stats, and adds to what they hold.
func (s Status) Fill(stats *weir.ChannelStats) {
	stats.Matched, stats.Held = s.Matched, stats.Held+s.Held
	stats.Sent, stats.Acked, stats.Credit, stats.Resends = s.Sent, s.Acked, s.Credit, s.Resends
	stats.AwaitingAck, stats.AwaitingCredit = s.AwaitingAck, s.AwaitingCredit
}

// A Message is one encoded block on its way out.
type Message struct {
	// Data is a complete Arrow IPC stream. Or, for a live channel, Pieces make one that fits
	// a frame, and Data is empty and keeps them alive.
	Data   *memory.Buffer
	Pieces arrowipc.Pieces
	Rows   int64
	// Sums has the wire.Sum of each frame that Data makes.
	Sums   []uint64
	Charge budget.Charge
}

// Len returns the size of the stream.
func (m Message) Len() int { return m.Data.Len() + m.Pieces.Len() }

// Summed returns the message with its Sums, for frames of up to maxPayload.
func (m Message) Summed(maxPayload int) Message {
	for payload := range slices.Chunk(m.Data.Bytes(), maxPayload) {
		m.Sums = append(m.Sums, wire.Sum(payload))
	}
	return m
}

// Release frees what one holder of the message holds.
func (m Message) Release() {
	if m.Data != nil {
		m.Data.Release()
	}
	m.Charge.Release()
}

// A Delivery is one encoded block that has arrived, in one or more fragments.
type Delivery struct {
	Parts      [][]byte
	Rows, Size int64
	// Recycle, if set, may be called once nothing points into the one part any more.
	Recycle func()
	// Skip is how many of its rows were read before the cursor was made.
	Skip int64
}

// A Mark is how far a stored channel has been read.
type Mark struct {
	// Exchange is the token of its name, which tells the marks of several exchanges in
	// one cursor apart. A mark without it may be of any.
	Exchange   string `json:"exchange,omitempty"`
	Generation string `json:"generation,omitempty"` // of the exchange
	Producer   int    `json:"producer"`
	Partition  int    `json:"partition"`
	Attempt    string `json:"attempt,omitempty"`
	Position   string `json:"position,omitempty"` // in the store's own terms
	Frames     uint64 `json:"frames,omitempty"`
	Rows       uint64 `json:"rows,omitempty"`
	Bytes      uint64 `json:"bytes,omitempty"`
	// Skip is how many rows of the next block a merge has passed on.
	Skip int64 `json:"skip,omitempty"`
}

// Begun reports whether any of the attempt has been read.
func (m Mark) Begun() bool { return m.Frames > 0 || m.Skip > 0 }

// Cause makes the argument of an Abort safe to hand to a caller: never nil, and
// never an error that would pass for the end of the data or a cue to try again.
func Cause(err error) error {
	switch {
	case err == nil:
		return weir.ErrAborted
	case errors.Is(err, io.EOF), errors.Is(err, weir.ErrFull), errors.Is(err, weir.ErrEmpty):
		return fmt.Errorf("%w: %s", weir.ErrAborted, err.Error())
	default:
		return err
	}
}

// Aborted returns the error of an end whose other end stopped with cause.
func Aborted(cause error) error {
	if errors.Is(cause, weir.ErrAborted) {
		return cause
	}
	return fmt.Errorf("%w: %w", weir.ErrAborted, cause)
}

// ErrOtherExchange is the error of two ends with different fingerprints of their exchange.
var ErrOtherExchange = fmt.Errorf("%w about the exchange: give every task the same Exchange value", weir.ErrMismatch)
