package files

import (
	"errors"
	"io"
	"sync"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/internal/columnar/layout"
)

// aheadBytes is the size of a batch above which the next is not read while it is in use.
const aheadBytes = 64 << 20

// A batchReader reads a format that has a schema.
type batchReader interface {
	Schema() *arrow.Schema
	Read() (arrow.Record, error)
}

// openBatches calls open for the schema, and again for the rows.
func (in *Input) openBatches(open func(workers int) (batchReader, error)) error {
	first, err := open(1)
	if err != nil {
		return in.blame(err)
	}
	schema := first.Schema()
	in.own = schema
	in.each = func(workers int, use func(arrow.Record) error) error {
		r, err := open(workers)
		if err != nil {
			return in.blame(err)
		} else if layout.SameColumns(r.Schema(), schema) != nil {
			return in.blame(errReplaced)
		}
		return in.eachBatch(r, workers, use)
	}
	return nil
}

// eachBatch reads one batch ahead, if there is a core for that.
func (in *Input) eachBatch(r batchReader, workers int, use func(arrow.Record) error) error {
	next := r.Read
	for {
		rec, err := next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return in.blame(err)
		}
		if next = r.Read; workers > 1 && layout.Retained(rec) <= aheadBytes {
			next = sync.OnceValues(r.Read)
			go next() //nolint:errcheck // the next call returns the same
		}
		err = use(rec)
		if rec.Release(); err != nil {
			return err
		}
	}
}
