package arrowipc_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/ipc"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/internal/columnar/arrowipc"
	"github.com/weir/weir/internal/testkit"
)

// A pipe notes where its writer could have been killed: after each write, and at
// each eighth byte of one that is too long to be atomic, since pages are multiples of that.
type pipe struct {
	bytes.Buffer
	cuts []int
}

func (p *pipe) Write(b []byte) (int, error) {
	const atomic = 512 // the least that POSIX allows
	for n := 8; n < len(b) && len(b) > atomic && p.Len() > 0; n += 8 {
		p.cuts = append(p.cuts, p.Len()+n)
	}
	p.cuts = append(p.cuts, p.Len()+len(b))
	return p.Buffer.Write(b)
}

// manyBuffers returns string views that each have a buffer of their own.
func manyBuffers(n int) arrow.Record {
	b := array.NewStringViewBuilder(memory.DefaultAllocator)
	b.SetBlockSize(64)
	for range n {
		b.Append(strings.Repeat("x", 64))
	}
	schema := arrow.NewSchema([]arrow.Field{{Name: "text", Type: arrow.BinaryTypes.StringView}}, nil)
	return array.NewRecord(schema, []arrow.Array{b.NewArray()}, int64(n))
}

func TestAPipedStreamIsBrokenUntilClosedAndHoldsNoRowBack(t *testing.T) {
	nulls := arrow.NewSchema([]arrow.Field{{Name: "nothing", Type: arrow.Null, Nullable: true}}, nil)
	for name, c := range map[string]struct {
		records []arrow.Record
		empty   int
	}{
		"every layout":     {[]arrow.Record{sample(), sample().NewSlice(2, 5)}, 1},
		"no body":          {[]arrow.Record{testkit.Random(memory.DefaultAllocator, nulls, 3, rand.New(rand.NewPCG(1, 0)))}, 1},
		"growing metadata": {[]arrow.Record{manyBuffers(1), manyBuffers(40), manyBuffers(50), manyBuffers(2)}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			var out pipe
			schema := c.records[0].Schema()
			w := testkit.Must(arrowipc.NewPipeWriter(&out, schema, 0))
			for i, rec := range c.records {
				testkit.Check(t, w.Write(rec))
				var rows []string
				for r := testkit.Must(ipc.NewReader(bytes.NewReader(out.Bytes()))); r.Next(); {
					rows = append(rows, testkit.Rows(r.Record())...)
				}
				if want := rowsOf(c.records[:i+1]); !slices.Equal(rows, want) {
					t.Fatalf("after batch %d a reader has %d rows of %d", i, len(rows), len(want))
				}
			}
			testkit.Check(t, w.Close())
			wantSame(t, out.Bytes(), schema, c.records)
			if _, got, _ := readAll(ours, out.Bytes()); len(got) != len(c.records)+c.empty {
				t.Errorf("%d batches became %d", len(c.records), len(got))
			}
			for _, cut := range out.cuts[:len(out.cuts)-1] {
				if _, _, err := readAll(library, out.Bytes()[:cut]); err == nil {
					t.Fatalf("the library takes %d of %d bytes for a whole stream", cut, out.Len())
				}
			}
		})
	}
}
