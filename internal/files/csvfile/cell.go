package csvfile

import (
	"encoding/hex"
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"

	"github.com/weir/weir/internal/columnar/layout"
)

// Cell spells a value of any type exactly, or reports that it is null. The text may
// point into the array.
func Cell(a arrow.Array, i int) (text string, null bool) {
	if a, i = resolve(a, i); a == nil {
		return "", true
	}
	text, _ = spell(a, i)
	return text, false
}

// resolve finds a value that another array holds on a's behalf. A null gives nil.
func resolve(a arrow.Array, i int) (arrow.Array, int) {
	switch a := a.(type) {
	case *array.Null:
		return nil, 0
	case *layout.SmallDecimalArray: // whose storage lacks the scale
	case array.ExtensionArray:
		return resolve(a.Storage(), i)
	case *array.SparseUnion:
		return resolve(a.Field(a.ChildID(i)), i)
	case *array.DenseUnion:
		return resolve(a.Field(a.ChildID(i)), int(a.ValueOffset(i)))
	case *array.RunEndEncoded:
		return resolve(a.Values(), a.GetPhysicalIndex(i))
	}
	if a.IsNull(i) {
		return nil, 0
	} else if a, ok := a.(*array.Dictionary); ok {
		return resolve(a.Dictionary(), a.GetValueIndex(i))
	}
	return a, i
}

// spell takes a resolved value, and says whether its text is JSON as it stands.
func spell(a arrow.Array, i int) (text string, isJSON bool) {
	switch a := a.(type) {
	case interface{ Value(int) string }:
		return a.Value(i), false
	case interface{ Value(int) []byte }:
		return "0x" + hex.EncodeToString(a.Value(i)), false
	case *array.Float16:
		return spellFloat(layout.WidenHalf(a.Value(i)), 32)
	case *array.Float32:
		return spellFloat(float64(a.Value(i)), 32)
	case *array.Float64:
		return spellFloat(a.Value(i), 64)
	case *array.Decimal128:
		return layout.SpellDecimal(a.Value(i).BigInt(), a.DataType()), true
	case *array.Decimal256:
		return layout.SpellDecimal(a.Value(i).BigInt(), a.DataType()), true
	case *array.Date32:
		return time.Unix(int64(a.Value(i))*86400, 0).UTC().Format(time.DateOnly), false
	case *array.Date64:
		return strings.TrimSuffix(spellTime(int64(a.Value(i)), arrow.Millisecond), "T00:00:00"), false
	case *array.Timestamp:
		dt := a.DataType().(*arrow.TimestampType)
		if text = spellTime(int64(a.Value(i)), dt.Unit); dt.TimeZone != "" {
			text += "Z"
		}
		return text, false
	case *array.Time32:
		return spellClock(int64(a.Value(i)), a.DataType().(*arrow.Time32Type).Unit), false
	case *array.Time64:
		return spellClock(int64(a.Value(i)), a.DataType().(*arrow.Time64Type).Unit), false
	case *array.Duration:
		return strconv.FormatInt(int64(a.Value(i)), 10), true
	case array.ListLike:
		var items []string
		for from, to := a.ValueOffsets(i); from < to; from++ {
			items = append(items, spellJSON(a.ListValues(), int(from)))
		}
		return "[" + strings.Join(items, ",") + "]", true
	case *array.Struct:
		var members []string
		for f, field := range a.DataType().(*arrow.StructType).Fields() {
			members = append(members, quoteJSON(field.Name)+":"+spellJSON(a.Field(f), i))
		}
		return "{" + strings.Join(members, ",") + "}", true
	default: // booleans, integers, intervals, decimal32 and decimal64
		return a.ValueStr(i), true
	}
}

func spellJSON(a arrow.Array, i int) string {
	if a, i = resolve(a, i); a == nil {
		return "null"
	}
	text, isJSON := spell(a, i)
	if !isJSON {
		return quoteJSON(text)
	}
	return text
}

func quoteJSON(text string) string {
	quoted, _ := json.Marshal(text) // cannot fail for a string
	return string(quoted)
}

// spellFloat always writes a point or an exponent, so that readers keep the type.
func spellFloat(v float64, bits int) (text string, isJSON bool) {
	switch size := math.Abs(v); {
	case math.IsNaN(v):
		return "NaN", false
	case math.IsInf(v, 1):
		return "inf", false
	case math.IsInf(v, -1):
		return "-inf", false
	case size != 0 && (size < 1e-6 || size >= 1e15):
		return strconv.FormatFloat(v, 'e', -1, bits), true
	}
	if text = strconv.FormatFloat(v, 'f', -1, bits); !strings.Contains(text, ".") {
		text += ".0"
	}
	return text, true
}

func spellTime(v int64, unit arrow.TimeUnit) string {
	perSecond := int64(time.Second / unit.Multiplier())
	return time.Unix(v/perSecond, v%perSecond*int64(unit.Multiplier())).UTC().Format("2006-01-02T15:04:05.999999999")
}

// spellClock keeps the date of a time that lies outside its day.
func spellClock(v int64, unit arrow.TimeUnit) string {
	return strings.TrimPrefix(spellTime(v, unit), "1970-01-01T")
}
