package tsblock_test

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/arrowblock/tsblock"
	"github.com/weir/weir/internal/testkit"
)

var allTypes = []string{"BOOLEAN", "INT32", "INT64", "FLOAT", "DOUBLE", "TEXT", "TIMESTAMP", "DATE", "BLOB", "STRING", "OBJECT"}

func schemaOf(types ...string) *arrow.Schema {
	var columns []arrowblock.Column
	for i, name := range types {
		columns = append(columns, arrowblock.Column{Name: fmt.Sprint("s", i), Type: testkit.Must(tsblock.ArrowType(name, arrow.Millisecond))})
	}
	return arrowblock.Series(columns...)
}

func codecOf(types ...string) *tsblock.Codec {
	return testkit.Must(tsblock.NewCodec(schemaOf(types...), tsblock.Config{}))
}

func unhex(text string) []byte {
	return testkit.Must(hex.DecodeString(strings.ReplaceAll(text, " ", "")))
}

// threeRows returns a TsBlock of one value column, at the times 1, 2 and 3.
func threeRows(wireType, encoding, body string) []byte {
	return unhex("00000001" + wireType + "00000003 02" + encoding + "00 0000000000000001 0000000000000002 0000000000000003" + body)
}

// bodies are spelled out from the layout, so they do not depend on the encoder.
var bodies = []struct {
	name, wireType, encoding, body string
	want                           string
	asEncoded                      bool // Encode gives these bytes back
}{
	{"BOOLEAN", "00", "00", "01 40 80", "true null false", true},
	{"BOOLEAN", "00", "00", "ff 5f ff", "true null true", false}, // any flag, and any padding
	{"BOOLEAN", "00", "04", "00 01 80 00", "null null null", true},
	{"BOOLEAN", "00", "04", "00 00 80", "true true true", false},
	{"BOOLEAN", "00", "05", "00 00000002 00 40 00000003 00000001 00000000 00000001", "true false true", false},
	{"INT32", "01", "01", "01 80 ffffffff 7fffffff", "null -1 2147483647", true},
	{"INT32", "01", "01", "01 00 00000001 00000002 00000003", "1 2 3", false},
	{"INT32", "01", "05", "04 7fffffff 01 00 00000007 00000003 00000000 7ffffffe 00000001", "7 7 7", false},
	{"INT32", "01", "04", "05 01 00000002 00 00000007 00000008 00000001 00000001", "8 8 8", false},
	{"INT64", "02", "02", "01 60 8000000000000000", "-9223372036854775808 null null", true},
	{"FLOAT", "03", "01", "00 3fc00000 80000000 7fa00001", "1.5 -0 NaN", true},
	{"DOUBLE", "04", "02", "01 20 c004000000000000 7ff0000000000000", "-2.5 +Inf null", true},
	{"TEXT", "05", "03", "01 40 00000002 c3a9 00000000", "é null ", true},
	{"TEXT", "05", "04", "03 01 80", "null null null", true},
	{"TEXT", "05", "04", "03 00 00000000", "  ", false},
	{"STRING", "0b", "04", "03 00 00000002 6162", "ab ab ab", false},
	{"STRING", "0b", "05", "03 00000003 01 40 00000001 61 00000000 00000003 00000002 00000001 00000000", " null a", false},
	{"BLOB", "05", "03", "01 a0 00000002 ff00", "null /wA= null", true},
	{"BLOB", "0a", "03", "01 a0 00000002 ff00", "null /wA= null", false},
	{"OBJECT", "0c", "03", "01 a0 00000002 ff00", "null /wA= null", false},
	{"DATE", "01", "01", "00 009896e5 0134d765 05f5bebf", "1000-01-01 2024-02-29 9999-12-31", true},
	{"DATE", "09", "01", "01 c0 012c76df", "null null 1969-12-31", false},
	{"TIMESTAMP", "02", "02", "01 c0 00000000000003e9", "null null 1970-01-01 00:00:01.001Z", true},
	{"TIMESTAMP", "08", "02", "01 c0 00000000000003e9", "null null 1970-01-01 00:00:01.001Z", false},
}

func TestEveryTypeAndEncodingIsRead(t *testing.T) {
	for _, c := range bodies {
		data, codec := threeRows(c.wireType, c.encoding, c.body), codecOf(c.name)
		lent := bytes.Clone(data)
		block, err := codec.Decode(lent)
		if err != nil {
			t.Errorf("%s %s: %v", c.name, c.body, err)
			continue
		}
		clear(lent) // the block must not point into it
		var cells []string
		for _, row := range testkit.Rows(block.Record()) {
			cells = append(cells, strings.Split(row, "|")[1])
		}
		if got := strings.Join(cells, " "); got != c.want || !slices.Equal(block.Times(), []int64{1, 2, 3}) {
			t.Errorf("%s %s: got %q at %v, want %q", c.name, c.body, got, block.Times(), c.want)
		}
		again, err := codec.Encode(block)
		if err != nil || bytes.Equal(again, data) != c.asEncoded {
			t.Errorf("%s %s: encoded as %x, %v", c.name, c.body, again, err)
		}
		block.Release()
	}
}

func TestTheTimeColumnMayHaveAnyEncodingAndUnit(t *testing.T) {
	nanos := testkit.Must(tsblock.ArrowType("TIMESTAMP", arrow.Nanosecond))
	codec := testkit.Must(tsblock.NewCodec(arrow.NewSchema([]arrow.Field{{Name: "t", Type: nanos}}, nil), tsblock.Config{}))
	for _, body := range []string{"04 02 00 0000000000000005", "05 02 00000001 00 0000000000000005 00000002 00000000 00000000"} {
		block, err := codec.Decode(unhex("00000000 00000002" + body))
		testkit.Check(t, err)
		if got := testkit.Rows(block.Record()); !slices.Equal(got, slices.Repeat([]string{"1970-01-01 00:00:00.000000005Z"}, 2)) {
			t.Errorf("%s: got %q", body, got)
		}
		block.Release()
	}
}

func TestTheTableModelHasOnlyValueColumns(t *testing.T) {
	for text, fields := range map[string][]arrow.Field{
		"00000001 01 00000002 04 01  02 00 0000000000000000  00 00000007 00000008": {{Name: "n", Type: arrowblock.Int32}},
		"00000000 00000002 04  02 00 0000000000000000":                             nil,
	} {
		codec := testkit.Must(tsblock.NewCodec(arrow.NewSchema(fields, nil), tsblock.Config{NoTime: true}))
		block, err := codec.Decode(unhex(text))
		testkit.Check(t, err)
		if got := testkit.Rows(block.Record()); len(got) != 2 || fields != nil && !slices.Equal(got, []string{"7", "8"}) {
			t.Errorf("%s: got %q", text, got)
		}
		again, err := codec.Encode(block)
		if !bytes.Equal(again, unhex(text)) {
			t.Errorf("%s: encoded as %x, %v", text, again, err)
		}
		block.Release()
	}
}

// randomBlock has a column of each of allTypes, each with its own share of nulls.
func randomBlock(rng *rand.Rand, rows int) arrowblock.Block {
	builder := testkit.Must(arrowblock.NewBuilder(schemaOf(allTypes...), arrowblock.BuilderConfig{}))
	defer builder.Release()
	nulls := make([]int, len(allTypes))
	for i := range nulls {
		nulls[i] = rng.IntN(4)
	}
	for row := range rows {
		word := strings.Repeat("é", rng.IntN(4))
		values := []any{
			rng.IntN(2) == 0, rng.Int32(), -rng.Int64(), rng.Float32(), rng.NormFloat64(), word,
			rng.Int64N(1 << 42), time.Unix(86400*(rng.Int64N(200000)-100000), 0).UTC(), []byte("\xff" + word), word, []byte(word),
		}
		for i := range values {
			if rng.IntN(3) < nulls[i] {
				values[i] = nil
			}
		}
		testkit.Must(0, builder.Append(append([]any{row}, values...)...))
	}
	return builder.Build()
}

func TestAnySliceOfABlockComesBackEqual(t *testing.T) {
	rng, codec := rand.New(rand.NewPCG(1, 2)), codecOf(allTypes...)
	for range 200 {
		whole := randomBlock(rng, 1+rng.IntN(70))
		from := rng.IntN(whole.Len())
		slice := whole.Slice(from, from+rng.IntN(whole.Len()-from+1))
		back, err := codec.Decode(testkit.Must(codec.Encode(slice)))
		testkit.Check(t, err)
		if !array.RecordEqual(back.Record(), slice.Record()) {
			t.Fatalf("got %q\nwant %q", testkit.Rows(back.Record()), testkit.Rows(slice.Record()))
		}
		back.Release()
		slice.Release()
		whole.Release()
	}
}

func TestASchemaThatIoTDBCannotHaveIsRefused(t *testing.T) {
	for want, types := range map[string][]arrow.DataType{
		`"c1" is uint8`:        {arrowblock.Timestamp, arrow.PrimitiveTypes.Uint8},
		`"c0" is timestamp[s`:  {arrow.FixedWidthTypes.Timestamp_s},
		`"c1" counts us`:       {arrowblock.Timestamp, arrow.FixedWidthTypes.Timestamp_us},
		"must be the time":     {arrowblock.Double, arrowblock.Timestamp},
		"unless NoTime is set": {},
	} {
		var fields []arrow.Field
		for i, dtype := range types {
			fields = append(fields, arrow.Field{Name: fmt.Sprint("c", i), Type: dtype})
		}
		_, err := tsblock.NewCodec(arrow.NewSchema(fields, nil), tsblock.Config{})
		if !errors.Is(err, weir.ErrSchema) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	for name, unit := range map[string]arrow.TimeUnit{"VECTOR": arrow.Millisecond, "TIMESTAMP": arrow.Second} {
		dtype, err := tsblock.ArrowType(name, unit)
		if !errors.Is(err, weir.ErrSchema) {
			t.Errorf("%s in %s: got %v, %v", name, unit, dtype, err)
		}
	}
}

func TestWhatATsBlockCannotHoldIsRefused(t *testing.T) {
	schema := schemaOf("DATE")
	rows := func(schema *arrow.Schema, text string) arrowblock.Block {
		rec := testkit.FromJSON(testkit.Allocator(t), schema, text)
		defer rec.Release()
		return arrowblock.New(rec)
	}
	for _, c := range []struct {
		block arrowblock.Block
		want  string
	}{
		{arrowblock.Block{}, "zero Block"},
		{arrowblock.NewWatermark(schema, 1), "only rows"},
		{arrowblock.NewMarker(schema, nil), "only rows"},
		{arrowblock.NewIdle(schema), "only rows"},
		{rows(schema, `[{"time": null, "s0": "2024-01-01"}]`), "needs a time"},
		{rows(schema, `[{"time": 1, "s0": "0999-12-31"}]`), `column "s0": row 0 has a date outside`},
		{rows(schema, `[{"time": 1, "s0": 2932897}]`), "date outside"},
		{rows(schemaOf("INT32"), `[]`), `"s0" of int32`},
		{rows(schemaOf(), `[]`), "has 1 columns"},
	} {
		data, err := codecOf("DATE").Encode(c.block)
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("got %x, %v; want %s", data, err, c.want)
		}
		c.block.Release()
	}
}
