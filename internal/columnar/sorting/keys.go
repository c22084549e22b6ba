package sorting

import (
	"cmp"
	"math"
	"sort"

	"github.com/weir/weir/internal/columnar/sortkey"
)

// A Key is a place in an order.
type Key struct {
	// time ascends, whichever way times run. In an order by other columns it is 0, except in Start and End.
	time int64
	// Such an order has a row instead.
	rows *sortkey.Keys
	row  int
}

// No key is before Start, or after End.
var (
	Start = Key{time: math.MinInt64}
	End   = Key{time: math.MaxInt64}
)

// Compare is as [cmp.Compare], for keys of one order.
func (k Key) Compare(other Key) int {
	if k.rows == nil || other.rows == nil {
		return cmp.Compare(k.time, other.time)
	}
	return k.rows.Compare(k.row, other.rows, other.row)
}

// Copy returns the same key, valid after its block has been released.
func (k Key) Copy() Key {
	if k.rows == nil {
		return k
	}
	return Key{rows: k.rows.Copy(k.row)}
}

// Keys are those of a block's rows, and are valid for as long as that is. One field is set.
type Keys struct {
	Times []int64
	Rows  *sortkey.Keys
}

// At returns the key of a row.
func (k Keys) At(row int) Key {
	if k.Rows == nil {
		return Key{time: k.Times[row]}
	}
	return Key{rows: k.Rows, row: row}
}

// CountUpTo returns how many of n rows, from first on, are not after limit.
func (k Keys) CountUpTo(limit Key, first, n int) int {
	if k.Rows == nil {
		return sort.Search(n, func(i int) bool { return k.Times[first+i] > limit.time })
	}
	return sort.Search(n, func(i int) bool { return k.At(first+i).Compare(limit) > 0 })
}
