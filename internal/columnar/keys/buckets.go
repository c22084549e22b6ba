package keys

import (
	"fmt"
	"time"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/internal/columnar/layout"
)

// Buckets reduces a time to the number of its bucket since 1970, modulo n. That is 0
// for a null.
func Buckets(dt arrow.DataType, width time.Duration, n int) (Reducer, error) {
	unit := unitOf(dt)
	if width%unit != 0 {
		return nil, fmt.Errorf("a bucket of %s is not a multiple of its unit, %s", width, unit)
	}
	units, count := int64(width/unit), int64(n)
	return encoded(dt, 0, func(words []uint64, d arrow.ArrayData) {
		for i, t := range layout.Times(d) {
			bucket := t / units
			if t%units < 0 {
				bucket--
			}
			words[i] = uint64((bucket%count + count) % count)
		}
	}), nil
}

// unitOf returns what a column that [layout.HoldsTimes] counts. Plain integers count
// milliseconds, as in IoTDB.
func unitOf(dt arrow.DataType) time.Duration {
	switch dt := dt.(type) {
	case *arrow.TimestampType:
		return dt.Unit.Multiplier()
	case *arrow.Date32Type:
		return 24 * time.Hour
	default:
		return time.Millisecond
	}
}
