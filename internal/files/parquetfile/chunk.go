package parquetfile

import (
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"github.com/apache/arrow/go/v15/parquet"
	"github.com/apache/arrow/go/v15/parquet/file"

	"github.com/weir/weir/internal/columnar/layout"
)

// A chunk holds the entries of one leaf until its row group is written.
type chunk struct {
	leafType
	repeated   bool
	defs, reps []int16
	values     []byte
	ends       []int // of byte arrays, in values
	// Of an ordered dictionary: those of the entries, and of the record being written.
	categories, coming []string
}

func (c *chunk) addLevels(def, rep int16) {
	if c.defs = append(c.defs, def); c.repeated {
		c.reps = append(c.reps, rep)
	}
}

func (c *chunk) add(def, rep int16, value []byte) {
	c.addLevels(def, rep)
	if c.values = c.encode(c.values, value); c.physical == parquet.Types.ByteArray {
		c.ends = append(c.ends, len(c.values))
	}
}

func (c *chunk) size() int { return 2*len(c.defs) + 2*len(c.reps) + len(c.values) + 8*len(c.ends) }

// reordered reports whether the coming rows need a dictionary page of their own.
func (c *chunk) reordered() bool { return !slices.Equal(c.categories, c.coming) }

// writeTo writes the entries, and forgets them.
func (c *chunk) writeTo(column file.ColumnChunkWriter) {
	switch column := column.(type) {
	case *file.BooleanColumnChunkWriter:
		must(column.WriteBatch(layout.Cast[bool](c.values), c.defs, c.reps))
	case *file.Int32ColumnChunkWriter:
		must(column.WriteBatch(layout.Cast[int32](c.values), c.defs, c.reps))
	case *file.Int64ColumnChunkWriter:
		must(column.WriteBatch(layout.Cast[int64](c.values), c.defs, c.reps))
	case *file.Float32ColumnChunkWriter:
		must(column.WriteBatch(layout.Cast[float32](c.values), c.defs, c.reps))
	case *file.Float64ColumnChunkWriter:
		must(column.WriteBatch(layout.Cast[float64](c.values), c.defs, c.reps))
	case *file.FixedLenByteArrayColumnChunkWriter:
		values := make([]parquet.FixedLenByteArray, len(c.values)/c.length)
		for i := range values {
			values[i] = c.values[i*c.length:][:c.length]
		}
		must(column.WriteBatch(values, c.defs, c.reps))
	case *file.ByteArrayColumnChunkWriter:
		c.writeCategories(column)
		// Statistics pass over a value that is nil, so an empty one must not be.
		values, content, start := make([]parquet.ByteArray, len(c.ends)), slices.Grow(c.values, 1), 0
		for i, end := range c.ends {
			values[i], start = content[start:end], end
		}
		must(column.WriteBatch(values, c.defs, c.reps))
	}
	must(0, column.Close()) // its statistics point into values
	c.defs, c.reps, c.values, c.ends = c.defs[:0], c.reps[:0], c.values[:0], c.ends[:0]
}

// writeCategories begins the dictionary page, from which readers take the order.
func (c *chunk) writeCategories(column file.ColumnChunkWriter) {
	if len(c.categories) == 0 {
		return
	}
	b, seen := array.NewStringBuilder(memory.NewGoAllocator()), map[string]bool{}
	for _, category := range c.categories {
		if !seen[category] {
			seen[category] = true
			b.Append(category)
		}
	}
	must(0, column.CurrentEncoder().(interface{ PutDictionary(arrow.Array) error }).PutDictionary(b.NewArray()))
}
