// Package merge is the kernel that joins sorted blocks into one.
//
// It works a stretch of the order at once, and not a row at a time: every row up to the
// earliest point past which some input has yet to be seen.
package merge

import (
	"math"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/columnar/gather"
	"github.com/weir/weir/internal/columnar/sorting"
	"github.com/weir/weir/internal/columnar/sortkey"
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

// A Head is one input's current block. The zero Head has no rows.
type Head struct {
	Block arrowblock.Block
	Keys  sorting.Keys
	// Used is how many of the block's rows have been merged.
	Used int

	n int // how many more the step under way takes
}

// Left returns how many rows have yet to be merged.
func (h *Head) Left() int { return h.Block.Len() - h.Used }

// First returns the key of the first of those.
func (h *Head) First() sorting.Key { return h.Keys.At(h.Used) }

// A Merger has the working memory. The zero value is ready.
//
// It numbers the rows of a step as if those of its active heads lay end to end.
type Merger struct {
	active []*Head // the heads that give rows to the current step
	ends   []int32 // of each one's numbers
	order  []int32 // the numbers, once sorted
	times  []int64
	staged *gather.Buffer // the chosen rows, end to end; between steps it only keeps its memory
	sorter sortkey.Sorter
	// maxRows bounds the rows of a step while dictionaries keep blocks short, so that
	// rows are not sorted again and again. Zero is no bound.
	maxRows int
}

// Next returns the next rows in order, and the key of the last, which needs no block. It takes
// none past limit, and at least one head must have a row within that.
func (m *Merger) Next(schema *arrow.Schema, heads []*Head, limit sorting.Key) (arrowblock.Block, sorting.Key) {
	rows, bytes := m.choose(heads, limit, math.MaxInt)
	if h := m.active[0]; len(m.active) == 1 {
		h.Used += h.n
		return h.Block.Slice(h.Used-h.n, h.Used), h.Keys.At(h.Used - 1).Copy()
	}
	most := rows * blockBytes / max(bytes, rows, 1)
	if m.maxRows > 0 {
		most = min(most, m.maxRows)
	}
	if rows > most {
		rows, _ = m.choose(heads, limit, max(1, most/len(m.active)))
	}

	out := gather.New(schema, recycle.Allocator{})
	last := m.copyInOrder(out, schema)
	m.maxRows *= 2
	if out.Rows() < rows {
		m.maxRows = max(2*out.Rows(), 64)
	} else if m.maxRows > blockBytes {
		m.maxRows = 0
	}
	rec := out.Detach()
	defer rec.Release()
	clear(m.active)
	return arrowblock.New(rec), last.Keys.At(last.Used - 1).Copy()
}

// choose picks the rows of the next step, at most quota from each head, and sets active, ends and
// each n. It returns their number and estimated size.
func (m *Merger) choose(heads []*Head, limit sorting.Key, quota int) (rows, bytes int) {
	for _, h := range heads {
		if h.Left() == 0 {
			continue
		}
		if last := h.Keys.At(h.Used + min(h.Left(), quota) - 1); last.Compare(limit) < 0 {
			limit = last
		}
	}
	m.active, m.ends = m.active[:0], m.ends[:0]
	for _, h := range heads {
		if h.Left() > 0 && h.First().Compare(limit) <= 0 {
			h.n = h.Keys.CountUpTo(limit, h.Used, min(h.Left(), quota))
			rows, bytes = rows+h.n, bytes+h.n*h.Block.Size()/h.Block.Len()
			m.active, m.ends = append(m.active, h), append(m.ends, int32(rows))
		}
	}
	return rows, bytes
}

// copyInOrder copies the chosen rows, or as many as fit one block. It returns the head of the last.
func (m *Merger) copyInOrder(out *gather.Buffer, schema *arrow.Schema) *Head {
	keys := m.active[0].Keys.Rows
	if keys == nil {
		m.sortTimes()
		if runs(m.order)*longRun < len(m.order) {
			return m.copyRuns(out)
		}
	}
	if m.staged == nil {
		m.staged = gather.New(schema, recycle.Allocator{})
	}
	staged := m.staged
	defer m.unstage()
	if !m.stage(staged) {
		if keys != nil {
			m.sortByComparing()
		}
		return m.copyRuns(out)
	}
	rec := staged.View()
	defer rec.Release()
	if keys != nil {
		m.order = append(m.order[:0], m.sorter.Sort(keys.Order().Keys(rec))...)
	}
	out.Append(rec, gather.List(m.order))
	for _, h := range m.active {
		h.Used += h.n
	}
	return m.active[m.headOf(m.order[len(m.order)-1])]
}

// number fills order with the numbers of the chosen rows, as they stand.
func (m *Merger) number() {
	n := int(m.ends[len(m.ends)-1])
	m.order = slices.Grow(m.order[:0], n)[:n]
	for i := range m.order {
		m.order[i] = int32(i)
	}
}

// headOf returns which of the active heads has the row with a number.
func (m *Merger) headOf(number int32) int {
	i, _ := slices.BinarySearch(m.ends, number+1)
	return i
}

func (m *Merger) sortTimes() {
	m.times = m.times[:0]
	for _, h := range m.active {
		m.times = append(m.times, h.Keys.Times[h.Used:][:h.n]...)
	}
	m.number()
	m.sorter.MergeRuns(m.times, m.order)
}

// sortByComparing is the slow way, for rows that cannot be laid end to end.
func (m *Merger) sortByComparing() {
	keyOf := func(number int32) sorting.Key {
		i := m.headOf(number)
		h := m.active[i]
		return h.Keys.At(h.Used + h.n - int(m.ends[i]-number))
	}
	m.number()
	slices.SortStableFunc(m.order, func(a, b int32) int { return keyOf(a).Compare(keyOf(b)) })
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

// stage lays the chosen rows end to end, and reports whether they fit one block.
func (m *Merger) stage(staged *gather.Buffer) bool {
	for _, h := range m.active {
		if !staged.Fits(h.Block.Record()) || staged.Size()+h.Block.Size() > safeBytes {
			return false
		}
		staged.Append(h.Block.Record(), gather.Span(h.Used, h.Used+h.n))
	}
	return true
}

func (m *Merger) unstage() {
	if m.staged.Held() > 4*blockBytes { // after huge rows
		m.staged.Free()
	}
	m.staged.Reset()
}

// copyRuns copies in order for as long as the rows fit one block. It returns the head of the last.
func (m *Merger) copyRuns(out *gather.Buffer) (last *Head) {
	for order := m.order; len(order) > 0 && out.Size()-out.Repeated() < 2*blockBytes; {
		i := m.headOf(order[0])
		h, n := m.active[i], 1
		for n < len(order) && order[n] == order[n-1]+1 && order[n] < m.ends[i] {
			n++
		}
		if !out.Fits(h.Block.Record()) {
			break
		}
		out.Append(h.Block.Record(), gather.Span(h.Used, h.Used+n))
		h.Used, order, last = h.Used+n, order[n:], h
	}
	return last
}
