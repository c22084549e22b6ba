package gather

import (
	"github.com/apache/arrow/go/v15/arrow/bitutil"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/internal/columnar/layout"
)

// An arena counts the memory of one Buffer's vectors.
type arena struct {
	mem        memory.Allocator
	used, held int
	whole      int // the part of used that is ordered dictionaries
}

const maxHint = 512 << 10

// A vector is a growing Arrow buffer.
type vector struct {
	all  []byte // as the allocator gave it, and wants it back
	n    int
	hint int // the size that it had when it last gave up its memory
}

func (v *vector) bytes() []byte { return v.all[:v.n] }

// extend adds n bytes of arbitrary content to v, and returns them.
func (a *arena) extend(v *vector, n int) []byte {
	if v.n+n > len(v.all) {
		a.grow(v, v.n+n)
	}
	v.n += n
	a.used += n
	return v.all[v.n-n : v.n]
}

func (a *arena) grow(v *vector, size int) {
	grown := a.mem.Allocate(max(size, 2*len(v.all), v.hint, 64))
	copy(grown, v.bytes())
	a.held += cap(grown) - cap(v.all)
	if v.all != nil {
		a.mem.Free(v.all)
	}
	v.all = grown
}

// appendInt adds one integer to v.
func (a *arena) appendInt(v *vector, width, value int) {
	layout.PutInt(a.extend(v, width), width, 0, value)
}

// extendBits makes v hold n bits, the new ones zero, and returns all of it.
func (a *arena) extendBits(v *vector, n int) []byte {
	clear(a.extend(v, (n+7)/8-v.n))
	return v.bytes()
}

// appendBits copies the chosen bits of src to v, after its first have bits.
func (a *arena) appendBits(v *vector, have int, src []byte, rows Rows) {
	dst := a.extendBits(v, have+rows.n)
	if rows.list == nil {
		bitutil.CopyBitmap(src, rows.base, rows.n, dst, have)
		return
	}
	for i, row := range rows.list {
		from, to := uint(rows.base+int(row)), uint(have+i)
		dst[to/8] |= src[from/8] >> (from % 8) & 1 << (to % 8)
	}
}

func (a *arena) clear(v *vector, keep keeping) {
	a.used -= v.n
	if keep == keepNothing || keep == giveAway {
		a.held -= cap(v.all)
		if keep == keepNothing && v.all != nil {
			a.mem.Free(v.all)
		}
		v.all, v.hint = nil, min(v.n, maxHint)
	}
	v.n = 0
}
