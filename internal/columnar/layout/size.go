package layout

import (
	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/memory"
)

// Size estimates the bytes that a tight copy of a record would take.
func Size(rec arrow.Record) int {
	total := 0
	for _, col := range rec.Columns() {
		total += size(col.Data(), 0, int(rec.NumRows()))
	}
	return total
}

// size measures n elements of d, starting at element from.
func size(d arrow.ArrayData, from, n int) int {
	if n == 0 {
		return 0
	}
	kind, width := Of(d.DataType())
	pos, validity := d.Offset()+from, Validity(d)
	total := 0
	if validity != nil {
		total = (n + 7) / 8
	}
	switch kind {
	case Null:
	case Bool:
		total += (n + 7) / 8
	case Fixed:
		total += n * width
	case Binary, List:
		first, last := Int(Bytes(d, 1), width, pos), Int(Bytes(d, 1), width, pos+n)
		total += n * width
		if kind == Binary {
			total += last - first
		} else {
			total += size(d.Children()[0], first, last-first)
		}
	case View:
		total += n * width
		for p, views := pos, Bytes(d, 1); p < pos+n; p++ {
			if length := Int(views, 4, 4*p); length > ViewInline && !IsNull(validity, p) {
				total += length
			}
		}
	case ListView:
		total += 2 * n * width
		for p := pos; p < pos+n; p++ {
			if !IsNull(validity, p) {
				total += size(d.Children()[0], Int(Bytes(d, 1), width, p), Int(Bytes(d, 2), width, p))
			}
		}
	case FixedList:
		total += size(d.Children()[0], pos*width, n*width)
	case Struct, SparseUnion:
		for _, child := range d.Children() {
			total += size(child, pos, n)
		}
		if kind == SparseUnion {
			total += n
		}
	case DenseUnion:
		total += 5 * n
		children := Storage(d.DataType()).(arrow.UnionType).ChildIDs()
		for p := pos; p < pos+n; p++ {
			total += size(d.Children()[children[Bytes(d, 1)[p]]], Int(Bytes(d, 2), 4, p), 1)
		}
	case RunEnd:
		first := Run(d, width, pos)
		runs := Run(d, width, pos+n-1) - first + 1
		total += runs*width + size(d.Children()[1], first, runs)
	case Dictionary:
		// n rows use at most n entries, and the first n stand in for those.
		values := d.Dictionary()
		total += n*width + size(values, 0, min(n, values.Len()))
	}
	return total
}

// Retained returns the bytes that a record keeps alive. For a slice, those of
// the whole. An allocation that several columns share counts once.
func Retained(rec arrow.Record) int {
	var r retained
	for _, col := range rec.Columns() {
		r.add(col.Data())
	}
	return r.bytes
}

type retained struct {
	bytes int
	// Small buffers are counted without a check for sharing, which saves a map
	// for most blocks. The columns of a decoded block share one parent.
	seen map[*memory.Buffer]bool
}

func (r *retained) add(d arrow.ArrayData) {
	for _, b := range d.Buffers() {
		if b == nil {
			continue
		}
		if b.Parent() != nil || b.Cap() >= 64<<10 {
			for b.Parent() != nil {
				b = b.Parent()
			}
			if r.seen[b] {
				continue
			}
			if r.seen == nil {
				r.seen = map[*memory.Buffer]bool{}
			}
			r.seen[b] = true
		}
		r.bytes += b.Cap()
	}
	for _, child := range d.Children() {
		r.add(child)
	}
	if values := Values(d); values != nil {
		r.add(values)
	}
}
