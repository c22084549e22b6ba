package sortkey

import (
	"math"
	"slices"
	"strings"
	"unsafe"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/float16"

	"github.com/weir/weir/internal/columnar/layout"
)

// A class is the types whose values are read alike.
type class int

const (
	unordered class = iota
	boolean         // and the null type
	signed
	unsigned
	floating
	decimal
	bytewise
)

func classOf(plain arrow.DataType) class {
	_, _, isSmallDecimal := layout.SmallDecimal(plain)
	switch id := plain.ID(); {
	case isSmallDecimal:
		return signed
	case id == arrow.BOOL, id == arrow.NULL:
		return boolean
	case arrow.IsSignedInteger(id), slices.Contains([]arrow.Type{arrow.DATE32, arrow.DATE64, arrow.TIME32, arrow.TIME64, arrow.TIMESTAMP, arrow.DURATION}, id):
		return signed
	case arrow.IsUnsignedInteger(id):
		return unsigned
	case arrow.IsFloating(id), id == arrow.FLOAT16:
		return floating
	case arrow.IsDecimal(id):
		return decimal
	case arrow.IsBaseBinary(id), id == arrow.STRING_VIEW, id == arrow.BINARY_VIEW, id == arrow.FIXED_SIZE_BINARY:
		return bytewise
	default:
		return unordered
	}
}

// A column has a word or a text for each row. Those of nulls mean nothing.
type column struct {
	Spec
	nulls []bool  // nil if there are none
	words []int64 // which ascend in the Spec's order, whichever way that runs
	// Texts ascend as the values do. They are in texts, or else lie in content between offsets.
	texts   []string
	offsets []int32
	content string
}

func (c *column) text(row int) string {
	if c.texts != nil {
		return c.texts[row]
	}
	return c.content[c.offsets[row]:c.offsets[row+1]]
}

// compare compares row i with row j of another such column, as [cmp.Compare] does.
func (c *column) compare(i int, other *column, j int) int {
	switch aNull, bNull := c.isNull(i), other.isNull(j); {
	case aNull && bNull:
		return 0
	case aNull || bNull:
		return 2*bit(aNull != c.NullsFirst) - 1
	case c.words != nil:
		return bit(c.words[i] > other.words[j]) - bit(c.words[i] < other.words[j])
	case c.Descending:
		return strings.Compare(other.text(j), c.text(i))
	default:
		return strings.Compare(c.text(i), other.text(j))
	}
}

// keepTies returns those of rows that equal the row above them, in the memory of rows. It stops at the
// first that belongs before the one above it, and returns that too, or else -1.
func (c *column) keepTies(rows []int32) (ties []int32, unsorted int) {
	n, plainWords, plainTexts := 0, c.nulls == nil && c.words != nil, c.offsets != nil && !c.Descending
	for _, row := range rows {
		var order int
		switch {
		case plainWords:
			order = bit(c.words[row] > c.words[row-1]) - bit(c.words[row] < c.words[row-1])
		case plainTexts:
			order = strings.Compare(c.content[c.offsets[row]:c.offsets[row+1]], c.content[c.offsets[row-1]:c.offsets[row]])
		default:
			order = c.compare(int(row), c, int(row)-1)
		}
		if order < 0 {
			return rows[:n], int(row)
		}
		rows[n] = row
		n += bit(order == 0)
	}
	return rows[:n], -1
}

func (c *column) isNull(row int) bool { return c.nulls != nil && c.nulls[row] }

func readColumn(d arrow.ArrayData, spec Spec) column {
	plain, n := layout.Plain(d.DataType()), d.Len()
	c, class := column{Spec: spec}, classOf(plain)
	kind, width := layout.Of(plain)
	ownKind, _ := layout.Of(d.DataType())
	simple := n > 0 && ownKind == kind && kind != layout.Null && layout.Validity(d) == nil
	switch {
	case simple && class == signed && width == 8 && !spec.Descending: // the two usual cases come first
		c.words = layout.Cast[int64](layout.Bytes(d, 1))[d.Offset():][:n]
		return c
	case simple && kind == layout.Binary && width == 4:
		c.offsets, c.content = layout.Cast[int32](layout.Bytes(d, 1))[d.Offset():][:n+1], asText(layout.Bytes(d, 2))
		return c
	case class == decimal || class == bytewise:
		c.texts = make([]string, n)
	default:
		c.words = make([]int64, n)
	}
	flip := -int64(bit(spec.Descending))
	for row := range n {
		values, at := d, row
		if !simple {
			values, at = layout.Resolve(d, row)
		}
		switch pos := values.Offset() + at; {
		case at < 0 && c.nulls == nil:
			c.nulls = make([]bool, n)
			fallthrough
		case at < 0:
			c.nulls[row] = true
		case class == bytewise:
			c.texts[row] = asText(layout.Value(values, kind, width, pos))
		case class == decimal:
			c.texts[row] = decimalText(layout.Value(values, kind, width, pos))
		default:
			c.words[row] = word(layout.Bytes(values, 1), class, width, pos) ^ flip
		}
	}
	return c
}

func asText(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// decimalText puts the most significant byte first, and negative numbers before the rest.
func decimalText(value []byte) string {
	text := slices.Clone(value)
	slices.Reverse(text)
	text[0] ^= 0x80
	return asText(text)
}

func word(values []byte, c class, width, pos int) int64 {
	switch {
	case c == boolean:
		return int64(values[pos/8] >> (pos % 8) & 1)
	case c == signed:
		return int64(layout.Int(values, width, pos))
	case c == unsigned:
		return int64(uint64(layout.Int(values, width, pos))&(math.MaxUint64>>(64-8*width))) ^ math.MinInt64
	case width == 2:
		return floatWord(layout.WidenHalf(layout.Cast[float16.Num](values)[pos]))
	case width == 4:
		return floatWord(float64(layout.Cast[float32](values)[pos]))
	default:
		return floatWord(layout.Cast[float64](values)[pos])
	}
}

// floatWord makes the two zeros equal, and every NaN equal and above all numbers, as SQL engines do.
func floatWord(f float64) int64 {
	switch magnitude := int64(math.Float64bits(math.Abs(f))); {
	case math.IsNaN(f):
		return math.MaxInt64
	case f < 0:
		return -magnitude
	default:
		return magnitude
	}
}
