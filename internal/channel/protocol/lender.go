package protocol

import (
	"github.com/gammazero/deque"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/memory/budget"
)

// A Lender is the remote channels of one source. It lends them the source's
// memory, as credit for their sinks.
type Lender struct {
	e         *Endpoint
	account   *budget.Account // the source's, shared by its channels
	frameSize uint64          // the size that senders are asked for, and the usual loan of one turn

	reading bool                   // the reader has looked for a block; until then a loan would only tie up memory
	blocks  int                    // whole blocks that it could take, over all channels that are not paused
	waiting deque.Deque[*Receiver] // the channels that want credit, in the order of their turns

	// A block that has credit: its channel, and the position at which it ends. Until it has
	// arrived the reader has something to wait for, and gets no overdraft.
	expectedFrom *Receiver
	expectedEnd  uint64
}

// NewLender returns a Lender for so many channels, which account pays for.
func (e *Endpoint) NewLender(account *budget.Account, channels int) *Lender {
	// Each channel should have room for a frame being read and another on its way.
	size := min(max(account.Limit()/int64(2*channels), 4<<10), 1<<20)
	l := &Lender{e: e, account: account, frameSize: uint64(size)}
	account.WatchGrants(func() {
		e.grantedMu.Lock()
		defer e.grantedMu.Unlock()
		e.granted = append(e.granted, l)
	})
	return l
}

// Open returns the receiving end of a channel.
func (l *Lender) Open(spec Spec) *Receiver {
	l.e.mu.Lock()
	defer l.e.lendAndUnlock()
	c := l.e.open(spec, false).role.(*Receiver)
	// Frames that came before this call move from Config.Early to the source's account, if they fit.
	// Otherwise each late producer of an open exchange would take a source further past its limit.
	c.lender, c.account, c.early = l, l.account, c.reserved
	if c.early > 0 && l.account.TryTake(int64(c.early)) {
		l.e.config.Early.Add(-int64(c.early))
		c.early = 0
	}
	l.blocks += c.blocks.Len()
	c.reconcile()
	return c
}

// requestCredit queues a channel if it wants credit, and lends what can be lent.
func (l *Lender) requestCredit(c *Receiver) {
	if c.wantsCredit() && !c.waiting {
		c.waiting = true
		l.waiting.PushBack(c)
	}
	l.lend()
}

// lend gives the waiting channels credit in turn, for as long as there is memory. A turn is worth at
// least a whole block, since part of one frees nothing. Once memory is scarce only a channel that is
// blocked gets one, or idle channels would hold what busy ones need.
func (l *Lender) lend() {
	if !l.reading {
		return
	}
	for l.waiting.Len() > 0 {
		c := l.waiting.Front()
		before := c.credit
		if c.wantsCredit() {
			if mustWait := l.takeTurn(c); mustWait {
				l.overdraw()
				return
			}
		}
		l.waiting.PopFront()
		c.waiting = c.credit > before && c.wantsCredit()
		if c.waiting {
			l.waiting.PushBack(c)
		}
	}
	l.account.Cancel()
}

// takeTurn tries ever smaller loans for a channel, and grants the first that the account is charged for.
// If not even its next block fits, the account waits, and lend runs again once that is granted.
func (l *Lender) takeTurn(c *Receiver) (mustWait bool) {
	loan := min(c.want, max(c.need, c.credit+l.frameSize)) - c.credit
	charged := l.account.TakeSpare(int64(loan))
	if !charged && c.need <= c.credit {
		return false
	}
	for !charged && c.credit+loan > c.need {
		charged = l.account.TryTake(int64(loan))
		if !charged {
			loan /= 2
		}
	}
	if !charged {
		loan = c.need - c.credit
		charged = l.account.Take(int64(loan))
	}
	if charged {
		l.grant(c, c.credit+loan)
	}
	return !charged
}

// overdraw lends one block, whatever its size, to a reader that would otherwise
// wait for memory that only it can free.
func (l *Lender) overdraw() {
	if l.blocks > 0 || l.blockExpected() {
		return
	}
	i := l.waiting.Index(func(c *Receiver) bool { return c.wantsCredit() && c.need > c.credit })
	if i < 0 {
		return
	}
	c := l.waiting.Remove(i)
	l.waiting.PushBack(c)
	l.account.Add(int64(c.need - c.credit))
	l.grant(c, c.need)
}

// blockExpected reports whether a block that has credit is still on its way.
func (l *Lender) blockExpected() bool {
	c := l.expectedFrom
	return c != nil && c.state == weir.Running && c.returned+c.bytes < l.expectedEnd
}

// grant raises a channel's credit, for which the account has been charged.
func (l *Lender) grant(c *Receiver, upTo uint64) {
	if c.need > c.credit && !l.blockExpected() {
		l.expectedFrom, l.expectedEnd = c, c.need
	}
	c.reserved += upTo - c.credit
	c.credit, c.lastNeed = upTo, c.need
	c.reportNow()
}
