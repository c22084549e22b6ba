package parquetfile

import (
	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/internal/columnar/layout"
)

// categories is the dictionary of a column being read. An ordered one lasts for a
// row group, and begins as its dictionary page, which is where writers keep the
// order. Any other has only the values of one batch.
type categories struct {
	dtype   *arrow.DictionaryType
	index   map[string]int
	entries buffers
	taken   arrow.ArrayData // the entries, unless there are new ones
}

func (c *categories) begin(page *values) {
	*c = categories{dtype: c.dtype, index: map[string]int{}}
	for i := 0; c.dtype.Ordered && i < page.n; i++ {
		c.intern(page.at(i))
	}
}

func (c *categories) intern(value []byte) int {
	index, ok := c.index[string(value)]
	if !ok {
		e := &c.entries
		_, width := layout.Of(c.dtype.ValueType)
		index, c.index[string(value)], c.taken = e.n, e.n, nil
		e.n, e.values = e.n+1, append(e.values, value...)
		e.offsets = appendOffset(e.offsets, width, len(e.values))
	}
	return index
}

// growth returns the bytes that a shorter batch would do without.
func (c *categories) growth() int {
	if c.dtype.Ordered {
		return 0
	}
	return len(c.entries.values)
}

// take returns the entries. Later ones are appended, and so leave these as they are.
func (c *categories) take() arrow.ArrayData {
	if c.taken == nil {
		c.taken = c.entries.data(c.dtype.ValueType, nil)
	}
	taken := c.taken
	if !c.dtype.Ordered {
		c.begin(nil)
	}
	return taken
}
