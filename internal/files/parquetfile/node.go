package parquetfile

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/bitutil"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"github.com/parquet-go/parquet-go/format"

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
func (n *node) open(source io.ReaderAt, group *format.RowGroup) {
	for _, child := range n.children {
		child.open(source, group)
	}
	if len(n.children) == 0 {
		leaf := n.leaves[0]
		leaf.open(source, group)
		if leaf.more(); n.categories != nil { // which has passed the dictionary page
			n.categories.begin(&leaf.dictionary)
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

// readRuns is readRows for a column whose values are as Parquet has them.
func (n *node) readRuns(rows int) {
	for leaf := n.leaves[0]; rows > 0; {
		run := leaf.run(rows)
		if run == 0 {
			n.read()
			rows--
			continue
		}
		leaf.copyRun(&n.buffers, run, n.width)
		n.validity = append(n.validity, make([]byte, (n.n+run+7)/8-len(n.validity))...)
		bitutil.SetBitsTo(n.validity, int64(n.n), int64(run), true)
		n.n, rows = n.n+run, rows-run
	}
}

func (n *node) readRows(rows int) {
	if n.decode == nil && (n.kind == layout.Fixed || n.kind == layout.Binary) {
		n.readRuns(rows)
		return
	}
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
	case layout.Null:
		first.value()
	default:
		n.values = n.decode.apply(n.values, first.value())
	}
	n.end(n.kind != layout.Null)
}

func (n *node) skip(def byte) {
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
	if len(offsets) == 0 {
		offsets = append(offsets, make([]byte, width)...)
	}
	if width == 4 {
		return binary.LittleEndian.AppendUint32(offsets, uint32(end))
	}
	return binary.LittleEndian.AppendUint64(offsets, uint64(end))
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
	// The next batch will be much like this one.
	like := func(buffer []byte) []byte { return make([]byte, 0, min(len(buffer)+len(buffer)/16, batchBytes)) }
	n.buffers = buffers{validity: like(b.validity), offsets: like(b.offsets), values: like(b.values)}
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
		if len(b.offsets) == 0 {
			b.offsets = make([]byte, width)
		}
		list = append(list, memory.NewBufferBytes(b.offsets))
	}
	if kind != layout.Null && len(children) == 0 {
		list = append(list, memory.NewBufferBytes(b.values))
	}
	return array.NewData(dt, b.n, list, children, b.nulls, 0)
}
