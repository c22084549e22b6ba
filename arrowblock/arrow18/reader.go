package arrow18

import (
	"context"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	array15 "github.com/apache/arrow/go/v15/arrow/array"

	"github.com/weir/weir/sources"
)

// NewRecordReader returns a source in the form that libraries on v18 take. It waits for the
// schema, and ctx also bounds every later read. Check Err when Next returns false.
//
// It leaves out watermarks and markers: to see those, give the source's blocks to [ToRecordBatch].
// Releasing the reader closes the source. After an error here, the source is still open.
func NewRecordReader(ctx context.Context, source *sources.Source) (array.RecordReader, error) {
	schema15, err := source.Schema(ctx)
	if err != nil {
		return nil, err
	}
	r := new(reader)
	if r.schema, err = ToSchema(schema15); err != nil {
		return nil, err
	}
	if r.records, err = source.RecordReader(ctx); err != nil {
		return nil, err
	}
	r.Retain()
	return r, nil
}

type reader struct {
	records array15.RecordReader
	schema  *arrow.Schema
	refs    atomic.Int64
	batch   arrow.RecordBatch // nil before the first and after the last
	err     error             // of a conversion
}

func (r *reader) Schema() *arrow.Schema          { return r.schema }
func (r *reader) RecordBatch() arrow.RecordBatch { return r.batch }
func (r *reader) Record() arrow.RecordBatch      { return r.batch }
func (r *reader) Retain()                        { r.refs.Add(1) }

func (r *reader) Release() {
	if r.refs.Add(-1) == 0 {
		r.dropBatch()
		r.records.Release()
	}
}

func (r *reader) dropBatch() {
	if r.batch != nil {
		r.batch.Release()
		r.batch = nil
	}
}

func (r *reader) Next() bool {
	r.dropBatch()
	if r.err != nil || !r.records.Next() {
		return false
	}
	r.batch, r.err = batchOf(r.records.Record())
	return r.err == nil
}

func (r *reader) Err() error {
	if r.err != nil {
		return r.err
	}
	return r.records.Err()
}
