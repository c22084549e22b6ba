package arrow18

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	arrow15 "github.com/apache/arrow/go/v15/arrow"
	array15 "github.com/apache/arrow/go/v15/arrow/array"
	memory15 "github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/internal/columnar/layout"
)

// A sharer15 makes the v15 arrays of one batch.
//
// A sink's budget counts all the memory that a block keeps alive, so a buffer keeps its spare
// capacity, and one that is a slice keeps its parent. The columns of a batch that was read from
// IPC are slices of one parent, which must be one object here too, or it would count for each.
type sharer15 struct {
	parent *memory.Buffer   // of the last buffer that had one
	shared *memory15.Buffer // over parent; the slices made of it keep it alive
}

// data returns an array of the type dt over the buffers of d. The caller releases it.
func (s *sharer15) data(d arrow.ArrayData, dt arrow15.DataType) *array15.Data {
	buffers := make([]*memory15.Buffer, len(d.Buffers()))
	for i, b := range d.Buffers() {
		if b != nil {
			buffers[i] = s.buffer(b)
		}
	}
	var children []arrow15.ArrayData
	if len(d.Children()) > 0 {
		for i, childType := range layout.Children(dt) {
			children = append(children, s.data(d.Children()[i], childType))
		}
	}
	data := array15.NewData(dt, d.Len(), buffers, children, d.NullN(), d.Offset())
	memory15.ReleaseBuffers(buffers)
	for _, child := range children {
		child.Release()
	}
	if values, _ := d.Dictionary().(*array.Data); values != nil {
		dictionary := s.data(values, layout.Storage(dt).(*arrow15.DictionaryType).ValueType)
		data.SetDictionary(dictionary)
		dictionary.Release()
	}
	return data
}

func (s *sharer15) buffer(b *memory.Buffer) *memory15.Buffer {
	parent := b
	for parent.Parent() != nil {
		parent = parent.Parent()
	}
	if parent == b {
		return bufferTo15(b)
	}
	if parent != s.parent {
		s.parent, s.shared = parent, bufferTo15(parent)
		defer s.shared.Release()
	}
	// A slice's capacity ends where its parent's does.
	return memory15.SliceBuffer(s.shared, cap(parent.Buf())-cap(b.Buf()), b.Len())
}

func bufferTo15(b *memory.Buffer) *memory15.Buffer {
	b.Retain()
	shared := memory15.NewBufferWithAllocator(b.Buf(), (*owner18)(b))
	shared.ResizeNoShrink(b.Len())
	return shared
}

// An owner18 poses as the allocator of a v15 buffer over its memory, to learn when that is released.
type owner18 memory.Buffer

func (o *owner18) Free([]byte) { (*memory.Buffer)(o).Release() }

// The buffers of an array are never resized, so nothing calls these.
func (*owner18) Allocate(int) []byte           { panic(notResizable) }
func (*owner18) Reallocate(int, []byte) []byte { panic(notResizable) }

const notResizable = "arrow18: a shared buffer cannot be resized"
