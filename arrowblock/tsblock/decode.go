package tsblock

import (
	"fmt"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
)

// Decode returns the rows of exactly one TsBlock. The Block does not point into data,
// and the caller releases it.
//
// Every length is checked before memory is taken for the rows. Bytes that are cut off
// or make no sense give a weir.ErrCorrupt, and columns that do not suit the schema a
// weir.ErrSchema. A TsBlock has no checksum, so damage within a value can go unseen.
func (c *Codec) Decode(data []byte) (arrowblock.Block, error) {
	rows, columns, err := c.parse(data)
	if err != nil {
		return arrowblock.Block{}, err
	}
	textSizes, err := c.measure(rows, columns)
	if err != nil {
		return arrowblock.Block{}, err
	}
	arrays := make([]arrow.Array, len(columns))
	for i, field := range c.fields {
		arrays[i], err = toArrow(columns[i], field.Type, textSizes[i])
		if err != nil {
			return arrowblock.Block{}, fmt.Errorf("column %q: %w", field.Name, err)
		}
		defer arrays[i].Release()
		switch {
		case arrays[i].NullN() == 0:
		case i < c.first:
			return arrowblock.Block{}, fmt.Errorf("%w: the TsBlock has a row with no time", weir.ErrCorrupt)
		case !field.Nullable:
			return arrowblock.Block{}, fmt.Errorf("%w: column %q has nulls, and its field is not nullable", weir.ErrSchema, field.Name)
		}
	}
	rec := array.NewRecord(c.schema, arrays, int64(rows))
	defer rec.Release()
	return arrowblock.New(rec), nil
}

// parse returns a column for each field.
func (c *Codec) parse(data []byte) (rows int, columns []column, err error) {
	p := parser{rest: data}
	types := p.take(p.count(), 1)
	rows = p.count()
	encodings := p.take(1+len(types), 1)
	if p.err != nil {
		return 0, nil, p.err
	}
	if err := c.checkTypes(types); err != nil {
		return 0, nil, err
	}

	columns = make([]column, 1, len(encodings))
	columns[0] = p.column(encoding(encodings[0]), encodingEight, rows, 0)
	if p.err != nil {
		return 0, nil, fmt.Errorf("the time column: %w", p.err)
	}
	for i, t := range types {
		columns = append(columns, p.column(encoding(encodings[1+i]), wireTypes[wireType(t)].plain, rows, 0))
		if p.err != nil {
			return 0, nil, fmt.Errorf("column %q: %w", c.fields[c.first+i].Name, p.err)
		}
	}
	if len(p.rest) > 0 {
		return 0, nil, fmt.Errorf("%w: %d bytes follow the TsBlock", weir.ErrCorrupt, len(p.rest))
	}
	return rows, columns[1-c.first:], nil
}

// checkTypes compares only physical types, so that a schema reads old and new writers alike.
func (c *Codec) checkTypes(types []byte) error {
	if want := len(c.fields) - c.first; len(types) != want {
		return fmt.Errorf("%w: the TsBlock has %d value columns, and the schema has %d", weir.ErrSchema, len(types), want)
	}
	for i, code := range types {
		field := c.fields[c.first+i]
		t, known := wireTypes[wireType(code)]
		if !known {
			return fmt.Errorf("%w: column %q of the TsBlock has the unknown type %d", weir.ErrCorrupt, field.Name, code)
		}
		if t.physical != c.types[c.first+i] {
			return fmt.Errorf("%w: column %q is %s in the TsBlock, and %s in the schema", weir.ErrSchema, field.Name, t.name, field.Type)
		}
	}
	return nil
}

// measure holds the columns to MaxBytes, and returns the textSize of each.
func (c *Codec) measure(rows int, columns []column) ([]int, error) {
	left := int64(c.maxBytes)
	if c.first == 0 {
		left -= 8 * int64(rows) // as if the time were kept, so that rows with no columns are bounded too
	}
	for _, col := range columns {
		left -= col.fixedSize()
	}
	textSizes := make([]int, len(columns))
	for i := 0; i < len(columns) && left >= 0; i++ {
		size := columns[i].textSize()
		textSizes[i] = int(size)
		left -= size
	}
	if left < 0 {
		return nil, fmt.Errorf("%w: the %d rows of the TsBlock need more than MaxBytes, which is %d", weir.ErrTooLarge, rows, c.maxBytes)
	}
	return textSizes, nil
}
