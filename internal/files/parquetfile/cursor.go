package parquetfile

import (
	"bytes"
	"io"

	"github.com/parquet-go/parquet-go/format"

	"github.com/weir/weir/internal/columnar/layout"
)

var errMisaligned = corrupt("its levels do not make whole rows")

// A cursor walks the entries of one leaf in one row group. Each has levels, and
// those at the leaf's own definition level have a value.
type cursor struct {
	pages
	index        int // of the leaf
	entry, taken int // in the page: entries and values that have been passed
}

func (c *cursor) open(source io.ReaderAt, group *format.RowGroup) {
	c.pages.open(source, &group.Columns[c.index].MetaData)
	c.entry = 0
}

// more reports whether there is a current entry.
func (c *cursor) more() bool {
	if c.entry < c.entries {
		return true
	}
	c.entry, c.taken = 0, 0
	return c.next()
}

// def returns the definition level of the current entry, which must exist.
func (c *cursor) def() byte {
	if !c.more() {
		fail(corrupt("it has fewer rows than its row group declares"))
	} else if c.at.def == 0 {
		return 0
	}
	return c.defs[c.entry]
}

// repeats reports whether there is an entry that adds to a list at this level or below.
func (c *cursor) repeats(level byte) bool {
	return c.at.rep > 0 && c.more() && c.reps[c.entry] >= level
}

// skip passes an entry that stands for a null or an empty list.
func (c *cursor) skip(def byte) {
	if c.def() != def {
		fail(errMisaligned)
	}
	c.entry++
}

// value passes an entry that has a value, and returns its plain bytes.
func (c *cursor) value() []byte {
	c.skip(c.at.def)
	if c.taken++; c.indexed {
		return c.dictionary.at(int(c.indices[c.taken-1]))
	}
	return c.values.at(c.taken - 1)
}

// run returns how many entries in a row have a value, up to a limit and to the end of the page.
// It is for a leaf that is a column by itself.
func (c *cursor) run(limit int) int {
	if c.def() != c.at.def {
		return 0
	}
	n := min(limit, c.entries-c.entry)
	if c.at.def > 0 {
		if null := bytes.IndexByte(c.defs[c.entry:][:n], 0); null >= 0 {
			return null
		}
	}
	return n
}

// copyRun passes a run, and appends it to an array whose values are as Parquet has them.
// offsetWidth is 0 if it has no offsets.
func (c *cursor) copyRun(to *buffers, n, offsetWidth int) {
	from, v := c.taken, &c.values
	c.entry, c.taken = c.entry+n, from+n
	switch width := c.leaf.width(); {
	case !c.indexed && width > 0:
		to.values = append(to.values, v.data[from*width:c.taken*width]...)
	case !c.indexed:
		shift := len(to.values) - int(v.offsets[from])
		to.values = append(to.values, v.data[v.offsets[from]:v.offsets[c.taken]]...)
		for _, end := range v.offsets[from+1 : c.taken+1] {
			to.offsets = appendOffset(to.offsets, offsetWidth, int(end)+shift)
		}
	case width == 4:
		to.values = lookUp[uint32](to.values, &c.dictionary, c.indices[from:c.taken])
	case width == 8:
		to.values = lookUp[uint64](to.values, &c.dictionary, c.indices[from:c.taken])
	default:
		for _, index := range c.indices[from:c.taken] {
			if to.values = append(to.values, c.dictionary.at(int(index))...); width == 0 {
				to.offsets = appendOffset(to.offsets, offsetWidth, len(to.values))
			}
		}
	}
}

func lookUp[T uint32 | uint64](dst []byte, dictionary *values, indices []int32) []byte {
	start, entries := len(dst), layout.Cast[T](dictionary.data)[:dictionary.n]
	dst = append(dst, make([]byte, len(indices)*dictionary.width)...)
	out := layout.Cast[T](dst[start:])[:len(indices)]
	for i, index := range indices {
		out[i] = entries[index]
	}
	return dst
}
