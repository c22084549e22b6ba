package budget

// A Reserve is budget taken in bulk for many small blocks. With a charge and a release for each,
// a producer and its reader would contend for the pool's lock: see BenchmarkReserve.
//
// The zero value is empty. It is not safe for concurrent use.
type Reserve struct {
	left    int64 // is on the account, and in no Charge yet
	charges int   // since the last Refund
}

// bulk is how many bytes are worth charging or releasing at once.
func (a *Account) bulk() int64 { return min(a.limit/64, 512<<10) }

// Charge is [Account.Charge] for one holder. After 64 in a row it begins to take budget in bulk.
func (r *Reserve) Charge(a *Account, n int64) Charge {
	r.charges++
	if r.left < n && r.charges > 64 && a.bulk() > 4*n && a.TryTake(a.bulk()) {
		r.left += a.bulk()
	}
	if r.left < n {
		return a.Charge(n, 1)
	}
	r.left -= n
	return Charge{account: a, bytes: n, reserved: true}
}

// Left returns the bytes that have been taken and not used.
func (r *Reserve) Left() int64 { return r.left }

// Refund gives those back.
func (r *Reserve) Refund(a *Account) {
	a.Add(-r.left)
	*r = Reserve{}
}

// ReleaseInto is Release, except that a Charge from a [Reserve] joins others of its account in
// spent, until they are worth releasing. The caller releases what is left there.
func (c Charge) ReleaseInto(spent *Charge) {
	if c.reserved {
		c.bytes += spent.bytes
		if c.bytes < c.account.bulk() {
			*spent = c
			return
		}
		*spent = Charge{}
	}
	c.Release()
}
