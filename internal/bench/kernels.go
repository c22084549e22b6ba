package bench

import (
	"container/heap"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/compute"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

// The cases here run in one process.

func (s *session) localExchange(producers, partitions int) broker.Exchange {
	return broker.Exchange{Query: s.nextID(), ID: "bench", Producers: slices.Repeat([]string{"n"}, producers), Consumers: slices.Repeat([]string{"n"}, partitions)}
}

// local hands blocks from one goroutine to another. Their rows are counted and not read.
func local(s *session) (Result, error) {
	node, err := s.openNode(broker.Config{Name: "n"}, "")
	if err != nil {
		return Result{}, err
	}
	blocks := small.deck()
	count := func(rows, n int) error {
		if rows != n*small.Rows {
			return errors.New("rows were lost")
		}
		return nil
	}
	var allocations, sent uint64
	result, err := s.race("M blocks/s", 1e-6, timed(func(n int) error {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		ex, rows := s.localExchange(1, 1), 0
		sink, sinkErr := node.Sink(ex, 0, blocks[0].Schema())
		source, sourceErr := node.Source(ex, 0)
		if err := errors.Join(sinkErr, sourceErr); err != nil {
			return err
		}
		go func() {
			for i := range n {
				if err := sink.Send(s.ctx, blocks.at(i)); err != nil {
					sink.Abort(err)
					return
				}
			}
			sink.CloseSend()
		}()
		for block, err := range source.All(s.ctx) {
			rows += block.Len()
			if err != nil {
				return err
			}
		}
		runtime.ReadMemStats(&after)
		allocations, sent = allocations+after.Mallocs-before.Mallocs, sent+uint64(n)
		return count(rows, n)
	}), timed(func(n int) error {
		queue, rows := make(chan arrowblock.Block, 1024), 0
		go func() {
			for i := range n {
				queue <- blocks.at(i)
			}
			close(queue)
		}()
		for block := range queue {
			rows += block.Len()
		}
		return count(rows, n)
	}))
	result.Notes = map[string]float64{"allocations_per_block": float64(allocations) / float64(max(sent, 1))}
	return result, err
}

// drain takes what a source has now.
func drain(source *sources.Source, use func(arrowblock.Block) error) error {
	for {
		block, err := source.TryNext()
		if errors.Is(err, io.EOF) || errors.Is(err, weir.ErrEmpty) {
			return nil
		} else if err != nil {
			return err
		}
		err = use(block)
		block.Release()
		if err != nil {
			return err
		}
	}
}

// hashRouting takes Weir's rows all the way through local channels, to blocks in a reader's hands.
func hashRouting(partitions int) func(*session) (Result, error) {
	return func(s *session) (Result, error) {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
		node, err := s.openNode(broker.Config{Name: "n"}, "")
		if err != nil {
			return Result{}, err
		}
		blocks := shape{Rows: 8192, Columns: 4}.deck()
		return s.race("M rows/s", 8192e-6, timed(func(n int) error {
			var got Tally
			send := func(sink *sinks.Shuffle, i int) error { return sink.Send(s.ctx, blocks.at(i)) }
			err := s.byHash(node, blocks[0].Schema(), partitions, n, send, got.addBlock)
			return errors.Join(err, blocks.verify(got, n))
		}), timed(func(n int) error { return takeEach(s.ctx, blocks, n, partitions) }))
	}
}

// byHash has send called n times on a local exchange, and gives use what has come out after each.
func (s *session) byHash(node *broker.Node, schema *arrow.Schema, partitions, n int, send func(*sinks.Shuffle, int) error, use func(arrowblock.Block) error) (err error) {
	ex, all := s.localExchange(1, partitions), make([]*sources.Source, partitions)
	ex.Route = sinks.Hash("n")
	for i := range all {
		if all[i], err = node.Source(ex, i); err != nil {
			return err
		}
	}
	sink, err := node.Sink(ex, 0, schema)
	for i, source := 0, sources.Gather(all...); i < n && err == nil; i++ {
		err = send(sink, i)
		if i == n-1 {
			sink.CloseSend()
		}
		err = errors.Join(err, drain(source, use))
	}
	return err
}

// takeEach uses Weir's hash, and then one Take of the record for each partition.
func takeEach(ctx context.Context, blocks deck, n, partitions int) error {
	hasher, err := arrowblock.NewHasher(blocks[0].Schema(), []string{"n"}, 0)
	if err != nil {
		return err
	}
	var got Tally
	lists := make([][]int32, partitions)
	for i := range n {
		for row, hash := range hasher.Hash(blocks.at(i)) {
			p := arrowblock.Partition(hash, partitions)
			lists[p] = append(lists[p], int32(row))
		}
		values := compute.NewDatumWithoutOwning(blocks.at(i).Record())
		for p, list := range lists {
			indices := array.NewData(arrowblock.Int32, len(list), []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(list))}, nil, 0, 0)
			taken, err := compute.Take(ctx, compute.TakeOptions{BoundsCheck: false}, values, &compute.ArrayDatum{Value: indices})
			if err != nil {
				return err
			}
			got.add(taken.(*compute.RecordDatum).Value)
			taken.Release()
			lists[p] = list[:0]
		}
	}
	return blocks.verify(got, n)
}

const mergeInputs, mergeBlocks = 16, 4

// interleaved deals the times from 0 to the inputs at random.
func interleaved() (inputs [mergeInputs][]arrowblock.Block, rows int64) {
	schema := arrow.NewSchema(large.schema().Fields(), new(arrow.NewMetadata([]string{arrowblock.TimeKey}, []string{"n"})))
	var builders [mergeInputs]*array.RecordBuilder
	for i := range builders {
		builders[i] = array.NewRecordBuilder(memory.DefaultAllocator, schema)
	}
	owners := rand.New(rand.NewPCG(2, 2)).Perm(mergeInputs * mergeBlocks * large.Rows)
	for time, owner := range owners {
		b := builders[owner%mergeInputs]
		for _, column := range b.Fields() {
			column.(*array.Int64Builder).Append(int64(time))
		}
		if b.Field(0).Len() == large.Rows {
			inputs[owner%mergeInputs] = append(inputs[owner%mergeInputs], arrowblock.New(b.NewRecord()))
		}
	}
	return inputs, int64(len(owners))
}

func merging(s *session) (Result, error) {
	inputs, rows := interleaved()
	return s.raceMerges(inputs[:], rows, func(ex *broker.Exchange) { ex.Order = arrowblock.Ascending }, heapMerge)
}

// raceMerges runs on one core, and Weir's arm includes its sinks and channels. The fourth column of
// the inputs has each row's place in the result.
func (s *session) raceMerges(inputs [][]arrowblock.Block, rows int64, order func(*broker.Exchange), peer func([][]arrowblock.Block, func(arrow.Record))) (Result, error) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	node, err := s.openNode(broker.Config{Name: "n"}, "")
	if err != nil {
		return Result{}, err
	}
	repeated := func(merge func(use func(arrow.Record)) error) arm {
		return timed(func(n int) error {
			for range n {
				var next, wrong int64
				err := merge(func(rec arrow.Record) {
					for _, time := range rec.Column(3).(*array.Int64).Int64Values() {
						wrong, next = wrong|(time^next), next+1
					}
				})
				if err != nil || wrong != 0 || next != rows {
					return errors.Join(err, errors.New("the merged rows are wrong"))
				}
			}
			return nil
		})
	}
	return s.race("M rows/s", float64(rows)/1e6, repeated(func(use func(arrow.Record)) error {
		ex := s.localExchange(mergeInputs, 1)
		order(&ex)
		for p, blocks := range inputs {
			sink, err := node.Sink(ex, p, blocks[0].Schema())
			for i := 0; i < len(blocks) && err == nil; i++ {
				err = sink.Send(s.ctx, blocks[i])
			}
			if err != nil {
				return err
			}
			sink.CloseSend()
		}
		source, err := node.Source(ex, 0)
		if err == nil {
			err = drain(source, func(block arrowblock.Block) error {
				use(block.Record())
				return nil
			})
		}
		return err
	}), repeated(func(use func(arrow.Record)) error {
		peer(inputs, use)
		return nil
	}))
}

type cursor struct {
	blocks  []arrowblock.Block
	columns [4][]int64
	row     int
}

func (c *cursor) load() {
	for i := range c.columns {
		c.columns[i] = c.blocks[0].Column(i).(*array.Int64).Int64Values()
	}
	c.blocks, c.row = c.blocks[1:], 0
}

type cursors []*cursor

func (h cursors) Len() int           { return len(h) }
func (h cursors) Less(i, j int) bool { return h[i].columns[0][h[i].row] < h[j].columns[0][h[j].row] }
func (h cursors) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *cursors) Push(c any)        { *h = append(*h, c.(*cursor)) }

func (h *cursors) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}

// heapMerge has typed builders, reserves their room, and fixes the heap in place.
func heapMerge(inputs [][]arrowblock.Block, use func(arrow.Record)) {
	var h cursors
	for _, blocks := range inputs {
		h = append(h, &cursor{blocks: blocks})
		h[len(h)-1].load()
	}
	heap.Init(&h)
	out := array.NewRecordBuilder(memory.DefaultAllocator, inputs[0][0].Schema())
	var columns [4]*array.Int64Builder
	for i := range columns {
		columns[i] = out.Field(i).(*array.Int64Builder)
	}
	for len(h) > 0 {
		out.Reserve(8192)
		for n := 0; n < 8192 && len(h) > 0; n++ {
			c := h[0]
			for i, column := range columns {
				column.UnsafeAppend(c.columns[i][c.row])
			}
			if c.row++; c.row == len(c.columns[0]) && len(c.blocks) == 0 {
				heap.Pop(&h)
				continue
			} else if c.row == len(c.columns[0]) {
				c.load()
			}
			heap.Fix(&h, 0)
		}
		rec := out.NewRecord()
		use(rec)
		rec.Release()
	}
}
