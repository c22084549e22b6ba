package sinks

import (
	"errors"
	"slices"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/columnar/sorting"
	"github.com/weir/weir/internal/testkit"
)

var onlyTimes = arrowblock.Series()

func blockAt(times ...arrow.Timestamp) arrowblock.Block {
	b := array.NewRecordBuilder(memory.DefaultAllocator, onlyTimes)
	b.Field(0).(*array.TimestampBuilder).AppendValues(times, nil)
	return blockOf(b.NewRecord())
}

func TestOnlyOutletsThatAreBehindGetAWatermark(t *testing.T) {
	o := testkit.Must(newOrder(onlyTimes, sorting.Order{Time: arrowblock.Descending}, 3))
	wantBehind := func(time int64, want ...int) {
		t.Helper()
		at, _ := o.line.Watermark(onlyTimes).Watermark()
		if got := o.takeBehind(); !slices.Equal(got, want) || len(got) > 0 && at != time {
			t.Errorf("the outlets %v are behind %d, want %v behind %d", got, at, want, time)
		}
	}
	further := func(time int64) bool { return testkit.Must(o.promise(arrowblock.NewWatermark(onlyTimes, time))) }
	wantBehind(0)

	testkit.Check(t, o.check(blockAt(9, 7, 5)))
	o.routed(0, 1)
	o.routed(1, 2)
	o.pass()
	wantBehind(5, 0, 2)
	wantBehind(5)

	if further(6) || further(5) || !further(4) {
		t.Error("a watermark counts only if it is further")
	}
	wantBehind(4, 0, 1, 2)
	if err := o.check(blockAt(5)); !errors.Is(err, weir.ErrUnsorted) {
		t.Errorf("a row behind the watermark gives %v", err)
	}
}
