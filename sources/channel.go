package sources

import (
	"errors"
	"io"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/arrowipc"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/queue"
	"github.com/weir/weir/internal/wiring"
)

// New is for package broker alone: programs call broker.Node.Source.
func New(w wiring.Source) *Source {
	var feeds []feed
	for _, id := range w.Channels {
		end, kind := w.Connect(id)
		base := channelFeed{end: end, sorted: w.Sorted, counts: weir.ChannelStats{ChannelID: id, Type: kind, Peer: w.Peers[id.Producer]}}
		switch end := end.(type) {
		case queue.Reader:
			base.close, base.watermark = end.Close, end.Watermark
			feeds = append(feeds, &local{base, end})
		case channel.Inlet:
			base.close, base.watermark = end.Close, end.Watermark
			feeds = append(feeds, &remote{channelFeed: base, inlet: end})
		}
	}
	return (&Source{account: w.Account, sorted: w.Sorted, timed: w.Timed, onEnd: w.Ended}).start(feeds)
}

// channelFeed is what local and remote feeds share.
type channelFeed struct {
	end    channel.End
	close  func()
	counts weir.ChannelStats

	sorted    bool
	watermark func() (int64, bool)
	promised  arrowblock.Block // a watermark that peek has found
}

// orWatermark looks for a watermark if there are no rows, and else blames err.
func (c *channelFeed) orWatermark(schema *arrow.Schema, err error) (*arrow.Schema, error) {
	if c.sorted && schema != nil && errors.Is(err, weir.ErrEmpty) {
		if time, ok := c.watermark(); ok {
			c.promised, err = arrowblock.NewWatermark(schema, time), nil
		}
	}
	return schema, c.blame(err)
}

func (c *channelFeed) takeWatermark() (block arrowblock.Block, ok bool) {
	if _, ok = c.promised.Watermark(); ok {
		block, c.promised = c.promised, arrowblock.Block{}
	}
	return block, ok
}

func (c *channelFeed) failure() error { return c.blame(c.end.Status().Err) }

func (c *channelFeed) watch(notify func()) { c.end.Watch(notify) }

func (c *channelFeed) stop(cause error) {
	if cause == nil {
		c.close()
	} else {
		c.end.Abort(cause)
	}
}

// blame leaves alone what is not a failure.
func (c *channelFeed) blame(err error) error {
	if err == nil || errors.Is(err, weir.ErrEmpty) || errors.Is(err, io.EOF) {
		return err
	}
	if _, named := err.(*weir.ChannelError); named { //nolint:errorlint // one further down is another channel's cause
		return err
	}
	return &weir.ChannelError{Channel: c.counts.ChannelID, Err: err}
}

func (c *channelFeed) stats(into *weir.Stats) {
	stats, status := c.counts, c.end.Status()
	status.Fill(&stats)
	stats.State = status.State
	into.Channels = append(into.Channels, stats)
}

func (c *channelFeed) marks(into *[]channel.Mark) {
	if stored, ok := c.end.(interface{ Mark() channel.Mark }); ok {
		*into = append(*into, stored.Mark())
	}
}

// local is a queue shared with the sink.
type local struct {
	channelFeed
	queue queue.Reader
}

func (l *local) peek() (*arrow.Schema, error) {
	return l.orWatermark(l.queue.Peek())
}

func (l *local) take() (arrowblock.Block, error) {
	if block, ok := l.takeWatermark(); ok {
		return block, nil
	}
	block, err := l.queue.Take()
	l.counts.Rows += int64(block.Len())
	l.counts.Bytes += int64(block.Size())
	return block, l.blame(err)
}

// remote decodes blocks on the reader's goroutine. It does so before it takes
// them, so that a sink never hears that a block was read when it could not be.
type remote struct {
	channelFeed
	inlet   channel.Inlet
	decoder arrowipc.Decoder
	schema  *arrow.Schema
	// batches is what the reader has yet to take of the delivery at the inlet's head. If
	// the channel stops, they are the collector's to free.
	batches []arrow.Record
	size    int64 // of that delivery
}

func (r *remote) peek() (*arrow.Schema, error) {
	for {
		if len(r.batches) == 0 {
			if err := r.decode(); err != nil {
				return r.orWatermark(r.schema, err)
			}
		}
		if r.batches[0].NumRows() > 0 {
			return r.schema, nil
		}
		block, err := r.take() // it came only for its schema
		if block.Release(); err != nil {
			return r.schema, err
		}
	}
}

func (r *remote) decode() error {
	delivery, err := r.inlet.Peek()
	if err != nil {
		return err
	}
	stream := delivery.Parts[0]
	if len(delivery.Parts) > 1 {
		stream = slices.Concat(delivery.Parts...)
	}
	batches, err := r.decoder.Batches(stream, delivery.Recycle)
	if err != nil {
		return err
	}
	var rows int64
	for _, rec := range batches {
		rows += rec.NumRows()
	}
	// A stored block, to which a cursor may point, is one batch.
	if first := batches[0]; rows != delivery.Rows || delivery.Skip < 0 || delivery.Skip > first.NumRows() {
		return weir.ErrCorrupt
	} else if delivery.Skip > 0 {
		batches[0] = first.NewSlice(delivery.Skip, first.NumRows())
	}
	r.batches, r.schema, r.size = batches, batches[0].Schema(), delivery.Size
	return nil
}

func (r *remote) take() (_ arrowblock.Block, err error) {
	if block, ok := r.takeWatermark(); ok {
		return block, nil
	}
	rec := r.batches[0]
	defer rec.Release()
	if r.batches = r.batches[1:]; len(r.batches) > 0 {
		_, err = r.inlet.Peek() // for a failure since
	} else if err = r.inlet.Take(); err == nil {
		r.batches, r.counts.Bytes = nil, r.counts.Bytes+r.size
	}
	if err != nil {
		return arrowblock.Block{}, r.blame(err)
	}
	r.counts.Rows += rec.NumRows()
	return arrowblock.New(rec), nil
}

func (r *remote) stop(cause error) {
	r.batches = nil
	r.channelFeed.stop(cause)
}
