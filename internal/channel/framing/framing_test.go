package framing

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/columnar/arrowipc"
	"github.com/weir/weir/internal/columnar/gather"
	"github.com/weir/weir/internal/memory/budget"
	"github.com/weir/weir/internal/testkit"
)

var schema = arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrowblock.Int64}}, nil)

func numbers(from, n int) (ids []int64) {
	for i := range n {
		ids = append(ids, int64(from+i))
	}
	return ids
}

func blockOf(ids []int64) arrowblock.Block {
	b := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	b.Field(0).(*array.Int64Builder).AppendValues(ids, nil)
	return arrowblock.New(b.NewRecord())
}

// A pipe encodes what a batch passes on, and gives each message to take.
type pipe struct {
	encoder *Encoder
	size    int
	take    func(channel.Message)
}

func (p *pipe) BatchSize() int { return p.size }
func (p *pipe) Channels() int  { return 1 }

func (p *pipe) TakeBatch(rows *gather.Buffer) {
	rec := rows.View()
	defer rec.Release()
	p.encoder.Send(rec, p)
}

func (p *pipe) TakeMessage(m channel.Message) {
	p.take(m)
	m.Release()
}

// decoding returns a pipe that keeps the ids of each message, and wants each to fit a frame.
func decoding(t *testing.T, mem *Memory, codec arrowipc.Codec, size, maxPayload int) (*pipe, *[][]int64) {
	t.Helper()
	got := new([][]int64)
	return &pipe{testkit.Must(NewEncoder(mem, codec, maxPayload)), size, func(m channel.Message) {
		if m.Len() > maxPayload {
			t.Errorf("a message has %d bytes", m.Len())
		}
		stream := m.Pieces.Append(slices.Clone(m.Data.Bytes()))
		var ids []int64
		for _, rec := range testkit.Must(Decode(new(arrowipc.Decoder), channel.Delivery{Parts: [][]byte{stream}, Rows: m.Rows})) {
			ids = append(ids, rec.Column(0).(*array.Int64).Int64Values()...)
		}
		*got = append(*got, ids)
	}}, got
}

func newMemory(t *testing.T) *Memory {
	t.Helper()
	mem := NewMemory(schema, budget.New(64<<20), testkit.Allocator(t), 1)
	t.Cleanup(func() {
		if mem.UpdateAccount(); mem.Staged() != 0 || mem.Account.Close() != 0 {
			t.Error("memory is left")
		}
	})
	return mem
}

func TestABatchMergesAndSplitsBlocksIntoFullOnes(t *testing.T) {
	mem, rng, total := newMemory(t), rand.New(rand.NewPCG(1, 2)), 0
	p, got := decoding(t, mem, "", 8*500, 1<<20)
	b := NewBatch(mem, p)
	for range 200 {
		n := 1 + rng.IntN(1<<rng.IntN(12))
		b.Add(blockOf(numbers(total, n)))
		total += n
	}
	if b.Flush(); !slices.EqualFunc(*got, slices.Collect(slices.Chunk(numbers(0, total), 500)), slices.Equal) {
		t.Errorf("%d rows came in %d batches, or out of order", total, len(*got))
	}
}

func TestADealerGivesEachBatchItsRows(t *testing.T) {
	mem, block := newMemory(t), blockOf(numbers(10, 6))
	var dealer Dealer
	first, even := decoding(t, mem, "", 16, 1<<20)
	second, odd := decoding(t, mem, "", 1024, 1<<20)
	a, b := NewBatch(mem, first), NewBatch(mem, second)
	dealer.Assign(a, block, []int32{0, 2, 4})
	dealer.Assign(b, block, []int32{1, 5})
	dealer.Deal(block)
	a.Discard()
	b.Flush()
	if want := [][]int64{{10, 12}, {11, 15}}; !slices.EqualFunc(slices.Concat(*even, *odd), want, slices.Equal) {
		t.Errorf("got %v and %v", *even, *odd)
	}
}

func TestARecordIsHalvedUntilItFitsAFrame(t *testing.T) {
	for _, codec := range []arrowipc.Codec{"", "lz4", "zstd"} {
		p, got := decoding(t, newMemory(t), codec, 0, 8<<10)
		if p.encoder.Send(blockOf(numbers(0, 3000)).Record(), p); len(*got) != 4 || !slices.Equal(slices.Concat(*got...), numbers(0, 3000)) {
			t.Errorf("with the codec %q came %d messages, or other rows", codec, len(*got))
		}
	}
}

func TestUncopiedBlocksShareAFrameWhileTheyFit(t *testing.T) {
	const rows, target = 8192, 200 << 10
	p, got := decoding(t, newMemory(t), "", 0, 256<<10)
	var u Uncopied
	for i := range 7 {
		if block := blockOf(numbers(i*rows, rows)); !p.encoder.Suits(block, target) || !u.Add(p.encoder, block, target, p) {
			t.Fatal("it was refused")
		}
	}
	if u.Flush(p.encoder, p); !slices.EqualFunc(*got, slices.Collect(slices.Chunk(numbers(0, 7*rows), 3*rows)), slices.Equal) {
		t.Errorf("they came in %d messages, or out of order", len(*got))
	}
	if big := blockOf(numbers(0, 4*rows)); p.encoder.Suits(big.Slice(0, rows), target) || u.Add(p.encoder, big, target, p) {
		t.Error("it keeps a slice that holds on to much more, or a block that fits no frame")
	}
}

// BenchmarkUncopied takes blocks of 128 KiB as far as a summed frame, kept and through a batch. Its
// ratio is how many times faster keeping them is.
func BenchmarkUncopied(b *testing.B) {
	mem, block := NewMemory(schema, budget.New(64<<20), nil, 1), blockOf(numbers(0, 16<<10))
	frame := make([]byte, 0, 1<<20)
	p := &pipe{testkit.Must(NewEncoder(mem, "", 1<<20)), maxBatch, func(m channel.Message) {
		if m.Pieces != nil { // as the protocol does when it transmits them
			channel.Message{Data: memory.NewBufferBytes(m.Pieces.Append(frame))}.Summed(1 << 20)
		}
	}}
	var u Uncopied
	var took [2]time.Duration
	batch := NewBatch(mem, p)
	for b.Loop() {
		for i, add := range []func(){func() { u.Add(p.encoder, block, maxBatch, p) }, func() { batch.Add(block) }} {
			start := time.Now()
			for range 256 {
				add()
			}
			took[i] += time.Since(start)
		}
	}
	b.ReportMetric(float64(took[1])/float64(took[0]), "ratio")
}
