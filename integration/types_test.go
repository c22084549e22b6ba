package integration

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/arrowipc"
	"github.com/weir/weir/internal/gather"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

// pass runs an exchange whose producers send the given blocks, hands all that comes
// out to use, and returns the stats of the first producer.
func (r *rig) pass(ex broker.Exchange, use func(arrowblock.Block), inputs ...[]arrowblock.Block) weir.Stats {
	r.Helper()
	var group errgroup.Group
	var all []*sinks.Shuffle
	for p, blocks := range inputs {
		sink := testkit.Must(r.from.Sink(ex, p, blocks[0].Schema()))
		all = append(all, sink)
		group.Go(func() (err error) {
			for _, block := range blocks {
				err = errors.Join(err, sink.Send(r.ctx, block))
			}
			return errors.Join(err, sink.Finish(r.ctx))
		})
	}
	for block, err := range sources.Gather(r.sources(ex)...).All(r.ctx) {
		r.check(err)
		use(block)
	}
	r.check(group.Wait())
	return all[0].Stats()
}

// wantPassed is pass that wants every row back, so many times, with its schema.
func (r *rig) wantPassed(ex broker.Exchange, copies int, inputs ...[]arrowblock.Block) weir.Stats {
	r.Helper()
	var want, got []string
	for _, block := range slices.Concat(inputs...) {
		want = append(want, slices.Repeat(testkit.Rows(block.Record()), copies)...)
	}
	sent := inputs[0][0].Schema()
	stats := r.pass(ex, func(block arrowblock.Block) {
		if got = append(got, testkit.Rows(block.Record())...); !block.Schema().Equal(sent) || !block.Schema().Metadata().Equal(sent.Metadata()) {
			r.Fatalf("the schema became %s", block.Schema())
		}
	}, inputs...)
	slices.Sort(want)
	if slices.Sort(got); !slices.Equal(got, want) {
		r.Errorf("%s: the %d rows that came differ from the %d sent", ex.Route.Kind, len(got), len(want))
	}
	return stats
}

func TestEveryLayoutPassesThroughEveryRoute(t *testing.T) {
	notes := arrow.NewMetadata([]string{"unit", arrowblock.TimeKey}, []string{"°C", "c5"})
	fields := testkit.EveryLayout.Fields()
	fields[3].Metadata = notes
	annotated := arrow.NewSchema(fields, &notes)
	everywhere(t, broker.Config{}, func(r *rig) {
		var blocks []arrowblock.Block
		for seed := range uint64(4) {
			rec := testkit.Random(r.mem, annotated, 200, rand.New(rand.NewPCG(seed, 0)))
			whole := arrowblock.New(rec)
			blocks = append(blocks, whole.Slice(int(seed), 200>>seed))
			whole.Release()
			rec.Release()
			defer blocks[seed].Release()
		}
		for _, route := range []sinks.Route{sinks.Hash("c5", "c8", "c18"), sinks.RoundRobin(), sinks.Range("c19", "f", "p"), sinks.TimeBucket(5e6)} {
			r.wantPassed(r.exchange(1, 3, route), 1, blocks)
		}
		r.wantPassed(r.exchange(1, 3, sinks.Broadcast()), 3, blocks)
	})
}

func TestSlicesOfEveryTypeAreEqualInPyarrow(t *testing.T) {
	sh, streams, written := clientShell(t), testkit.SharedFiles(t, "arrow/*.stream"), 0
	r := natsRig(t, broker.Config{})
	for _, path := range streams {
		reader, err := arrowipc.NewStreamReader(bytes.NewReader(testkit.Must(os.ReadFile(path))))
		if strings.Contains(path, "decimal32") || strings.Contains(path, "decimal64") {
			r.wantErr(err, errors.ErrUnsupported, `column "f0"`)
			continue
		}
		r.check(err)
		var whole []arrowblock.Block
		for rec, err := reader.Read(); !errors.Is(err, io.EOF); rec, err = reader.Read() {
			r.check(err)
			counted := gather.Copy(rec, gather.All(rec), r.mem)
			whole = append(whole, arrowblock.New(counted))
			counted.Release()
		}
		for i, from := range []int{1, 7, 9} {
			blocks := []arrowblock.Block{arrowblock.NewWatermark(reader.Schema(), 0)} // for its schema
			for _, block := range whole {
				blocks = append(blocks, block.Slice(min(from, block.Len()), block.Len()))
			}
			var out bytes.Buffer
			writer, ex := testkit.Must(arrowipc.NewStreamWriter(&out, reader.Schema())), r.exchange(1, 1, sinks.Direct())
			ex.Compression = []broker.Compression{broker.Uncompressed, broker.LZ4, broker.Zstd}[i]
			r.pass(ex, func(block arrowblock.Block) { r.check(writer.Write(block.Record())) }, blocks)
			r.check(writer.Close())
			sh.write(fmt.Sprintf("out/%s.%d.arrows", filepath.Base(path), from), out.String())
			written++
			release(blocks)
		}
		release(whole)
	}
	sh.spawn(sh.script("slices.py", "out", filepath.Dir(streams[0]))).exits(0, fmt.Sprint(written, " files"))
}

func release(blocks []arrowblock.Block) {
	for _, block := range blocks {
		block.Release()
	}
}

// table returns blocks of at most 8,192 rows, whose cells are given as text.
func table(rows int, cell func(row, column int) string, types ...arrow.DataType) (blocks []arrowblock.Block) {
	var fields []arrow.Field
	for i, dt := range types {
		fields = append(fields, arrow.Field{Name: fmt.Sprint("c", i), Type: dt})
	}
	b := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema(fields, nil))
	for row := range rows {
		for column := range types {
			testkit.Must(0, b.Field(column).AppendValueFromString(cell(row, column)))
		}
	}
	whole := arrowblock.New(b.NewRecord())
	for from := 0; from < rows; from += 8192 {
		blocks = append(blocks, whole.Slice(from, min(from+8192, rows)))
	}
	return blocks
}

func wireBytes(stats weir.Stats) (bytes int64) {
	for _, c := range stats.Channels {
		bytes += c.Bytes
	}
	return bytes
}

func TestViewsAndDictionariesAreCutDownToEachPartition(t *testing.T) {
	const rows, width = 100_000, 64
	for _, dt := range []arrow.DataType{arrow.BinaryTypes.StringView, &arrow.DictionaryType{IndexType: arrowblock.Int32, ValueType: arrowblock.Text}} {
		blocks := table(rows, func(row, _ int) string { return fmt.Sprintf("%0*d", width, row) }, dt)
		r := natsRig(t, broker.Config{})
		if got := wireBytes(r.wantPassed(r.exchange(1, 200, sinks.Hash("c0")), 1, blocks)); got > rows*width*3/2 {
			t.Errorf("%d bytes of %s took %d on the wire", rows*width, dt, got)
		}
	}
}

func wideTable(rows int) []arrowblock.Block {
	return table(rows, func(row, column int) string { return fmt.Sprint(row + column) }, slices.Repeat([]arrow.DataType{arrowblock.Int64}, 50)...)
}

func TestAWideTableSpreadsOverManyPartitionsWithinBudget(t *testing.T) {
	blocks := wideTable(10_000)
	config := broker.Config{SendMemory: 32 * miB, ReceiveMemory: 32 * miB, URL: "tcp://"}
	for _, kind := range []string{"local", "tcp"} {
		t.Run(kind, func(t *testing.T) {
			r, rows := newRig(t, kind, config, nil), 0
			r.pass(r.exchange(1, scale(512, 4096), sinks.Hash("c0")), func(block arrowblock.Block) { rows += block.Len() }, blocks)
			if r.wantWithinBudget(0); rows != 10_000 {
				t.Errorf("%d rows came", rows)
			}
		})
	}
}

// Nothing is read until all has been sent, so the peak does not depend on the reader's pace.
func TestAFewWideRowsInEachOfManyLocalChannelsStayWithinBudget(t *testing.T) {
	const rows = 2000
	block := wideTable(rows)[0]
	r := newRig(t, "local", broker.Config{SendMemory: 8 * miB}, nil)
	ex := r.exchange(1, 1024, sinks.Hash("c0"))
	sink := testkit.Must(r.from.Sink(ex, 0, block.Schema()))
	r.check(sink.TrySend(block))
	sink.CloseSend()
	r.wantWithinBudget(0)

	var got []string
	all := sources.Gather(r.sources(ex)...)
	for part, err := range all.All(r.ctx) {
		r.check(err)
		got = append(got, testkit.Rows(part.Record())...)
	}
	r.check(sink.Finish(r.ctx))
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(testkit.Rows(block.Record())))) {
		t.Errorf("the %d rows that came differ from the %d sent", len(got), rows)
	}
	if sent, read := wireBytes(sink.Stats()), wireBytes(all.Stats()); sent != read {
		t.Errorf("the sink counted %d bytes, and the source %d", sent, read)
	}
}

func TestNarrowDictionariesOfSeveralProducersKeepEveryValue(t *testing.T) {
	narrow := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrowblock.Text}
	var inputs [][]arrowblock.Block
	for p := range 3 {
		inputs = append(inputs, table(3000, func(row, column int) string {
			return []string{fmt.Sprintf("1970-01-01T00:00:%02d.%03dZ", row/100, row%100*3+p), fmt.Sprint(p, " word ", row%100)}[column]
		}, arrowblock.Timestamp, narrow))
	}
	everywhere(t, broker.Config{}, func(r *rig) {
		r.wantPassed(r.sorted(3, 2, sinks.Hash("c1")), 1, inputs...)
		r.wantPassed(r.exchange(1, 2, sinks.Hash("c1")), 1, slices.Concat(inputs...))
	})
}

func TestTheStatsNameAHotPartition(t *testing.T) {
	inBubbles(t, broker.Config{}, func(r *rig) {
		for _, tenths := range []int{0, 9} {
			blocks := table(5000, func(row, _ int) string { return fmt.Sprint(map[bool]int{false: row}[row%10 < tenths]) }, arrowblock.Int64)
			want := arrowblock.Partition(testkit.Must(arrowblock.NewHasher(blocks[0].Schema(), []string{"c0"}, 8)).Hash(blocks[0])[0], 8)
			partition, share, hot := r.wantPassed(r.exchange(1, 8, sinks.Hash("c0")), 1, blocks).HotPartition()
			if hot != (tenths > 0) || hot && (partition != want || share < 0.9) {
				r.Errorf("with %d tenths on one key, partition %d has %.2f, and hot is %v", tenths, partition, share, hot)
			}
		}
	})
}

func TestCompressionIsUsedOnlyWhereItPays(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	dull := table(50_000, func(row, _ int) string { return fmt.Sprint(row / 100) }, arrowblock.Int64)
	noise := table(50_000, func(int, int) string { return fmt.Sprint(rng.Int64()) }, arrowblock.Int64)
	r := natsRig(t, broker.Config{})
	for _, codec := range []broker.Compression{broker.LZ4, broker.Zstd} {
		size := func(blocks []arrowblock.Block, stored bool) int64 {
			ex := r.exchange(1, 1, sinks.Direct())
			ex.Compression, ex.Stored = codec, stored
			return wireBytes(r.wantPassed(ex, 1, blocks))
		}
		if live, stored, plain := size(dull, false), size(dull, true), size(noise, false); max(live, stored) > 40_000 || plain < 400_000 || plain > 404_000 {
			t.Errorf("of 400,000 bytes, %s made %d and %d, and of noise %d", codec, live, stored, plain)
		}
	}
}

func TestPythonAgreesOnTheHash(t *testing.T) {
	sh := clientShell(t)
	sh.ok("shuffle", sensors, "--by", "device,time", "--partitions", "7", "--out", "out")
	sh.spawn(sh.script("hash_vectors.py", "out", "device", "time")).exits(0, "20 vectors 96 rows")
}

func TestPyarrowOpensCompressedFrames(t *testing.T) {
	sh, rec := clientShell(t), table(5000, func(row, _ int) string { return fmt.Sprint(row % 7) }, arrowblock.Int64, arrowblock.Text)[0].Record()
	for _, codec := range []arrowipc.Codec{"lz4", "zstd"} {
		sh.write(string(codec), string(testkit.Must(arrowipc.NewEncoder(rec.Schema())).Compressed(rec, codec).Append(nil)))
	}
	sh.spawn(sh.other(python, "-c", `
import pyarrow as pa
for codec in "lz4", "zstd":
    assert pa.ipc.open_stream(codec).read_all().to_pylist() == [{"c0": i % 7, "c1": str(i % 7)} for i in range(5000)]`)).exits(0)
}
