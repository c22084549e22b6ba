package tsblock

import (
	"fmt"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
)

// A wireType is the byte that gives a column's type.
type wireType byte

const (
	typeBoolean   wireType = 0
	typeInt32     wireType = 1
	typeInt64     wireType = 2
	typeFloat     wireType = 3
	typeDouble    wireType = 4
	typeText      wireType = 5
	typeTimestamp wireType = 8
	typeDate      wireType = 9
	typeBlob      wireType = 10
	typeString    wireType = 11
	typeObject    wireType = 12
)

// An encoding is the byte that says how a column's body is laid out. The first four
// are plain: they list the rows. The last two wrap another encoding.
type encoding byte

const (
	encodingBits encoding = iota
	encodingFour
	encodingEight
	encodingBytes
	encodingRepeated
	encodingDictionary
)

// width returns the bytes of a value of encodingFour or encodingEight.
func (e encoding) width() int {
	if e == encodingFour {
		return 4
	}
	return 8
}

var wireTypes = map[wireType]struct {
	name     string
	physical wireType // what older writers give in its place
	plain    encoding
	dtype    arrow.DataType // nil where it depends on the unit
}{
	typeBoolean:   {"BOOLEAN", typeBoolean, encodingBits, arrowblock.Boolean},
	typeInt32:     {"INT32", typeInt32, encodingFour, arrowblock.Int32},
	typeInt64:     {"INT64", typeInt64, encodingEight, arrowblock.Int64},
	typeFloat:     {"FLOAT", typeFloat, encodingFour, arrowblock.Float},
	typeDouble:    {"DOUBLE", typeDouble, encodingEight, arrowblock.Double},
	typeText:      {"TEXT", typeText, encodingBytes, arrowblock.Text},
	typeTimestamp: {"TIMESTAMP", typeInt64, encodingEight, nil},
	typeDate:      {"DATE", typeInt32, encodingFour, arrowblock.Date},
	typeBlob:      {"BLOB", typeText, encodingBytes, arrowblock.Blob},
	typeString:    {"STRING", typeText, encodingBytes, arrowblock.Text},
	typeObject:    {"OBJECT", typeText, encodingBytes, arrowblock.Blob},
}

// ArrowType returns the Arrow type for one that IoTDB names in the header of a
// result: BOOLEAN, INT32, INT64, FLOAT, DOUBLE, TEXT, STRING, BLOB, OBJECT, DATE or
// TIMESTAMP. The unit is the server's timestamp precision, and counts only for the last.
func ArrowType(name string, unit arrow.TimeUnit) (arrow.DataType, error) {
	for _, t := range wireTypes {
		switch {
		case t.name != name:
		case t.dtype != nil:
			return t.dtype, nil
		case !isServerUnit(unit):
			return nil, fmt.Errorf("%w: IoTDB counts time in ms, us or ns", weir.ErrSchema)
		default:
			return &arrow.TimestampType{Unit: unit, TimeZone: "UTC"}, nil
		}
	}
	return nil, fmt.Errorf("%w: a TsBlock has no type %q", weir.ErrSchema, name)
}

func isServerUnit(unit arrow.TimeUnit) bool {
	return unit == arrow.Millisecond || unit == arrow.Microsecond || unit == arrow.Nanosecond
}

// wireTypeOf returns the physical type, which is the form that all of IoTDB's readers take.
func wireTypeOf(dtype arrow.DataType) (wireType, bool) {
	if t, ok := dtype.(*arrow.TimestampType); ok {
		return typeInt64, isServerUnit(t.Unit)
	}
	for _, t := range wireTypes {
		if t.dtype != nil && arrow.TypeEqual(t.dtype, dtype) {
			return t.physical, true
		}
	}
	return 0, false
}
