package sources

import (
	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/channel/framing"
	"github.com/weir/weir/internal/channel/queue"
)

// local is a queue shared with a sink on this node. Its blocks are the producer's own.
type local struct {
	channelFeed
	queue queue.Reader
}

func (l *local) peek() (*arrow.Schema, error) {
	schema, err := l.queue.Peek()
	return l.orWatermark(l.queue, schema, l.blame(err))
}

func (l *local) take() (arrowblock.Block, error) {
	if block, ok := l.takeWatermark(); ok {
		return block, nil
	}
	block, err := l.queue.Take()
	if err == nil && block.Len() == 0 {
		defer block.Release()
		note, _ := framing.NoteOf(block.Schema()) // a sink of this process made it
		return l.open(note)
	}
	l.counts.Rows += int64(block.Len())
	l.counts.Bytes += int64(block.Size())
	return block, l.blame(err)
}
