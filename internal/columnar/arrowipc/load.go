package arrowipc

import (
	"math"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/internal/columnar/layout"
	"github.com/weir/weir/internal/memory/recycle"
)

const maxLength = math.MaxInt32

// A loader takes the arrays of one message, in the order of the schema.
type loader struct {
	nodes, buffers, variadic []byte // what is left of each list
	body                     *memory.Buffer
	version                  int16
	compression              *table
	claimed                  int  // the bytes of the buffers so far
	inflated                 *int // the Decoder's
	dictionaries             map[int64]*array.Data
	texts                    []byte // the room that is left for copies of text, or nil if that stays in the body
}

func (d *Decoder) newLoader(m message, header table) *loader {
	if !d.whole {
		d.inflated = 0
	}
	l := &loader{
		nodes:        header.vector(batchNodes, pairSize),
		buffers:      header.vector(batchBuffers, pairSize),
		variadic:     header.vector(batchVariadic, 8),
		body:         memory.NewBufferBytes(m.body),
		version:      m.version,
		dictionaries: d.dictionaries,
		inflated:     &d.inflated,
	}
	if t, ok := header.child(batchCompression); ok {
		l.compression = &t
	}
	if owner := d.owner; owner != nil {
		owner.Retain() // for good, unless the body can be given back
		if d.reuse.prepare(l) {
			l.body = memory.NewBufferWithAllocator(m.body, recycle.OnFree(owner.Release))
		}
	}
	return l
}

// pop takes the first integer from a list.
func pop(list *[]byte) int {
	v := layout.Int((*list)[:8:len(*list)], 8, 0)
	*list = (*list)[8:]
	return v
}

// load returns the next array, checked.
func (l *loader) load(s *shape) (*array.Data, error) {
	n, nulls := pop(&l.nodes), pop(&l.nodes)
	if n < 0 || n > maxLength || nulls < 0 || nulls > n {
		return nil, corrupt("an array has %d values and %d nulls", n, nulls)
	}
	buffers, err := l.loadBuffers(s.kind)
	if err != nil {
		return nil, err
	}
	if s.kind == layout.Null {
		nulls = n
	} else if nulls == 0 && buffers[0] != nil {
		buffers[0].Release()
		buffers[0] = nil
	}

	var data *array.Data
	if s.kind == layout.Dictionary {
		values := l.dictionaries[s.id]
		if values == nil {
			// A stream may leave it out until a row needs it, which check sees to.
			empty, _ := concat(arrow.NewSchema([]arrow.Field{{Type: s.values.dtype}}, nil), nil)
			values = empty.Column(0).Data().(*array.Data)
		}
		data = array.NewDataWithDictionary(s.dtype, n, buffers, nulls, 0, values)
	} else {
		var children []arrow.ArrayData
		for i := range s.children {
			child, err := l.load(&s.children[i])
			if err != nil {
				return nil, err
			}
			children = append(children, child)
		}
		data = array.NewData(s.dtype, n, buffers, children, nulls, 0)
	}
	memory.ReleaseBuffers(buffers)
	return data, check(s, data)
}

// loadBuffers returns an array's buffers as Arrow Go lays them out: always with
// a place for the null bitmap.
func (l *loader) loadBuffers(kind layout.Kind) ([]*memory.Buffer, error) {
	count := 1
	switch kind {
	case layout.Null, layout.FixedList, layout.Struct, layout.RunEnd:
	case layout.Bool, layout.Fixed, layout.List, layout.SparseUnion, layout.Dictionary:
		count = 2
	case layout.Binary, layout.ListView, layout.DenseUnion:
		count = 3
	case layout.View:
		extra := pop(&l.variadic)
		if extra < 0 || extra > len(l.buffers)/pairSize {
			return nil, corrupt("views claim %d buffers", extra)
		}
		count = 2 + extra
	}
	buffers := make([]*memory.Buffer, count)
	union := kind == layout.SparseUnion || kind == layout.DenseUnion
	for i := range buffers {
		// Unions had a bitmap until version 5.
		if i == 0 && !kind.HasValidity() && (!union || l.version != versionV4) {
			continue
		}
		var err error
		if buffers[i], err = l.loadBuffer(kind == layout.Binary && i == 2); err != nil {
			return nil, err
		}
	}
	return buffers, nil
}

func (l *loader) loadBuffer(isText bool) (*memory.Buffer, error) {
	offset, length := pop(&l.buffers), pop(&l.buffers)
	if length == 0 {
		return memory.NewBufferBytes(nil), nil
	}
	// Buffers that overlap would let a small body stand for a huge one.
	l.claimed += length
	if offset < 0 || length < 0 || offset > l.body.Len()-length || l.claimed > l.body.Len() {
		return nil, corrupt("a buffer lies outside the body")
	}
	content := l.body.Bytes()[offset : offset+length]
	switch {
	case l.compression != nil:
		content, err := l.inflate(content)
		return memory.NewBufferBytes(aligned(content)), err
	case isText && l.texts != nil:
		return memory.NewBufferBytes(l.copyText(content)), nil
	case offset%8 != 0:
		return memory.NewBufferBytes(aligned(content)), nil
	default:
		return memory.SliceBuffer(l.body, offset, length), nil
	}
}
