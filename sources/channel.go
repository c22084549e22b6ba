package sources

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/channel/framing"
	"github.com/weir/weir/internal/channel/queue"
	"github.com/weir/weir/internal/channel/wiring"
)

// New is for package broker alone: programs call broker.Node.Source.
func New(w wiring.Source) *Source {
	var inputs []*input
	for _, id := range w.Channels {
		inputs = append(inputs, newInput(w, id, w.Peers[id.Producer], w.Connect))
	}
	oneChannel := len(inputs) == 1 && !w.Markers && !w.Watermarks && len(w.Order.By) == 0
	s := &Source{account: w.Account, order: w.Order, timed: w.Timed, onEnd: w.Ended, oneChannel: oneChannel}
	if w.Open != nil {
		s.roster = newRoster(s, w)
		w.Open.Roster = s.roster
	}
	return s.start(inputs...)
}

// newInput is the one place that asks which kind a channel is.
func newInput(w wiring.Source, id weir.ChannelID, peer string, connect wiring.Connect) *input {
	end, kind := connect(id)
	base := channelFeed{end: end, sorted: w.Order.IsSorted(), counts: weir.ChannelStats{ChannelID: id, Type: kind, Peer: peer}}
	in := &input{unsortedWatermarks: w.Watermarks}
	switch end := end.(type) {
	case queue.Reader:
		in.feed = &local{base, end}
	case channel.RemoteReader:
		in.feed = &remote{decoded{channelFeed: base, messages: end}, end}
	case channel.StoredReader:
		in.feed = &stored{decoded{channelFeed: base, messages: end}, end}
	}
	return in
}

// channelFeed is what the feeds in local.go, remote.go and stored.go share. Their take may also
// come without a peek, and then returns weir.ErrEmpty unless rows are at hand.
type channelFeed struct {
	end    channel.Reader
	counts weir.ChannelStats

	sorted    bool             // so watermarks are wanted
	watermark arrowblock.Block // that peek has found, and take has yet to return

	attributes map[string]string // the producer's, from the channel's first item
}

// open is take for a note. It returns weir.ErrEmpty for one that the feed keeps to itself.
func (c *channelFeed) open(note framing.Note) (arrowblock.Block, error) {
	switch note.Kind {
	case framing.Marker:
		return arrowblock.NewMarker(framing.NoColumns, []byte(note.Value)), nil
	case framing.Idle:
		return arrowblock.NewIdle(framing.NoColumns), nil
	case framing.Watermark:
		if time, err := strconv.ParseInt(note.Value, 10, 64); err == nil {
			return arrowblock.NewWatermark(framing.NoColumns, time), nil
		}
	case framing.Key:
		if row, err := arrowblock.Decode([]byte(note.Value)); err == nil {
			return arrowblock.NewKeyWatermark(framing.NoColumns, row), nil
		}
	case framing.Attributes:
		if err := json.Unmarshal([]byte(note.Value), &c.attributes); err == nil {
			return arrowblock.Block{}, weir.ErrEmpty
		}
	}
	return arrowblock.Block{}, c.blame(fmt.Errorf("%w: a note of the kind %.64q cannot be read", weir.ErrCorrupt, note.Kind))
}

func (c *channelFeed) origin() (Origin, bool) {
	return Origin{Channel: c.counts.ChannelID, Node: c.counts.Peer, Attributes: c.attributes}, true
}

// orWatermark turns the answer of a peek that found no rows into that for a watermark, if
// there is one.
func (c *channelFeed) orWatermark(from channel.WatermarkReader, schema *arrow.Schema, err error) (*arrow.Schema, error) {
	if c.sorted && schema != nil && errors.Is(err, weir.ErrEmpty) {
		if time, ok := from.TakeWatermark(); ok {
			c.watermark, err = arrowblock.NewWatermark(schema, time), nil
		}
	}
	return schema, err
}

func (c *channelFeed) takeWatermark() (block arrowblock.Block, ok bool) {
	if _, ok = c.watermark.Watermark(); ok {
		block, c.watermark = c.watermark, arrowblock.Block{}
	}
	return block, ok
}

func (c *channelFeed) failure() error { return c.blame(c.end.Status().Err) }

func (c *channelFeed) watch(notify func()) { c.end.Watch(notify) }

func (c *channelFeed) stop(cause error) {
	if cause == nil {
		c.end.Close()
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

// bookmarks adds none, as only a stored channel has a place to resume from.
func (c *channelFeed) bookmarks(*[]channel.Bookmark) {}
