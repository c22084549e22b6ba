// Package layout sorts Arrow's many types into the few ways that they lie in
// memory, so that a kernel is written once for each way.
//
// A position in this package counts from the start of an array's buffers: it
// includes the array's offset.
package layout

import (
	"encoding/binary"
	"unsafe"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/bitutil"
)

// Kind is a physical layout of the Arrow columnar format.
type Kind uint8

// The kinds. The comments give the meaning of the width that [Of] returns.
const (
	Null        Kind = iota
	Bool             // one bit a value
	Fixed            // bytes a value
	Binary           // bytes an offset
	View             // bytes a view
	List             // bytes an offset; a map is a list
	ListView         // bytes an offset
	FixedList        // items a list
	Struct           // no width
	SparseUnion      // no width
	DenseUnion       // no width
	RunEnd           // bytes a run end
	Dictionary       // bytes an index
)

// HasValidity reports whether arrays of this kind have a null bitmap.
func (k Kind) HasValidity() bool {
	return k != Null && k != SparseUnion && k != DenseUnion && k != RunEnd
}

// Storage returns the type that holds an extension type's values, and any
// other type unchanged. A [SmallDecimalType] does not count as an extension.
func Storage(dt arrow.DataType) arrow.DataType {
	for IsExtension(dt) {
		dt = dt.(arrow.ExtensionType).StorageType()
	}
	return dt
}

// Plain returns the type of the values under dictionaries, runs and extensions.
func Plain(dt arrow.DataType) arrow.DataType {
	switch dt := Storage(dt).(type) {
	case *arrow.DictionaryType:
		return Plain(dt.ValueType)
	case *arrow.RunEndEncodedType:
		return Plain(dt.Encoded())
	default:
		return dt
	}
}

// Of returns the layout of a type.
func Of(dt arrow.DataType) (kind Kind, width int) {
	switch dt := Storage(dt).(type) {
	case *arrow.BooleanType:
		return Bool, 0
	case *arrow.DictionaryType:
		return Dictionary, dt.BitWidth() / 8
	case arrow.FixedWidthDataType:
		return Fixed, dt.BitWidth() / 8
	case *arrow.StringType, *arrow.BinaryType:
		return Binary, 4
	case *arrow.LargeStringType, *arrow.LargeBinaryType:
		return Binary, 8
	case *arrow.StringViewType, *arrow.BinaryViewType:
		return View, ViewSize
	case *arrow.ListType, *arrow.MapType:
		return List, 4
	case *arrow.LargeListType:
		return List, 8
	case *arrow.ListViewType:
		return ListView, 4
	case *arrow.LargeListViewType:
		return ListView, 8
	case *arrow.FixedSizeListType:
		return FixedList, int(dt.Len())
	case *arrow.StructType:
		return Struct, 0
	case *arrow.SparseUnionType:
		return SparseUnion, 0
	case *arrow.DenseUnionType:
		return DenseUnion, 0
	case *arrow.RunEndEncodedType:
		_, width = Of(dt.RunEnds())
		return RunEnd, width
	default:
		return Null, 0
	}
}

// Children returns the types of a nested type's child arrays.
func Children(dt arrow.DataType) []arrow.DataType {
	nested, ok := Storage(dt).(arrow.NestedType)
	if !ok {
		return nil
	}
	var types []arrow.DataType
	for _, f := range nested.Fields() {
		types = append(types, f.Type)
	}
	return types
}

// Bytes returns buffer i of an array, or nil if it has none.
func Bytes(d arrow.ArrayData, i int) []byte {
	if buffers := d.Buffers(); i < len(buffers) && buffers[i] != nil {
		return buffers[i].Bytes()
	}
	return nil
}

// Validity returns an array's null bitmap, or nil if it is known to have no nulls.
func Validity(d arrow.ArrayData) []byte {
	if bitmap := Bytes(d, 0); d.NullN() != 0 && len(bitmap) > 0 {
		return bitmap
	}
	return nil
}

// Values returns an array's dictionary, or nil if it has none.
func Values(d arrow.ArrayData) arrow.ArrayData {
	if values, _ := d.Dictionary().(*array.Data); values != nil {
		return values
	}
	return nil
}

// IsNull reports whether the value at a position is null, given [Validity].
func IsNull(validity []byte, pos int) bool {
	return validity != nil && bitutil.BitIsNotSet(validity, pos)
}

// Cast views bytes as values of a type that holds no pointers.
func Cast[T any](b []byte) []T {
	var value T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/int(unsafe.Sizeof(value)))
}

// Int reads the signed integer at a position in a buffer of them.
func Int(b []byte, width, pos int) int {
	switch width {
	case 1:
		return int(int8(b[pos]))
	case 2:
		return int(int16(binary.LittleEndian.Uint16(b[2*pos:])))
	case 4:
		return int(int32(binary.LittleEndian.Uint32(b[4*pos:])))
	default:
		return int(binary.LittleEndian.Uint64(b[8*pos:]))
	}
}

// PutInt is the reverse of [Int].
func PutInt(b []byte, width, pos, v int) {
	switch width {
	case 1:
		b[pos] = byte(v)
	case 2:
		binary.LittleEndian.PutUint16(b[2*pos:], uint16(v))
	case 4:
		binary.LittleEndian.PutUint32(b[4*pos:], uint32(v))
	default:
		binary.LittleEndian.PutUint64(b[8*pos:], uint64(v))
	}
}

// IndexMask turns what [Int] reads into a dictionary index: index = Int & mask.
// It undoes the sign of an index type that has none.
func IndexMask(dt *arrow.DictionaryType) int {
	if bits := dt.BitWidth(); bits < 64 && arrow.IsUnsignedInteger(dt.IndexType.ID()) {
		return int(uint(1)<<bits - 1)
	}
	return -1
}

// A view is 16 bytes: the value's length, then a short value itself, or else
// four bytes of it, the number of its buffer and its offset there.
const (
	ViewSize   = 16
	ViewInline = 12
)

// Value returns the bytes at a position of a Fixed, Binary or View array.
// The value must not be null.
func Value(d arrow.ArrayData, kind Kind, width, pos int) []byte {
	b := Bytes(d, 1)
	switch kind {
	case Binary:
		return Bytes(d, 2)[Int(b, width, pos):Int(b, width, pos+1)]
	case View:
		view := b[pos*ViewSize:]
		n := Int(view, 4, 0)
		if n <= ViewInline {
			return view[4 : 4+n]
		}
		return Bytes(d, 2+Int(view, 4, 2))[Int(view, 4, 3):][:n]
	default:
		return b[pos*width:][:width]
	}
}

// Run returns which run of a RunEnd array covers a position, counting from the
// first element of its children.
func Run(d arrow.ArrayData, width, pos int) int {
	ends := d.Children()[0]
	b, lo, hi := Bytes(ends, 1), 0, ends.Len()
	for lo < hi {
		if mid := (lo + hi) / 2; Int(b, width, ends.Offset()+mid) > pos {
			hi = mid
		} else {
			lo = mid + 1
		}
	}
	return lo
}

// Resolve returns the plain array that has a row's value, and the value's index there, or -1 for a null.
func Resolve(d arrow.ArrayData, row int) (arrow.ArrayData, int) {
	for {
		kind, width := Of(d.DataType())
		switch pos := d.Offset() + row; {
		case kind == RunEnd:
			d, row = d.Children()[1], Run(d, width, pos)
		case kind == Null || IsNull(Validity(d), pos):
			return d, -1
		case kind == Dictionary:
			mask := IndexMask(Storage(d.DataType()).(*arrow.DictionaryType))
			d, row = d.Dictionary(), Int(Bytes(d, 1), width, pos)&mask
		default:
			return d, row
		}
	}
}
