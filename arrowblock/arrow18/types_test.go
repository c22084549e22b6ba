package arrow18_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	arrow15 "github.com/apache/arrow/go/v15/arrow"
	array15 "github.com/apache/arrow/go/v15/arrow/array"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/arrowblock/arrow18"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/sinks"
)

// numbered reads a stream with v18, and puts a key before the columns, as not every stream has one.
func numbered(mem memory.Allocator, path string) (schema *arrow.Schema, batches []arrow.RecordBatch) {
	reader := testkit.Must(ipc.NewReader(bytes.NewReader(testkit.Must(os.ReadFile(path))), ipc.WithAllocator(mem)))
	defer reader.Release()
	meta := reader.Schema().Metadata()
	schema = arrow.NewSchema(append([]arrow.Field{{Name: "row", Type: arrow.PrimitiveTypes.Int64}}, reader.Schema().Fields()...), &meta)
	b := array.NewInt64Builder(mem)
	defer b.Release()
	for reader.Next() {
		read := reader.RecordBatch()
		for row := range read.NumRows() {
			b.Append(int64(len(batches))<<32 + row)
		}
		keys := b.NewArray()
		batches = append(batches, array.NewRecordBatch(schema, append([]arrow.Array{keys}, read.Columns()...), read.NumRows()))
		keys.Release()
	}
	return testkit.Must(schema, reader.Err()), batches
}

func TestArrowsIntegrationStreamsAreEqualAtTheOtherEnd(t *testing.T) {
	paths := testkit.SharedFiles(t, "arrow/*.stream")
	localAndRemote(t, func(r *rig.Rig) {
		// v18 pools its zstd decoders, and one that was made in another bubble is fatal. This empties the pool.
		runtime.GC()
		runtime.GC()
		mem := allocator(r)
		for _, path := range paths {
			// One route copies rows, and the other passes on the batch's own buffers.
			for partitions, route := range map[int]sinks.Route{3: sinks.Hash("row"), 1: sinks.Direct()} {
				schema, batches := numbered(mem, path)
				want := rowsOf(batches...)
				wantRows(r, slices.Concat(pass(r, r.Exchange(1, partitions, route), schema, batches...)...), want)
				if r.Failed() {
					r.Fatalf("that was %s, by %s", filepath.Base(path), route.Kind)
				}
			}
		}
	})
}

// addresses lists where all of an array's bytes are.
func addresses(d arrow15.ArrayData) (all []*byte) {
	for _, b := range d.Buffers() {
		if b != nil && b.Len() > 0 {
			all = append(all, &b.Bytes()[0])
		}
	}
	for _, child := range d.Children() {
		all = append(all, addresses(child)...)
	}
	if d.DataType().ID() == arrow15.DICTIONARY {
		all = append(all, addresses(d.Dictionary())...)
	}
	return all
}

func TestASliceOfEveryLayoutGoesThereAndBackWithoutACopy(t *testing.T) {
	rec := testkit.Random(testkit.Allocator(t), testkit.EveryLayout, 100, rand.New(rand.NewPCG(1, 0)))
	whole := arrowblock.New(rec)
	rec.Release()
	block := whole.Slice(13, 90)
	whole.Release()
	defer block.Release()

	batch := testkit.Must(arrow18.ToRecordBatch(block))
	back := testkit.Must(arrow18.FromRecordBatch(batch))
	batch.Release()
	defer back.Release()
	if !back.Schema().Equal(block.Schema()) || !slices.Equal(testkit.Rows(back.Record()), testkit.Rows(block.Record())) {
		t.Errorf("it came back as %v", back.Record())
	}
	for i, f := range block.Schema().Fields() {
		if !slices.Equal(addresses(back.Column(i).Data()), addresses(block.Column(i).Data())) {
			t.Errorf("a column of %s was copied", f.Type)
		}
	}
}

func TestAConvertedRecordBehavesAsTheLibrarysDoes(t *testing.T) {
	batch := prices(allocator(t))
	defer batch.Release()
	block := testkit.Must(arrow18.FromRecordBatch(batch))
	defer block.Release()
	describe := func(rec arrow15.Record) string {
		changed := testkit.Must(rec.SetColumn(1, rec.Column(1)))
		defer changed.Release()
		return fmt.Sprintf("%v %v %s %s %d", rec, changed, testkit.Must(rec.MarshalJSON()), rec.ColumnName(2), rec.NumCols())
	}
	standard := block.Record().NewSlice(0, int64(block.Len()))
	defer standard.Release()
	if got, want := describe(block.Record()), describe(standard); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// An extension that both versions know is a type in both.
func TestAnExtensionRegisteredWithV15IsATypeInABlock(t *testing.T) {
	testkit.Check(t, arrow15.RegisterExtensionType(&uuid15{}))
	defer func() { testkit.Check(t, arrow15.UnregisterExtensionType("arrow.uuid")) }()
	// Decoded schemas are remembered, so this one must differ from those of other tests.
	uuid := arrow.Field{Name: t.Name(), Type: extensions.NewUUIDType(), Nullable: true}
	batch := fromJSON(allocator(t), arrow.NewSchema([]arrow.Field{uuid, {Name: "map", Type: arrow.MapOfFields(
		arrow.Field{Type: &arrow.Decimal32Type{Precision: 4}}, uuid), Nullable: true}}, nil), `[{}]`)
	defer batch.Release()
	block := testkit.Must(arrow18.FromRecordBatch(batch))
	defer block.Release()
	decoded := testkit.Must(arrowblock.Decode(testkit.Must(block.Encode())))
	if _, ok := block.Column(0).(*uuidArray15); !ok || !decoded.Schema().Equal(block.Schema()) {
		t.Errorf("the column is a %T, and %s was decoded as %s", block.Column(0), block.Schema(), decoded.Schema())
	}
	wantSchema(t, testkit.Must(arrow18.ToSchema(decoded.Schema())), batch.Schema())
}

type (
	uuid15      struct{ arrow15.ExtensionBase }
	uuidArray15 struct{ array15.ExtensionArrayBase }
)

func (*uuid15) ExtensionName() string   { return "arrow.uuid" }
func (*uuid15) Serialize() string       { return "" }
func (*uuid15) ArrayType() reflect.Type { return reflect.TypeFor[uuidArray15]() }

func (*uuid15) ExtensionEquals(other arrow15.ExtensionType) bool {
	return other.ExtensionName() == "arrow.uuid"
}

func (*uuid15) Deserialize(storage arrow15.DataType, _ string) (arrow15.ExtensionType, error) {
	return &uuid15{arrow15.ExtensionBase{Storage: storage}}, nil
}

// awkward has the types and annotations that v15 or its IPC has no place for.
func awkward(mem memory.Allocator) arrow.RecordBatch {
	id := func(n string) arrow.Metadata { return arrow.NewMetadata([]string{"PARQUET:field_id"}, []string{n}) }
	uuid, price := extensions.NewUUIDType(), &arrow.Decimal64Type{Precision: 15, Scale: 2}
	required := arrow.RunEndEncodedOf(arrow.PrimitiveTypes.Int32, price)
	required.ValueNullable = false
	meta := id("0")
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "k", Type: arrow.PrimitiveTypes.Int64},
		{Name: "uuid", Type: uuid, Nullable: true, Metadata: id("1")},
		{Name: "map", Nullable: true, Type: arrow.MapOfFields(
			arrow.Field{Type: &arrow.Decimal32Type{Precision: 4, Scale: 1}, Metadata: id("2")},
			arrow.Field{Type: uuid, Metadata: id("3")})},
		{Name: "list", Nullable: true, Type: arrow.LargeListOfField(arrow.Field{Name: "element", Type: price, Metadata: id("4")})},
		{Name: "runs", Type: required},
		{Name: "opaque", Type: extensions.NewOpaqueType(price, "money", "postgres"), Nullable: true},
		{Name: "unknown", Type: price, Nullable: true, Metadata: arrow.MetadataFrom(map[string]string{"ARROW:extension:name": "cents", "ARROW:extension:metadata": "€"})},
	}, &meta)
	const u = `"00112233-4455-6677-8899-aabbccddeeff"`
	plain := fromJSON(mem, schema, `[
		{"k": 1, "uuid": `+u+`, "map": [{"key": "-1.5", "value": `+u+`}], "list": ["0.01", "-7"], "runs": "2.5", "opaque": "3", "unknown": "4"},
		{"k": 2, "runs": "2.5"},
		{"k": 3, "uuid": `+u+`, "map": [], "list": [], "runs": "-9999999999999.99", "opaque": "-3", "unknown": "-4"}]`)
	defer plain.Release()

	// The builders make none of these.
	fields, columns := schema.Fields(), slices.Clone(plain.Columns())
	numbers, _, err := array.FromJSON(mem, arrow.PrimitiveTypes.Int32, strings.NewReader("[2, 0, 2, 1, 2, 3]"))
	defer testkit.Must(numbers, err).Release()
	indices, ends := array.NewSlice(numbers, 0, 3), array.NewSlice(numbers, 3, 6)
	defer indices.Release()
	defer ends.Release()
	for _, values := range []arrow.Array{plain.Column(1), plain.Column(6)} {
		dictionary := array.NewDictionaryArray(&arrow.DictionaryType{IndexType: indices.DataType(), ValueType: values.DataType()}, indices, values)
		defer dictionary.Release()
		runs := array.NewRunEndEncodedArray(ends, values, 3, 0)
		defer runs.Release()
		for _, column := range []arrow.Array{dictionary, runs} {
			fields, columns = append(fields, arrow.Field{Name: "encoded", Type: column.DataType(), Nullable: true}), append(columns, column)
		}
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, &meta), columns, 3)
}

func TestExtensionsAndNestedMetadataAreEqualAtTheOtherEnd(t *testing.T) {
	localAndRemote(t, func(r *rig.Rig) {
		batch := awkward(allocator(r))
		want := rowsOf(batch)
		wantRows(r, slices.Concat(pass(r, r.Exchange(1, 2, sinks.Hash("k", "uuid", "runs", "opaque")), batch.Schema(), batch)...), want)
	})
}

// A task that forwards what another node sent opens its sink with a schema from v18.
func TestAConvertedSchemaIsTheOneThatAnotherNodeDecodes(t *testing.T) {
	batch := awkward(allocator(t))
	defer batch.Release()
	block := testkit.Must(arrow18.FromRecordBatch(batch))
	defer block.Release()
	decoded := testkit.Must(arrowblock.Decode(testkit.Must(block.Encode())))
	if !decoded.Schema().Equal(block.Schema()) {
		t.Errorf("%s was decoded as %s", block.Schema(), decoded.Schema())
	}
}

func TestWhatCannotBeConvertedIsRefusedByName(t *testing.T) {
	twice := arrow.NewSchema([]arrow.Field{{Name: "id", Type: extensions.NewOpaqueType(extensions.NewUUIDType(), "a", "b")}}, nil)
	if _, err := arrow18.FromSchema(twice); !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), `column "id"`) {
		t.Errorf("an extension of an extension gave %v", err)
	}
	named := arrow15.MetadataFrom(map[string]string{"ARROW:extension:name": "arrow.uuid"})
	misnamed := arrow15.NewSchema([]arrow15.Field{{Name: "id", Type: arrowblock.Int64, Metadata: named}}, nil)
	if _, err := arrow18.ToSchema(misnamed); err == nil || !strings.Contains(err.Error(), `column "id"`) {
		t.Errorf("a UUID of 8 bytes gave %v", err)
	}
	if _, err := arrow18.ToRecordBatch(arrowblock.Block{}); err == nil {
		t.Error("the zero Block was converted")
	}
}
