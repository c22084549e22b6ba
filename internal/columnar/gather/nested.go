package gather

import (
	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/internal/columnar/layout"
)

// appendLists adds lists of any kind. Items that lie next to each other in the
// source are copied as one span.
func (c *column) appendLists(d arrow.ArrayData, rows Rows) {
	if c.kind == layout.List {
		c.startOffsets()
	}
	items, src := &c.children[0], d.Children()[0]
	first, second, validity := layout.Bytes(d, 1), layout.Bytes(d, 2), layout.Validity(d)
	var span Rows
	for i := range rows.n {
		pos, total := rows.at(i), items.n+span.n
		from, n := pos*c.width, c.width
		if c.kind == layout.List {
			from = layout.Int(first, c.width, pos)
			n = layout.Int(first, c.width, pos+1) - from
			c.arena.appendInt(&c.first, c.width, total+n)
		}
		if c.kind == layout.ListView {
			from, n = layout.Int(first, c.width, pos), layout.Int(second, c.width, pos)
			if layout.IsNull(validity, pos) {
				n = 0
			}
			c.arena.appendInt(&c.first, c.width, total)
			c.arena.appendInt(&c.second, c.width, n)
		}
		if from != span.base+span.n {
			items.append(src, span)
			span = Span(from, from)
		}
		span.n += n
	}
	items.append(src, span)
}

// appendFields adds structs or sparse unions, whose children line up with the parent.
func (c *column) appendFields(d arrow.ArrayData, rows Rows) {
	if c.kind == layout.SparseUnion {
		copyFixed(c.arena.extend(&c.first, rows.n), layout.Bytes(d, 1), 1, rows)
	}
	for i, child := range d.Children() {
		c.children[i].append(child, rows)
	}
}

func (c *column) appendDenseUnion(d arrow.ArrayData, rows Rows) {
	codes := c.arena.extend(&c.first, rows.n)
	copyFixed(codes, layout.Bytes(d, 1), 1, rows)
	childOf, offsets := layout.Storage(c.dtype).(arrow.UnionType).ChildIDs(), layout.Bytes(d, 2)
	for i, code := range codes {
		child, at := childOf[code], layout.Int(offsets, 4, rows.at(i))
		c.arena.appendInt(&c.second, 4, c.children[child].n)
		c.children[child].append(d.Children()[child], Span(at, at+1))
	}
}

// appendRuns keeps neighbours from one run of the source in one run.
func (c *column) appendRuns(d arrow.ArrayData, rows Rows) {
	ends, values := &c.children[0], &c.children[1]
	last := -1
	for i := range rows.n {
		if run := layout.Run(d, c.width, rows.at(i)); run != last {
			values.append(d.Children()[1], Span(run, run+1))
			c.arena.extend(&ends.first, c.width)
			ends.n++
			last = run
		}
		layout.PutInt(ends.first.bytes(), c.width, ends.n-1, c.n+i+1)
	}
}
