package unify

import (
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
)

// A Caster converts records of one schema to another. It is safe for concurrent use.
type Caster struct {
	to      *arrow.Schema
	fields  []arrow.Field
	sources []int // for each column, or -1
	// unlike has, for a column whose type is of another sort, the error for any value in it.
	unlike []error
	same   bool
}

// NewCaster prepares to convert to a schema that has all of from's columns, and with fill perhaps more.
// Its types may be narrower than from's, or of another sort: it is the values that must fit, and
// a null fits any type. An error is a weir.ErrSchema that names the column, and speaks of from.
func NewCaster(from, to *arrow.Schema, fill bool) (*Caster, error) {
	c := &Caster{to: to, fields: to.Fields(), unlike: make([]error, to.NumFields())}
	sources, extra := pair(c.fields, from.Fields())
	if len(extra) > 0 {
		return nil, mismatch("column %q is not expected", extra[0].Name)
	}
	for i, f := range c.fields {
		if sources[i] >= 0 {
			_, c.unlike[i] = commonField(f, from.Field(sources[i]), f.Name, fill)
		} else if !fill {
			return nil, fmt.Errorf("%w: column %q is missing", ErrMissing, f.Name)
		}
	}
	c.sources, c.same = sources, from.Equal(to) && from.Metadata().Equal(to.Metadata())
	return c, nil
}

// Cast returns rec's rows in the new schema, sharing what memory it can. The caller releases the result.
// An error is a weir.ErrSchema that names the column.
func (c *Caster) Cast(rec arrow.Record) (arrow.Record, error) {
	if c.same {
		rec.Retain()
		return rec, nil
	}
	rows, columns := int(rec.NumRows()), make([]arrow.Array, len(c.fields))
	for i, f := range c.fields {
		var source arrow.ArrayData // nil stands for nulls
		if c.sources[i] >= 0 {
			column := rec.Column(c.sources[i])
			if c.unlike[i] == nil {
				source = column.Data()
			} else if column.NullN() < rows {
				return nil, c.unlike[i]
			}
		}
		data, err := castField(source, rows, f, true)
		if err != nil {
			return nil, mismatch("column %q %v", f.Name, err)
		}
		columns[i] = array.MakeFromData(data)
		data.Release()
		defer columns[i].Release()
	}
	return array.NewRecord(c.to, columns, rec.NumRows()), nil
}

var errNull = errors.New("has a null, and is declared never null")

// castField converts d, or else makes n nulls. Unless they are exposed, nulls may lie under a
// parent's, where even a field that is never null can have them.
func castField(d arrow.ArrayData, n int, to arrow.Field, exposed bool) (arrow.ArrayData, error) {
	if d == nil || d.DataType().ID() == arrow.NULL {
		if !to.Nullable && to.Type.ID() != arrow.NULL && n > 0 {
			return nil, errNull
		}
		return nulls(to.Type, n)
	}
	data, err := cast(d, to.Type)
	if err == nil && !to.Nullable && exposed && countNulls(data) > 0 {
		data.Release()
		return nil, errNull
	}
	return data, err
}

func cast(d arrow.ArrayData, to arrow.DataType) (arrow.ArrayData, error) {
	switch {
	case arrow.TypeEqual(d.DataType(), to):
		d.Retain() // a dictionary that stays the same object is not read again
		return d, nil
	case to.ID() == arrow.NULL && countNulls(d) < d.Len():
		return nil, errors.New("has a value, and is declared to have only nulls")
	case to.ID() == arrow.NULL:
		return nulls(to, d.Len())
	}
	switch to := to.(type) {
	case *arrow.DictionaryType:
		return castToDictionary(d, to)
	case arrow.NestedType:
		return castNested(d, to)
	default:
		return castScalars(d, to)
	}
}

func castNested(d arrow.ArrayData, to arrow.NestedType) (_ arrow.ArrayData, err error) {
	from, fields := d.DataType().(arrow.NestedType).Fields(), to.Fields()
	sources := make([]int, len(fields))
	for i := range sources {
		sources[i] = i
	}
	if to.ID() == arrow.STRUCT {
		var extra []arrow.Field
		if sources, extra = pair(fields, from); len(extra) > 0 {
			return nil, fmt.Errorf("has the field %q, which is not expected", extra[0].Name)
		}
	}
	children := make([]arrow.ArrayData, len(fields))
	for i, f := range fields {
		var child arrow.ArrayData
		n := d.Offset() + d.Len()
		if sources[i] >= 0 {
			child = d.Children()[sources[i]]
			n = child.Len()
		}
		exposed := sources[i] >= 0 && from[sources[i]].Nullable
		if children[i], err = castField(child, n, f, exposed); err != nil {
			return nil, err
		}
		defer children[i].Release()
	}
	buffers := slices.Clone(d.Buffers())
	if d.DataType().ID() != to.ID() {
		if buffers, err = relist(d, to); err != nil {
			return nil, err
		}
	}
	return array.NewData(to, d.Len(), buffers, children, d.NullN(), d.Offset()), nil
}

func countNulls(d arrow.ArrayData) int {
	a := array.MakeFromData(d)
	defer a.Release()
	return a.NullN()
}
