package parquetfile

import (
	"sync"
	"unsafe"

	"github.com/apache/arrow/go/v15/arrow/memory"
	"github.com/apache/arrow/go/v15/parquet"
	"github.com/apache/arrow/go/v15/parquet/compress"
	"github.com/apache/arrow/go/v15/parquet/file"
	"github.com/apache/arrow/go/v15/parquet/metadata"
	"github.com/apache/arrow/go/v15/parquet/schema"
)

// cursorStep is how many entries a cursor decodes at a time.
const cursorStep = 1024

// checkChunk refuses a codec that the library lacks, before any row has been sent.
func checkChunk(chunk *metadata.ColumnChunkMetaData) {
	if _, err := compress.GetCodec(chunk.Compression()); err != nil {
		fail(unsupported("Parquet compressed with %s; write it with Snappy, ZSTD, gzip or Brotli", chunk.Compression()))
	}
}

// A cursor walks the entries of one leaf in one row group. Each has levels, and
// those at the leaf's own definition level have a value.
type cursor struct {
	index  int
	column *schema.Column
	pages  *pages
	reader file.ColumnChunkReader
	values values

	defs, reps       []int16
	entry, end, next int // next is in values
}

func (c *cursor) open(group *file.RowGroupReader) {
	c.pages = &pages{PageReader: must(group.GetColumnPageReader(c.index)), column: c.column}
	c.reader = file.NewColumnReader(c.column, c.pages, memory.NewGoAllocator(), new(sync.Pool))
	c.values, c.entry, c.end = valuesOf(c.reader), 0, 0
	if c.defs == nil {
		c.defs, c.reps = make([]int16, cursorStep), make([]int16, cursorStep)
	}
}

// more reports whether there is a current entry.
func (c *cursor) more() bool { return c.entry < c.end || c.fill() }

// fill stays within a page, so that values keep no others alive.
func (c *cursor) fill() bool {
	if c.pages.left == 0 && !c.reader.HasNext() {
		if err := c.reader.Err(); err != nil {
			fail(corrupt("%v", err))
		}
		return false
	}
	n := min(c.pages.left, cursorStep)
	c.pages.left -= n
	entries, values, err := c.values.read(int64(n), c.defs, c.reps)
	if err != nil {
		fail(corrupt("%v", err))
	}
	for _, def := range c.defs[:n] {
		if def == c.column.MaxDefinitionLevel() {
			values--
		}
	}
	if entries != int64(n) || values != 0 {
		fail(errShortPage)
	}
	c.entry, c.end, c.next = 0, n, 0
	return true
}

// def returns the definition level of the current entry, which must exist.
func (c *cursor) def() int16 {
	if !c.more() {
		fail(corrupt("it has fewer rows than its row group declares"))
	}
	return c.defs[c.entry]
}

// repeats reports whether there is an entry that adds to a list at this level or below.
func (c *cursor) repeats(level int16) bool { return c.more() && c.reps[c.entry] >= level }

// skip passes an entry that stands for a null or an empty list.
func (c *cursor) skip(def int16) {
	if c.def() != def {
		fail(errMisaligned)
	}
	c.entry++
}

// value passes an entry that has a value, and returns its plain bytes.
func (c *cursor) value() []byte {
	c.skip(c.column.MaxDefinitionLevel())
	c.next++
	return c.values.at(c.next - 1)
}

var errMisaligned = corrupt("its levels do not make whole rows")

// values hides a column's physical type.
type values struct {
	read func(n int64, defs, reps []int16) (entries int64, values int, err error)
	at   func(i int) []byte
}

func valuesOf(reader file.ColumnChunkReader) values {
	switch r := reader.(type) {
	case *file.BooleanColumnChunkReader:
		return typed(r.ReadBatch, bytesOf)
	case *file.Int32ColumnChunkReader:
		return typed(r.ReadBatch, bytesOf)
	case *file.Int64ColumnChunkReader:
		return typed(r.ReadBatch, bytesOf)
	case *file.Int96ColumnChunkReader:
		return typed(r.ReadBatch, bytesOf)
	case *file.Float32ColumnChunkReader:
		return typed(r.ReadBatch, bytesOf)
	case *file.Float64ColumnChunkReader:
		return typed(r.ReadBatch, bytesOf)
	case *file.FixedLenByteArrayColumnChunkReader:
		return typed(r.ReadBatch, func(v *parquet.FixedLenByteArray) []byte { return *v })
	default:
		return typed(reader.(*file.ByteArrayColumnChunkReader).ReadBatch, func(v *parquet.ByteArray) []byte { return *v })
	}
}

func typed[T any](read func(int64, []T, []int16, []int16) (int64, int, error), plain func(*T) []byte) values {
	buffer := make([]T, cursorStep)
	return values{
		read: func(n int64, defs, reps []int16) (int64, int, error) { return read(n, buffer, defs, reps) },
		at:   func(i int) []byte { return plain(&buffer[i]) },
	}
}

func bytesOf[T any](v *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }
