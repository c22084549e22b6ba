package csvfile

import (
	"encoding/hex"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"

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
	// Only a header or the user chooses these.
	kindInt32
	kindFloat32
	// So do they this, and IoTDB's quoting, which tells it from text.
	kindBytes
)

// bits returns the width of a number.
func (k kind) bits() int {
	if k > kindText {
		return 32
	}
	return 64
}

func (k kind) isTime() bool { return k >= kindDate && k <= kindInstantNano }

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
	kindInt32:         {"int32", arrow.PrimitiveTypes.Int32},
	kindFloat32:       {"float32", arrow.PrimitiveTypes.Float32},
	kindBytes:         {"bytes", arrow.BinaryTypes.Binary},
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
	hex      int // how many of the values begin with 0x
	dates    dateClues
}

func (g *guess) merge(other guess) {
	g.ruledOut |= other.ruledOut
	g.values += other.values
	g.hex += other.hex
	g.dates.merge(other.dates)
}

func (g *guess) add(cell string, f format) {
	if cell = strings.TrimSpace(cell); isMissing(cell) {
		return
	}
	g.values++
	if strings.HasPrefix(cell, "0x") {
		g.hex++
	}
	for k := range kindText {
		if g.ruledOut&(1<<k) == 0 && !g.fits(k, cell, f) {
			g.ruledOut |= 1 << k
		}
	}
}

// addText takes a cell that the file marks as text.
func (g *guess) addText() {
	g.values++
	g.ruledOut |= 1<<kindText - 1
}

func (g *guess) fits(k kind, cell string, f format) bool {
	if k.isTime() {
		return g.dates.fits(k, cell)
	}
	_, _, ok := f.parse(k, cell)
	return ok && !looksLikeACode(k, cell)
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

// parseBytes reads hexadecimal after 0x.
func parseBytes(cell string) ([]byte, bool) {
	digits, ok := strings.CutPrefix(cell, "0x")
	value, err := hex.DecodeString(digits)
	return value, ok && err == nil
}

// A format is how a file spells its values.
type format struct {
	decimalComma bool
	order        DateOrder
	bareDates    bool // 20260325 is a date, as older exports of IoTDB write it
}

// parse reads a trimmed cell that is not missing. A float is in number, and any
// other value in integer.
func (f format) parse(k kind, cell string) (integer int64, number float64, ok bool) {
	switch k {
	case kindBool:
		if strings.EqualFold(cell, "true") {
			return 1, 0, true
		}
		return 0, 0, strings.EqualFold(cell, "false")
	case kindInt, kindInt32:
		integer, err := strconv.ParseInt(cell, 10, k.bits())
		return integer, 0, err == nil
	case kindFloat, kindFloat32:
		if f.decimalComma {
			if strings.Contains(cell, ".") {
				return 0, 0, false
			}
			cell = strings.Replace(cell, ",", ".", 1)
		}
		number, err := strconv.ParseFloat(cell, k.bits())
		return 0, number, err == nil && !strings.ContainsAny(cell, "xX_")
	default:
		if k == kindDate && f.bareDates && len(cell) == 8 && allDigits(cell) {
			cell = cell[:4] + "-" + cell[4:6] + "-" + cell[6:]
		}
		integer, ok = parseTime(k, cell, f.order)
		return integer, 0, ok
	}
}
