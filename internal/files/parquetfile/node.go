package parquetfile

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"github.com/apache/arrow/go/v15/parquet/file"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/columnar/layout"
)

// A node assembles the Arrow array of one field from the entries of its leaves.
type node struct {
	field    arrow.Field
	kind     layout.Kind
	width    int
	at       levels // of a value that is not null
	children []*node
	leaves   []*cursor // the first one says what comes next

	decode     conversion  // of a leaf
	categories *categories // of a dictionary
	buffers
}

// buffers is an array under construction.
type buffers struct {
	n, nulls                  int
	validity, offsets, values []byte
}

func newNode(field arrow.Field, at levels, children ...*node) *node {
	n := &node{field: field, at: at, children: children}
	n.kind, n.width = layout.Of(field.Type)
	for _, child := range children {
		n.leaves = append(n.leaves, child.leaves...)
	}
	return n
}

func (n *node) named(name string, nullable bool) *node {
	n.field.Name, n.field.Nullable = name, nullable || n.kind == layout.Null
	return n
}

// open begins a row group.
func (n *node) open(group *file.RowGroupReader) {
	for _, child := range n.children {
		child.open(group)
	}
	if len(n.children) == 0 {
		leaf := n.leaves[0]
		if leaf.open(group); n.categories != nil {
			leaf.more() // passes the dictionary page
			n.categories.begin(leaf.pages.dictionary)
		}
	}
}

// finish ends a row group.
func (n *node) finish() {
	for _, leaf := range n.leaves {
		if leaf.more() {
			fail(corrupt("it has more rows than its row group declares"))
		}
	}
}

func (n *node) readRows(rows int) {
	for range rows {
		for _, leaf := range n.leaves {
			if leaf.repeats(1) {
				fail(errMisaligned)
			}
		}
		n.read()
	}
}

// read appends one value.
func (n *node) read() {
	first := n.leaves[0]
	def := first.def()
	if def < n.at.def {
		if !n.field.Nullable {
			fail(errMisaligned)
		}
		n.skip(def)
		n.pad()
		return
	}

	switch n.kind {
	case layout.Struct:
		for _, child := range n.children {
			child.read()
		}
	case layout.List, layout.FixedList:
		items := n.children[0]
		before := items.n
		if def == n.at.def {
			n.skip(def)
		}
		for more := def > n.at.def; more; more = first.repeats(n.at.rep + 1) {
			items.read()
		}
		if n.kind == layout.FixedList && items.n-before != n.width {
			fail(corrupt("a list has %d items, and its type is %s", items.n-before, n.field.Type))
		}
	case layout.Bool:
		n.values = appendBit(n.values, n.n, first.value()[0] != 0)
	case layout.Dictionary:
		n.values = binary.LittleEndian.AppendUint32(n.values, uint32(n.categories.intern(first.value())))
	default:
		n.values = n.decode(n.values, first.value())
	}
	n.end(n.kind != layout.Null)
}

func (n *node) skip(def int16) {
	for _, leaf := range n.leaves {
		leaf.skip(def)
	}
}

// pad appends a null, or a zero to a field that only its parent can make null.
func (n *node) pad() {
	switch n.kind {
	case layout.Struct:
		for _, child := range n.children {
			child.pad()
		}
	case layout.FixedList:
		for range n.width {
			n.children[0].pad()
		}
	case layout.Bool:
		n.values = appendBit(n.values, n.n, false)
	case layout.Fixed, layout.Dictionary:
		n.values = append(n.values, make([]byte, n.width)...)
	}
	n.end(!n.field.Nullable && n.kind != layout.Dictionary) // which may have no entry 0
}

// end completes a value whose content has been appended.
func (n *node) end(valid bool) {
	switch n.kind {
	case layout.Binary:
		n.offsets = appendOffset(n.offsets, n.width, len(n.values))
	case layout.List:
		n.offsets = appendOffset(n.offsets, n.width, n.children[0].n)
	}
	n.validity = appendBit(n.validity, n.n, valid)
	if n.n++; !valid {
		n.nulls++
	}
}

func appendBit(bits []byte, i int, set bool) []byte {
	if i%8 == 0 {
		bits = append(bits, 0)
	}
	if set {
		bits[i/8] |= 1 << (i % 8)
	}
	return bits
}

// appendOffset appends where a value ends, and before the first one a zero.
func appendOffset(offsets []byte, width, end int) []byte {
	if end > math.MaxInt32 {
		fail(fmt.Errorf("%w: a batch is over the limit of 2 GiB", weir.ErrTooLarge))
	}
	if offsets == nil {
		offsets = make([]byte, width, 64)
	}
	return binary.LittleEndian.AppendUint64(offsets, uint64(end))[:len(offsets)+width]
}

func (n *node) size() int {
	size := len(n.validity) + len(n.offsets) + len(n.values)
	for _, child := range n.children {
		size += child.size()
	}
	if n.categories != nil {
		size += n.categories.growth()
	}
	return size
}

// take returns the values so far, on the Go heap, and begins anew.
func (n *node) take() *array.Data {
	b := n.buffers
	n.buffers = buffers{values: make([]byte, 0, min(len(b.values), batchBytes))}
	var children []arrow.ArrayData
	for _, child := range n.children {
		children = append(children, child.take())
	}
	data := b.data(n.field.Type, children)
	if n.categories != nil {
		data.SetDictionary(n.categories.take())
	}
	return data
}

func (b buffers) data(dt arrow.DataType, children []arrow.ArrayData) *array.Data {
	kind, width := layout.Of(dt)
	list := []*memory.Buffer{nil}
	if b.nulls > 0 && kind != layout.Null {
		list[0] = memory.NewBufferBytes(b.validity)
	}
	if kind == layout.Binary || kind == layout.List {
		if b.offsets == nil {
			b.offsets = make([]byte, width)
		}
		list = append(list, memory.NewBufferBytes(b.offsets))
	}
	if kind != layout.Null && len(children) == 0 {
		list = append(list, memory.NewBufferBytes(b.values))
	}
	return array.NewData(dt, b.n, list, children, b.nulls, 0)
}
