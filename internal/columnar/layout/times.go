package layout

import "github.com/apache/arrow/go/v15/arrow"

// HoldsTimes reports whether a column of this type can be the time column.
func HoldsTimes(dt arrow.DataType) bool {
	switch dt.ID() {
	case arrow.TIMESTAMP, arrow.DATE32, arrow.DATE64, arrow.INT32, arrow.INT64:
		return true
	default:
		return false
	}
}

// Times returns the values of an array that [HoldsTimes] and is not empty. They
// may point into it.
func Times(d arrow.ArrayData) []int64 {
	if _, width := Of(d.DataType()); width == 8 {
		return Cast[int64](Bytes(d, 1))[d.Offset():][:d.Len()]
	}
	times := make([]int64, d.Len())
	for i, t := range Cast[int32](Bytes(d, 1))[d.Offset():][:d.Len()] {
		times[i] = int64(t)
	}
	return times
}
