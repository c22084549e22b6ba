package sources

import (
	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/channel"
)

// remote is a channel from a sink on another node. Taking a block frees memory, which becomes
// credit for that sink.
type remote struct {
	decoded
	reader channel.RemoteReader
}

func (r *remote) peek() (*arrow.Schema, error) {
	schema, err := r.decoded.peek()
	return r.orWatermark(r.reader, schema, err)
}

func (r *remote) take() (arrowblock.Block, error) {
	if block, ok := r.takeWatermark(); ok {
		return block, nil
	}
	return r.decoded.take()
}
