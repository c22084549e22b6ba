package arrow18_test

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/arrowblock/arrow18"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/sources"
)

// A scribbler overwrites what is freed, as an allocator in C or a pool soon would.
type scribbler struct{ memory.Allocator }

func (scribbler) Free(b []byte) {
	for i := range b {
		b[i] = 0xDB
	}
}

// allocator fails the test if memory outlasts it, or is freed twice.
func allocator(tb testing.TB) *memory.CheckedAllocator {
	tb.Helper()
	mem := memory.NewCheckedAllocator(scribbler{memory.NewGoAllocator()})
	tb.Cleanup(func() { mem.AssertSize(tb, 0) })
	return mem
}

// localAndRemote runs a test over local channels, a faulty wire with pooled buffers, and TCP.
func localAndRemote(t *testing.T, test func(*rig.Rig)) {
	t.Helper()
	rig.InBubbles(t, broker.Config{}, test)
	t.Run("tcp", func(t *testing.T) {
		testkit.Slow(t, "opens sockets")
		test(rig.New(t, "tcp", broker.Config{URL: "tcp://"}, nil))
	})
}

func fromJSON(mem memory.Allocator, schema *arrow.Schema, rows string) arrow.RecordBatch {
	batch, _, err := array.RecordFromJSON(mem, schema, strings.NewReader(rows))
	return testkit.Must(batch, err)
}

// pass sends batches through an exchange of one producer, and releases each once it is sent.
// It returns the rows of each partition, sorted, and wants the schema to come out as it went in.
func pass(r *rig.Rig, ex broker.Exchange, schema *arrow.Schema, batches ...arrow.RecordBatch) [][]string {
	r.Helper()
	sink := testkit.Must(r.From.Sink(ex, 0, testkit.Must(arrow18.FromSchema(schema))))
	defer sink.Close()
	var group errgroup.Group
	partitions := make([][]string, len(ex.Consumers))
	for p, source := range r.Sources(ex) {
		group.Go(func() (err error) {
			partitions[p], err = readAll(r, source, schema)
			return err
		})
	}
	for _, batch := range batches {
		block := testkit.Must(arrow18.FromRecordBatch(batch))
		batch.Release()
		r.Check(sink.Send(r.Ctx, block))
		block.Release()
	}
	r.Check(sink.Finish(r.Ctx))
	r.Check(group.Wait())
	return partitions
}

func readAll(r *rig.Rig, source *sources.Source, want *arrow.Schema) (rows []string, err error) {
	reader, err := arrow18.NewRecordReader(r.Ctx, source)
	if err != nil {
		return nil, err
	}
	defer reader.Release()
	wantSchema(r, reader.Schema(), want)
	for reader.Next() {
		wantSchema(r, reader.RecordBatch().Schema(), want)
		rows = append(rows, rowsOf(reader.RecordBatch())...)
	}
	slices.Sort(rows)
	return rows, reader.Err()
}

func wantSchema(tb testing.TB, got, want *arrow.Schema) {
	tb.Helper()
	if !got.Equal(want) || !got.Metadata().Equal(want.Metadata()) || !slices.Equal(outline(got.Fields()), outline(want.Fields())) {
		tb.Errorf("the schema\n%s\nbecame\n%s", want, got)
	}
}

// outline lists all nested fields, some of whose properties Schema.Equal ignores.
func outline(fields []arrow.Field) (lines []string) {
	for _, f := range fields {
		var pairs []string
		for i, key := range f.Metadata.Keys() {
			pairs = append(pairs, key+"="+f.Metadata.Values()[i])
		}
		slices.Sort(pairs)
		lines = append(lines, fmt.Sprint(f.Name, f.Type.ID(), f.Nullable, pairs))
		if nested, ok := f.Type.(arrow.NestedType); ok {
			lines = append(lines, outline(nested.Fields())...)
		}
	}
	return lines
}

// rowsOf spells each row by value. Arrow's own comparison wants dictionaries to be the same, and its text rounds.
func rowsOf(batches ...arrow.RecordBatch) (rows []string) {
	for _, batch := range batches {
		for i := range int(batch.NumRows()) {
			var cells []string
			for _, column := range batch.Columns() {
				cells = append(cells, spell(column, i))
			}
			rows = append(rows, strings.Join(cells, "|"))
		}
	}
	return rows
}

func spell(a arrow.Array, i int) string {
	switch a := a.(type) {
	case *array.Null:
		return "null"
	case array.ExtensionArray:
		return spell(a.Storage(), i)
	case *array.SparseUnion:
		return fmt.Sprint(a.TypeCode(i), ":", spell(a.Field(a.ChildID(i)), i))
	case *array.DenseUnion:
		return fmt.Sprint(a.TypeCode(i), ":", spell(a.Field(a.ChildID(i)), int(a.ValueOffset(i))))
	case *array.RunEndEncoded:
		return spell(a.Values(), a.GetPhysicalIndex(i))
	}
	if a.IsNull(i) {
		return "null"
	}
	var parts []string
	switch a := a.(type) {
	case *array.Dictionary:
		return spell(a.Dictionary(), a.GetValueIndex(i))
	case array.ListLike:
		for from, to := a.ValueOffsets(i); from < to; from++ {
			parts = append(parts, spell(a.ListValues(), int(from)))
		}
	case *array.Struct:
		for f := range a.NumField() {
			parts = append(parts, spell(a.Field(f), i))
		}
	default:
		if fixed, ok := a.DataType().(arrow.FixedWidthDataType); ok && fixed.BitWidth() >= 8 {
			width := fixed.BitWidth() / 8
			return hex.EncodeToString(a.Data().Buffers()[1].Bytes()[(a.Data().Offset()+i)*width:][:width])
		}
		return fmt.Sprintf("%q", a.ValueStr(i))
	}
	return "[" + strings.Join(parts, ",") + "]"
}

func wantRows(tb testing.TB, got, want []string) {
	tb.Helper()
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		tb.Errorf("the %d rows that came differ from the %d wanted:\n%.300q\n%.300q", len(got), len(want), got[:min(3, len(got))], want[:min(3, len(want))])
	}
}
