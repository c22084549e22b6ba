package integration

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

func TestAMergeResumesFromItsCursorWithinBlocks(t *testing.T) {
	t.Parallel()
	r := rig.OnNATS(t, rig.Small)
	ex := r.Sorted(3, 2, sinks.RoundRobin())
	ex.Stored = true
	for p := range int64(3) {
		sink := r.TimedSink(ex, int(p))
		r.Check(errors.Join(r.SendEvery(sink, 0, p*p*5000, p*p*5000+30_000, 1+p), sink.Finish(r.Ctx)))
	}
	open := func(cursor sources.Cursor) *sources.Source {
		return sources.Merge(ex.Order, testkit.Must(r.To.Source(ex, 0, broker.From(cursor))), testkit.Must(r.To.Source(ex, 1, broker.From(cursor))))
	}
	var got []int64
	for cursor, stops := sources.Cursor(""), 0; ; stops++ {
		source := open(cursor)
		block, err := source.Next(r.Ctx)
		for err == nil && block.Len() == 0 {
			block, err = source.Next(r.Ctx)
		}
		source.Ready() // which looks ahead
		source.Close()
		if cursor = source.Cursor(); errors.Is(err, io.EOF) && stops > 10 {
			break
		}
		r.Check(err)
		got = append(got, block.Times()...)
		block.Release()
	}
	if want := testkit.Must(r.ReadTimes(open(""))); len(want) != 55_000 || !slices.Equal(got, want) {
		t.Errorf("in one go there are %d rows, and with stops %d", len(want), len(got))
	}
}

func TestProducersThatRouteByTimeAgreeOnItsColumn(t *testing.T) {
	t.Parallel()
	r := rig.OnNATS(t, broker.Config{})
	other := arrow.NewSchema(rig.Timed.Fields(), new(arrow.NewMetadata([]string{arrowblock.TimeKey}, []string{"key"})))
	stored, live := storedExchange(r, 2, 2, sinks.Range("", 10)), r.Exchange(2, 2, sinks.TimeBucket(time.Hour))
	r.Check(r.TimedSink(stored, 0).Finish(r.Ctx))
	r.WantErr(testkit.Must(r.From.Sink(stored, 1, other)).Finish(r.Ctx), weir.ErrSchema, "time column")

	r.TimedSink(live, 0).CloseSend()
	testkit.Must(r.From.Sink(live, 1, other)).CloseSend()
	_, err := r.ReadTimes(r.Source(live, 0))
	r.WantErr(err, weir.ErrSchema, "time column")
}

func TestTheCommandsKeepOrderAndRouteByTime(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.write("a.csv", "at,k\n1,x\n4,y\n5,x\n")
	sh.write("b.csv", "at,k\n2,y\n3,x\n6,y\n")
	sh.write("late.csv", "day,k\n2026-03-01,x\n2026-02-01,y\n2026-01-01,x\n")
	for flags, want := range map[string]string{
		"a.csv b.csv --sorted --time AT --bounds 4":                         "[[1|x 2|y 3|x] [4|y 5|x 6|y]]",
		"a.csv b.csv --sorted --time at --bounds y --by k":                  "[[1|x 3|x 5|x] [2|y 4|y 6|y]]",
		"a.csv b.csv --sorted --time at --bucket 2ms --partitions 2":        "[[1|x 4|y 5|x] [2|y 3|x 6|y]]",
		"late.csv --sorted --descending --bounds 2026-02-01 --compress lz4": "[[2026-01-01|x] [2026-03-01|x 2026-02-01|y]]",
	} {
		if sh.ok(words("shuffle --force --out out " + flags)...); fmt.Sprint(sh.partitions("out")) != want {
			t.Errorf("%s gave %v", flags, sh.partitions("out"))
		}
	}
	sh.fails(1, words("shuffle late.csv --sorted --out no"), "late.csv", "row 2 has 2026-02-01 after 2026-03-01", "--sorted")
	sh.fails(1, words("shuffle a.csv --sorted --out no"), "no time column", "--time")
	sh.fails(1, words("shuffle a.csv --by at --bounds soon --out no"), `"at"`, `"soon" is not a whole number`)
	sh.fails(2, words("shuffle a.csv --by k --bucket 1h --out no"), "--by goes with")

	sh.serveData()
	const flags, all = " --sorted --time at --by k --producers 2 --producer ", "[1|x 2|y 3|x 4|y 5|x 6|y]"
	sh.ok(words("send x a.csv" + flags + "0")...)
	sh.ok(words("send x b.csv" + flags + "1")...)
	first, second := sh.start(words("send y a.csv --live"+flags+"0")...), sh.start(words("send y b.csv --live"+flags+"1")...)
	if stored, live := sh.received("x"), sh.received("y", "--live"); fmt.Sprint(stored) != all || fmt.Sprint(live) != all {
		t.Errorf("stored it is %v, and live %v", stored, live)
	}
	first.exits(0)
	second.exits(0)
}

func TestTheCommandsKeepAnOrderByOtherColumns(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.write("a.csv", "Name,id,a:desc\n,7,1\nz,1,2\nm,3,3\n")
	sh.write("b.csv", "Name,id,a:desc\nz,2,1\nm,1,2\nb,5,3\n")
	const flags, all = " --sorted-by name:DESC:nulls-first,id --by id --producers 2 --producer ", "[null|7|1 z|1|2 z|2|1 m|1|2 m|3|3 b|5|3]"
	sh.ok(words("shuffle a.csv b.csv --sorted-by name:desc:nulls-first,id:asc --partitions 1 --out out")...)
	if got := fmt.Sprint(sh.partitions("out")[0]); got != all {
		t.Errorf("shuffled it is %s", got)
	}
	sh.ok(words("shuffle a.csv --sorted-by a:desc --out colon")...) // which is a column's name
	sh.fails(1, words("shuffle a.csv --sorted-by name:desc --out no"), "a.csv", "row 2", "--sorted-by")
	sh.fails(1, words("shuffle a.csv --sorted-by name:down --out no"), `no column is named "name:down"`)
	sh.fails(2, words("shuffle a.csv --sorted-by id --sorted --out no"), "does not go with --sorted")

	sh.serveData()
	sh.ok(words("send x a.csv" + flags + "0")...)
	sh.ok(words("send x b.csv" + flags + "1")...)
	sh.ok("backup", "saved")
	sh.ok("rm", "x")
	sh.ok("restore", "saved")
	first, second := sh.start(words("send y a.csv --live"+flags+"0")...), sh.start(words("send y b.csv --live"+flags+"1")...)
	if stored, live := sh.received("x"), sh.received("y", "--live"); fmt.Sprint(stored) != all || fmt.Sprint(live) != all {
		t.Errorf("stored it is %v, and live %v", stored, live)
	}
	first.exits(0)
	second.exits(0)
}
