package arrowblock

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/bitutil"
	"github.com/apache/arrow/go/v15/arrow/float16"
	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/layout"
)

// A Hasher hashes the key columns of rows.
//
// The hash depends on values, not on how they are stored: integers of any width
// hash by value, times by instant, and text alike whether plain, large, a view
// or in a dictionary. It is the same in every process.
//
// A Hasher is not safe for concurrent use.
type Hasher struct {
	seed          uint64
	keys          []key
	hashes, words []uint64
}

// A key reduces each value of its column to a word.
type key struct {
	column int
	words  wordsFunc
}

// A wordsFunc fills words from an array of as many values. Nulls are done afterwards.
type wordsFunc func(words []uint64, d arrow.ArrayData)

const nullWord = 0x9E3779B97F4A7C15

// NewHasher returns a Hasher of the named columns.
func NewHasher(schema *arrow.Schema, columns []string, seed uint64) (*Hasher, error) {
	if len(columns) == 0 {
		return nil, errors.New("a hash needs at least one key column")
	}
	h := &Hasher{seed: seed}
	for _, name := range columns {
		i, err := layout.Column(schema, name)
		if err != nil {
			return nil, err
		}
		words := wordsOf(schema.Field(i).Type)
		if words == nil {
			return nil, fmt.Errorf("column %q cannot be a key, as its type is %s", name, schema.Field(i).Type)
		}
		h.keys = append(h.keys, key{i, words})
	}
	return h, nil
}

// Hash returns the hash of each row of b, which has the Hasher's schema. The
// result is valid until the next call.
func (h *Hasher) Hash(b Block) []uint64 {
	n := b.Len()
	h.hashes, h.words = slices.Grow(h.hashes[:0], n)[:n], slices.Grow(h.words[:0], n)[:n]
	hashes, start := h.hashes, mix(h.seed)
	for i := range hashes {
		hashes[i] = start
	}
	for _, k := range h.keys {
		if n > 0 {
			k.words.fill(h.words, b.Column(k.column).Data())
		}
		for i, word := range h.words {
			hashes[i] = mix(hashes[i] ^ word)
		}
	}
	return hashes
}

// Partition returns which of n partitions a hash belongs to.
func Partition(hash uint64, n int) int { return int(hash >> 32 * uint64(n) >> 32) }

// mix is one step of SplitMix64.
func mix(x uint64) uint64 {
	x += 0x9E3779B97F4A7C15
	x = (x ^ x>>30) * 0xBF58476D1CE4E5B9
	x = (x ^ x>>27) * 0x94D049BB133111EB
	return x ^ x>>31
}

func (f wordsFunc) fill(words []uint64, d arrow.ArrayData) {
	f(words, d)
	if validity := layout.Validity(d); validity != nil {
		for i := range words {
			if bitutil.BitIsNotSet(validity, d.Offset()+i) {
				words[i] = nullWord
			}
		}
	}
}

// wordsOf returns nil for a type that cannot be a key.
func wordsOf(dt arrow.DataType) wordsFunc {
	const day = uint64(24 * time.Hour)
	switch dt := layout.Storage(dt).(type) {
	case *arrow.NullType:
		return nullWords
	case *arrow.BooleanType:
		return boolWords
	case *arrow.Int8Type:
		return integerWords[int8](1)
	case *arrow.Int16Type:
		return integerWords[int16](1)
	case *arrow.Int32Type:
		return integerWords[int32](1)
	case *arrow.Int64Type, *arrow.Uint64Type:
		return integerWords[int64](1)
	case *arrow.Uint8Type:
		return integerWords[uint8](1)
	case *arrow.Uint16Type:
		return integerWords[uint16](1)
	case *arrow.Uint32Type:
		return integerWords[uint32](1)
	case *arrow.Date32Type:
		return integerWords[int32](day)
	case *arrow.Date64Type:
		return integerWords[int64](uint64(time.Millisecond))
	case *arrow.Time32Type:
		return integerWords[int32](uint64(dt.Unit.Multiplier()))
	case arrow.TemporalWithUnit:
		return integerWords[int64](uint64(dt.TimeUnit().Multiplier()))
	case *arrow.Float16Type:
		return floatWords(func(v float16.Num) float64 { return float64(v.Float32()) })
	case *arrow.Float32Type:
		return floatWords(func(v float32) float64 { return float64(v) })
	case *arrow.Float64Type:
		return floatWords(func(v float64) float64 { return v })
	case *arrow.DictionaryType:
		return dictionaryWords(dt)
	case arrow.BinaryDataType, arrow.FixedWidthDataType:
		return byteWords
	default:
		return nil
	}
}

func nullWords(words []uint64, _ arrow.ArrayData) {
	for i := range words {
		words[i] = nullWord
	}
}

func boolWords(words []uint64, d arrow.ArrayData) {
	bits := layout.Bytes(d, 1)
	for i := range words {
		pos := d.Offset() + i
		words[i] = uint64(bits[pos/8] >> (pos % 8) & 1)
	}
}

// integerWords scales by unit, which brings times to nanoseconds. The product
// may wrap, and does so alike for one instant in any unit.
func integerWords[T int8 | int16 | int32 | int64 | uint8 | uint16 | uint32](unit uint64) wordsFunc {
	return func(words []uint64, d arrow.ArrayData) {
		for i, v := range layout.Cast[T](layout.Bytes(d, 1))[d.Offset():][:len(words)] {
			words[i] = uint64(v) * unit
		}
	}
}

func floatWords[T float16.Num | float32 | float64](widen func(T) float64) wordsFunc {
	return func(words []uint64, d arrow.ArrayData) {
		for i, v := range layout.Cast[T](layout.Bytes(d, 1))[d.Offset():][:len(words)] {
			switch f := widen(v); {
			case f == 0: // of either sign
				words[i] = 0
			case math.IsNaN(f):
				words[i] = 0x7FF8000000000000
			default:
				words[i] = math.Float64bits(f)
			}
		}
	}
}

func byteWords(words []uint64, d arrow.ArrayData) {
	kind, width := layout.Of(d.DataType())
	if kind == layout.Binary && width == 4 { // the usual string
		offsets, content := layout.Cast[int32](layout.Bytes(d, 1))[d.Offset():], layout.Bytes(d, 2)
		for i := range words {
			words[i] = xxh3.Hash(content[offsets[i]:offsets[i+1]])
		}
		return
	}
	validity := layout.Validity(d)
	for i := range words {
		if pos := d.Offset() + i; !layout.IsNull(validity, pos) {
			words[i] = xxh3.Hash(layout.Value(d, kind, width, pos))
		}
	}
}

// dictionaryWords hashes a dictionary once, for as long as blocks share it.
func dictionaryWords(dt *arrow.DictionaryType) wordsFunc {
	valueWords := wordsOf(dt.ValueType)
	if valueWords == nil {
		return nil
	}
	var (
		last    arrow.ArrayData
		entries []uint64
	)
	width, mask := dt.BitWidth()/8, layout.IndexMask(dt)
	return func(words []uint64, d arrow.ArrayData) {
		if values := d.Dictionary(); values != last {
			last, entries = values, make([]uint64, values.Len())
			if len(entries) > 0 {
				valueWords.fill(entries, values)
			}
		}
		indices, validity := layout.Bytes(d, 1), layout.Validity(d)
		for i := range words {
			if pos := d.Offset() + i; !layout.IsNull(validity, pos) {
				words[i] = entries[layout.Int(indices, width, pos)&mask]
			}
		}
	}
}
