package arrow18_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/arrowblock/arrow18"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/sinks"
)

func TestMemoryIsFreedByWhoeverLetsGoLast(t *testing.T) {
	for last := range 4 {
		mem := allocator(t)
		batch := awkward(mem)
		want := rowsOf(batch)
		block := testkit.Must(arrow18.FromRecordBatch(batch))
		again := testkit.Must(arrow18.ToRecordBatch(block))
		// Arrays may outlive their batch.
		columns := array.NewRecordBatch(again.Schema(), again.Columns(), again.NumRows())

		holders, held := []interface{ Release() }{batch, block, again, columns}, mem.CurrentAlloc()
		for i, holder := range holders {
			if i != last {
				holder.Release()
			}
		}
		if mem.CurrentAlloc() != held {
			t.Errorf("with holder %d left, %d of %d bytes were", last, mem.CurrentAlloc(), held)
		}
		if batch, ok := holders[last].(arrow.RecordBatch); ok {
			wantRows(t, rowsOf(batch), want)
		}
		holders[last].Release()
		mem.AssertSize(t, 0)
	}
}

func TestABlockCountsTheAllocationThatItsColumnsAreCutFromOnce(t *testing.T) {
	body := memory.NewResizableBuffer(allocator(t))
	body.Resize(1 << 20)
	var fields []arrow.Field
	var columns []arrow.Array
	for i := range 3 {
		part := memory.SliceBuffer(body, 64+8*i, 8)
		part.Bytes()[0] = byte(i + 1)
		data := array.NewData(arrow.PrimitiveTypes.Int64, 1, []*memory.Buffer{nil, part}, nil, 0, 0)
		fields, columns = append(fields, arrow.Field{Name: fmt.Sprint(i), Type: data.DataType()}), append(columns, array.MakeFromData(data))
		part.Release()
		data.Release()
		defer columns[i].Release()
	}
	body.Release()
	batch := array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, 1)
	for range 2 { // the second time, it has been in v15 before
		block := testkit.Must(arrow18.FromRecordBatch(batch))
		batch.Release()
		if rows := testkit.Rows(block.Record()); block.Retained() != 1<<20 || rows[0] != "1|2|3" {
			t.Errorf("the block has %s, and keeps %d bytes alive", rows, block.Retained())
		}
		batch = testkit.Must(arrow18.ToRecordBatch(block))
		block.Release()
	}
	batch.Release()
}

func TestAReaderReportsAFailureAndItsBatchesOutliveIt(t *testing.T) {
	rig.InBubbles(t, broker.Config{}, func(r *rig.Rig) {
		block := rig.Table(3, func(row, _ int) string { return fmt.Sprint(row) }, arrowblock.Int64)[0]
		ex := r.Exchange(1, 1, sinks.Direct())
		sink := testkit.Must(r.From.Sink(ex, 0, block.Schema()))
		r.Check(sink.Send(r.Ctx, block))
		reader := testkit.Must(arrow18.NewRecordReader(r.Ctx, r.Source(ex, 0)))
		if !reader.Next() {
			r.Fatal(reader.Err())
		}
		kept := reader.RecordBatch()
		kept.Retain()
		defer kept.Release()
		sink.Abort(rig.ErrBoom)
		if reader.Next() || reader.RecordBatch() != nil {
			r.Error("a batch came after the abort")
		}
		r.WantErr(reader.Err(), weir.ErrAborted, "boom")
		reader.Release()
		r.WantIdle()
		if got := kept.Column(0).String(); got != "[0 1 2]" {
			r.Errorf("the batch that was kept now has %s", got)
		}
	})
}

func TestReleasingAReaderStopsTheProducer(t *testing.T) {
	rig.InBubbles(t, broker.Config{}, func(r *rig.Rig) {
		sink, source := r.Pipe()
		r.Check(r.Send(sink, 0, 1, 1))
		reader := testkit.Must(arrow18.NewRecordReader(r.Ctx, source))
		reader.Retain()
		reader.Release()
		time.Sleep(time.Second) // of the bubble's clock
		if rig.Fired(sink.Done()) {
			r.Error("the source was closed while a reference was left")
		}
		reader.Release()
		r.Await("the sink's end", sink.Done())
	})
}
