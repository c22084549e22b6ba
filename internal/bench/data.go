package bench

import (
	"fmt"
	"math/rand/v2"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/arrowblock"
)

// A shape describes a block of 8-byte columns, of which the first is "n".
type shape struct {
	Rows, Columns int
	// Strings makes the second column text, and a tenth of those after it null.
	Strings bool
	// Texts is how many columns of short text follow the others.
	Texts int
}

var (
	small, large = shape{Rows: 128, Columns: 4}, shape{Rows: 4096, Columns: 4}
	mixed        = shape{Rows: 1024, Columns: 8, Texts: 4}
)

func (s shape) key() string {
	if s.Strings {
		return "c1"
	}
	return "n"
}

func (s shape) schema() *arrow.Schema {
	fields := []arrow.Field{{Name: "n", Type: arrowblock.Int64}}
	for i := 1; i < s.Columns; i++ {
		fields = append(fields, arrow.Field{Name: fmt.Sprint("c", i), Type: arrowblock.Int64, Nullable: s.Strings})
	}
	if s.Strings {
		fields[1].Type = arrowblock.Text
	}
	for i := range s.Texts {
		fields = append(fields, arrow.Field{Name: fmt.Sprint("t", i), Type: arrowblock.Text})
	}
	return arrow.NewSchema(fields, nil)
}

// A deck is blocks of random values, which an arm sends again and again.
type deck []arrowblock.Block

func (s shape) deck() (blocks deck) {
	b, rng := array.NewRecordBuilder(memory.DefaultAllocator, s.schema()), rand.New(rand.NewPCG(1, 1))
	for range 8 {
		for i, column := range b.Fields() {
			for range s.Rows {
				if text, ok := column.(*array.StringBuilder); ok {
					text.Append(fmt.Sprint("device-", rng.IntN(100_000)))
				} else if s.Strings && i > 0 && rng.IntN(10) == 0 {
					column.AppendNull()
				} else {
					column.(*array.Int64Builder).Append(rng.Int64())
				}
			}
		}
		blocks = append(blocks, arrowblock.New(b.NewRecord()))
	}
	return blocks
}

func (d deck) at(i int) arrowblock.Block { return d[i%len(d)] }

func (d deck) megabytes() float64 { return float64(d[0].Size()) / 1e6 }

// A Tally counts rows, and sums their first column. It is exported for net/rpc.
type Tally struct{ Rows, Sum int64 }

func (t *Tally) add(rec arrow.Record) { t.addValues(rec.Column(0).(*array.Int64).Int64Values()) }

func (t *Tally) addBlock(block arrowblock.Block) error {
	t.add(block.Record())
	return nil
}

func (t *Tally) addValues(values []int64) {
	sum := t.Sum
	for _, v := range values {
		sum += v
	}
	t.Rows, t.Sum = t.Rows+int64(len(values)), sum
}

// verify wants a tally to be that of the first n blocks.
func (d deck) verify(got Tally, n int) error {
	var want Tally
	for i, block := range d {
		var one Tally
		one.add(block.Record())
		times := int64((n - i + len(d) - 1) / len(d))
		want.Rows, want.Sum = want.Rows+times*one.Rows, want.Sum+times*one.Sum
	}
	if got != want {
		return fmt.Errorf("%d rows were sent and %d arrived, or their values differ", want.Rows, got.Rows)
	}
	return nil
}
