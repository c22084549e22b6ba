package arrow18

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	arrow15 "github.com/apache/arrow/go/v15/arrow"
	memory15 "github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/internal/columnar/layout"
)

// A sharer18 is the reverse of a [sharer15]. It too keeps capacities and parents, for a
// task that sends on some columns of what it has received.
type sharer18 struct {
	parent *memory15.Buffer
	shared *memory.Buffer
}

// data returns an array of the type dt over the buffers of d. The caller releases it.
func (s *sharer18) data(d arrow15.ArrayData, dt arrow.DataType) *array.Data {
	buffers := make([]*memory.Buffer, len(d.Buffers()))
	for i, b := range d.Buffers() {
		if b != nil {
			buffers[i] = s.buffer(b)
		}
	}
	var children []arrow.ArrayData
	if len(d.Children()) > 0 {
		for i, child := range storage18(dt).(arrow.NestedType).Fields() {
			children = append(children, s.data(d.Children()[i], child.Type))
		}
	}
	data := array.NewData(dt, d.Len(), buffers, children, d.NullN(), d.Offset())
	memory.ReleaseBuffers(buffers)
	for _, child := range children {
		child.Release()
	}
	if values := layout.Values(d); values != nil {
		dictionary := s.data(values, storage18(dt).(*arrow.DictionaryType).ValueType)
		data.SetDictionary(dictionary)
		dictionary.Release()
	}
	return data
}

func storage18(dt arrow.DataType) arrow.DataType {
	if extended, ok := dt.(arrow.ExtensionType); ok {
		return extended.StorageType()
	}
	return dt
}

func (s *sharer18) buffer(b *memory15.Buffer) *memory.Buffer {
	parent := b
	for parent.Parent() != nil {
		parent = parent.Parent()
	}
	if parent == b {
		return bufferTo18(b)
	}
	if parent != s.parent {
		s.parent, s.shared = parent, bufferTo18(parent)
		defer s.shared.Release()
	}
	return memory.SliceBuffer(s.shared, cap(parent.Buf())-cap(b.Buf()), b.Len())
}

func bufferTo18(b *memory15.Buffer) *memory.Buffer {
	b.Retain()
	shared := memory.NewBufferWithAllocator(b.Buf(), (*owner15)(b))
	shared.ResizeNoShrink(b.Len())
	return shared
}

// An owner15 poses as the allocator of a v18 buffer over its memory, to learn when that is released.
type owner15 memory15.Buffer

func (o *owner15) Free([]byte) { (*memory15.Buffer)(o).Release() }

// The buffers of an array are never resized, so nothing calls these.
func (*owner15) Allocate(int) []byte           { panic(notResizable) }
func (*owner15) Reallocate(int, []byte) []byte { panic(notResizable) }
