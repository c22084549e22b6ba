package sinks

import (
	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/internal/arrowipc"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/gather"
)

// A framer encodes records for remote channels, each to fit a frame if it can.
type framer struct {
	shuffle *Shuffle
	encoder *arrowipc.Encoder
	codec   arrowipc.Codec
	// After a block that compression did not pay for, skip more go without it. The
	// pause doubles each time.
	skip, pause int
	maxPayload  int
	empty       arrowipc.Pieces // a block of no rows
	room        int             // for rows in a frame, beside the schema
}

func newFramer(s *Shuffle, encoder *arrowipc.Encoder, codec arrowipc.Codec, maxPayload int) *framer {
	f := &framer{shuffle: s, encoder: encoder, codec: codec, maxPayload: maxPayload, empty: encoder.Empty(), room: maxBatch}
	// A schema that fills most of a frame means fragments anyway, and is then
	// better spread over many rows.
	if overhead := f.empty.Len(); overhead < maxPayload/2 {
		f.room = (maxPayload - overhead) * 15 / 16
	}
	return f
}

// send encodes rec once for all of channels.
func (f *framer) send(rec arrow.Record, channels []*Channel) {
	pieces := f.encoder.Stream(rec)
	// Batches go by the average row, so uneven rows can overfill a frame. Halve
	// them, unless most of the size is what both halves would repeat.
	if n, size := int(rec.NumRows()), pieces.Len(); size > f.maxPayload && n > 1 && f.empty.Len() < f.maxPayload/2 {
		left := gather.Copy(rec, gather.Span(0, n/2), f.shuffle.workMemory)
		right := gather.Copy(rec, gather.Span(n/2, n), f.shuffle.workMemory)
		defer left.Release()
		defer right.Release()
		if f.encoder.Stream(left).Len()+f.encoder.Stream(right).Len() < size+f.maxPayload*3/4 {
			f.send(left, channels)
			f.send(right, channels)
			return
		}
	}
	f.push(f.compress(rec, pieces), rec.NumRows(), channels)
}

// compress returns rec compressed if that saves an eighth, and else plain.
func (f *framer) compress(rec arrow.Record, plain arrowipc.Pieces) arrowipc.Pieces {
	const smallest, longestPause = 2 << 10, 64
	if f.codec == "" || plain.Len()-f.empty.Len() < smallest {
		return plain
	} else if f.skip > 0 {
		f.skip--
		return plain
	}
	if packed := f.encoder.Compressed(rec, f.codec); packed.Len() <= plain.Len()*7/8 {
		f.pause = 0
		return packed
	}
	f.pause = min(2*f.pause+1, longestPause)
	f.skip = f.pause
	return plain
}

func (f *framer) sendSchema(channels []*Channel) { f.push(f.empty, 0, channels) }

func (f *framer) push(pieces arrowipc.Pieces, rows int64, channels []*Channel) {
	mem := f.shuffle.workMemory
	payload := mem.Allocate(pieces.Len())
	pieces.Append(payload[:0])
	m := channel.Message{
		Data: memory.NewBufferWithAllocator(payload, mem), Rows: rows,
		Charge: f.shuffle.account.Charge(int64(cap(payload)), len(channels)),
	}.Summed(f.maxPayload)
	f.deliver(m, channels)
}

func (f *framer) deliver(m channel.Message, channels []*Channel) {
	defer m.Data.Release()
	for _, c := range channels {
		c.stats.Bytes += int64(m.Len())
		m.Data.Retain()
		c.remote.Push(m)
	}
}
