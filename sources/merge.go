package sources

import (
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/columnar/merge"
	"github.com/weir/weir/internal/columnar/sorting"
)

// Merge returns a Source that yields the rows of all of sources in order of time.
// Each must be in that order itself, or the result fails with [weir.ErrUnsorted].
// It takes them over: read, close and abort only the result.
//
// A row can go once every source has shown a row or a watermark that is no
// earlier, or has ended. When no row can, the result yields a watermark of its own.
// It holds one block of each source. It cannot keep a marker in its place, and fails at one.
func Merge(order arrowblock.Order, sources ...*Source) *Source {
	return newMerge(sorting.Order{Time: order}, sources)
}

// MergeBy is [Merge] for sources that are sorted by other columns than time.
func MergeBy(by []arrowblock.SortKey, sources ...*Source) *Source {
	return newMerge(sorting.Order{By: by}, sources)
}

func newMerge(order sorting.Order, sources []*Source) *Source {
	m := &merger{order: order, yielded: sorting.Start}
	for _, s := range sources {
		m.adopt(s)
	}
	for _, l := range m.strands {
		m.heads = append(m.heads, &l.Head)
	}
	s := (&Source{order: order}).start(&input{feed: m})
	if err := order.Validate(); err != nil {
		s.Abort(err)
	} else if !order.IsSorted() {
		s.Abort(errors.New("a merge is ascending or descending in time, or by at least one column"))
	}
	return s
}

// A merger is the one feed of a merging Source, whose lock guards it.
type merger struct {
	order   sorting.Order
	strands []*strand
	heads   []*merge.Head  // of the strands
	waiting turns[*strand] // the strands to look at
	kernel  merge.Merger
	schema  *arrow.Schema
	yielded sorting.Key // the key of the last row or watermark
}

// A strand is one of the sources of a merge.
type strand struct {
	input
	merge.Head
	line *sorting.Line // nil until the schema is known
	// before is the place in a stored exchange from which the head was read or,
	// once the strand has stopped, its last place.
	before  []channel.Bookmark
	stopped bool
}

// adopt adds a source or, if that only passes on others, those. Rows are then
// copied once, and a cursor can tell how many of each block have gone.
func (m *merger) adopt(s *Source) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.inputs) == 1 && s.roster == nil && !s.state.Terminal() {
		switch only := s.inputs[0].feed.(type) {
		case nested:
			m.adopt(only.s)
			return
		case *merger:
			if !only.order.Equal(m.order) {
				break
			}
			for _, l := range only.strands {
				m.strands = append(m.strands, &strand{input: input{feed: l.feed}, Head: l.Head, line: l.line, before: l.before})
			}
			return
		}
	}
	m.strands = append(m.strands, &strand{input: input{feed: nested{s}}})
}

func (m *merger) watch(notify func()) {
	m.waiting.parent = notify
	for _, l := range m.strands {
		m.waiting.add(l)
		l.watch(func() { m.waiting.add(l) })
	}
}

func (m *merger) peek() (*arrow.Schema, error) {
	for l, ok := m.waiting.next(); ok; l, ok = m.waiting.next() {
		if err := m.refill(l); err != nil {
			return m.schema, err
		}
	}
	switch first, limit, _, ended := m.horizon(); {
	case ended:
		return m.schema, io.EOF
	case first != nil || limit.Compare(m.yielded) > 0:
		return m.schema, nil
	default:
		return m.schema, weir.ErrEmpty
	}
}

// horizon returns the key up to which rows can go, a strand that has such a row, and the strand
// that sets that limit by having none. Either may be nil.
func (m *merger) horizon() (first *strand, limit sorting.Key, slowest *strand, ended bool) {
	limit, ended = sorting.End, true
	for _, l := range m.strands {
		ended = ended && l.ended
		switch {
		case l.ended:
		case l.Left() > 0:
			if first == nil || l.First().Compare(first.First()) < 0 {
				first = l
			}
		case slowest == nil || l.last().Compare(limit) < 0:
			limit, slowest = l.last(), l
		}
	}
	if first != nil && first.First().Compare(limit) > 0 {
		first = nil
	}
	return first, limit, slowest, ended
}

func (l *strand) last() sorting.Key {
	if l.line == nil {
		return sorting.Start
	}
	return l.line.Last
}

// refill gives a strand its next block, if it needs one and there is one.
func (m *merger) refill(l *strand) error {
	if l.Left() > 0 {
		if err := m.adoptSchema(l, l.Block.Schema()); err != nil {
			return l.blame(err)
		}
		return l.failure() // which should not wait until its turn
	}
	for !l.ended && l.Left() == 0 {
		schema, err := l.peek()
		if mismatch := m.adoptSchema(l, schema); mismatch != nil {
			return l.blame(mismatch)
		}
		l.ended = errors.Is(err, io.EOF)
		if l.ended || errors.Is(err, weir.ErrEmpty) {
			return nil
		}
		if err == nil {
			err = l.takeHead()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *merger) adoptSchema(l *strand, schema *arrow.Schema) error {
	if schema == nil || l.checked != nil {
		return nil
	}
	l.checked = schema
	if m.schema == nil {
		m.schema = schema
	}
	err := sorting.SameColumns(schema, m.schema, len(m.order.By) == 0)
	if err != nil {
		return fmt.Errorf("this producer does not match the others: %w", err)
	}
	if l.line == nil {
		if l.line, err = sorting.New(schema, m.order); err != nil {
			return err
		}
	}
	return nil
}

func (l *strand) takeHead() error {
	l.before = l.before[:0]
	l.bookmarks(&l.before)
	block, err := l.take()
	if errors.Is(err, weir.ErrEmpty) || errors.Is(err, io.EOF) {
		return nil // a gather had only a watermark; the next peek tells more
	} else if err != nil {
		return err
	}
	if block.Len() == 0 {
		defer block.Release()
		return l.blame(l.promise(block))
	}
	keys, err := l.line.Keys(block)
	if err != nil {
		block.Release()
		return l.blame(err)
	}
	l.Head = merge.Head{Block: block, Keys: keys}
	l.line.Pass(keys, block.Len())
	return nil
}

// promise takes a block of no rows.
func (l *strand) promise(block arrowblock.Block) error {
	if _, isMarker := block.Marker(); isMarker {
		return errors.New("a merge cannot pass a marker; use Gather")
	}
	key, err := l.line.Promised(block)
	if key.Compare(l.line.Last) > 0 {
		l.line.Last = key
	}
	return err
}

func (m *merger) take() (arrowblock.Block, error) {
	first, limit, slowest, _ := m.horizon()
	if first == nil {
		m.yielded = limit
		return slowest.line.Watermark(m.schema), nil
	}
	var block arrowblock.Block
	block, m.yielded = m.kernel.Next(m.schema, m.heads, limit)
	for _, l := range m.strands {
		if l.Left() == 0 && l.Block.Len() > 0 {
			l.Block.Release()
			l.Head = merge.Head{}
			m.waiting.add(l)
		}
	}
	return block, nil
}

func (m *merger) stop(cause error) {
	for _, l := range m.strands {
		l.stop(cause)
		l.before = l.place()
		l.Block.Release()
		l.Head, l.stopped = merge.Head{}, true
	}
}

// place returns where a reader would resume: within the head, if there is one.
func (l *strand) place() (bookmarks []channel.Bookmark) {
	if l.stopped {
		return l.before
	}
	l.bookmarks(&bookmarks)
	for i, after := range bookmarks {
		if l.Block.Len() > 0 && l.before[i].Frames != after.Frames {
			bookmarks[i] = l.before[i]
			bookmarks[i].Generation, bookmarks[i].Attempt, bookmarks[i].Skip = after.Generation, after.Attempt, bookmarks[i].Skip+int64(l.Used)
		}
	}
	return bookmarks
}

func (m *merger) bookmarks(into *[]channel.Bookmark) {
	for _, l := range m.strands {
		*into = append(*into, l.place()...)
	}
}

func (m *merger) failure() error {
	for _, l := range m.strands {
		if err := l.failure(); err != nil {
			return err
		}
	}
	return nil
}

// blame names the strand that holds the others back.
func (m *merger) blame(err error) error {
	if _, _, slowest, _ := m.horizon(); slowest != nil {
		return slowest.blame(err)
	}
	return err
}

func (m *merger) origin() (Origin, bool) { return Origin{}, false }

func (m *merger) stats(into *weir.Stats) {
	for _, l := range m.strands {
		l.stats(into)
	}
}
