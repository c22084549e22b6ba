package arrow18

import (
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	arrow15 "github.com/apache/arrow/go/v15/arrow"
)

var (
	schemas15 cache[*arrow.Schema, *arrow15.Schema]
	schemas18 cache[*arrow15.Schema, *arrow.Schema]
)

// A cache remembers converted schemas. Converting one takes longer than sending a small block,
// and a sink checks a block's columns only when its schema is another object than the last.
//
// It forgets everything when it is full, so the schemas of past queries do not pile up.
type cache[From, To interface{ NumFields() int }] struct {
	known   sync.Map     // From to To
	columns atomic.Int64 // of all in known, with one more for each schema
}

const maxCachedColumns = 1 << 13

func (c *cache[From, To]) get(from From, convert func(From) (To, error)) (To, error) {
	if to, ok := c.known.Load(from); ok {
		return to.(To), nil
	}
	to, err := convert(from)
	if err != nil {
		return to, err
	}
	// The first to pass the limit stays, so that a schema of any width is remembered.
	if c.columns.Load() > maxCachedColumns {
		c.columns.Store(0)
		c.known.Clear()
	}
	c.columns.Add(int64(from.NumFields()) + 1)
	c.known.Store(from, to)
	return to, nil
}
