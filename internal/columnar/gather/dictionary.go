package gather

import (
	"encoding/binary"
	"math"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/internal/columnar/layout"
)

// A dictionary collects the entries that a column's rows use, each once. An
// ordered one is kept whole, since its order is part of its meaning.
type dictionary struct {
	dtype    *arrow.DictionaryType
	capacity int // entries that the index type can count
	values   column
	index    map[string]int // by key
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
	if d.dtype.Ordered {
		d.adopt()
	}
}

// adopt collects all entries of an ordered source.
func (d *dictionary) adopt() {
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
		return d.sameOrder(source)
	default:
		return d.values.n+source.Len() <= d.capacity && d.values.fits(source)
	}
}

// sameOrder reports whether source has the entries collected, in their order.
func (d *dictionary) sameOrder(source arrow.ArrayData) bool {
	if !d.flat() || source.Len() != d.values.n {
		return false
	}
	for i := range source.Len() {
		if index, ok := d.index[string(d.key(source, i))]; !ok || index != i {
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
	d.index, d.source, d.disordered = nil, nil, false
}
