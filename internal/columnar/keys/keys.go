// Package keys reduces each value of a column to a number, by which its row is
// routed. The number depends on the value, and not on how that is stored.
package keys

import (
	"math/big"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/bitutil"
	"github.com/apache/arrow/go/v15/arrow/decimal128"
	"github.com/apache/arrow/go/v15/arrow/decimal256"

	"github.com/weir/weir/internal/columnar/layout"
)

// A Reducer fills words from an array of as many values, which is not empty. It is
// not safe for concurrent use.
type Reducer func(words []uint64, d arrow.ArrayData)

// encoded extends a Reducer of plain values to nulls and to dt's encodings.
func encoded(dt arrow.DataType, null uint64, plain Reducer) Reducer {
	if plain == nil {
		return nil
	}
	reduce := plain
	switch dt := layout.Storage(dt).(type) {
	case *arrow.DictionaryType:
		reduce = byIndex(dt, encoded(dt.ValueType, null, plain))
	case *arrow.RunEndEncodedType:
		return byRun(encoded(dt.Encoded(), null, plain))
	}
	return func(words []uint64, d arrow.ArrayData) {
		reduce(words, d)
		if validity := layout.Validity(d); validity != nil {
			for i := range words {
				if bitutil.BitIsNotSet(validity, d.Offset()+i) {
					words[i] = null
				}
			}
		}
	}
}

// once reduces an array of entries, for as long as blocks share it.
func once(reduce Reducer) func(arrow.ArrayData) []uint64 {
	var (
		last    arrow.ArrayData
		entries []uint64
	)
	return func(values arrow.ArrayData) []uint64 {
		if values != last {
			last, entries = values, make([]uint64, values.Len())
			if len(entries) > 0 {
				reduce(entries, values)
			}
		}
		return entries
	}
}

// sparse is how many entries of an array can be reduced in the time that one takes by itself.
const sparse = 16

// byIndex reduces a dictionary whole, unless it is new and far longer than the block. Blocks
// that were converted from another version of Arrow each have their own object for a
// dictionary that they share, and would otherwise each pay for all of it.
func byIndex(dt *arrow.DictionaryType, reduce Reducer) Reducer {
	entriesOf, width, mask := once(reduce), dt.BitWidth()/8, layout.IndexMask(dt)
	var last arrow.ArrayData
	return func(words []uint64, d arrow.ArrayData) {
		dictionary, indices, validity := d.Dictionary(), layout.Bytes(d, 1), layout.Validity(d)
		var entries []uint64
		if dictionary == last || dictionary.Len() <= sparse*len(words) {
			entries = entriesOf(dictionary)
		}
		last = dictionary
		for i := range words {
			pos := d.Offset() + i
			if layout.IsNull(validity, pos) {
				continue
			}
			if index := layout.Int(indices, width, pos) & mask; entries != nil {
				words[i] = entries[index]
			} else {
				entry := array.NewSliceData(dictionary, int64(index), int64(index+1))
				reduce(words[i:i+1], entry)
				entry.Release()
			}
		}
	}
}

func byRun(reduce Reducer) Reducer {
	entriesOf := once(reduce)
	return func(words []uint64, d arrow.ArrayData) {
		_, width := layout.Of(d.DataType())
		entries, ends := entriesOf(d.Children()[1]), d.Children()[0]
		run := layout.Run(d, width, d.Offset())
		for i := range words {
			if d.Offset()+i == layout.Int(layout.Bytes(ends, 1), width, ends.Offset()+run) {
				run++
			}
			words[i] = entries[run]
		}
	}
}

// values returns those of an array of a fixed width.
func values[T any](d arrow.ArrayData) []T {
	return layout.Cast[T](layout.Bytes(d, 1))[d.Offset():][:d.Len()]
}

// unscaled returns the digits of a decimal.
func unscaled(d arrow.ArrayData, i int) *big.Int {
	switch _, width := layout.Of(d.DataType()); width {
	case 16:
		return values[decimal128.Num](d)[i].BigInt()
	case 32:
		return values[decimal256.Num](d)[i].BigInt()
	default:
		return big.NewInt(int64(layout.Int(layout.Bytes(d, 1), width, d.Offset()+i)))
	}
}
