package channeltest

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

// A table is numbered rows, whose other values follow from the number.
type table struct {
	schema *arrow.Schema
	width  int // of each text
}

func newTable(texts, width int) table {
	fields := []arrow.Field{{Name: "id", Type: arrowblock.Int64}}
	for i := range texts {
		fields = append(fields, arrow.Field{Name: fmt.Sprint("text ", i), Type: arrowblock.Text})
	}
	return table{arrow.NewSchema(fields, nil), width}
}

func (tb table) text(id int64) string { return strings.Repeat(string(rune('a'+id%26)), tb.width) }

func (tb table) block(first, rows int) arrowblock.Block {
	b := array.NewRecordBuilder(memory.DefaultAllocator, tb.schema)
	defer b.Release()
	for id := int64(first); id < int64(first+rows); id++ {
		b.Field(0).(*array.Int64Builder).Append(id)
		for _, column := range b.Fields()[1:] {
			column.(*array.StringBuilder).Append(tb.text(id))
		}
	}
	rec := b.NewRecord()
	defer rec.Release()
	return arrowblock.New(rec)
}

// send sends so many blocks of rows, numbered on from first.
func (tb table) send(ctx context.Context, sink sinks.Sink, first, blocks, rows int) error {
	for i := range blocks {
		block := tb.block(first+i*rows, rows)
		err := sink.Send(ctx, block)
		block.Release()
		if err != nil {
			return err
		}
	}
	return nil
}

// read returns the numbers of a source's rows, up to its end.
func (tb table) read(ctx context.Context, source *sources.Source) (ids []int64, err error) {
	for block, err := range source.All(ctx) {
		if err != nil {
			return ids, err
		}
		last := block.Column(tb.schema.NumFields() - 1).(*array.String)
		for i, id := range block.Column(0).(*array.Int64).Int64Values() {
			ids = append(ids, id)
			if last.Value(i) != tb.text(id) {
				return ids, fmt.Errorf("row %d has the wrong text", id)
			}
		}
	}
	return ids, nil
}

// wantAll checks that partitions hold each producer's rows once, and in order.
func wantAll(partitions [][]int64, producers, each int) error {
	for p, ids := range partitions {
		last := slices.Repeat([]int64{-1}, producers)
		for _, id := range ids {
			producer := int(id) / each
			if id < 0 || producer >= producers || id <= last[producer] {
				return fmt.Errorf("row %d is out of place in partition %d", id, p)
			}
			last[producer] = id
		}
	}
	all := slices.Sorted(slices.Values(slices.Concat(partitions...)))
	if got, distinct := len(all), len(slices.Compact(all)); got != producers*each || distinct != got {
		return fmt.Errorf("%d rows were sent, and %d came, of which %d differ", producers*each, got, distinct)
	}
	return nil
}
