package parquetfile

import (
	"math"
	"slices"
)

// A chunk holds the entries of one leaf until its row group is written.
type chunk struct {
	leafType
	path       []string
	at         levels // of a value that is not null
	entries    int
	defs, reps []byte // left out where they cannot differ
	values     values
	// Of an ordered dictionary: those of the entries, and of the record being written.
	categories, coming []string
}

func newChunk(t leafType, path []string, at levels) *chunk {
	return &chunk{leafType: t, path: path, at: at, values: values{width: t.width(), offsets: []uint32{0}}}
}

func (c *chunk) addLevels(def, rep byte) {
	if c.entries++; c.at.def > 0 {
		c.defs = append(c.defs, def)
	}
	if c.at.rep > 0 {
		c.reps = append(c.reps, rep)
	}
}

func (c *chunk) add(def, rep byte, value []byte) {
	c.addLevels(def, rep)
	v := &c.values
	if v.n++; c.encode != nil {
		v.data = c.encode(v.data, value)
	} else {
		v.data = append(v.data, value...)
	}
	if v.width == 0 {
		v.offsets = append(v.offsets, offsetOf(len(v.data)))
	}
}

func offsetOf(end int) uint32 {
	if end > math.MaxInt32/2 {
		fail(cannotHold("over 1 GiB in %d rows of a column", writeStep))
	}
	return uint32(end)
}

// addRun adds n rows that have a value, to a leaf that is a column by itself. The caller adds any offsets.
func (c *chunk) addRun(n int, data []byte) {
	c.entries, c.values.n, c.values.data = c.entries+n, c.values.n+n, append(c.values.data, data...)
	if c.at.def > 0 {
		c.defs = append(c.defs, present[:n]...)
	}
}

var present = slices.Repeat([]byte{1}, writeStep)

func (c *chunk) size() int {
	return len(c.defs) + len(c.reps) + len(c.values.data) + 4*len(c.values.offsets)
}

// reordered reports whether the coming rows need a dictionary page of their own.
func (c *chunk) reordered() bool { return !slices.Equal(c.categories, c.coming) }

func (c *chunk) reset() {
	c.entries, c.defs, c.reps = 0, c.defs[:0], c.reps[:0]
	c.values.n, c.values.data, c.values.offsets = 0, c.values.data[:0], c.values.offsets[:1]
}
