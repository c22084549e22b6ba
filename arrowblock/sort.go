package arrowblock

import (
	"errors"
	"fmt"

	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/columnar/gather"
	"github.com/weir/weir/internal/columnar/layout"
	"github.com/weir/weir/internal/columnar/sortkey"
)

// A SortKey is one column of an order, as in SQL's ORDER BY. By default it ascends, with nulls last.
//
// The column holds booleans, numbers, decimals, times, text or bytes, perhaps in a dictionary. Text
// goes by its bytes, and a dictionary by its values. The two zeros are equal, and NaN is above all numbers.
type SortKey struct {
	Column     string `json:"column"`
	Descending bool   `json:"descending,omitempty"`
	NullsFirst bool   `json:"nulls_first,omitempty"`
}

// String returns the key as the commands take it, such as "price:desc:nulls-first".
func (k SortKey) String() string {
	text := k.Column
	if k.Descending {
		text += ":desc"
	}
	if k.NullsFirst {
		text += ":nulls-first"
	}
	return text
}

// maxSorted keeps what Sort makes within Arrow's 32-bit offsets, and within what a sink takes.
const maxSorted = 1 << 30

// Sort returns the rows of blocks as one Block, in the order that an exchange sorted by the same keys
// wants. Equal rows stay as they stand. It works in memory, on up to 1 GiB of blocks with the same columns.
func Sort(by []SortKey, blocks ...Block) (Block, error) {
	if len(blocks) == 0 || blocks[0].Schema() == nil {
		return Block{}, errors.New("there is no block to sort")
	}
	schema := blocks[0].Schema()
	order, err := sortkey.New(schema, sortkey.Specs(by))
	if err != nil {
		return Block{}, err
	}
	all := gather.New(schema, memory.DefaultAllocator)
	for _, block := range blocks {
		if block.Len() == 0 {
			continue
		} else if err := layout.SameColumns(block.Schema(), schema); err != nil {
			return Block{}, err
		}
		if !all.Fits(block.rec) || all.Size()+block.Size() > maxSorted {
			return Block{}, fmt.Errorf("%w: the rows do not fit one block, by their size or their dictionaries", weir.ErrTooLarge)
		}
		all.Append(block.rec, gather.All(block.rec))
	}
	rec := all.View()
	return own(gather.Copy(rec, gather.List(new(sortkey.Sorter).Sort(order.Keys(rec))), memory.DefaultAllocator)), nil
}
