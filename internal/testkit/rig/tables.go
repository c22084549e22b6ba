package rig

import (
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

// Pass runs an exchange whose producers send the given blocks, hands all that comes
// out to use, and returns the stats of the first producer.
func (r *Rig) Pass(ex broker.Exchange, use func(arrowblock.Block), inputs ...[]arrowblock.Block) weir.Stats {
	r.Helper()
	var group errgroup.Group
	var all []*sinks.Shuffle
	for p, blocks := range inputs {
		sink := testkit.Must(r.From.Sink(ex, p, blocks[0].Schema()))
		all = append(all, sink)
		group.Go(func() (err error) {
			for _, block := range blocks {
				err = errors.Join(err, sink.Send(r.Ctx, block))
			}
			return errors.Join(err, sink.Finish(r.Ctx))
		})
	}
	for block, err := range sources.Gather(r.Sources(ex)...).All(r.Ctx) {
		r.Check(err)
		use(block)
	}
	r.Check(group.Wait())
	return all[0].Stats()
}

// WantPassed is Pass that wants every row back, so many times, with its schema.
func (r *Rig) WantPassed(ex broker.Exchange, copies int, inputs ...[]arrowblock.Block) weir.Stats {
	r.Helper()
	var want, got []string
	for _, block := range slices.Concat(inputs...) {
		want = append(want, slices.Repeat(testkit.Rows(block.Record()), copies)...)
	}
	sent := inputs[0][0].Schema()
	stats := r.Pass(ex, func(block arrowblock.Block) {
		if got = append(got, testkit.Rows(block.Record())...); !block.Schema().Equal(sent) || !block.Schema().Metadata().Equal(sent.Metadata()) {
			r.Fatalf("the schema became %s", block.Schema())
		}
	}, inputs...)
	slices.Sort(want)
	if slices.Sort(got); !slices.Equal(got, want) {
		r.Errorf("%s: the %d rows that came differ from the %d sent", ex.Route.Kind, len(got), len(want))
	}
	return stats
}

// Table returns blocks of at most 8,192 rows, whose cells are given as text.
func Table(rows int, cell func(row, column int) string, types ...arrow.DataType) (blocks []arrowblock.Block) {
	var fields []arrow.Field
	for i, dt := range types {
		fields = append(fields, arrow.Field{Name: fmt.Sprint("c", i), Type: dt})
	}
	b := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema(fields, nil))
	for row := range rows {
		for column := range types {
			testkit.Must(0, b.Field(column).AppendValueFromString(cell(row, column)))
		}
	}
	whole := arrowblock.New(b.NewRecord())
	for from := 0; from < rows; from += 8192 {
		blocks = append(blocks, whole.Slice(from, min(from+8192, rows)))
	}
	return blocks
}

// WireBytes adds up the bytes of all channels.
func WireBytes(stats weir.Stats) (bytes int64) {
	for _, c := range stats.Channels {
		bytes += c.Bytes
	}
	return bytes
}
