// Package tsblock reads and writes TsBlocks, the bytes in which Apache IoTDB
// passes rows between its nodes and to its clients.
//
// A TsBlock has a time column and value columns. It lacks their names and the unit
// of time, and may give a DATE, TIMESTAMP or BLOB as no more than a number or bytes.
// So a [Codec] is made from a schema, which says all that.
package tsblock

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir"
)

// Config has the options of a [Codec]. The zero value works.
type Config struct {
	// NoTime says that every field of the schema is a value column, as in results of
	// IoTDB's table model. Decode then leaves out the TsBlock's time column, and
	// Encode fills it with zeros. By default the first field is the time column.
	NoTime bool
	// MaxBytes bounds the memory that Decode takes for one block, since a few bytes
	// can declare one value repeated two billion times. The default is 16 MiB, and
	// the most is 2 GiB. Past it, Decode gives a weir.ErrTooLarge.
	MaxBytes int
}

// A Codec converts between TsBlocks and Blocks of one schema. Goroutines may share it.
type Codec struct {
	schema   *arrow.Schema
	fields   []arrow.Field
	types    []wireType // of each field
	first    int        // the field of the first value column: 1, or 0 with NoTime
	maxBytes int
}

// NewCodec returns a Codec for a schema whose types are among those of [ArrowType].
// Timestamps may have any zone, and must all have the server's unit. The time column
// may also be int64. Any other schema gives a weir.ErrSchema.
func NewCodec(schema *arrow.Schema, config Config) (*Codec, error) {
	if schema == nil {
		return nil, errors.New("a TsBlock codec needs a schema")
	}
	if config.MaxBytes < 0 {
		return nil, fmt.Errorf("MaxBytes is %d, and cannot be negative", config.MaxBytes)
	}
	c := &Codec{schema: schema, fields: schema.Fields(), maxBytes: min(cmp.Or(config.MaxBytes, 16<<20), math.MaxInt32)}
	for _, field := range c.fields {
		t, ok := wireTypeOf(field.Type)
		if !ok {
			return nil, fmt.Errorf("%w: column %q is %s, which IoTDB has no type for", weir.ErrSchema, field.Name, field.Type)
		}
		c.types = append(c.types, t)
	}
	if err := checkUnits(c.fields); err != nil {
		return nil, err
	}
	if !config.NoTime {
		if len(c.types) == 0 || c.types[0] != typeInt64 {
			return nil, fmt.Errorf("%w: the first column must be the time, as a timestamp or int64, unless NoTime is set", weir.ErrSchema)
		}
		c.first = 1
	}
	return c, nil
}

// checkUnits refuses a mix of units, because a server reads every time in its one unit.
func checkUnits(fields []arrow.Field) error {
	var earlier *arrow.TimestampType
	for _, field := range fields {
		t, ok := field.Type.(*arrow.TimestampType)
		if !ok {
			continue
		}
		if earlier != nil && t.Unit != earlier.Unit {
			return fmt.Errorf("%w: column %q counts %s and an earlier one %s, but IoTDB has one unit for all times",
				weir.ErrSchema, field.Name, t.Unit, earlier.Unit)
		}
		earlier = t
	}
	return nil
}
