package broker

import (
	"reflect"
	"sync"
	"time"

	"github.com/weir/weir/internal/support/expiring"
)

// plans remembers the wide exchanges that a node has checked in the last second or two. Validating one and
// taking its fingerprint go through all its names, and a node may create thousands of its ends.
type plans struct {
	mu     sync.Mutex
	recent expiring.Map[string, plan] // by name
}

type plan struct {
	Exchange
	fingerprint uint64 // zero for a stored exchange, which needs none
}

// wide is the width from which remembering is cheaper than checking again.
const wide = 32

func newPlans() *plans { return &plans{recent: expiring.Map[string, plan]{TTL: time.Second}} }

// check validates an Exchange, and adds its fingerprint.
func (all *plans) check(ex Exchange) (p plan, err error) {
	ex = ex.normal()
	isWide := len(ex.Producers)+len(ex.Consumers) >= wide
	if isWide {
		all.mu.Lock()
		p, _ = all.recent.Get(ex.Name())
		all.mu.Unlock()
		if reflect.DeepEqual(p.Exchange, ex) { // which does not look through slices that share their memory
			return p, nil
		}
	}
	if err := ex.Validate(); err != nil {
		return p, err
	}
	p = plan{Exchange: ex}
	if !ex.Stored {
		p.fingerprint = ex.fingerprint()
	}
	if isWide {
		all.mu.Lock()
		defer all.mu.Unlock()
		all.recent.Put(ex.Name(), p)
	}
	return p, nil
}

func (all *plans) sweep(elapsed time.Duration) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.recent.Advance(elapsed)
}
