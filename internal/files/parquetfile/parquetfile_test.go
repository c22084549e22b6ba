package parquetfile_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"github.com/apache/arrow/go/v15/parquet"
	"github.com/apache/arrow/go/v15/parquet/file"
	"github.com/apache/arrow/go/v15/parquet/schema"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/columnar/arrowipc"
	"github.com/weir/weir/internal/columnar/layout"
	"github.com/weir/weir/internal/files/parquetfile"
	"github.com/weir/weir/internal/testkit"
)

// storable has every layout but unions, also inside a list and a struct.
var storable = func() *arrow.Schema {
	fields := slices.DeleteFunc(testkit.EveryLayout.Fields(), func(f arrow.Field) bool { return arrow.IsUnion(f.Type.ID()) })
	flat := slices.DeleteFunc(slices.Clone(fields), func(f arrow.Field) bool { return f.Type.ID() == arrow.RUN_END_ENCODED })
	return arrow.NewSchema(append(fields, arrow.Field{Name: "deep", Type: arrow.ListOf(arrow.StructOf(flat...)), Nullable: true}), nil)
}()

func write(tb testing.TB, groupBytes int, records ...arrow.Record) []byte {
	tb.Helper()
	var out bytes.Buffer
	w := testkit.Must(parquetfile.NewWriter(&out, records[0].Schema(), groupBytes))
	for _, rec := range records {
		testkit.Check(tb, w.Write(rec))
	}
	testkit.Check(tb, w.Close())
	return out.Bytes()
}

func each(content []byte, use func(arrow.Record)) error {
	r, err := parquetfile.NewReader(bytes.NewReader(content), int64(len(content)), 2)
	for err == nil {
		var rec arrow.Record
		if rec, err = r.Read(); err == nil {
			use(rec)
		} else if errors.Is(err, io.EOF) {
			return nil
		}
	}
	return err
}

func read(content []byte) (rows []string, err error) {
	err = each(content, func(rec arrow.Record) { rows = append(rows, testkit.Rows(rec)...) })
	return rows, err
}

func random(rows int, seed uint64) arrow.Record {
	return testkit.Random(memory.DefaultAllocator, storable, rows, rand.New(rand.NewPCG(seed, 0)))
}

func TestSlicesOfEveryLayoutReadBack(t *testing.T) {
	for seed := range uint64(6) {
		var records []arrow.Record
		var want []string
		for _, from := range []int64{0, 1, 7, 9, 700} {
			rec := random(700, seed+uint64(from)).NewSlice(from, 700)
			records, want = append(records, rec), append(want, testkit.Rows(rec)...)
		}
		if got, err := read(write(t, 1<<(14+2*seed), records...)); err != nil || !slices.Equal(got, want) {
			t.Errorf("seed %d: %d rows went in, and %d others came out, with %v", seed, len(want), len(got), err)
		}
	}
}

func TestRowGroupsAndBatchesAreBoundedByBytes(t *testing.T) {
	schema := arrow.NewSchema([]arrow.Field{{Name: "s", Type: arrow.BinaryTypes.String}}, nil)
	row := testkit.FromJSON(memory.DefaultAllocator, schema, `[{"s": "`+strings.Repeat("x", 100_000)+`"}]`)
	content := write(t, 10_000_000, slices.Repeat([]arrow.Record{row}, 300)...)
	if groups := testkit.Must(file.NewParquetReader(bytes.NewReader(content))).NumRowGroups(); groups != 3 {
		t.Errorf("30 MB went into %d row groups of 10 MB", groups)
	}
	rows := 0
	testkit.Check(t, each(content, func(rec arrow.Record) {
		if rows += int(rec.NumRows()); layout.Size(rec) > 2<<20 {
			t.Errorf("a batch has %d bytes", layout.Size(rec))
		}
	}))
	if rows != 300 {
		t.Errorf("got %d rows", rows)
	}
}

func TestWhatParquetCannotHoldIsRefusedByColumn(t *testing.T) {
	for want, dt := range map[string]arrow.DataType{
		"dense_union":    arrow.ListOf(arrow.DenseUnionOf([]arrow.Field{{Name: "n", Type: arrow.Null}}, []int8{0})),
		"month_interval": arrow.FixedWidthTypes.MonthInterval,
		"no fields":      arrow.StructOf(),
		"scale":          &arrow.Decimal128Type{Precision: 5, Scale: -2},
	} {
		var out bytes.Buffer
		_, err := parquetfile.NewWriter(&out, arrow.NewSchema([]arrow.Field{{Name: "odd", Type: dt}}, nil), 1)
		if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), `column "odd"`) || !strings.Contains(err.Error(), want) || out.Len() > 0 {
			t.Errorf("%s: got %v, after %d bytes", dt, err, out.Len())
		}
	}
	for value, dt := range map[string]arrow.DataType{
		"9223372036854776": arrow.FixedWidthTypes.Timestamp_s,
		"86400001":         arrow.FixedWidthTypes.Date64,
		"null":             arrow.PrimitiveTypes.Int8,
	} {
		schema := arrow.NewSchema([]arrow.Field{{Name: "odd", Type: dt}}, nil)
		err := testkit.Must(parquetfile.NewWriter(io.Discard, schema, 1)).Write(testkit.FromJSON(memory.DefaultAllocator, schema, `[{"odd": `+value+`}]`))
		if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), `column "odd"`) {
			t.Errorf("%s as %s: got %v", value, dt, err)
		}
	}
}

type fullDisk struct{ room int }

func (d *fullDisk) Write(b []byte) (int, error) {
	if d.room -= len(b); d.room < 0 {
		return 0, io.ErrShortBuffer
	}
	return len(b), nil
}

func TestAFailedWriteIsAnErrorWhereverItFalls(t *testing.T) {
	rec := random(300, 1)
	size := len(write(t, 1, rec))
	for room := size - 1; room > 0; room -= size / 20 {
		w := testkit.Must(parquetfile.NewWriter(&fullDisk{room}, storable, 1))
		err := w.Write(rec)
		if err == nil {
			err = w.Close()
		}
		if !strings.Contains(fmt.Sprint(err), io.ErrShortBuffer.Error()) {
			t.Errorf("with room for %d of %d bytes: got %v", room, size, err)
		}
	}
}

func TestARowGroupThatDeclaresOtherRowsIsAnError(t *testing.T) {
	content := write(t, 1<<30, random(50, 1))
	for rows, want := range map[int64]string{49: "more rows", 51: "fewer rows"} {
		footer := testkit.Must(file.NewParquetReader(bytes.NewReader(content))).MetaData()
		footer.RowGroups[0].NumRows = rows
		changed := bytes.NewBuffer(bytes.Clone(content[:len(content)-8-footer.Size()]))
		testkit.Must(footer.WriteTo(changed, nil))
		if _, err := read(append(changed.Bytes(), content[len(content)-8:]...)); !errors.Is(err, weir.ErrCorrupt) || !strings.Contains(err.Error(), want) {
			t.Errorf("with %d rows for 50: got %v", rows, err)
		}
	}
}

func TestAPageWithTooFewLevelsIsAnErrorNotAHang(t *testing.T) {
	schema := arrow.NewSchema([]arrow.Field{{Name: "n", Type: arrow.PrimitiveTypes.Int64, Nullable: true}}, nil)
	content := write(t, 1<<20, testkit.FromJSON(memory.DefaultAllocator, schema, "["+strings.Repeat(`{"n": null},`, 47)+`{"n": null}]`))
	// Two bytes of levels: a run of 48 zeros, which Snappy leaves as they are.
	damaged := bytes.Replace(content, []byte{2, 0, 0, 0, 2 * 48, 0}, []byte{2, 0, 0, 0, 2 * 40, 0}, 1)
	if _, err := read(damaged); !errors.Is(err, weir.ErrCorrupt) || !strings.Contains(err.Error(), "fewer values") {
		t.Errorf("got %v", err)
	}
}

func TestDamageIsNeverACrash(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, path := range testkit.SharedFiles(t, "parquet/*.parquet") {
		content := testkit.Must(os.ReadFile(path))
		if _, err := read(content[:rng.IntN(len(content))]); !strings.Contains(fmt.Sprint(err), "cut off") {
			t.Errorf("%s, cut off: got %v", path, err)
		}
		for range min(100, 500_000/len(content)) {
			damaged := bytes.Clone(content)
			damaged[rng.IntN(len(damaged))] = byte(rng.Uint32())
			// Parquet has no checksum over all of it, so some damage gives other values.
			if _, err := read(damaged); err != nil && !errors.Is(err, weir.ErrCorrupt) && !errors.Is(err, errors.ErrUnsupported) {
				t.Errorf("%s: got an error of no known kind: %v", path, err)
			}
		}
	}
}

func TestAFilesOwnAnnotationsAreKept(t *testing.T) {
	// Arrow's own library writes the file, with a hint that is of other columns.
	open := testkit.Must(schema.NewPrimitiveNodeLogical("state", parquet.Repetitions.Required, schema.EnumLogicalType{}, parquet.Types.ByteArray, -1, 7))
	root := testkit.Must(schema.NewGroupNode("schema", parquet.Repetitions.Required, schema.FieldList{open}, -1))
	stale := arrow.NewSchema([]arrow.Field{{Name: "other", Type: arrow.BinaryTypes.LargeString}}, nil)
	var out bytes.Buffer
	w := file.NewParquetWriter(&out, root)
	group := w.AppendRowGroup()
	testkit.Must(testkit.Must(group.NextColumn()).(*file.ByteArrayColumnChunkWriter).WriteBatch([]parquet.ByteArray{[]byte("OPEN")}, nil, nil))
	testkit.Check(t, errors.Join(group.Close(), w.AppendKeyValueMetadata("source", "till 4"),
		w.AppendKeyValueMetadata("ARROW:schema", base64.StdEncoding.EncodeToString(testkit.Must(arrowipc.SchemaMessage(stale)))), w.Close()))

	content := out.Bytes()
	for range 2 {
		var got string
		testkit.Check(t, each(content, func(rec arrow.Record) {
			f := rec.Schema().Field(0)
			got, content = fmt.Sprint(testkit.Rows(rec), f.Type, f.Metadata, rec.Schema().Metadata()), write(t, 1, rec)
		}))
		if want := `[OPEN] utf8 ["PARQUET:field_id": "7"] ["source": "till 4"]`; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if id := testkit.Must(file.NewParquetReader(bytes.NewReader(content))).MetaData().Schema.Root().Field(0).FieldID(); id != 7 {
		t.Errorf("the field's ID is %d", id)
	}
}

func TestColumnsOfSeveralPagesReadBack(t *testing.T) {
	words := arrow.BinaryTypes.String
	columns := arrow.NewSchema([]arrow.Field{{Name: "n", Type: arrow.PrimitiveTypes.Int64, Nullable: true}, {Name: "s", Type: words}, {Name: "l", Type: arrow.ListOf(words)}}, nil)
	b := array.NewRecordBuilder(memory.DefaultAllocator, columns)
	for i := range 50_000 {
		if i%1000 == 0 {
			b.Field(0).AppendNull()
		} else {
			b.Field(0).(*array.Int64Builder).Append(int64(i))
		}
		b.Field(1).(*array.StringBuilder).Append(strconv.Itoa(i))
		list := b.Field(2).(*array.ListBuilder)
		list.Append(true)
		list.ValueBuilder().(*array.StringBuilder).AppendValues([]string{"a", "b", "c"}[:i%4], nil)
	}
	want, from := b.NewRecord(), int64(0)
	testkit.Check(t, each(write(t, 1<<30, want), func(rec arrow.Record) {
		for i, column := range rec.Columns() {
			if !array.SliceEqual(column, 0, rec.NumRows(), want.Column(i), from, from+rec.NumRows()) {
				t.Fatalf("column %d differs after row %d", i, from)
			}
		}
		from += rec.NumRows()
	}))
	if from != want.NumRows() {
		t.Errorf("got %d rows", from)
	}
}
