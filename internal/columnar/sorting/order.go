// Package sorting follows the order of a stream of rows: by time, or by other columns.
//
// It gives both kinds of order the same keys and watermarks, so that sinks and merges are written once.
// Times have a form of their own inside, which costs nothing to read and is quick to compare.
package sorting

import (
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/columnar/layout"
)

// An Order is that of an exchange. At most one of its fields is set, and with neither rows are unsorted.
type Order struct {
	Time arrowblock.Order
	By   []arrowblock.SortKey
}

// IsSorted reports whether there is any order.
func (o Order) IsSorted() bool { return o.Time != arrowblock.Unsorted || len(o.By) > 0 }

// Equal reports whether two orders are the same.
func (o Order) Equal(other Order) bool { return o.Time == other.Time && slices.Equal(o.By, other.By) }

// Validate reports what is wrong with an order, whatever the schema.
func (o Order) Validate() error {
	switch {
	case o.Time != arrowblock.Unsorted && o.Time != arrowblock.Ascending && o.Time != arrowblock.Descending:
		return fmt.Errorf("there is no order %q; choose ascending or descending", o.Time)
	case o.Time != arrowblock.Unsorted && len(o.By) > 0:
		return errors.New("rows are sorted by time or by other columns: set Order or SortBy, and not both")
	}
	for i, key := range o.By {
		if slices.ContainsFunc(o.By[:i], func(earlier arrowblock.SortKey) bool { return earlier.Column == key.Column }) {
			return fmt.Errorf("rows are sorted by column %q twice", key.Column)
		}
	}
	return nil
}

// flip turns a time into its key, and a key into its time.
func (o Order) flip(t int64) int64 {
	if o.Time == arrowblock.Descending {
		return ^t // unlike -t, this cannot overflow
	}
	return t
}

// Column returns the index of a schema's time column, or says why it has none.
func Column(schema *arrow.Schema) (int, error) {
	i := arrowblock.TimeColumn(schema)
	if i < 0 {
		return 0, errors.New("there is no time column, as none has timestamps or dates")
	}
	if f := schema.Field(i); !layout.HoldsTimes(f.Type) {
		return 0, fmt.Errorf("column %q cannot be the time column, as its type is %s", f.Name, f.Type)
	}
	return i, nil
}

// SameColumns is [layout.SameColumns] for two producers, of which one's schema will stand for both.
// So it also wants the same annotations and, if timed, the same time column.
func SameColumns(got, want *arrow.Schema, timed bool) error {
	err := layout.SameColumns(got, want)
	for i := 0; err == nil && i < got.NumFields(); i++ {
		err = layout.SameAnnotations(got.Field(i), want.Field(i), got.Field(i).Name)
	}
	if err == nil && timed && arrowblock.TimeColumn(got) != arrowblock.TimeColumn(want) {
		return fmt.Errorf("%w: it has another time column", weir.ErrSchema)
	}
	return err
}
