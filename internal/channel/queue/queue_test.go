package queue_test

import (
	"errors"
	"io"
	"sync"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/channel/queue"
	"github.com/weir/weir/internal/memory/budget"
	"github.com/weir/weir/internal/testkit"
)

var schema = arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrowblock.Int64}}, nil)

// cost is what each block is charged.
const cost = 100

// A pair is both ends of a queue. It fails the test if a block or a charge outlasts it.
type pair struct {
	*testing.T
	writer  queue.Writer
	reader  queue.Reader
	news    chan struct{} // for the reader
	mem     memory.Allocator
	account *budget.Account
}

func newPair(t *testing.T) *pair {
	t.Helper()
	q := new(queue.Queue)
	p := &pair{t, q.Writer(schema), queue.Reader{Queue: q}, make(chan struct{}, 1), testkit.Allocator(t), budget.New(1 << 30)}
	p.reader.Watch(func() {
		select {
		case p.news <- struct{}{}:
		default:
		}
	})
	t.Cleanup(func() {
		if used := p.account.Stats().Used; used != 0 {
			t.Errorf("%d bytes are still charged", used)
		}
	})
	return p
}

func (p *pair) block(id int64) arrowblock.Block {
	b := array.NewRecordBuilder(p.mem, schema)
	defer b.Release()
	b.Field(0).(*array.Int64Builder).Append(id)
	rec := b.NewRecord()
	defer rec.Release()
	return arrowblock.New(rec)
}

func (p *pair) push(ids ...int64) {
	for _, id := range ids {
		p.writer.Push(p.block(id), p.account.Charge(cost, 1))
	}
}

func (p *pair) take() (id int64, err error) {
	block, err := p.reader.Take()
	if err != nil {
		return 0, err
	}
	defer block.Release()
	return block.Column(0).(*array.Int64).Value(0), nil
}

func (p *pair) wantBlock(want int64) {
	p.Helper()
	if id, err := p.take(); err != nil || id != want {
		p.Fatalf("got block %d and %v, want block %d", id, err, want)
	}
}

func (p *pair) wantErr(want error) {
	p.Helper()
	_, peeked := p.reader.Peek()
	if _, err := p.take(); !errors.Is(err, want) || !errors.Is(peeked, want) {
		p.Fatalf("Peek gave %v and Take %v, want %v", peeked, err, want)
	}
}

func (p *pair) wantStatus(state weir.State, blocks int64) {
	p.Helper()
	if status := p.writer.Status(); status.State != state || status.Held != blocks*cost {
		p.Fatalf("the status is %+v, want %s with %d blocks", status, state, blocks)
	}
}

func TestBlocksAreHeldUntilTakenAndTheEndComesAfterThem(t *testing.T) {
	p := newPair(t)
	p.wantErr(weir.ErrEmpty)
	p.push(1, 2)
	p.wantBlock(1)
	p.push(3)
	p.writer.CloseSend()
	p.push(4) // too late
	p.wantStatus(weir.Flushing, 2)
	p.wantBlock(2)
	p.wantBlock(3)
	p.wantStatus(weir.Finished, 0)
	p.wantErr(io.EOF)
}

func TestAnEmptyChannelFinishesOnlyOnceItHasAReader(t *testing.T) {
	q, told := new(queue.Queue), false
	writer, reader := q.Writer(schema), queue.Reader{Queue: q}
	writer.Watch(func() { told = true })
	writer.CloseSend()
	if status := writer.Status(); status.State != weir.Flushing || status.Matched || told {
		t.Fatalf("with no reader it is %+v, and the writer was told: %t", status, told)
	}
	reader.Watch(func() {})
	if got, err := reader.Peek(); got != schema || !errors.Is(err, io.EOF) || !told {
		t.Errorf("the reader got %v and %v, and the writer was told: %t", got, err, told)
	}
}

func TestAWatermarkWaitsForEarlierBlocksAndALaterBlockReplacesIt(t *testing.T) {
	p := newPair(t)
	want := func(time int64, ok bool) {
		t.Helper()
		if got, gotOK := p.reader.TakeWatermark(); gotOK != ok || ok && got != time {
			t.Fatalf("got the watermark %d, %t; want %d, %t", got, gotOK, time, ok)
		}
	}
	p.push(1, 2)
	p.writer.PushWatermark(5)
	p.writer.PushWatermark(7)
	want(0, false)
	p.wantBlock(1)
	want(0, false)
	p.wantBlock(2)
	want(7, true)
	want(0, false)

	p.writer.PushWatermark(8)
	p.push(9)
	p.wantBlock(9)
	want(0, false)
}

func TestCloseAndAbortDropWhatIsLeftAndTheFirstOfThemCounts(t *testing.T) {
	boom := errors.New("boom")
	for name, c := range map[string]struct {
		stop  func(*pair)
		state weir.State
		err   error
	}{
		"the reader closes": {func(p *pair) { p.reader.Close() }, weir.Finished, io.EOF},
		"the reader aborts": {func(p *pair) { p.reader.Abort(boom) }, weir.Failed, boom},
		"the writer aborts": {func(p *pair) { p.writer.Abort(boom) }, weir.Failed, weir.ErrAborted},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t)
			p.push(1, 2)
			p.wantBlock(1)
			p.push(3)
			p.writer.PushPacked(func() arrowblock.Block {
				t.Error("rows that nobody takes were unpacked")
				return arrowblock.Block{}
			}, p.account.Charge(cost, 1))
			c.stop(p)
			p.wantStatus(c.state, 0)

			p.reader.Close()
			p.writer.Abort(errors.New("too late"))
			p.push(4)
			p.wantStatus(c.state, 0)
			p.wantErr(c.err)
		})
	}
}

// The reader waits only on its notices, so one that is lost hangs the test.
func TestAReaderBesideItsWriterGetsEveryBlockInOrder(t *testing.T) {
	const blocks = 5000
	p := newPair(t)
	var writing sync.WaitGroup
	defer writing.Wait()
	writing.Go(func() {
		for id := range int64(blocks) {
			if id%3 == 0 {
				p.writer.PushPacked(func() arrowblock.Block { return p.block(id) }, p.account.Charge(cost, 1))
			} else {
				p.push(id)
			}
		}
		p.writer.CloseSend()
	})
	for next := int64(0); ; {
		switch id, err := p.take(); {
		case errors.Is(err, weir.ErrEmpty):
			<-p.news
		case errors.Is(err, io.EOF) && next == blocks:
			return
		case err != nil || id != next:
			t.Fatalf("got block %d and %v, want block %d", id, err, next)
		default:
			next++
		}
	}
}
