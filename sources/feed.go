package sources

import (
	"time"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/channel"
)

// An input is one of the feeds of a Source.
type input struct {
	feed
	checked *arrow.Schema // the last that was found to match
	relabel bool          // it differs in metadata
	index   int           // in its Source's inputs
	ended   bool
	starved time.Duration // how long the Source had had nothing to yield, when this ended
	paused  bool          // by the Source's alignment
	// unsortedWatermarks says that it has the watermarks of an exchange with Watermarks, and
	// eventTime is the last of them. An input with none holds the Source's back until it ends.
	unsortedWatermarks bool
	eventTime          eventTime
	queued             bool // in turns, whose lock guards this
}

func (in *input) inLine() *bool { return &in.queued }

// A feed is a channel, another Source, or a merge of them.
type feed interface {
	// peek returns nil if a block can be taken, or else weir.ErrEmpty,
	// io.EOF or the failure. The schema is nil until it is known.
	peek() (*arrow.Schema, error)
	// take returns the next item, in the order sent: rows, a watermark, an idle block or a marker.
	take() (arrowblock.Block, error)
	// watch has notify called, maybe under a lock, when peek may have a new answer.
	watch(notify func())
	// failure returns why the feed has failed, or nil. Unlike peek it looks past
	// a block that is ready.
	failure() error
	// stop ends the feed: normally, if cause is nil.
	stop(cause error)
	// blame says which feed an error came from.
	blame(err error) error
	// origin says where the item last taken came from.
	origin() (Origin, bool)
	// stats adds those of its channels, and bookmarks their places in a stored exchange.
	stats(into *weir.Stats)
	bookmarks(into *[]channel.Bookmark)
}
