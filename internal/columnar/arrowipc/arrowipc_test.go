package arrowipc_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/ipc"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/columnar/arrowipc"
	"github.com/weir/weir/internal/columnar/gather"
	"github.com/weir/weir/internal/columnar/layout"
	"github.com/weir/weir/internal/testkit"
)

var must = testkit.Must[*arrowipc.Encoder]

type reader interface {
	Schema() *arrow.Schema
	Read() (arrow.Record, error)
}

func ours(content []byte) (reader, error) {
	if arrowipc.IsFile(content) {
		return arrowipc.NewFileReader(bytes.NewReader(content), int64(len(content)))
	}
	return arrowipc.NewStreamReader(bytes.NewReader(content))
}

func library(content []byte) (reader, error) {
	if arrowipc.IsFile(content) {
		return ipc.NewFileReader(bytes.NewReader(content))
	}
	return ipc.NewReader(bytes.NewReader(content))
}

func readAll(open func([]byte) (reader, error), content []byte) (schema *arrow.Schema, records []arrow.Record, err error) {
	r, err := open(content)
	for err == nil {
		var rec arrow.Record
		if rec, err = r.Read(); err == nil {
			rec.Retain()
			records = append(records, rec)
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, nil, err
	}
	return r.Schema(), records, nil
}

func rowsOf(records []arrow.Record) (rows []string) {
	for _, rec := range records {
		rows = append(rows, testkit.Rows(rec)...)
	}
	return rows
}

func wantSame(t *testing.T, content []byte, schema *arrow.Schema, records []arrow.Record) {
	t.Helper()
	for name, open := range map[string]func([]byte) (reader, error){"our reader": ours, "the library": library} {
		if name == "the library" && hasSmallDecimal(schema) {
			continue // it has no such type; pyarrow and v18 read these in other tests
		}
		gotSchema, got, err := readAll(open, content)
		testkit.Check(t, err)
		if !gotSchema.Equal(schema) || !gotSchema.Metadata().Equal(schema.Metadata()) {
			t.Fatalf("%s found the schema %s, want %s", name, gotSchema, schema)
		}
		if got, want := rowsOf(got), rowsOf(records); !slices.Equal(got, want) {
			t.Fatalf("%s found\n%q, want\n%q", name, got, want)
		}
	}
}

func hasSmallDecimal(schema *arrow.Schema) bool {
	return slices.ContainsFunc(schema.Fields(), func(f arrow.Field) bool {
		_, _, small := layout.SmallDecimal(f.Type)
		return small
	})
}

// written returns records as an IPC stream and as an IPC file.
func written(t *testing.T, schema *arrow.Schema, records []arrow.Record) [][]byte {
	t.Helper()
	var stream, file bytes.Buffer
	s, f := testkit.Must(arrowipc.NewStreamWriter(&stream, schema)), testkit.Must(arrowipc.NewFileWriter(&file, schema))
	for _, rec := range records {
		testkit.Check(t, errors.Join(s.Write(rec), f.Write(rec)))
	}
	testkit.Check(t, errors.Join(s.Close(), f.Close()))
	return [][]byte{stream.Bytes(), file.Bytes()}
}

func TestWhatWeWriteReadsBackAlsoInTheLibrary(t *testing.T) {
	mem, encoder := testkit.Allocator(t), must(arrowipc.NewEncoder(testkit.EveryLayout))
	for seed := range uint64(30) {
		whole := testkit.Random(mem, testkit.EveryLayout, 30, rand.New(rand.NewPCG(seed, 0)))
		records := []arrow.Record{whole, whole.NewSlice(0, 9), whole.NewSlice(7, 20), whole.NewSlice(3, 3)}
		for _, content := range written(t, whole.Schema(), records) {
			wantSame(t, content, whole.Schema(), records)
		}
		for _, rec := range records {
			wantSame(t, encoder.Stream(rec).Append(nil), rec.Schema(), []arrow.Record{rec})
			rec.Release()
		}
	}
}

func TestArrowsIntegrationFiles(t *testing.T) {
	for _, path := range testkit.SharedFiles(t, "arrow/generated_*") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			content := testkit.Must(os.ReadFile(path))
			schema, records, err := readAll(ours, content)
			testkit.Check(t, err)
			wantSame(t, content, schema, records)
			for _, rec := range records {
				records = append(records, rec.NewSlice(rec.NumRows()/3, rec.NumRows()))
			}
			for _, content := range written(t, schema, records) {
				wantSame(t, content, schema, records)
			}
		})
	}
}

func TestDictionaryDeltasAndCompression(t *testing.T) {
	schema := arrow.NewSchema([]arrow.Field{{Name: "w", Type: &arrow.DictionaryType{
		IndexType: arrow.PrimitiveTypes.Uint8, ValueType: arrow.BinaryTypes.String,
	}}}, nil)
	records := []arrow.Record{
		testkit.FromJSON(memory.DefaultAllocator, schema, `[{"w":"a"}]`),
		testkit.FromJSON(memory.DefaultAllocator, schema, `[{"w":"a"},{"w":"b"}]`),
	}
	for _, option := range []ipc.Option{ipc.WithDictionaryDeltas(true), ipc.WithLZ4(), ipc.WithZstd()} {
		var out bytes.Buffer
		w := ipc.NewWriter(&out, ipc.WithSchema(schema), option)
		testkit.Check(t, errors.Join(w.Write(records[0]), w.Write(records[1]), w.Close()))
		wantSame(t, out.Bytes(), schema, records)
	}
}

func sample() arrow.Record {
	return testkit.Random(memory.DefaultAllocator, testkit.EveryLayout, 9, rand.New(rand.NewPCG(1, 0)))
}

func TestCutOffInputIsAnError(t *testing.T) {
	rec := sample()
	for _, content := range written(t, rec.Schema(), []arrow.Record{rec, rec}) {
		for n := 0; n < len(content); n += 4 {
			if _, _, err := readAll(ours, content[:n]); !errors.Is(err, weir.ErrCorrupt) {
				t.Fatalf("%d of %d bytes: got %v", n, len(content), err)
			}
		}
	}
}

// use does with decoded bytes what a reader and a sink would.
func use(content []byte) {
	var decoder arrowipc.Decoder
	rec, err := decoder.Decode(content)
	if err != nil || rec.NumRows() > 1000 {
		return
	}
	layout.Size(rec)
	if encoder, err := arrowipc.NewEncoder(rec.Schema()); err == nil {
		encoder.Stream(rec)
	}
	gather.Copy(rec, gather.All(rec), memory.DefaultAllocator).Release()
}

func TestBadBytesNeverPanicOrAllocateMuch(t *testing.T) {
	good := must(arrowipc.NewEncoder(testkit.EveryLayout)).Stream(sample()).Append(nil)
	var before, after runtime.MemStats
	for at := range good {
		bad := slices.Clone(good)
		bad[at] ^= []byte{0x7F, 0x80, 0x01}[at%3]
		runtime.ReadMemStats(&before)
		use(bad)
		runtime.ReadMemStats(&after)
		if spent := after.TotalAlloc - before.TotalAlloc; spent > 4<<20 {
			t.Fatalf("a change to byte %d of %d allocated %d bytes", at, len(good), spent)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for i, field := range testkit.EveryLayout.Fields() {
		schema := arrow.NewSchema([]arrow.Field{field}, nil)
		rec := testkit.Random(memory.DefaultAllocator, schema, 5, rand.New(rand.NewPCG(uint64(i), 0)))
		f.Add(must(arrowipc.NewEncoder(schema)).Stream(rec).Append(nil))
		f.Add(must(arrowipc.NewEncoder(schema)).Compressed(rec, []arrowipc.Codec{"lz4", "zstd"}[i%2]).Append(nil))
	}
	f.Add(must(arrowipc.NewEncoder(smallDecimals)).Empty().Append(nil))
	f.Fuzz(func(_ *testing.T, content []byte) { use(content) })
}

func TestWhatIsPastALimitIsRefused(t *testing.T) {
	deep := arrow.PrimitiveTypes.Int8
	for range 64 {
		deep = arrow.ListOf(deep)
	}
	wide := slices.Repeat([]arrow.Field{{Name: "c", Type: arrow.Null}}, 100_001)
	for _, fields := range [][]arrow.Field{{{Name: "deep", Type: deep}}, wide} {
		var stream bytes.Buffer
		schema := arrow.NewSchema(fields, nil)
		testkit.Check(t, ipc.NewWriter(&stream, ipc.WithSchema(schema)).Close())
		_, writing := arrowipc.NewEncoder(schema)
		if _, reading := new(arrowipc.Decoder).Decode(stream.Bytes()); !errors.Is(writing, weir.ErrTooLarge) || !errors.Is(reading, weir.ErrTooLarge) {
			t.Errorf("%d columns: got %v and %v", len(fields), writing, reading)
		}
	}

	// A buffer begins with its length once decompressed, here 8,000.
	rec := testkit.FromJSON(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{{Name: "n", Type: arrow.PrimitiveTypes.Int64}}, nil), "["+strings.Repeat(`{"n":1},`, 999)+`{"n":1}]`)
	stream := must(arrowipc.NewEncoder(rec.Schema())).Compressed(rec, "zstd").Append(nil)
	stream = bytes.Replace(stream, binary.LittleEndian.AppendUint64(nil, 8000), binary.LittleEndian.AppendUint64(nil, 1<<31), 1)
	if _, err := new(arrowipc.Decoder).Decode(stream); !errors.Is(err, weir.ErrTooLarge) {
		t.Errorf("2 GiB from a few bytes: got %v", err)
	}
}
