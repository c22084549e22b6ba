// Package merge is the kernel that joins sorted blocks into one.
//
// It works a stretch of time at once, and not a row at a time: every row up to the
// earliest point past which some input has yet to be seen.
package merge

import (
	"math"
	"slices"
	"sort"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/columnar/gather"
	"github.com/weir/weir/internal/memory/recycle"
)

const (
	// blockBytes is about the most that is copied into one block.
	blockBytes = 512 << 10
	// safeBytes keeps what is staged within Arrow's 32-bit offsets.
	safeBytes = 1 << 30
	// From longRun rows on, copying a run beats picking its rows.
	longRun = 32
)

// A Head is what is left of one input's current block.
type Head struct {
	Block arrowblock.Block
	// Keys are those of the rows left, which are the last ones of Block.
	Keys []int64

	n int // of those rows, how many the step under way takes
}

// Used returns how many of the block's rows have been merged.
func (h *Head) Used() int { return h.Block.Len() - len(h.Keys) }

// A Merger has the working memory. The zero value is ready.
type Merger struct {
	active []*Head // the heads that give rows to the current step
	sorter sorter
	// maxRows bounds the rows of a step while dictionaries keep blocks short, so that
	// rows are not sorted again and again. Zero is no bound.
	maxRows int
}

// Next returns the next rows in order, and the key of the last. It takes none past
// limit, and at least one head must have a row within that.
func (m *Merger) Next(schema *arrow.Schema, heads []*Head, limit int64) (block arrowblock.Block, last int64) {
	rows, bytes := m.choose(heads, limit, math.MaxInt)
	if h := m.active[0]; len(m.active) == 1 {
		block, last = h.Block.Slice(h.Used(), h.Used()+h.n), h.Keys[h.n-1]
		h.Keys = h.Keys[h.n:]
		return block, last
	}
	most := rows * blockBytes / max(bytes, rows, 1)
	if m.maxRows > 0 {
		most = min(most, m.maxRows)
	}
	if rows > most {
		rows, _ = m.choose(heads, limit, max(1, most/len(m.active)))
	}

	order := m.sorter.sort(m.active, rows)
	out := gather.New(schema, recycle.Allocator{})
	if runs(order)*longRun < rows || !m.pickRows(out, schema, order) {
		m.copyRuns(out, order)
	}
	m.maxRows *= 2
	if out.Rows() < rows {
		m.maxRows = max(2*out.Rows(), 64)
	} else if m.maxRows > blockBytes {
		m.maxRows = 0
	}
	rec := out.Detach()
	defer rec.Release()
	clear(m.active)
	return arrowblock.New(rec), m.sorter.keys[rec.NumRows()-1]
}

// choose picks the rows of the next step, at most quota from each head, and sets active and
// each n. It returns their number and estimated size.
func (m *Merger) choose(heads []*Head, limit int64, quota int) (rows, bytes int) {
	for _, h := range heads {
		if len(h.Keys) > 0 {
			limit = min(limit, h.Keys[min(len(h.Keys), quota)-1])
		}
	}
	m.active = m.active[:0]
	for _, h := range heads {
		if len(h.Keys) > 0 && h.Keys[0] <= limit {
			h.n = sort.Search(min(len(h.Keys), quota), func(i int) bool { return h.Keys[i] > limit })
			m.active, rows, bytes = append(m.active, h), rows+h.n, bytes+h.n*h.Block.Size()/h.Block.Len()
		}
	}
	return rows, bytes
}

// runs counts the stretches of consecutive row numbers in order.
func runs(order []int32) int {
	n := 1
	for i := 1; i < len(order); i++ {
		if order[i] != order[i-1]+1 {
			n++
		}
	}
	return n
}

// pickRows lays the chosen rows end to end, and picks them in order. It reports
// false, having done nothing, if they do not fit one block.
func (m *Merger) pickRows(out *gather.Buffer, schema *arrow.Schema, order []int32) bool {
	staged := gather.New(schema, recycle.Allocator{})
	defer staged.Free()
	for _, h := range m.active {
		if !staged.Fits(h.Block.Record()) || staged.Size()+h.Block.Size() > safeBytes {
			return false
		}
		staged.Append(h.Block.Record(), gather.Span(h.Used(), h.Used()+h.n))
	}
	rec := staged.View()
	defer rec.Release()
	out.Append(rec, gather.List(order))
	for _, h := range m.active {
		h.Keys = h.Keys[h.n:]
	}
	return true
}

// copyRuns copies in order for as long as the rows fit one block.
func (m *Merger) copyRuns(out *gather.Buffer, order []int32) {
	ends := m.sorter.ends
	for len(order) > 0 && out.Size() < 2*blockBytes {
		i, _ := slices.BinarySearch(ends, order[0]+1)
		h, n := m.active[i], 1
		for n < len(order) && order[n] == order[n-1]+1 && order[n] < ends[i] {
			n++
		}
		if !out.Fits(h.Block.Record()) {
			return
		}
		out.Append(h.Block.Record(), gather.Span(h.Used(), h.Used()+n))
		h.Keys, order = h.Keys[n:], order[n:]
	}
}
