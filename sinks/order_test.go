package sinks

import (
	"errors"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/testkit"
)

var onlyTimes = arrowblock.Series()

func blockAt(times ...arrow.Timestamp) arrowblock.Block {
	b := array.NewRecordBuilder(memory.DefaultAllocator, onlyTimes)
	b.Field(0).(*array.TimestampBuilder).AppendValues(times, nil)
	return blockOf(b.NewRecord())
}

func TestOnlyOutletsThatAreBehindGetAWatermark(t *testing.T) {
	o := testkit.Must(newOrder(onlyTimes, arrowblock.Descending, 3))
	wantBehind := func(time int64, want ...bool) {
		t.Helper()
		for outlet := range want {
			behind := o.isBehind(outlet)
			if got := o.tell(outlet); behind != want[outlet] || behind && got != time {
				t.Errorf("outlet %d is behind (%t) at %d, want %t at %d", outlet, behind, got, want[outlet], time)
			}
		}
	}
	wantBehind(0, false, false, false)

	testkit.Check(t, o.check(blockAt(9, 7, 5)))
	o.routed(0, 1)
	o.routed(1, 2)
	o.pass()
	wantBehind(5, true, false, true)
	wantBehind(5, false, false, false)

	if o.isAhead(6) || o.isAhead(5) || !o.isAhead(4) {
		t.Error("a watermark counts only if it is further")
	}
	o.line.Promise(4)
	wantBehind(4, true, true, true)
	if err := o.check(blockAt(5)); !errors.Is(err, weir.ErrUnsorted) {
		t.Errorf("a row behind the watermark gives %v", err)
	}
}
