package sources

import (
	"context"
	"errors"
	"io"
	"sync/atomic"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"

	"github.com/weir/weir/arrowblock"
)

// RecordReader returns the Source in the form that Arrow libraries take. It waits
// for the schema, and ctx also bounds every later read. As with any RecordReader,
// check Err when Next returns false. It leaves out watermarks and markers. Releasing it closes
// the Source.
func (s *Source) RecordReader(ctx context.Context) (array.RecordReader, error) {
	schema, err := s.Schema(ctx)
	if err != nil {
		return nil, err
	}
	r := &recordReader{ctx: ctx, source: s, schema: schema}
	r.Retain()
	return r, nil
}

type recordReader struct {
	ctx    context.Context
	source *Source
	schema *arrow.Schema
	refs   atomic.Int64
	block  arrowblock.Block
	err    error
}

func (r *recordReader) Schema() *arrow.Schema { return r.schema }
func (r *recordReader) Record() arrow.Record  { return r.block.Record() }
func (r *recordReader) Retain()               { r.refs.Add(1) }

func (r *recordReader) Release() {
	if r.refs.Add(-1) == 0 {
		r.block.Release()
		r.source.Close()
	}
}

func (r *recordReader) Next() bool {
	for r.err == nil {
		r.block.Release()
		r.block, r.err = r.source.Next(r.ctx)
		if r.block.Len() > 0 {
			break
		}
	}
	return r.err == nil
}

func (r *recordReader) Err() error {
	if errors.Is(r.err, io.EOF) {
		return nil
	}
	return r.err
}
