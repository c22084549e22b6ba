// Package cells reads values that are spelled as text, for CSV, JSON Lines and the names of folders.
package cells

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
)

// A Kind is what a column's cells are read as. Where several suit a sample, the
// first one wins.
type Kind uint8

// The kinds. Those after Text are never guessed from how a cell looks.
const (
	Bool Kind = iota
	Int
	Float
	Date
	LocalTime
	LocalTimeNano
	Instant
	InstantNano
	Text
	Int32
	Float32
	Bytes
)

var kinds = [...]struct {
	name  string // for --type
	dtype arrow.DataType
}{
	Bool:          {"bool", arrow.FixedWidthTypes.Boolean},
	Int:           {"int64", arrow.PrimitiveTypes.Int64},
	Float:         {"float64", arrow.PrimitiveTypes.Float64},
	Date:          {"date", arrow.FixedWidthTypes.Date32},
	LocalTime:     {"datetime", &arrow.TimestampType{Unit: arrow.Microsecond}},
	LocalTimeNano: {"datetime-ns", &arrow.TimestampType{Unit: arrow.Nanosecond}},
	Instant:       {"timestamp", arrow.FixedWidthTypes.Timestamp_us},
	InstantNano:   {"timestamp-ns", arrow.FixedWidthTypes.Timestamp_ns},
	Text:          {"text", arrow.BinaryTypes.String},
	Int32:         {"int32", arrow.PrimitiveTypes.Int32},
	Float32:       {"float32", arrow.PrimitiveTypes.Float32},
	Bytes:         {"bytes", arrow.BinaryTypes.Binary},
}

// String returns the name that --type takes.
func (k Kind) String() string { return kinds[k].name }

// Type returns the type of a column of this kind.
func (k Kind) Type() arrow.DataType { return kinds[k].dtype }

// IsTime reports whether the kind is a date or a time.
func (k Kind) IsTime() bool { return k >= Date && k <= InstantNano }

// bits returns the width of a number.
func (k Kind) bits() int {
	if k > Text {
		return 32
	}
	return 64
}

// Names lists the names of all kinds.
func Names() []string {
	var names []string
	for _, k := range kinds {
		names = append(names, k.name)
	}
	return names
}

// Named returns the kind with a name.
func Named(name string) (Kind, bool) {
	i := slices.Index(Names(), name)
	return Kind(i), i >= 0
}

// Of returns the kind whose columns have a type.
func Of(dt arrow.DataType) (Kind, bool) {
	for k := range kinds {
		if arrow.TypeEqual(kinds[k].dtype, dt) {
			return Kind(k), true
		}
	}
	return 0, false
}

var plainWord = regexp.MustCompile(`^[\w.-]+$`)

// Flag returns the option that gives a column this kind, quoted if a shell needs that.
func (k Kind) Flag(column string) string {
	if !plainWord.MatchString(column) {
		return fmt.Sprintf("--type %q", column+"="+k.String())
	}
	return fmt.Sprintf("--type %s=%s", column, k)
}

// A Value is a cell that has been read. Its kind says which field has it.
type Value struct {
	Int   int64 // also a date or a time, in the unit of its type, or 1 for true
	Float float64
	Text  string // or bytes
}

// AppendTo appends the value to a builder of its kind's type.
func (v Value) AppendTo(b array.Builder) {
	switch b := b.(type) {
	case *array.StringBuilder:
		b.Append(v.Text)
	case *array.BinaryBuilder:
		b.AppendString(v.Text)
	case *array.BooleanBuilder:
		b.Append(v.Int != 0)
	case *array.Int32Builder:
		b.Append(int32(v.Int))
	case *array.Float32Builder:
		b.Append(float32(v.Float))
	case *array.Int64Builder:
		b.Append(v.Int)
	case *array.Float64Builder:
		b.Append(v.Float)
	case *array.Date32Builder:
		b.Append(arrow.Date32(v.Int))
	case *array.TimestampBuilder:
		b.Append(arrow.Timestamp(v.Int))
	}
}

// A Format is how a file spells its values. The zero value takes only what cannot be misread.
type Format struct {
	DecimalComma bool
	Order        DateOrder
	BareDates    bool // 20260325 is a date, as older exports of IoTDB write it
}

// Parse reads a cell that is not a null, and has no spaces around it unless it is text.
func (f Format) Parse(k Kind, cell string) (v Value, ok bool) {
	var err error
	switch k {
	case Text:
		return Value{Text: cell}, true
	case Bytes:
		digits, ok := strings.CutPrefix(cell, "0x")
		value, err := hex.DecodeString(digits)
		return Value{Text: string(value)}, ok && err == nil
	case Bool:
		if strings.EqualFold(cell, "true") {
			return Value{Int: 1}, true
		}
		return v, strings.EqualFold(cell, "false")
	case Int, Int32:
		v.Int, err = strconv.ParseInt(cell, 10, k.bits())
		return v, err == nil
	case Float, Float32:
		if f.DecimalComma {
			if strings.Contains(cell, ".") {
				return v, false
			}
			cell = strings.Replace(cell, ",", ".", 1)
		}
		v.Float, err = strconv.ParseFloat(cell, k.bits())
		return v, err == nil && !hasGoSyntax(cell)
	default:
		if k == Date && f.BareDates && len(cell) == 8 && AllDigits(cell) {
			cell = cell[:4] + "-" + cell[4:6] + "-" + cell[6:]
		}
		v.Int, ok = parseTime(k, cell, f.Order)
		return v, ok
	}
}

// hasGoSyntax reports whether a number is hexadecimal or has underscores, which package strconv takes.
func hasGoSyntax(number string) bool {
	for _, c := range []byte(number) {
		if c == 'x' || c == 'X' || c == '_' {
			return true
		}
	}
	return false
}

// AllDigits reports whether s has nothing but digits.
func AllDigits(s string) bool {
	for _, c := range []byte(s) {
		if c < '0' || c > '9' {
			return false
		}
	}
	return true
}
