package rig

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

// Schema is that of the usual test rows: a number, and a text made from it.
var Schema = arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrowblock.Int64}, {Name: "text", Type: arrowblock.Text}}, nil)

func letter(id int64) byte { return byte('a' + id%26) }

// Block returns n rows from the id first, each with a text of width bytes.
func (r *Rig) Block(first, n, width int) arrowblock.Block {
	b := array.NewRecordBuilder(r.Mem, Schema)
	defer b.Release()
	ids, texts := b.Field(0).(*array.Int64Builder), b.Field(1).(*array.StringBuilder)
	b.Reserve(n)
	texts.ReserveData(n * width)
	text := make([]byte, width)
	for id := int64(first); id < int64(first+n); id++ {
		if width > 0 {
			text[0], text[width-1] = letter(id), letter(id)
		}
		ids.Append(id)
		texts.BinaryBuilder.Append(text)
	}
	rec := b.NewRecord()
	defer rec.Release()
	return arrowblock.New(rec)
}

// Sender is a sink, or one channel of it.
type Sender interface {
	Send(context.Context, arrowblock.Block) error
	TrySend(arrowblock.Block) error
}

// Send sends the rows that [Rig.Block] makes.
func (r *Rig) Send(to Sender, first, n, width int) error {
	block := r.Block(first, n, width)
	defer block.Release()
	return to.Send(r.Ctx, block)
}

// TrySend is Send that does not wait.
func (r *Rig) TrySend(to Sender, first, n, width int) error {
	block := r.Block(first, n, width)
	defer block.Release()
	return to.TrySend(block)
}

// Produce sends so many blocks of n rows, numbered on from first, and finishes.
func (r *Rig) Produce(sink sinks.Sink, first, blocks, n, width int) error {
	for i := range blocks {
		if err := r.Send(sink, first+i*n, n, width); err != nil {
			return err
		}
	}
	return sink.Finish(r.Ctx)
}

// Fill sends until the sink is full, and returns the number of rows. The blocks
// are past the first window, so nothing moves until the reader reads.
func (r *Rig) Fill(sink Sender) (rows int) {
	r.Helper()
	for ; ; rows += 100 {
		if err := r.TrySend(sink, rows, 100, 1000); err != nil {
			r.WantErr(err, weir.ErrFull)
			return rows
		}
	}
}

// IDs checks a block's texts, and returns its ids.
func IDs(block arrowblock.Block) ([]int64, error) {
	ids, texts := block.Column(0).(*array.Int64).Int64Values(), block.Column(1).(*array.String)
	for i, id := range ids {
		if text := texts.Value(i); text != "" && (text[0] != letter(id) || text[len(text)-1] != letter(id)) {
			return nil, fmt.Errorf("row %d has another row's text", id)
		}
	}
	return slices.Clone(ids), nil
}

// Read returns the ids up to the end, or up to the error.
func (r *Rig) Read(source *sources.Source) (all []int64, err error) {
	for block, err := range source.All(r.Ctx) {
		if err != nil {
			return all, err
		}
		ids, err := IDs(block)
		if err != nil {
			return all, err
		}
		all = append(all, ids...)
	}
	return all, nil
}

// ReadAll reads sources at the same time as producers run, and returns the ids of each.
func (r *Rig) ReadAll(all []*sources.Source, producers ...func() error) [][]int64 {
	r.Helper()
	var group errgroup.Group
	for _, produce := range producers {
		group.Go(produce)
	}
	ids := make([][]int64, len(all))
	for i, source := range all {
		group.Go(func() (err error) {
			ids[i], err = r.Read(source)
			return err
		})
	}
	r.Check(group.Wait())
	return ids
}

// WantRun checks that ids are exactly 0 to n-1, in order.
func (r *Rig) WantRun(ids []int64, n int) {
	r.Helper()
	for i, id := range ids {
		if id != int64(i) {
			r.Fatalf("row %d has the id %d", i, id)
		}
	}
	if len(ids) != n {
		r.Fatalf("got %d rows, want %d", len(ids), n)
	}
}

// WantSplit checks that partitions share the ids 0 to n-1, and each is in order.
func (r *Rig) WantSplit(partitions [][]int64, n int) {
	r.Helper()
	for i, ids := range partitions {
		if !slices.IsSortedFunc(ids, cmp.Compare) {
			r.Fatalf("partition %d is out of order", i)
		}
	}
	r.WantRun(slices.Sorted(slices.Values(slices.Concat(partitions...))), n)
}

// Next returns the ids of the next block.
func (r *Rig) Next(source *sources.Source) []int64 {
	r.Helper()
	block, err := source.Next(r.Ctx)
	r.Check(err)
	defer block.Release()
	return testkit.Must(IDs(block))
}

// WantEnd wants the source to end cleanly with no further block.
func (r *Rig) WantEnd(source *sources.Source) {
	r.Helper()
	_, err := source.Next(r.Ctx)
	r.WantErr(err, io.EOF)
}
