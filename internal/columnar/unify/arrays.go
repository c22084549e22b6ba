package unify

import (
	"errors"
	"fmt"
	"math"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/bitutil"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/internal/columnar/gather"
	"github.com/weir/weir/internal/columnar/layout"
)

func buffersOf(contents ...[]byte) (buffers []*memory.Buffer) {
	for _, content := range contents {
		buffers = append(buffers, memory.NewBufferBytes(content))
	}
	return buffers
}

// nulls returns n nulls. The library's own function lacks views.
func nulls(dt arrow.DataType, n int) (_ arrow.ArrayData, err error) {
	kind, width := layout.Of(dt)
	if kind == layout.Null {
		return array.NewData(dt, n, []*memory.Buffer{nil}, nil, n, 0), nil
	} else if !kind.HasValidity() {
		return nil, fmt.Errorf("cannot be filled with nulls, as its type is %s", dt)
	}
	zeros, items := make([]byte, (n+1)*max(width, 1)), 0
	buffers := buffersOf(zeros[:(n+7)/8], zeros)
	switch kind {
	case layout.Binary, layout.ListView:
		buffers = append(buffers, buffers[1])
	case layout.Struct, layout.FixedList:
		buffers, items = buffers[:1], n
		if kind == layout.FixedList {
			items *= width
		}
	}
	children := make([]arrow.ArrayData, len(layout.Children(dt)))
	for i, child := range layout.Children(dt) {
		if children[i], err = nulls(child, items); err != nil {
			return nil, err
		}
	}
	data := array.NewData(dt, n, buffers, children, n, 0)
	if dict, ok := layout.Storage(dt).(*arrow.DictionaryType); ok {
		values, err := nulls(dict.ValueType, 0)
		if err != nil {
			return nil, err
		}
		data.SetDictionary(values)
	}
	return data, nil
}

// eachValue calls use for the rows that are not null, and returns a bitmap of them.
func eachValue(d arrow.ArrayData, use func(row int, value []byte) error) (validity []byte, nulls int, err error) {
	kind, width := layout.Of(layout.Plain(d.DataType()))
	validity = make([]byte, (d.Len()+7)/8)
	for row := range d.Len() {
		values, at := layout.Resolve(d, row)
		if at < 0 {
			nulls++
			continue
		}
		bitutil.SetBit(validity, row)
		if err := use(row, layout.Value(values, kind, width, values.Offset()+at)); err != nil {
			return nil, 0, err
		}
	}
	return validity, nulls, nil
}

// castScalars converts values that are not nested, from under a dictionary too.
func castScalars(d arrow.ArrayData, to arrow.DataType) (arrow.ArrayData, error) {
	kind, width := layout.Of(to)
	if kind != layout.Fixed {
		return castBytes(d, to)
	}
	from := layout.Plain(d.DataType())
	convert, values := conversionOf(from, to), make([]byte, d.Len()*width)
	validity, nulls, err := eachValue(d, func(row int, value []byte) error {
		if convert(values[row*width:][:width], value) {
			return nil
		}
		one := array.MakeFromData(array.NewData(from, 1, []*memory.Buffer{nil, memory.NewBufferBytes(value)}, nil, 0, 0))
		return fmt.Errorf("has the %s value %s, which %s cannot hold", from, one.ValueStr(0), to)
	})
	if err != nil {
		return nil, err
	}
	return array.NewData(to, d.Len(), buffersOf(validity, values), nil, nulls, 0), nil
}

var errTooLong = errors.New("has over 2 GiB in one batch; write smaller batches")

// castBytes lays out text or bytes anew.
func castBytes(d arrow.ArrayData, to arrow.DataType) (arrow.ArrayData, error) {
	kind, width := layout.Of(to)
	if kind == layout.Bool {
		return nil, fmt.Errorf("is %s, not %s", d.DataType(), to)
	}
	places, content := make([]byte, (d.Len()+1)*width), []byte{}
	validity, nulls, err := eachValue(d, func(row int, value []byte) error {
		if len(content)+len(value) > math.MaxInt32 {
			return errTooLong
		} else if kind == layout.Binary {
			content = append(content, value...)
			layout.PutInt(places, width, row+1, len(content))
			return nil
		}
		view := places[row*width:][:width]
		layout.PutInt(view, 4, 0, len(value))
		if copy(view[4:], value); len(value) > layout.ViewInline {
			layout.PutInt(view, 4, 2, 0)
			layout.PutInt(view, 4, 3, len(content))
			content = append(content, value...)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for row := 0; row < d.Len() && kind == layout.Binary; row++ {
		if bitutil.BitIsNotSet(validity, row) { // a null ends where it begins
			layout.PutInt(places, width, row+1, layout.Int(places, width, row))
		}
	}
	return array.NewData(to, d.Len(), buffersOf(validity, places, content), nil, nulls, 0), nil
}

func castToDictionary(d arrow.ArrayData, to *arrow.DictionaryType) (arrow.ArrayData, error) {
	if d.DataType().ID() != arrow.DICTIONARY {
		encoded, err := encode(d)
		if err != nil {
			return nil, err
		}
		d = encoded
	}
	from := d.DataType().(*arrow.DictionaryType)
	bare := array.NewData(from.IndexType, d.Len(), d.Buffers(), nil, d.NullN(), d.Offset())
	defer bare.Release()
	indices, err := cast(bare, to.IndexType)
	if err != nil {
		return nil, fmt.Errorf("has more categories than an index of %s can count", to.IndexType)
	}
	defer indices.Release()
	values, err := castField(layout.Values(d), 0, arrow.Field{Type: to.ValueType, Nullable: true}, false)
	if err != nil {
		return nil, err
	}
	defer values.Release()
	return array.NewDataWithDictionary(to, d.Len(), indices.Buffers(), indices.NullN(), indices.Offset(), values.(*array.Data)), nil
}

// encode makes a dictionary of plain values that are not nested, on the Go heap.
func encode(d arrow.ArrayData) (arrow.ArrayData, error) {
	dt := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int32, ValueType: d.DataType()}
	if kind, _ := layout.Of(dt.ValueType); kind != layout.Fixed && kind != layout.Binary && kind != layout.View {
		return nil, fmt.Errorf("is %s, not a dictionary", dt.ValueType)
	}
	indices, known := make([]byte, 4*d.Len()), map[string]int{}
	var firstRows []int32
	validity, nulls, _ := eachValue(d, func(row int, value []byte) error {
		index, ok := known[string(value)]
		if !ok {
			index, known[string(value)], firstRows = len(firstRows), len(firstRows), append(firstRows, int32(row))
		}
		layout.PutInt(indices, 4, row, index)
		return nil
	})
	column := array.MakeFromData(d)
	defer column.Release()
	rec := array.NewRecord(arrow.NewSchema([]arrow.Field{{Type: dt.ValueType, Nullable: true}}, nil), []arrow.Array{column}, int64(d.Len()))
	defer rec.Release()
	values := gather.Copy(rec, gather.List(firstRows), memory.DefaultAllocator).Column(0).Data()
	return array.NewDataWithDictionary(dt, d.Len(), buffersOf(validity, indices), nulls, 0, values.(*array.Data)), nil
}

// relist returns the buffers of a list, for another sort of list over the same items.
func relist(d arrow.ArrayData, to arrow.DataType) ([]*memory.Buffer, error) {
	fromKind, fromWidth := layout.Of(d.DataType())
	kind, width := layout.Of(to)
	end := d.Offset() + d.Len()
	offsets := make([]byte, (end+1)*8)
	for pos := d.Offset(); pos <= end && d.Len() > 0; pos++ {
		offset := pos * fromWidth
		if fromKind == layout.List {
			offset = layout.Int(layout.Bytes(d, 1), fromWidth, pos)
		}
		switch {
		case kind == layout.FixedList && offset != pos*width:
			return nil, fmt.Errorf("has a list that is null, or has other than %d items", width)
		case offset > math.MaxInt32:
			return nil, errTooLong
		case kind == layout.List:
			layout.PutInt(offsets, width, pos, offset)
		}
	}
	if kind == layout.FixedList {
		return d.Buffers()[:1], nil
	}
	return []*memory.Buffer{d.Buffers()[0], memory.NewBufferBytes(offsets[:(end+1)*width])}, nil
}
