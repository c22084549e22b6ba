package gather

import (
	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/internal/columnar/layout"
)

// copyFixed fills dst with the chosen values of src, each width bytes long.
func copyFixed(dst, src []byte, width int, rows Rows) {
	src = src[rows.base*width:]
	switch {
	case rows.list == nil:
		copy(dst, src)
	case width == 8:
		pick[uint64](dst, src, rows.list)
	case width == 4:
		pick[uint32](dst, src, rows.list)
	case width == 2:
		pick[uint16](dst, src, rows.list)
	case width == 1:
		pick[uint8](dst, src, rows.list)
	case width == 16:
		pick[[2]uint64](dst, src, rows.list)
	default:
		for i, row := range rows.list {
			copy(dst[i*width:][:width], src[int(row)*width:])
		}
	}
}

func pick[T uint8 | uint16 | uint32 | uint64 | [2]uint64](dst, src []byte, rows []int32) {
	to, from := layout.Cast[T](dst)[:len(rows)], layout.Cast[T](src)
	for i, row := range rows {
		to[i] = from[row]
	}
}

func appendBinary[Offset int32 | int64](c *column, d arrow.ArrayData, rows Rows) {
	c.startOffsets()
	ends := layout.Cast[Offset](c.arena.extend(&c.first, rows.n*c.width))
	offsets, content := layout.Cast[Offset](layout.Bytes(d, 1))[rows.base:], layout.Bytes(d, 2)
	start := Offset(c.second.n)

	if rows.list == nil {
		for i := range ends {
			ends[i] = offsets[i+1] - offsets[0] + start
		}
		content = content[offsets[0]:offsets[rows.n]]
		copy(c.arena.extend(&c.second, len(content)), content)
		return
	}
	end := start
	for i, row := range rows.list {
		end += offsets[row+1] - offsets[row]
		ends[i] = end
	}
	dst := c.arena.extend(&c.second, int(end-start))
	for _, row := range rows.list {
		dst = dst[copy(dst, content[offsets[row]:offsets[row+1]]):]
	}
}

// appendViews copies long values into one buffer of the column's own.
func (c *column) appendViews(d arrow.ArrayData, rows Rows) {
	views := c.arena.extend(&c.first, rows.n*layout.ViewSize)
	copyFixed(views, layout.Bytes(d, 1), layout.ViewSize, rows)
	validity := layout.Validity(d)
	for i := range rows.n {
		view := views[i*layout.ViewSize:][:layout.ViewSize]
		if layout.IsNull(validity, rows.at(i)) {
			clear(view)
		} else if layout.Int(view, 4, 0) > layout.ViewInline {
			value := layout.Value(d, layout.View, layout.ViewSize, rows.at(i))
			layout.PutInt(view, 4, 2, 0)
			layout.PutInt(view, 4, 3, c.second.n)
			copy(c.arena.extend(&c.second, len(value)), value)
		}
	}
}
