package arrowipc

import (
	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/bitutil"

	"github.com/weir/weir/internal/columnar/layout"
)

// check makes sure that no value of d can lead a reader outside a buffer. Its
// children and dictionary have been checked, and its offset is zero.
func check(s *shape, d arrow.ArrayData) error {
	n := d.Len()
	if n == 0 {
		return nil
	}
	if !nullsAgree(s.kind, d) {
		return corrupt("the null count disagrees with the bitmap")
	}
	first, second := len(layout.Bytes(d, 1)), len(layout.Bytes(d, 2))
	ok := true
	switch s.kind {
	case layout.Null:
	case layout.Bool:
		ok = first >= (n+7)/8
	case layout.Fixed:
		ok = first >= n*s.width
	case layout.Binary:
		ok = offsetsFit(d, s.width, second)
	case layout.View:
		ok = first >= n*s.width && viewsFit(d)
	case layout.List:
		ok = offsetsFit(d, s.width, d.Children()[0].Len())
	case layout.ListView:
		ok = min(first, second) >= n*s.width && listViewsFit(d, s.width)
	case layout.FixedList:
		ok = childrenReach(d, n*s.width)
	case layout.Struct:
		ok = childrenReach(d, n)
	case layout.SparseUnion:
		ok = first >= n && childrenReach(d, n) && unionFits(d, false)
	case layout.DenseUnion:
		ok = first >= n && second >= 4*n && unionFits(d, true)
	case layout.RunEnd:
		ok = runsFit(d, s.width)
	case layout.Dictionary:
		ok = first >= n*s.width && indicesFit(d, s.width)
	}
	if !ok {
		return corrupt("values of type %s lie outside their buffers", s.dtype)
	}
	return nil
}

func nullsAgree(kind layout.Kind, d arrow.ArrayData) bool {
	if d.NullN() == 0 || kind == layout.Null {
		return true
	}
	bitmap := layout.Bytes(d, 0)
	return kind.HasValidity() && len(bitmap) >= (d.Len()+7)/8 &&
		bitutil.CountSetBits(bitmap, 0, d.Len()) == d.Len()-d.NullN()
}

func offsetsFit(d arrow.ArrayData, width, limit int) bool {
	offsets, size := layout.Bytes(d, 1), (d.Len()+1)*width
	if len(offsets) < size {
		return false
	}
	if width == 4 {
		return ascending(layout.Cast[int32](offsets[:size]), limit)
	}
	return ascending(layout.Cast[int64](offsets[:size]), limit)
}

func ascending[T int32 | int64](offsets []T, limit int) bool {
	var last T
	for _, offset := range offsets {
		if offset < last {
			return false
		}
		last = offset
	}
	return int(last) <= limit
}

func viewsFit(d arrow.ArrayData) bool {
	views, validity := layout.Cast[[4]int32](layout.Bytes(d, 1)), layout.Validity(d)
	for i, view := range views[:d.Len()] {
		length, buffer, offset := int(view[0]), int(view[2]), int(view[3])
		if layout.IsNull(validity, i) || length >= 0 && length <= layout.ViewInline {
			continue
		}
		if length < 0 || buffer < 0 || offset < 0 || offset+length > len(layout.Bytes(d, 2+buffer)) {
			return false
		}
	}
	return true
}

func listViewsFit(d arrow.ArrayData, width int) bool {
	offsets, sizes, items := layout.Bytes(d, 1), layout.Bytes(d, 2), d.Children()[0].Len()
	for i := range d.Len() {
		offset, size := layout.Int(offsets, width, i), layout.Int(sizes, width, i)
		if offset < 0 || size < 0 || offset > items-size {
			return false
		}
	}
	return true
}

func childrenReach(d arrow.ArrayData, n int) bool {
	for _, child := range d.Children() {
		if child.Len() < n {
			return false
		}
	}
	return true
}

func unionFits(d arrow.ArrayData, dense bool) bool {
	childOf := layout.Storage(d.DataType()).(arrow.UnionType).ChildIDs()
	for i, code := range layout.Bytes(d, 1)[:d.Len()] {
		if int(code) >= len(childOf) || childOf[code] < 0 {
			return false
		}
		if dense {
			if at := layout.Int(layout.Bytes(d, 2), 4, i); at < 0 || at >= d.Children()[childOf[code]].Len() {
				return false
			}
		}
	}
	return true
}

func runsFit(d arrow.ArrayData, width int) bool {
	ends, last := d.Children()[0], 0
	for i := range ends.Len() {
		end := layout.Int(layout.Bytes(ends, 1), width, i)
		if end <= last {
			return false
		}
		last = end
	}
	return last >= d.Len() && d.Children()[1].Len() >= ends.Len()
}

func indicesFit(d arrow.ArrayData, width int) bool {
	mask := layout.IndexMask(layout.Storage(d.DataType()).(*arrow.DictionaryType))
	indices, validity, entries := layout.Bytes(d, 1), layout.Validity(d), d.Dictionary().Len()
	for i := range d.Len() {
		if index := layout.Int(indices, width, i) & mask; (index < 0 || index >= entries) && !layout.IsNull(validity, i) {
			return false
		}
	}
	return true
}
