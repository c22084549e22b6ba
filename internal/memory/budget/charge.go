package budget

import "sync/atomic"

// A Charge is bytes on an account that travel with what they pay for. The zero
// Charge is for nothing.
type Charge struct {
	account  *Account
	bytes    int64
	holders  *atomic.Int32 // nil for one
	shares   int32         // how many of them there were, or 0 for one
	reserved bool          // it comes from a Reserve
}

// Charge adds n bytes to a, until each of so many holders has released them.
// A block that goes to several channels is so charged once.
func (a *Account) Charge(n int64, holders int) Charge {
	a.Add(n)
	c := Charge{account: a, bytes: n}
	if holders > 1 {
		c.holders, c.shares = new(atomic.Int32), int32(holders)
		c.holders.Store(int32(holders))
	}
	return c
}

// Bytes returns the amount charged.
func (c Charge) Bytes() int64 { return c.bytes }

// Release is called once by each holder.
func (c Charge) Release() {
	if c.account != nil && (c.holders == nil || c.holders.Add(-1) == 0) {
		c.account.Moved(c.bytes)
		c.account.Add(-c.bytes)
	}
}

// Discount keeps one holder's share of the Charge from counting as [Account.Moved].
func (c Charge) Discount() {
	if c.account != nil {
		c.account.Moved(-c.bytes / int64(max(c.shares, 1)))
	}
}
