package csvfile

import (
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
)

// A kind is what a column's cells are read as. Where several suit a sample, the
// first one wins.
type kind uint8

const (
	kindBool kind = iota
	kindInt
	kindFloat
	kindDate
	kindLocalTime
	kindLocalTimeNano
	kindInstant
	kindInstantNano
	kindText
)

var kinds = [...]struct {
	name  string // for --type
	dtype arrow.DataType
}{
	kindBool:          {"bool", arrow.FixedWidthTypes.Boolean},
	kindInt:           {"int64", arrow.PrimitiveTypes.Int64},
	kindFloat:         {"float64", arrow.PrimitiveTypes.Float64},
	kindDate:          {"date", arrow.FixedWidthTypes.Date32},
	kindLocalTime:     {"datetime", &arrow.TimestampType{Unit: arrow.Microsecond}},
	kindLocalTimeNano: {"datetime-ns", &arrow.TimestampType{Unit: arrow.Nanosecond}},
	kindInstant:       {"timestamp", arrow.FixedWidthTypes.Timestamp_us},
	kindInstantNano:   {"timestamp-ns", arrow.FixedWidthTypes.Timestamp_ns},
	kindText:          {"text", arrow.BinaryTypes.String},
}

// TypeNames lists what [Options.Types] takes.
func TypeNames() []string {
	var names []string
	for _, k := range kinds {
		names = append(names, k.name)
	}
	return names
}

func kindNamed(name string) (kind, error) {
	i := slices.Index(TypeNames(), strings.ToLower(name))
	if i < 0 {
		return 0, fmt.Errorf("there is no type %q; choose from %s", name, strings.Join(TypeNames(), ", "))
	}
	return kind(i), nil
}

// A guess is the kinds that a column's cells have not ruled out. The zero guess
// has seen no value.
type guess struct {
	ruledOut uint16 // a bit for each kind
	values   int
}

func (g *guess) add(cell string, f format) {
	if cell = strings.TrimSpace(cell); isMissing(cell) {
		return
	}
	g.values++
	for k := range kindText {
		if g.ruledOut&(1<<k) == 0 {
			if _, _, ok := f.parse(k, cell); !ok || looksLikeACode(k, cell) {
				g.ruledOut |= 1 << k
			}
		}
	}
}

// maxStrays is how many cells of plain text may still look like mistakes.
const maxStrays = 3

// strays notices a column that is text only because of a few cells, such as a row
// of units or totals. That is kept as it is, but the user should hear of it.
type strays struct {
	rest  guess // of the other cells
	count int
	first string // with its place
}

func (s *strays) add(cell string, f format, place func() string) {
	if s.count > maxStrays {
		return
	}
	with := s.rest
	if with.add(cell, f); with.kind() != kindText || with.values == s.rest.values {
		s.rest = with
	} else if s.count++; s.count == 1 {
		s.first = fmt.Sprintf("%.40q on %s", cell, place())
	}
}

func (s *strays) suspect() bool {
	return s.count > 0 && s.count <= maxStrays && s.rest.values >= 5*s.count
}

func (g guess) kind() kind {
	if g.values == 0 {
		return kindText
	}
	return kind(bits.TrailingZeros16(^g.ruledOut))
}

// isMissing reports whether a cell is a null, in any column but one of text.
func isMissing(cell string) bool {
	switch cell {
	case "", "NA", "N/A", "n/a", "#N/A", "null", "NULL":
		return true
	}
	return false
}

// looksLikeACode reports whether reading a cell as a number would change it: 007,
// +4420, or an integer with more digits than a float holds.
func looksLikeACode(k kind, cell string) bool {
	if k != kindInt && k != kindFloat {
		return false
	}
	digits := strings.TrimPrefix(cell, "-")
	if len(digits) > 1 && digits[0] == '0' && isDigit(digits[1]) {
		return true
	}
	if cell[0] == '+' {
		return allDigits(cell[1:])
	}
	if k == kindInt || len(digits) < 16 || !allDigits(digits) {
		return false
	}
	n, err := strconv.ParseUint(digits, 10, 64)
	return err != nil || n > 1<<53
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

func allDigits(s string) bool {
	for i := range len(s) {
		if !isDigit(s[i]) {
			return false
		}
	}
	return true
}

// A format is how a file spells its values.
type format struct{ decimalComma bool }

// parse reads a trimmed cell that is not missing. A float is in number, and any
// other value in integer.
func (f format) parse(k kind, cell string) (integer int64, number float64, ok bool) {
	switch k {
	case kindBool:
		if strings.EqualFold(cell, "true") {
			return 1, 0, true
		}
		return 0, 0, strings.EqualFold(cell, "false")
	case kindInt:
		integer, err := strconv.ParseInt(cell, 10, 64)
		return integer, 0, err == nil
	case kindFloat:
		if f.decimalComma {
			if strings.Contains(cell, ".") {
				return 0, 0, false
			}
			cell = strings.Replace(cell, ",", ".", 1)
		}
		number, err := strconv.ParseFloat(cell, 64)
		return 0, number, err == nil && !strings.ContainsAny(cell, "xX_")
	default:
		integer, ok = parseTime(k, cell)
		return integer, 0, ok
	}
}

// The layouts of times, all with the year first, which cannot be misread. A
// fraction may follow the seconds.
var (
	dateLayouts    = []string{time.DateOnly, "2006/1/2"}
	localLayouts   = append([]string{time.DateTime, "2006-01-02T15:04:05", "2006-01-02 15:04", "2006-01-02T15:04", "2006/1/2 15:04:05", "2006/1/2 15:04"}, dateLayouts...)
	instantLayouts = []string{time.RFC3339, "2006-01-02 15:04:05Z07:00", "2006-01-02T15:04:05Z0700", "2006-01-02 15:04:05Z0700", "2006-01-02 15:04:05Z07", "2006-01-02T15:04Z07:00"}
)

func parseTime(k kind, cell string) (int64, bool) {
	layouts := localLayouts
	if k == kindDate {
		layouts = dateLayouts
	} else if k >= kindInstant {
		layouts = instantLayouts
	}
	for _, layout := range layouts {
		t, err := time.Parse(layout, cell)
		switch {
		case err != nil:
		case k == kindDate:
			return t.Unix() / 86400, true
		case k == kindLocalTime || k == kindInstant:
			return t.UnixMicro(), t.Nanosecond()%1000 == 0
		default:
			return t.UnixNano(), time.Unix(0, t.UnixNano()).Equal(t)
		}
	}
	return 0, false
}
