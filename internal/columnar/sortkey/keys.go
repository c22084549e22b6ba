// Package sortkey compares and sorts rows by several columns of any ordered type.
//
// It reads each key column of a record once, into whole numbers or into strings that compare as the
// values do. Strings point into the record, so a key is never copied however long it is.
package sortkey

import (
	"errors"
	"fmt"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/columnar/gather"
	"github.com/weir/weir/internal/columnar/layout"
)

// A Spec is arrowblock.SortKey, which this package cannot import.
type Spec struct {
	Column                 string
	Descending, NullsFirst bool
}

// Specs converts a list of arrowblock.SortKey.
func Specs[K ~struct {
	Column     string `json:"column"`
	Descending bool   `json:"descending,omitempty"`
	NullsFirst bool   `json:"nulls_first,omitempty"`
}](keys []K) (specs []Spec) {
	for _, key := range keys {
		specs = append(specs, Spec(key))
	}
	return specs
}

// An Order is some Specs, found in a schema.
type Order struct {
	specs   []Spec
	indices []int         // of their columns
	schema  *arrow.Schema // of the key columns alone, without dictionaries or runs
}

// New returns an error unless each of specs names a column that has an order.
func New(schema *arrow.Schema, specs []Spec) (*Order, error) {
	if len(specs) == 0 {
		return nil, errors.New("an order needs at least one column")
	}
	o := &Order{specs: specs}
	var fields []arrow.Field
	for _, spec := range specs {
		i, err := layout.Column(schema, spec.Column)
		if err != nil {
			return nil, err
		}
		plain := layout.Plain(schema.Field(i).Type)
		if classOf(plain) == unordered {
			return nil, fmt.Errorf("rows cannot be sorted by column %q, as its type is %s", spec.Column, schema.Field(i).Type)
		}
		o.indices, fields = append(o.indices, i), append(fields, arrow.Field{Name: spec.Column, Type: plain, Nullable: true})
	}
	o.schema = arrow.NewSchema(fields, nil)
	return o, nil
}

// Comparable returns a weir.ErrSchema unless the keys of another Order, with the same Specs, can be
// compared with this one's.
func (o *Order) Comparable(other *Order) error {
	for i, spec := range o.specs {
		own, theirs := o.schema.Field(i).Type, other.schema.Field(i).Type
		if !arrow.TypeEqual(own, theirs) && (classOf(own) != bytewise || classOf(theirs) != bytewise) {
			return fmt.Errorf("%w: the key %q is %s, not %s", weir.ErrSchema, spec.Column, theirs, own)
		}
	}
	return nil
}

// Keys are those of the rows of one record. They are valid for as long as that is.
type Keys struct {
	order   *Order
	record  arrow.Record
	columns []column
}

// Keys reads the key columns of a record that has the Order's schema.
func (o *Order) Keys(rec arrow.Record) *Keys {
	k := &Keys{order: o, record: rec, columns: make([]column, len(o.specs))}
	for i, spec := range o.specs {
		k.columns[i] = readColumn(rec.Column(o.indices[i]).Data(), spec)
	}
	return k
}

// Order returns that of the Keys.
func (k *Keys) Order() *Order { return k.order }

// Len returns the number of rows.
func (k *Keys) Len() int { return int(k.record.NumRows()) }

// Compare compares row i with row j of other, as [cmp.Compare] does.
func (k *Keys) Compare(i int, other *Keys, j int) int { return k.compareFrom(0, i, other, j) }

func (k *Keys) compareFrom(first, i int, other *Keys, j int) int {
	for c := first; c < len(k.columns); c++ {
		if order := k.columns[c].compare(i, &other.columns[c], j); order != 0 {
			return order
		}
	}
	return 0
}

// FirstUnsorted returns the first row that belongs before the one above it, or -1. It goes a column at
// a time, through the rows that are tied so far.
func (k *Keys) FirstUnsorted() int {
	first, buffer := -1, [512]int32{}
	for from := 1; from < k.Len() && first < 0; from += len(buffer) {
		ties := buffer[:min(len(buffer), k.Len()-from)]
		for i := range ties {
			ties[i] = int32(from + i)
		}
		for c := range k.columns {
			var unsorted int
			if ties, unsorted = k.columns[c].keepTies(ties); unsorted >= 0 {
				first = unsorted
			}
		}
	}
	return first
}

// Take returns the key columns of some rows, without dictionaries or runs. It is on the Go heap.
func (k *Keys) Take(rows ...int) arrow.Record { return gather.Plain(k.record, k.order.indices, rows) }

// Copy returns the Keys of one row, which outlast the record.
func (k *Keys) Copy(row int) *Keys {
	alone := Order{specs: k.order.specs, schema: k.order.schema}
	for i := range alone.specs {
		alone.indices = append(alone.indices, i)
	}
	return alone.Keys(k.Take(row))
}

// Describe returns a row's key as text, for an error.
func (k *Keys) Describe(row int) string {
	var values []string
	for _, column := range k.Take(row).Columns() {
		values = append(values, fmt.Sprintf("%.40q", column.ValueStr(0)))
	}
	return strings.Join(values, ", ")
}

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}
