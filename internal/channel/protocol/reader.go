package protocol

import (
	"github.com/gammazero/deque"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/memory/budget"
)

// A Reader is the remote channels of one source. It lends them the source's
// memory, as credit for their sinks.
type Reader struct {
	e         *Endpoint
	account   *budget.Account // the source's, shared by its channels
	frameSize uint64          // the size that senders are asked for, and the usual loan of one turn

	reading bool                   // the reader has looked for a block; until then a loan would only tie up memory
	blocks  int                    // whole blocks that it could take, over all channels
	waiting deque.Deque[*Receiver] // the channels that want credit, in the order of their turns

	// A block that has credit: its channel, and the position at which it ends. Until it has
	// arrived the reader has something to wait for, and gets no overdraft.
	expectedFrom *Receiver
	expectedEnd  uint64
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
	defer r.e.lendAndUnlock()
	c := r.e.open(spec, false).role.(*Receiver)
	// Frames that came before the source existed move from Config.Early to its account.
	c.account.Add(-int64(c.reserved))
	c.reader, c.account = r, r.account
	c.account.Add(int64(c.reserved))
	r.blocks += c.blocks.Len()
	c.reconcile()
	return c
}

// requestCredit queues a channel if it wants credit, and lends what can be lent.
func (r *Reader) requestCredit(c *Receiver) {
	if c.wantsCredit() && !c.waiting {
		c.waiting = true
		r.waiting.PushBack(c)
	}
	r.lend()
}

// lend gives the waiting channels credit in turn, for as long as there is memory. A turn is worth at
// least a whole block, since part of one frees nothing. Once memory is scarce only a channel that is
// blocked gets one, or idle channels would hold what busy ones need.
func (r *Reader) lend() {
	if !r.reading {
		return
	}
	for r.waiting.Len() > 0 {
		c := r.waiting.Front()
		lent := true
		// The cases try ever smaller claims on the budget, and the first that succeeds has charged the
		// account. If Take fails the account waits, and lend runs again once it is granted.
		switch upTo := min(c.want, max(c.need, c.credit+r.frameSize)); {
		case !c.wantsCredit():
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
		r.waiting.PopFront()
		c.waiting = lent && c.wantsCredit()
		if c.waiting {
			r.waiting.PushBack(c)
		}
	}
	r.account.Cancel()
}

// overdraw lends one block, whatever its size, to a reader that would otherwise
// wait for memory that only it can free.
func (r *Reader) overdraw() {
	if r.blocks > 0 || r.blockExpected() {
		return
	}
	i := r.waiting.Index(func(c *Receiver) bool { return c.wantsCredit() && c.need > c.credit })
	if i < 0 {
		return
	}
	c := r.waiting.Remove(i)
	r.waiting.PushBack(c)
	r.account.Add(int64(c.need - c.credit))
	r.grant(c, c.need)
}

// blockExpected reports whether a block that has credit is still on its way.
func (r *Reader) blockExpected() bool {
	c := r.expectedFrom
	return c != nil && c.state == weir.Running && c.returned+c.bytes < r.expectedEnd
}

// grant raises a channel's credit, for which the account has been charged.
func (r *Reader) grant(c *Receiver, upTo uint64) {
	if c.need > c.credit && !r.blockExpected() {
		r.expectedFrom, r.expectedEnd = c, c.need
	}
	c.reserved += upTo - c.credit
	c.credit, c.lastNeed = upTo, c.need
	c.reportNow()
}
