package protocol

import (
	"github.com/gammazero/deque"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/budget"
)

// A Reader is the remote channels of one source. It lends them the source's
// memory, as credit for their sinks.
type Reader struct {
	e         *Endpoint
	account   *budget.Account
	frameSize uint64 // also what a channel is lent in one turn

	begun  bool // nothing is lent until the reader looks for a block
	blocks int  // whole ones that it could take
	hungry deque.Deque[*Receiver]

	// A block that has credit, and ends at this position of this channel. Until it
	// has come the reader has something to wait for, and gets no overdraft.
	promiser *Receiver
	promise  uint64
}

// NewReader returns a Reader for so many channels, which account pays for.
func (e *Endpoint) NewReader(account *budget.Account, channels int) *Reader {
	// Each channel should have room for a frame being read and another on its way.
	size := min(max(account.Limit()/int64(2*channels), 4<<10), 1<<20)
	r := &Reader{e: e, account: account, frameSize: uint64(size)}
	account.WatchGrants(func() {
		e.grantedMu.Lock()
		defer e.grantedMu.Unlock()
		e.granted = append(e.granted, r)
	})
	return r
}

// Open returns the receiving end of a channel.
func (r *Reader) Open(spec Spec) *Receiver {
	r.e.mu.Lock()
	defer r.e.unlock()
	c := r.e.open(spec, false).role.(*Receiver)
	c.account.Add(-int64(c.reserved))
	c.reader, c.account = r, r.account
	c.account.Add(int64(c.reserved))
	r.blocks += c.blocks.Len()
	c.settle()
	return c
}

func (r *Reader) consider(c *Receiver) {
	if c.wants() && !c.hungry {
		c.hungry = true
		r.hungry.PushBack(c)
	}
	r.lend()
}

// lend gives the hungry channels credit in turn, for as long as there is memory.
// A turn is worth at least a whole block, since part of one frees nothing. Once memory is
// scarce only a channel that is held up gets one, or idle channels would sit on what busy ones need.
func (r *Reader) lend() {
	if !r.begun {
		return
	}
	for r.hungry.Len() > 0 {
		c := r.hungry.Front()
		lent := true
		switch upTo := min(c.want, max(c.need, c.credit+r.frameSize)); {
		case !c.wants():
		case r.account.TakeSpare(int64(upTo - c.credit)):
			r.grant(c, upTo)
		case c.need <= c.credit:
			lent = false
		case r.account.TryTake(int64(upTo - c.credit)):
			r.grant(c, upTo)
		case r.account.Take(int64(c.need - c.credit)):
			r.grant(c, c.need)
		default:
			r.overdraw()
			return
		}
		r.hungry.PopFront()
		if c.hungry = lent && c.wants(); c.hungry {
			r.hungry.PushBack(c)
		}
	}
	r.account.Cancel()
}

// overdraw lends one block, whatever its size, to a reader that would otherwise
// wait for memory that only it can free.
func (r *Reader) overdraw() {
	if r.blocks > 0 || r.expects() {
		return
	}
	i := r.hungry.Index(func(c *Receiver) bool { return c.wants() && c.need > c.credit })
	if i < 0 {
		return
	}
	c := r.hungry.Remove(i)
	r.hungry.PushBack(c)
	r.account.Add(int64(c.need - c.credit))
	r.grant(c, c.need)
}

func (r *Reader) expects() bool {
	c := r.promiser
	return c != nil && c.state == weir.Running && c.returned+c.bytes < r.promise
}

// grant raises a channel's credit, for which the account has been charged.
func (r *Reader) grant(c *Receiver, upTo uint64) {
	if c.need > c.credit && !r.expects() {
		r.promiser, r.promise = c, c.need
	}
	c.reserved += upTo - c.credit
	c.credit, c.lastNeed = upTo, c.need
	c.announce()
}
