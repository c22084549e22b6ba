package sources

import (
	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/channel"
)

// Gather returns a Source that yields the blocks of all of sources, as they
// come. They must have the same columns. It takes them over: read, close and
// abort only the result.
//
// It treats sources as a Source does producers. So it aligns their markers, and yields the least
// watermark of exchanges with Watermarks; a source that has none holds those back until it ends.
// It leaves out the watermarks of sorted exchanges.
func Gather(sources ...*Source) *Source {
	inputs := make([]*input, len(sources))
	for i, s := range sources {
		inputs[i] = &input{feed: nested{s}, unsortedWatermarks: s.unsortedWatermarks}
	}
	return new(Source).start(inputs...)
}

// nested is a Source as the feed of another.
type nested struct{ s *Source }

func (n nested) peek() (*arrow.Schema, error) {
	n.s.mu.Lock()
	defer n.s.mu.Unlock()
	err := n.s.findNext()
	return n.s.schema, err
}

func (n nested) take() (arrowblock.Block, error) { return n.s.TryNext() }

func (n nested) origin() (Origin, bool) { return n.s.Origin() }

func (n nested) watch(notify func()) {
	n.s.turns.mu.Lock()
	defer n.s.turns.mu.Unlock()
	n.s.turns.parent = notify
}

func (n nested) stop(cause error) {
	if cause == nil {
		n.s.Close()
	} else {
		n.s.Abort(cause)
	}
}

func (n nested) blame(err error) error {
	n.s.mu.Lock()
	defer n.s.mu.Unlock()
	for _, in := range n.s.inputs {
		if !in.ended {
			return in.blame(err)
		}
	}
	if n.s.roster != nil && !n.s.state.Terminal() {
		return n.s.roster.blame(err)
	}
	return err
}

func (n nested) failure() error {
	n.s.mu.Lock()
	defer n.s.mu.Unlock()
	if n.s.state == weir.Aborted || n.s.state == weir.Failed {
		return n.s.err
	}
	for _, in := range n.s.inputs {
		if err := in.failure(); err != nil {
			return err
		}
	}
	return nil
}

func (n nested) stats(into *weir.Stats) { n.s.addStats(into) }

func (n nested) bookmarks(into *[]channel.Bookmark) {
	n.s.mu.Lock()
	defer n.s.mu.Unlock()
	for _, in := range n.s.inputs {
		in.bookmarks(into)
	}
	if n.s.roster != nil {
		*into = append(*into, n.s.roster.bookmarks()...)
	}
}
