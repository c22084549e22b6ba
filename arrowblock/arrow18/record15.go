package arrow18

import (
	"fmt"
	"sync/atomic"

	arrow15 "github.com/apache/arrow/go/v15/arrow"
	array15 "github.com/apache/arrow/go/v15/arrow/array"
)

// A record15 is a v15 record whose columns were made for its schema. The library's own
// compares the type of each by reflection, which is a third of the cost of converting a batch.
type record15 struct {
	refs    atomic.Int64
	schema  *arrow15.Schema
	columns []arrow15.Array // each with a reference of the record's
	rows    int64
}

func (r *record15) Schema() *arrow15.Schema    { return r.schema }
func (r *record15) NumRows() int64             { return r.rows }
func (r *record15) NumCols() int64             { return int64(len(r.columns)) }
func (r *record15) Columns() []arrow15.Array   { return r.columns }
func (r *record15) Column(i int) arrow15.Array { return r.columns[i] }
func (r *record15) ColumnName(i int) string    { return r.schema.Field(i).Name }
func (r *record15) Retain()                    { r.refs.Add(1) }

func (r *record15) Release() {
	if r.refs.Add(-1) == 0 {
		for _, column := range r.columns {
			column.Release()
		}
		r.columns = nil
	}
}

// standard returns the library's record of the same columns, to do what is rarely asked.
func (r *record15) standard() arrow15.Record { return array15.NewRecord(r.schema, r.columns, r.rows) }

func (r *record15) NewSlice(from, to int64) arrow15.Record {
	rec := r.standard()
	defer rec.Release()
	return rec.NewSlice(from, to)
}

func (r *record15) SetColumn(i int, column arrow15.Array) (arrow15.Record, error) {
	rec := r.standard()
	defer rec.Release()
	return rec.SetColumn(i, column)
}

func (r *record15) MarshalJSON() ([]byte, error) {
	rec := r.standard()
	defer rec.Release()
	return rec.MarshalJSON()
}

func (r *record15) String() string {
	rec := r.standard()
	defer rec.Release()
	return fmt.Sprint(rec)
}
