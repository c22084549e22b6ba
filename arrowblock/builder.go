package arrowblock

import (
	"cmp"
	"fmt"
	"math"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/internal/columnar/layout"
)

// BuilderConfig says when a [Builder] is full. The zero value works.
type BuilderConfig struct {
	// MaxRows defaults to 8,192.
	MaxRows int
	// MaxBytes counts every value, the bytes of text and blobs too. The row that
	// reaches it is the last. It defaults to 128 KiB.
	MaxBytes int
	// Allocator defaults to the Go heap.
	Allocator memory.Allocator
}

// A Builder makes blocks a row at a time. Code that already has columns should
// make an Arrow record and call [New]. A Builder is not safe for concurrent use.
type Builder struct {
	config      BuilderConfig
	record      *array.RecordBuilder
	cells       []cell
	rows, bytes int
	rowBytes    int // of a row, less its text and blobs
}

// A cell is a checked value, waiting for the rest of its row to pass too.
type cell struct {
	null    bool
	integer int64
	real    float64
	text    string
	blob    []byte
}

// NewBuilder returns a Builder for a schema whose columns have the types listed
// with [Boolean]. Timestamps may have any unit.
func NewBuilder(schema *arrow.Schema, config BuilderConfig) (*Builder, error) {
	config.MaxRows = cmp.Or(config.MaxRows, 8192)
	config.MaxBytes = cmp.Or(config.MaxBytes, 128<<10)
	b := &Builder{config: config, cells: make([]cell, schema.NumFields())}
	for _, f := range schema.Fields() {
		switch f.Type.ID() {
		case arrow.BOOL, arrow.INT32, arrow.INT64, arrow.FLOAT32, arrow.FLOAT64,
			arrow.STRING, arrow.BINARY, arrow.DATE32, arrow.TIMESTAMP:
			_, width := layout.Of(f.Type)
			b.rowBytes += max(width, 1)
		default:
			return nil, fmt.Errorf("column %q: a Builder cannot make %s; build an Arrow record and call New", f.Name, f.Type)
		}
	}
	b.record = array.NewRecordBuilder(cmp.Or(config.Allocator, memory.DefaultAllocator), schema)
	return b, nil
}

// Append adds a row, with one value for each column. On an error it adds nothing.
//
//	Boolean          bool
//	Int32, Int64     int, int32 or int64, within range
//	Float, Double    float32 or float64, or an integer
//	Text             string, in UTF-8
//	Blob             []byte
//	Date, Timestamp  time.Time, or an integer in the column's unit
//
// A nil value is a null. A date is the calendar day in the time's own zone.
func (b *Builder) Append(values ...any) error {
	if len(values) != len(b.cells) {
		return fmt.Errorf("a row has %d values for %d columns", len(values), len(b.cells))
	}
	for i, value := range values {
		f := b.record.Schema().Field(i)
		if !b.cells[i].set(f, value) {
			return fmt.Errorf("column %q (%s) cannot hold the %T %.40q", f.Name, f.Type, value, fmt.Sprint(value))
		}
	}
	for i, c := range b.cells {
		c.appendTo(b.record.Field(i))
		b.bytes += len(c.text) + len(c.blob)
	}
	b.rows++
	b.bytes += b.rowBytes
	return nil
}

// set reports whether value suits the column.
func (c *cell) set(f arrow.Field, value any) bool {
	*c = cell{}
	id := f.Type.ID()
	switch v := value.(type) {
	case nil:
		c.null = true
		return f.Nullable
	case bool:
		if v {
			c.integer = 1
		}
		return id == arrow.BOOL
	case int:
		return c.setInteger(id, int64(v))
	case int32:
		return c.setInteger(id, int64(v))
	case int64:
		return c.setInteger(id, v)
	case float32:
		c.real = float64(v)
		return arrow.IsFloating(id)
	case float64:
		c.real = v
		return arrow.IsFloating(id)
	case string:
		c.text = v
		return id == arrow.STRING && utf8.ValidString(v)
	case []byte:
		c.blob = v
		return id == arrow.BINARY
	case time.Time:
		return c.setTime(f.Type, v)
	default:
		return false
	}
}

func (c *cell) setInteger(id arrow.Type, v int64) bool {
	c.integer, c.real = v, float64(v)
	if id == arrow.INT32 || id == arrow.DATE32 {
		return v >= math.MinInt32 && v <= math.MaxInt32
	}
	return id == arrow.INT64 || id == arrow.TIMESTAMP || arrow.IsFloating(id)
}

func (c *cell) setTime(dt arrow.DataType, t time.Time) bool {
	switch dt := dt.(type) {
	case *arrow.Date32Type:
		year, month, day := t.Date()
		return c.setInteger(arrow.DATE32, time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix()/86400)
	case *arrow.TimestampType:
		unit := int64(dt.Unit.Multiplier())
		perSecond := int64(time.Second) / unit
		c.integer = t.Unix()*perSecond + int64(t.Nanosecond())/unit
		return t.Unix() > math.MinInt64/perSecond && t.Unix() < math.MaxInt64/perSecond
	default:
		return false
	}
}

func (c *cell) appendTo(column array.Builder) {
	if c.null {
		column.AppendNull()
		return
	}
	switch column := column.(type) {
	case *array.BooleanBuilder:
		column.Append(c.integer != 0)
	case *array.Int32Builder:
		column.Append(int32(c.integer))
	case *array.Int64Builder:
		column.Append(c.integer)
	case *array.Float32Builder:
		column.Append(float32(c.real))
	case *array.Float64Builder:
		column.Append(c.real)
	case *array.StringBuilder:
		column.Append(c.text)
	case *array.BinaryBuilder:
		column.Append(c.blob)
	case *array.Date32Builder:
		column.Append(arrow.Date32(c.integer))
	case *array.TimestampBuilder:
		column.Append(arrow.Timestamp(c.integer))
	}
}

// Len returns how many rows have been added since the last Build.
func (b *Builder) Len() int { return b.rows }

// Full reports whether a limit has been reached, and it is time to Build.
func (b *Builder) Full() bool { return b.rows >= b.config.MaxRows || b.bytes >= b.config.MaxBytes }

// Build returns the rows as a Block, and starts the next one.
func (b *Builder) Build() Block {
	b.rows, b.bytes = 0, 0
	return own(b.record.NewRecord())
}

// Release discards the rows not yet built. The Builder is not used afterwards.
func (b *Builder) Release() { b.record.Release() }
