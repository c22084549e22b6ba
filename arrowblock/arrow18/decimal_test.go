package arrow18_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/arrowblock/arrow18"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/sinks"
)

var amounts = []string{"null", `"-9999999.99"`, `"-12.50"`, `"-0.01"`, `"0"`, `"0.01"`, `"1"`, `"12.5"`, `"1200"`, `"9999999.99"`}

// prices has each of amounts in three widths and scales.
func prices(mem memory.Allocator) arrow.RecordBatch {
	var rows []string
	for i, amount := range amounts {
		rows = append(rows, fmt.Sprintf(`{"time": %d, "d32": %s, "d64": %[2]s, "d128": %[2]s}`, i, amount))
	}
	return fromJSON(mem, arrow.NewSchema([]arrow.Field{
		{Name: "time", Type: arrow.FixedWidthTypes.Timestamp_s},
		{Name: "d32", Type: &arrow.Decimal32Type{Precision: 9, Scale: 2}, Nullable: true},
		{Name: "d64", Type: &arrow.Decimal64Type{Precision: 18, Scale: 6}, Nullable: true},
		{Name: "d128", Type: &arrow.Decimal128Type{Precision: 38, Scale: 3}, Nullable: true},
	}, nil), "["+strings.Join(rows, ",")+"]")
}

func TestSmallDecimalsHashAsDecimal128Does(t *testing.T) {
	batch := prices(allocator(t))
	defer batch.Release()
	whole := testkit.Must(arrow18.FromRecordBatch(batch))
	defer whole.Release()
	for from := range 3 {
		block := whole.Slice(from, whole.Len())
		hashes := func(column string) []uint64 {
			return testkit.Must(arrowblock.NewHasher(block.Schema(), []string{column}, 4)).Hash(block)
		}
		if want := hashes("d128"); !slices.Equal(hashes("d32"), want) || !slices.Equal(hashes("d64"), want) {
			t.Errorf("from row %d: %x and %x, and as decimal128 %x", from, hashes("d32"), hashes("d64"), want)
		}
		block.Release()
	}
}

func TestSmallDecimalsPassEveryRoute(t *testing.T) {
	localAndRemote(t, func(r *rig.Rig) {
		mem := allocator(r)
		batch := prices(mem)
		defer batch.Release()
		rows := rowsOf(batch)
		by := func(route sinks.Route) [][]string {
			return pass(r, r.Exchange(1, 3, route), batch.Schema(), prices(mem))
		}
		for _, route := range []sinks.Route{sinks.Hash("d32", "d64"), sinks.RoundRobin(), sinks.TimeBucket(1e9)} {
			wantRows(r, slices.Concat(by(route)...), rows)
		}
		wantRows(r, slices.Concat(by(sinks.Broadcast())...), slices.Repeat(rows, 3))
		for _, column := range []string{"d32", "d64"} {
			got := by(sinks.Range(column, "-0.015", "12.5"))
			for p, want := range [][]string{rows[:3], rows[3:7], rows[7:]} {
				wantRows(r, got[p], want)
			}
		}
		wantRows(r, slices.Concat(pass(r, r.Sorted(1, 2, sinks.Hash("d64")), batch.Schema(), prices(mem))...), rows)
	})
}

func TestAProgramOnV15SeesTheValuesOfSmallDecimals(t *testing.T) {
	batch := prices(allocator(t))
	defer batch.Release()
	whole := testkit.Must(arrow18.FromRecordBatch(batch))
	defer whole.Release()
	block := whole.Slice(2, 4)
	defer block.Release()
	got := fmt.Sprintf("%s %s %s", block.Column(1).DataType(), block.Column(1), testkit.Must(block.Column(2).MarshalJSON()))
	if want := `decimal32(9, 2) [-12.50 -0.01] ["-12.500000","-0.010000"]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
