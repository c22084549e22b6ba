package arrowipc_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/internal/columnar/arrowipc"
)

func TestAStreamIsGivenBackOnlyIfNoStringPointsIntoIt(t *testing.T) {
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "a", Type: arrow.BinaryTypes.String, Nullable: true}, {Name: "n", Type: arrow.PrimitiveTypes.Int64}, {Name: "b", Type: arrow.BinaryTypes.LargeBinary},
	}, nil)
	encoder, err := arrowipc.NewEncoder(schema)
	if err != nil {
		t.Fatal(err)
	}
	record := func(text string) arrow.Record {
		b := array.NewRecordBuilder(memory.DefaultAllocator, schema)
		for row := range 33 {
			b.Field(0).(*array.StringBuilder).AppendValues([]string{text}, []bool{row != 7})
			b.Field(1).(*array.Int64Builder).Append(int64(row))
			b.Field(2).(*array.BinaryBuilder).AppendString(text + "!")
		}
		return b.NewRecord()
	}
	long := strings.Repeat("long", 50)
	for _, c := range []struct {
		texts []string // of each batch
		codec arrowipc.Codec
		freed bool
	}{
		{[]string{"abc", ""}, "", true}, {[]string{long}, "", false}, {[]string{"abc", long, "abc"}, "", false}, {[]string{"abc"}, "lz4", false},
	} {
		var batches []arrowipc.Pieces
		var want, got strings.Builder
		for _, text := range c.texts {
			batches = append(batches, encoder.Batch(record(text)))
			fmt.Fprintf(&want, "%s %s!\n", text, text)
		}
		stream, freed := encoder.Enclose(batches...).Append(nil), false
		if c.codec != "" {
			stream = encoder.Compressed(record(c.texts[0]), c.codec).Append(nil)
		}
		records, err := new(arrowipc.Decoder).Batches(stream, func() {
			clear(stream)
			freed = true
		})
		if err != nil {
			t.Fatal(err)
		}
		var kept [][]any
		for _, rec := range records {
			if freed {
				t.Fatal("the stream was given back before its last batch")
			}
			kept = append(kept, []any{rec.Column(0).(*array.String).Value(32), rec.Column(2).(*array.LargeBinary).Value(32)})
			rec.Release()
		}
		for _, values := range kept {
			fmt.Fprintf(&got, "%s %s\n", values...)
		}
		if freed != c.freed || got.String() != want.String() {
			t.Errorf("%.9q: given back is %t, and the values kept are %.80q", c.texts, freed, got.String())
		}
	}
}
