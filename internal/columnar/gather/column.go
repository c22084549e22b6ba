package gather

import (
	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/bitutil"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/internal/columnar/layout"
)

// A column is an array under construction.
type column struct {
	arena    *arena
	dtype    arrow.DataType
	kind     layout.Kind
	width    int
	n, nulls int
	// Arrow's buffers 0, 1 and 2. validity is empty until the first null.
	validity, first, second vector
	children                []column
	dictionary              *dictionary
}

func (c *column) init(dt arrow.DataType, a *arena) {
	c.arena, c.dtype = a, dt
	c.kind, c.width = layout.Of(dt)
	types := layout.Children(dt)
	c.children = make([]column, len(types))
	for i, child := range types {
		c.children[i].init(child, a)
	}
	if c.kind == layout.Dictionary {
		c.dictionary = newDictionary(layout.Storage(dt).(*arrow.DictionaryType), a)
	}
}

// append adds the chosen elements of d.
func (c *column) append(d arrow.ArrayData, rows Rows) {
	if rows.n == 0 {
		return
	}
	rows.base += d.Offset()
	if c.kind.HasValidity() {
		c.appendValidity(layout.Validity(d), rows)
	}
	switch c.kind {
	case layout.Null:
		c.nulls += rows.n
	case layout.Bool:
		c.arena.appendBits(&c.first, c.n, layout.Bytes(d, 1), rows)
	case layout.Fixed:
		copyFixed(c.arena.extend(&c.first, rows.n*c.width), layout.Bytes(d, 1), c.width, rows)
	case layout.Binary:
		if c.width == 4 {
			appendBinary[int32](c, d, rows)
		} else {
			appendBinary[int64](c, d, rows)
		}
	case layout.View:
		c.appendViews(d, rows)
	case layout.List, layout.ListView, layout.FixedList:
		c.appendLists(d, rows)
	case layout.Struct, layout.SparseUnion:
		c.appendFields(d, rows)
	case layout.DenseUnion:
		c.appendDenseUnion(d, rows)
	case layout.RunEnd:
		c.appendRuns(d, rows)
	case layout.Dictionary:
		c.appendIndices(d, rows)
	}
	c.n += rows.n
}

func (c *column) appendValidity(src []byte, rows Rows) {
	if src == nil && c.validity.n == 0 {
		return
	}
	if c.validity.n == 0 {
		bitutil.SetBitsTo(c.arena.extendBits(&c.validity, c.n), 0, int64(c.n), true)
	}
	if src == nil {
		bitutil.SetBitsTo(c.arena.extendBits(&c.validity, c.n+rows.n), int64(c.n), int64(rows.n), true)
		return
	}
	c.arena.appendBits(&c.validity, c.n, src, rows)
	c.nulls += rows.n - bitutil.CountSetBits(c.validity.bytes(), c.n, rows.n)
}

// startOffsets writes the zero that begins a buffer of offsets.
func (c *column) startOffsets() {
	if c.first.n == 0 {
		c.arena.appendInt(&c.first, c.width, 0)
	}
}

// data turns the column into an array, with buffers made by wrap.
func (c *column) data(wrap func([]byte) *memory.Buffer) *array.Data {
	buffers := make([]*memory.Buffer, 1, 3)
	if c.nulls > 0 && c.kind.HasValidity() {
		buffers[0] = wrap(c.validity.bytes())
	}
	first := c.first.bytes()
	if c.n == 0 && (c.kind == layout.Binary || c.kind == layout.List) {
		first = make([]byte, c.width)
	}
	switch c.kind {
	case layout.Null, layout.FixedList, layout.Struct, layout.RunEnd:
	case layout.Bool, layout.Fixed, layout.List, layout.SparseUnion, layout.Dictionary:
		buffers = append(buffers, wrap(first))
	case layout.Binary, layout.View, layout.ListView, layout.DenseUnion:
		buffers = append(buffers, wrap(first), wrap(c.second.bytes()))
	}
	defer memory.ReleaseBuffers(buffers)

	if c.kind == layout.Dictionary {
		values := c.dictionary.values.data(wrap)
		defer values.Release()
		return array.NewDataWithDictionary(c.dtype, c.n, buffers, c.nulls, 0, values)
	}
	var children []arrow.ArrayData
	for i := range c.children {
		children = append(children, c.children[i].data(wrap))
	}
	data := array.NewData(c.dtype, c.n, buffers, children, c.nulls, 0)
	for _, child := range children {
		child.Release()
	}
	return data
}

func (c *column) vectors() [3]*vector { return [3]*vector{&c.validity, &c.first, &c.second} }

type keeping uint8

const (
	keepNothing keeping = iota
	giveAway            // like keepNothing, but a record goes on using the memory
	keepMemory
	keepDictionaries // and memory
)

func (c *column) clear(keep keeping) {
	c.n, c.nulls = 0, 0
	for _, v := range c.vectors() {
		c.arena.clear(v, keep)
	}
	for i := range c.children {
		c.children[i].clear(keep)
	}
	if c.dictionary != nil && keep != keepDictionaries {
		c.dictionary.clear(keep)
	}
}

// narrowRuns reports whether run ends are so narrow that merging could overflow them.
func (c *column) narrowRuns() bool { return c.kind == layout.RunEnd && c.width == 2 }

func (c *column) picky() bool {
	for i := range c.children {
		if c.children[i].picky() {
			return true
		}
	}
	return c.dictionary != nil || c.narrowRuns()
}

func (c *column) fits(d arrow.ArrayData) bool {
	if d.Len() == 0 {
		return true
	}
	for i := range c.children {
		if !c.children[i].fits(d.Children()[i]) {
			return false
		}
	}
	if c.dictionary != nil {
		return c.dictionary.fits(d.Dictionary())
	}
	return !c.narrowRuns() || c.n+d.Len() < 1<<15
}

func (c *column) disordered() bool {
	for i := range c.children {
		if c.children[i].disordered() {
			return true
		}
	}
	d := c.dictionary
	return d != nil && (d.disordered || d.values.disordered())
}

func (c *column) overflowed() bool {
	for i := range c.children {
		if c.children[i].overflowed() {
			return true
		}
	}
	d := c.dictionary
	return d != nil && (d.values.n > d.capacity || d.values.overflowed())
}
