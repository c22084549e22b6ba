package channel

import (
	"time"

	"github.com/weir/weir"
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

// A Writer is the sink's end of any channel.
type Writer interface {
	End
	// CloseSend says that nothing more will come.
	CloseSend()
	// Held returns the bytes that have been given to the channel, and are still charged to the sink.
	Held() int64
}

// A MessageWriter is the sink's end of a channel that carries encoded blocks.
type MessageWriter interface {
	Writer
	// Push queues a block, and takes over one reference to it.
	Push(Message)
}

// A RemoteWriter leads to a source on another node.
type RemoteWriter interface {
	MessageWriter
	// PushWatermark sets the watermark of a sorted exchange, which holds after the blocks so far.
	// It replaces one that the reader has not taken.
	PushWatermark(time int64)
	// FrameSize returns the size of block that the source prefers, or zero.
	FrameSize() int
}

// A StoredWriter leads to a store.
type StoredWriter interface {
	MessageWriter
	// Hurry says that the sink is full or was flushed, so nothing is gained by holding blocks back.
	Hurry()
}

// A Committer commits the channels of a sink in a continuous exchange, all together.
type Committer interface {
	// Commit asks for a commit of the blocks so far, and returns what is closed once the store has it.
	Commit(position string) <-chan struct{}
	// Begun is closed once earlier runs of the producer are shut out. From then on, Position
	// returns that of its last commit.
	Begun() <-chan struct{}
	Position() string
}

// A Reader is the source's end of any channel.
type Reader interface {
	End
	// Close says that the reader wants no more. The channel finishes normally.
	Close()
}

// A MessageReader is the source's end of a channel that carries encoded blocks.
type MessageReader interface {
	Reader
	// Peek returns the next block and leaves it there. If there is none, it
	// returns weir.ErrEmpty, io.EOF or the failure.
	Peek() (Delivery, error)
	// Take removes the block that Peek returned, unless the channel has failed since.
	Take() error
}

// A WatermarkReader is the source's end of a live channel.
type WatermarkReader interface {
	// TakeWatermark takes the latest watermark, if it comes just after the last block taken.
	TakeWatermark() (time int64, ok bool)
}

// A RemoteReader comes from a sink on another node.
type RemoteReader interface {
	MessageReader
	WatermarkReader
}

// A StoredReader comes from a store.
type StoredReader interface {
	MessageReader
	// Bookmark returns the place after the last block taken.
	Bookmark() Bookmark
}

// Status is a snapshot of an End. [weir.ChannelStats] explains the numbers.
type Status struct {
	State   weir.State
	Err     error // set with Unconfirmed and Failed
	Matched bool
	Direct  bool
	Held    int64

	Sent, Acked, Credit, Resends int64
	AwaitingAck, AwaitingCredit  time.Duration
	Silent                       time.Duration
}

// Fill copies all but the state into stats, and adds to what they hold.
func (s Status) Fill(stats *weir.ChannelStats) {
	stats.Matched, stats.Direct, stats.Held = s.Matched, s.Direct, stats.Held+s.Held
	stats.Sent, stats.Acked, stats.Credit, stats.Resends = s.Sent, s.Acked, s.Credit, s.Resends
	stats.AwaitingAck, stats.AwaitingCredit, stats.Silent = s.AwaitingAck, s.AwaitingCredit, s.Silent
}
