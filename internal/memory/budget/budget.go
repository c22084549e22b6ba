// Package budget is the memory pool: a tree of accounts, each with a limit.
//
// It counts bytes and allocates none. A node has one tree for sending and one
// for receiving, each with an account for every query and, under that, for
// every sink or source. Only those leaves are charged.
//
// A leaf whose reader has stopped never gives its memory back, and a few such could take all of their
// parent's. So where leaves share an account, its last quarter is for those that are moving: see
// [Account.mayUseReserve].
package budget

import (
	"container/list"
	"sync"
	"sync/atomic"

	"github.com/weir/weir"
)

// An Account counts bytes against its own limit and those of its ancestors.
type Account struct {
	parent *Account // nil at the root
	limit  int64

	// moved is how many of a leaf's bytes have gone on to their reader.
	moved atomic.Int64

	mu         *sync.Mutex // one for the whole tree
	used, peak int64       // descendants and grants included
	closed     bool        // see Close
	// queue holds the leaves that wait because this account has no room, in the
	// order in which they came. A newcomer does not overtake them.
	queue list.List

	// A leaf waits for want bytes in the queue of blocker, or has been granted
	// them, or neither. The lock makes a grant and a cancel exclude each other.
	want, granted int64
	blocker       *Account
	place         *list.Element   // in blocker.queue; nil exactly when blocker is
	low           int64           // a leaf that its own limit blocks waits until used is down to this
	overdraws     bool            // it has room whenever it holds nothing; see WatchRoom
	watcher       func(room bool) // set by WatchRoom or WatchGrants, before any wait
}

// New returns the root of a tree.
func New(limit int64) *Account { return &Account{limit: limit, mu: new(sync.Mutex)} }

// Child returns an account that may use a share of a's limit.
func (a *Account) Child(share float64) *Account {
	limit := max(1, int64(float64(a.limit)*share))
	return &Account{parent: a, limit: limit, low: limit, mu: a.mu}
}

// Limit returns the account's own limit.
func (a *Account) Limit() int64 { return a.limit }

// Stats returns a snapshot.
func (a *Account) Stats() weir.MemoryStats {
	a.mu.Lock()
	defer a.mu.Unlock()
	return weir.MemoryStats{Limit: a.limit, Used: a.used, Peak: a.peak}
}

// WatchRoom makes a the account of a sink. Once full, it waits until it is down
// to low bytes. When it holds nothing it has room whatever its
// ancestors hold, so that no sink can be stopped for good by others.
//
// watcher is called with false when a wait begins, and true when it ends with a grant. It
// runs under the tree's lock, so it only signals.
func (a *Account) WatchRoom(low int64, watcher func(room bool)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.low, a.overdraws, a.watcher = low, true, watcher
}

// WatchGrants makes a the account of a source. granted runs, under the tree's
// lock, when a failed [Account.Take] should be repeated.
func (a *Account) WatchGrants(granted func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.watcher = func(room bool) {
		if room {
			granted()
		}
	}
}

// Add charges n bytes, whether or not they fit. A negative n releases.
func (a *Account) Add(n int64) {
	if n == 0 {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.add(n)
}

// Ask reports whether n more bytes fit. If not, the account waits, and will be
// granted n bytes, which stay set aside until the next Ask, Take or Cancel.
func (a *Account) Ask(n int64) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.cancel()
	return a.ask(n)
}

// Take is Ask that also charges the bytes. It keeps its place when repeated.
func (a *Account) Take(n int64) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.blocker != nil {
		a.want = n
		a.blocker.serve()
		if a.blocker != nil {
			return false
		}
	}
	if granted := a.granted; granted >= n {
		a.granted = 0
		a.add(n - granted)
		return true
	}
	a.cancel()
	if !a.ask(n) {
		return false
	}
	a.add(n)
	return true
}

// TryTake charges n bytes if they fit, and never waits.
func (a *Account) TryTake(n int64) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.obstacle(n, nil) != nil {
		return false
	}
	a.add(n)
	return true
}

// TakeSpare is TryTake, but leaves a third of every limit for those who need it.
func (a *Account) TakeSpare(n int64) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	for level := a; level != nil; level = level.parent {
		scarce := level.used+n > level.limit-level.limit/3 || level.queue.Len() > 0
		if scarce && (level == a || !a.mayUseReserve(level, n)) {
			return false
		}
	}
	a.add(n)
	return true
}

// Cancel ends a wait, or gives back its grant.
func (a *Account) Cancel() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.cancel()
}

// Close returns how many bytes were still charged, and reclaims them. From then
// on charges to a and its descendants are ignored.
func (a *Account) Close() (leaked int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.cancel()
	leaked = a.used
	a.add(-leaked)
	a.closed = true
	return leaked
}

// add charges a and its ancestors. After a release it serves those that wait at each level.
func (a *Account) add(n int64) {
	for level := a; level != nil; level = level.parent {
		if level.closed {
			return
		}
	}
	for level := a; level != nil; level = level.parent {
		level.used += n
		level.peak = max(level.peak, level.used)
	}
	if n >= 0 {
		return
	}
	if a.blocker != nil && a.overdraws && a.used == 0 {
		a.grant(0)
	} else if a.blocker != nil && a.blocker != a && a.obstacle(a.want, nil) == nil { // it may overtake by now
		a.grant(a.want)
	}
	for level := a; level != nil; level = level.parent {
		level.serve()
	}
}

// obstacle returns the lowest account that keeps a from n more bytes, or nil.
// Others that wait are an obstacle too, except at turn, whose queue a leads.
func (a *Account) obstacle(n int64, turn *Account) *Account {
	for below, level := a, a; level != nil; below, level = level, level.parent {
		limit := level.limit
		if level.used > below.used { // others hold some of it
			limit -= level.limit / 4
		}
		inTurn := level == turn || level.queue.Len() == 0
		if (level.used+n > limit || !inTurn) && (level == a || !a.mayUseReserve(level, n)) {
			return level
		}
	}
	return nil
}

// mayUseReserve reports whether a may have n more bytes of an ancestor, even in its last quarter and
// ahead of those that wait. It may hold no more than it has moved, so a leaf that nobody reads gets none.
// And it leaves more free than it holds, so one that stops later has not taken it all.
func (a *Account) mayUseReserve(ancestor *Account, n int64) bool {
	return a.used+n <= min(a.moved.Load(), (ancestor.limit-ancestor.used)/2)
}

// Moved notes that n bytes have gone on to their reader. A negative n takes that back.
func (a *Account) Moved(n int64) { a.moved.Add(n) }

// ask reports whether n bytes fit, and otherwise queues a at the account that has no room.
func (a *Account) ask(n int64) bool {
	blocker := a.obstacle(n, nil)
	if blocker == nil || a.overdraws && a.used == 0 {
		return true
	}
	a.want = n
	a.enqueue(blocker)
	a.watcher(false)
	return false
}

// serve grants memory to the leaves in a's queue, in order, until one does not fit. A leaf that
// another account now blocks moves to that one's queue.
func (a *Account) serve() {
	for a.queue.Len() > 0 {
		first := a.queue.Front().Value.(*Account)
		blocker := first.obstacle(first.want, a)
		if blocker == a || first == a && a.used > a.low {
			return
		}
		if blocker != nil {
			first.dequeue()
			first.enqueue(blocker)
		} else {
			first.grant(first.want)
		}
	}
}

// grant ends a's wait, and charges n bytes so that nobody else can take them.
func (a *Account) grant(n int64) {
	a.dequeue()
	a.granted = n
	a.add(n)
	a.watcher(true)
}

func (a *Account) cancel() {
	if blocker := a.blocker; blocker != nil {
		a.dequeue()
		blocker.serve()
	}
	if granted := a.granted; granted > 0 {
		a.granted = 0
		a.add(-granted)
	}
}

func (a *Account) enqueue(blocker *Account) { a.blocker, a.place = blocker, blocker.queue.PushBack(a) }

func (a *Account) dequeue() {
	a.blocker.queue.Remove(a.place)
	a.blocker, a.place = nil, nil
}
