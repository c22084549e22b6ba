package budget

import "sync/atomic"

// A Charge is bytes on an account that travel with what they pay for. The zero
// Charge is for nothing.
type Charge struct {
	account *Account
	bytes   int64
	holders *atomic.Int32 // nil for one
	prepaid bool
}

// Charge adds n bytes to a, until each of so many holders has released them.
// A block that goes to several channels is so charged once.
func (a *Account) Charge(n int64, holders int) Charge {
	a.Add(n)
	c := Charge{account: a, bytes: n}
	if holders > 1 {
		c.holders = new(atomic.Int32)
		c.holders.Store(int32(holders))
	}
	return c
}

// Prepaid is a Charge for a small part of a [Account.Lot] that has been added already.
func (a *Account) Prepaid(n int64) Charge { return Charge{account: a, bytes: n, prepaid: true} }

// ReleaseInto is Release, except that a prepaid Charge joins others of its account in
// pile, until they make a lot. The caller releases what is left there.
func (c Charge) ReleaseInto(pile *Charge) {
	if c.prepaid {
		if c.bytes += pile.bytes; c.bytes < c.account.Lot() {
			*pile = c
			return
		}
		*pile = Charge{}
	}
	c.Release()
}

// Lot is how many bytes are worth charging or releasing at once, where blocks are small
// and many, so that the pool's lock is not taken for each.
func (a *Account) Lot() int64 { return min(a.limit/64, 512<<10) }

// Bytes returns the amount charged.
func (c Charge) Bytes() int64 { return c.bytes }

// Release is called once by each holder.
func (c Charge) Release() {
	if c.account != nil && (c.holders == nil || c.holders.Add(-1) == 0) {
		c.account.Add(-c.bytes)
	}
}
