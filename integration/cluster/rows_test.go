package cluster

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/arrowblock"
)

// A producer numbers its rows from 0, and they are routed by a key, the number
// modulo keys. So a reader knows just which row of each key must come next.
const producers, partitions, keys = 2, 2, 16

var schema = arrow.NewSchema([]arrow.Field{
	{Name: "producer", Type: arrowblock.Int64}, {Name: "number", Type: arrowblock.Int64}, {Name: "key", Type: arrowblock.Int64},
	{Name: "made", Type: arrowblock.Int64}, {Name: "text", Type: arrowblock.Text},
}, nil)

var filler = strings.Repeat("~", 200)

// textOf begins with the exchange's ID and the filler, by which a proxy knows a payload.
func textOf(id string, producer, number int64) string {
	return id + filler + strconv.FormatInt(number*producers+producer, 10)
}

func makeBlock(id string, producer, first, rows int64) arrowblock.Block {
	b := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	defer b.Release()
	made := time.Now().UnixNano()
	for number := first; number < first+rows; number++ {
		for i, value := range []int64{producer, number, number % keys, made} {
			b.Field(i).(*array.Int64Builder).Append(value)
		}
		b.Field(4).(*array.StringBuilder).Append(textOf(id, producer, number))
	}
	rec := b.NewRecord()
	defer rec.Release()
	return arrowblock.New(rec)
}

// A ledger is what one reader has seen of each producer.
type ledger [producers]struct {
	Counts [keys]int64
	Past   int64 // the numbers so far
	Made   int64 // when the last row was
}

// enter checks that each row is whole, in order, and the next of its key.
func (l *ledger) enter(id string, block arrowblock.Block) error {
	column := func(i int) []int64 { return block.Column(i).(*array.Int64).Int64Values() }
	numbers, keyOf, made, texts := column(1), column(2), column(3), block.Column(4).(*array.String)
	for i, producer := range column(0) {
		seen, number, key := &l[producer], numbers[i], keyOf[i]
		switch want := seen.Counts[key]*keys + key; {
		case number != want:
			return fmt.Errorf("producer %d's row %d came in the place of row %d", producer, number, want)
		case number < seen.Past:
			return fmt.Errorf("producer %d's row %d came after row %d", producer, number, seen.Past-1)
		case texts.Value(i) != textOf(id, producer, number):
			return fmt.Errorf("producer %d's row %d has the text %q", producer, number, texts.Value(i))
		}
		seen.Counts[key]++
		seen.Past, seen.Made = number+1, made[i]
	}
	return nil
}

// balance checks that each key went, whole, to just one reader.
func balance(sent [producers]int64, ledgers [partitions]ledger) error {
	for producer, rows := range sent {
		for key := range int64(keys) {
			a, b := ledgers[0][producer].Counts[key], ledgers[1][producer].Counts[key]
			if want := (rows + keys - 1 - key) / keys; a+b != want || min(a, b) != 0 {
				return fmt.Errorf("producer %d sent %d rows of key %d, and the readers got %d and %d", producer, want, key, a, b)
			}
		}
	}
	return nil
}
