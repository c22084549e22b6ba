package tsblock_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/arrowblock/tsblock"
	"github.com/weir/weir/internal/testkit"
)

func allocatedBy(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestBadBytesGetAnErrorAndNoLargeAllocation(t *testing.T) {
	const zeroTimes = "02 00 0000000000000000"
	longText := "00010000" + strings.Repeat("61", 1<<16)
	for _, c := range []struct {
		name string
		data []byte
		kind error
		want string
	}{
		{"INT32", nil, weir.ErrCorrupt, "cut off"},
		{"INT32", unhex("7fffffff 01"), weir.ErrCorrupt, "cut off"},
		{"INT32", unhex("ffffffff"), weir.ErrCorrupt, "length of -1"},
		{"INT32", unhex("00000001 01 7fffffff 02 01 00"), weir.ErrCorrupt, "the time column"},
		{"INT32", unhex("00000001 01 80000000 02 01 00"), weir.ErrCorrupt, "length of -2147483648"},
		{"INT32", unhex("00000001 01 7fffffff 04 04" + zeroTimes + "01 01 80"), weir.ErrTooLarge, "MaxBytes"},
		{"INT32", unhex("00000001 01 00100000 04 04" + zeroTimes + "01 01"), weir.ErrCorrupt, "cut off"},
		{"TEXT", unhex("00000001 05 00010000 04 04" + zeroTimes + "03 00" + longText), weir.ErrTooLarge, "MaxBytes"},
		{"TEXT", unhex("00000001 05 00000200 04 05" + zeroTimes + "03 00000001 00" + longText + "00000200" + strings.Repeat("00000000", 512)), weir.ErrTooLarge, "MaxBytes"},
		{"TEXT", threeRows("05", "05", "03 00100000 01"+strings.Repeat("ff", 1<<17)+"00000003 00000000 00000000 00000000"), weir.ErrTooLarge, "MaxBytes"},
		{"TEXT", threeRows("05", "03", "00 7fffffff 61"), weir.ErrCorrupt, `column "s0"`},
		{"TEXT", threeRows("05", "03", "00 fffffffc"), weir.ErrCorrupt, "length of -4"},
		{"TEXT", threeRows("05", "05", "03 7fffffff 00 00000000"), weir.ErrCorrupt, "cut off"},
		{"TEXT", threeRows("05", "03", "01 60 00000001 ff"), weir.ErrSchema, "row 0 is not UTF-8"},
		{"INT32", threeRows("01", "04", strings.Repeat("04", 1000)), weir.ErrCorrupt, "within itself"},
		{"INT32", threeRows("01", "04", strings.Repeat("05 04 00000001", 1000)), weir.ErrCorrupt, "within itself"},
		{"INT32", threeRows("01", "05", "01 00000001 00 00000007 7fffffff"), weir.ErrCorrupt, "2147483647 dictionary indices"},
		{"INT32", threeRows("01", "05", "01 00000001 00 00000007 00000003 00000000 00000001 00000000"), weir.ErrCorrupt, "index 1"},
		{"INT32", threeRows("01", "05", "01 00000001 00 00000007 00000003 00000000 ffffffff 00000000"), weir.ErrCorrupt, "index -1"},
		{"INT32", threeRows("01", "02", "01 e0"), weir.ErrCorrupt, "encoding 2"},
		{"INT32", threeRows("01", "ff", "01 e0"), weir.ErrCorrupt, "encoding 255"},
		{"INT32", threeRows("06", "01", "01 e0"), weir.ErrCorrupt, "unknown type 6"},
		{"INT32", threeRows("01", "01", "01 e0 00"), weir.ErrCorrupt, "1 bytes follow"},
		{"INT32", threeRows("03", "01", "01 e0"), weir.ErrSchema, "FLOAT in the TsBlock, and int32"},
		{"INT32", unhex("00000000 00000000 02 00"), weir.ErrSchema, "0 value columns"},
		{"INT32", unhex("00000001 01 00000001 02 01 01 80 01 80"), weir.ErrCorrupt, "no time"},
		{"DATE", threeRows("09", "01", "01 c0 0134b055"), weir.ErrCorrupt, "row 2 has 20230229"},
		{"DATE", threeRows("09", "01", "01 c0 00000000"), weir.ErrCorrupt, "no date"},
	} {
		codec := codecOf(c.name)
		var err error
		allocated := allocatedBy(func() { _, err = codec.Decode(c.data) })
		if !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.want) || allocated > 64<<10 {
			t.Errorf("%.60x: got %v after allocating %d bytes; want %v with %q", c.data, err, allocated, c.kind, c.want)
		}
	}
}

func TestMaxBytesBoundsWhatDecodeAllocates(t *testing.T) {
	// 100,000 rows, each of a time, an offset and two letters: 1.4 MB and the bitmaps.
	data := unhex("00000001 05 000186a0 04 04  02 00 0000000000000000  03 00 00000002 6162")
	_, err := testkit.Must(tsblock.NewCodec(schemaOf("TEXT"), tsblock.Config{MaxBytes: 1_400_000})).Decode(data)
	if !errors.Is(err, weir.ErrTooLarge) {
		t.Errorf("past the limit: %v", err)
	}
	codec := testkit.Must(tsblock.NewCodec(schemaOf("TEXT"), tsblock.Config{MaxBytes: 1_500_000}))
	allocated := allocatedBy(func() { testkit.Must(codec.Decode(data)).Release() })
	if allocated > 1_500_000 {
		t.Errorf("allocated %d bytes", allocated)
	}
	noColumns := testkit.Must(tsblock.NewCodec(arrow.NewSchema(nil, nil), tsblock.Config{NoTime: true}))
	_, err = noColumns.Decode(unhex("00000000 7fffffff 04 02 00 0000000000000000"))
	if !errors.Is(err, weir.ErrTooLarge) {
		t.Errorf("with no columns: %v", err)
	}
}

func TestANullInAFieldThatAllowsNoneIsRefused(t *testing.T) {
	schema := arrow.NewSchema([]arrow.Field{{Name: "t", Type: arrowblock.Int64}, {Name: "n", Type: arrowblock.Int32}}, nil)
	_, err := testkit.Must(tsblock.NewCodec(schema, tsblock.Config{})).Decode(threeRows("01", "04", "01 01 80"))
	if !errors.Is(err, weir.ErrSchema) {
		t.Errorf("got %v", err)
	}
}

func seeds() (all [][]byte) {
	for _, c := range bodies {
		all = append(all, threeRows(c.wireType, c.encoding, c.body))
	}
	block := randomBlock(rand.New(rand.NewPCG(3, 4)), 11)
	defer block.Release()
	return append(all, testkit.Must(codecOf(allTypes...).Encode(block)), unhex("00000001 0b 00000009 04 04 02 00 0000000000000000 03 00 00000001 61"))
}

// codecFor takes the schema from the bytes, so that changed types still reach the columns.
func codecFor(data []byte, noTime bool) *tsblock.Codec {
	names := []string{"BOOLEAN", "INT32", "INT64", "FLOAT", "DOUBLE", "TEXT", "INT32", "INT32", "TIMESTAMP", "DATE", "BLOB", "STRING", "OBJECT"}
	var types []string
	if len(data) > 4 {
		for _, code := range data[4:min(len(data), 4+int(data[3]%16))] {
			types = append(types, names[int(code)%len(names)])
		}
	}
	fields := schemaOf(types...).Fields()
	if noTime {
		fields = fields[1:]
	}
	return testkit.Must(tsblock.NewCodec(arrow.NewSchema(fields, nil), tsblock.Config{NoTime: noTime, MaxBytes: 64 << 10}))
}

// decodeAny checks that bytes get one of the documented errors, or else are a sound
// block that survives both Arrow IPC and another trip as a TsBlock.
func decodeAny(t *testing.T, data []byte, noTime bool) (accepted bool) {
	t.Helper()
	codec := codecFor(data, noTime)
	block, err := codec.Decode(data)
	if err != nil {
		if !errors.Is(err, weir.ErrCorrupt) && !errors.Is(err, weir.ErrSchema) && !errors.Is(err, weir.ErrTooLarge) {
			t.Fatalf("%x: %v", data, err)
		}
		return false
	}
	defer block.Release()
	if block.Size() > 64<<10 {
		t.Fatalf("%x: %d bytes, which is past the limit", data, block.Size())
	}
	checked := testkit.Must(arrowblock.Decode(testkit.Must(block.Encode()))) // which checks every offset
	defer checked.Release()
	encoded := testkit.Must(codec.Encode(checked))
	back := testkit.Must(testkit.Must(tsblock.NewCodec(block.Schema(), tsblock.Config{NoTime: noTime})).Decode(encoded))
	defer back.Release()
	if got, want := testkit.Rows(back.Record()), testkit.Rows(block.Record()); !slices.Equal(got, want) {
		t.Fatalf("%x: came back as %q, want %q", data, got, want)
	}
	return true
}

func FuzzDecode(f *testing.F) {
	for i, seed := range seeds() {
		f.Add(seed, i%2 == 0)
	}
	f.Fuzz(func(t *testing.T, data []byte, noTime bool) { decodeAny(t, data, noTime) })
}

func TestEveryCutIsAnError(t *testing.T) {
	for _, seed := range seeds() {
		codec := codecFor(seed, false)
		for n := range seed {
			_, err := codec.Decode(seed[:n])
			if !errors.Is(err, weir.ErrCorrupt) {
				t.Fatalf("%x: got %v", seed[:n], err)
			}
		}
	}
}

func TestRandomDamageIsAnErrorOrASoundBlock(t *testing.T) {
	const runs = 4000
	rng, all, accepted := rand.New(rand.NewPCG(5, 6)), seeds(), 0
	for run := range runs {
		data := bytes.Clone(all[rng.IntN(len(all))])
		for range 1 + rng.IntN(2) {
			at := rng.IntN(len(data))
			switch {
			case run%3 == 0:
				data[at] = byte(rng.IntN(13)) // a type or an encoding
			case run%3 == 1 && at+4 <= len(data):
				binary.BigEndian.PutUint32(data[at:], rng.Uint32()>>rng.IntN(32))
			default:
				data[at] ^= 1 << rng.IntN(8)
			}
		}
		if decodeAny(t, data, run%2 == 0) {
			accepted++
		}
	}
	if accepted < runs/10 || accepted > runs*9/10 {
		t.Errorf("%d of %d were accepted, so one outcome is hardly tested", accepted, runs)
	}
}
