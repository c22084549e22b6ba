package gather

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/internal/columnar/layout"
)

// A dictionary collects the entries that a column's rows use, each once. An
// ordered one is kept whole, since its order is part of its meaning.
type dictionary struct {
	dtype    *arrow.DictionaryType
	capacity int // entries that the index type can count
	values   column
	index    map[string]int // by key; empty while verbatim
	// verbatim is set while values is a copy of an ordered source, whose indices then need no change.
	verbatim bool
	// source is the dictionary last read from. It is only compared, as it may
	// have been released. sources counts how often it has changed.
	source  arrow.ArrayData
	sources uint64
	scratch []byte
	// disordered is set once an ordered source has its entries in another order.
	disordered bool
}

func newDictionary(dt *arrow.DictionaryType, a *arena) *dictionary {
	d := &dictionary{dtype: dt, capacity: math.MaxInt32}
	if bits := dt.BitWidth(); bits < 32 {
		d.capacity = max(layout.IndexMask(dt)+1, 1<<(bits-1))
	}
	d.values.init(dt.ValueType, a)
	return d
}

func (c *column) appendIndices(d arrow.ArrayData, rows Rows) {
	dict, source := c.dictionary, d.Dictionary()
	dict.open(source)
	dst := c.arena.extend(&c.first, rows.n*c.width)
	src, validity, mask := layout.Bytes(d, 1), layout.Validity(d), layout.IndexMask(dict.dtype)
	if dict.verbatim && validity == nil {
		copyFixed(dst, src, c.width, rows)
		return
	}
	for i := range rows.n {
		index := 0
		if pos := rows.at(i); !layout.IsNull(validity, pos) {
			index = dict.intern(layout.Int(src, c.width, pos) & mask)
		}
		layout.PutInt(dst, c.width, i, index)
	}
}

// open makes source the dictionary that intern reads.
func (d *dictionary) open(source arrow.ArrayData) {
	if source == d.source {
		return
	}
	if d.index == nil {
		d.index = map[string]int{}
	}
	d.source = source
	d.sources++
	if !d.dtype.Ordered {
		return
	}
	arena := d.values.arena
	used, whole := arena.used, arena.whole
	switch {
	case d.values.n == 0:
		d.values.append(source, Span(0, source.Len()))
		d.verbatim = true
	case !d.verbatim || !d.isCopyOf(source):
		d.adopt()
	}
	arena.whole = whole + arena.used - used
}

// adopt adds the entries of an ordered source to those of others.
func (d *dictionary) adopt() {
	if d.verbatim && d.flat() {
		own := d.values.data(memory.NewBufferBytes)
		for i := own.Len() - 1; i >= 0; i-- { // of equal entries, the first counts
			d.index[string(d.key(own, i))] = i
		}
	}
	d.verbatim = false
	last, seen := -1, map[int]bool{} // a source may repeat an entry
	for i := range d.source.Len() {
		if index := d.intern(i); !seen[index] {
			d.disordered = d.disordered || index < last
			last, seen[index] = index, true
		}
	}
}

// intern returns the new index of an entry of the source.
func (d *dictionary) intern(entry int) int {
	if d.verbatim {
		return entry
	}
	key := d.key(d.source, entry)
	index, ok := d.index[string(key)]
	if !ok {
		index = d.values.n
		d.index[string(key)] = index
		d.values.append(d.source, Span(entry, entry+1))
	}
	return index
}

// key identifies an entry: a flat one by its value, others by where they are.
func (d *dictionary) key(source arrow.ArrayData, entry int) []byte {
	key, pos := d.scratch[:0], source.Offset()+entry
	switch {
	case !d.flat():
		key = binary.AppendUvarint(binary.AppendUvarint(key, d.sources), uint64(entry))
	case !layout.IsNull(layout.Validity(source), pos):
		key = append(append(key, 0), layout.Value(source, d.values.kind, d.values.width, pos)...)
	}
	d.scratch = key
	return key
}

func (d *dictionary) fits(source arrow.ArrayData) bool {
	switch {
	case source == d.source || d.values.n == 0:
		return true
	case d.dtype.Ordered:
		return d.isCopyOf(source)
	default:
		return d.values.n+source.Len() <= d.capacity && d.values.fits(source)
	}
}

// isCopyOf reports whether source has the entries collected, in their order.
func (d *dictionary) isCopyOf(source arrow.ArrayData) bool {
	if !d.flat() || source.Len() != d.values.n {
		return false
	}
	own, kind, width := d.values.data(memory.NewBufferBytes), d.values.kind, d.values.width
	ownNulls, nulls := layout.Validity(own), layout.Validity(source)
	// Blocks that were decoded each have their own copy of a dictionary, so this has to be quick.
	if kind != layout.View && ownNulls == nil && nulls == nil && source.Offset() == 0 &&
		bytes.HasPrefix(layout.Bytes(source, 1), layout.Bytes(own, 1)) && bytes.HasPrefix(layout.Bytes(source, 2), layout.Bytes(own, 2)) {
		return true
	}
	for i := range source.Len() {
		pos := source.Offset() + i
		null := layout.IsNull(nulls, pos)
		if null != layout.IsNull(ownNulls, i) || !null && !bytes.Equal(layout.Value(own, kind, width, i), layout.Value(source, kind, width, pos)) {
			return false
		}
	}
	return true
}

func (d *dictionary) flat() bool {
	kind := d.values.kind
	return kind == layout.Fixed || kind == layout.Binary || kind == layout.View
}

func (d *dictionary) clear(keep keeping) {
	d.values.clear(keep)
	d.index, d.source, d.disordered, d.verbatim = nil, nil, false, false
}
