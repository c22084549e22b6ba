package sinks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/channel/framing"
	"github.com/weir/weir/internal/memory/budget"
)

// MaxMarkerSize is the most bytes that a marker's payload may have.
const MaxMarkerSize = 1 << 10

// maxAttributes is the most bytes of a sink's attributes, keys and values together.
const maxAttributes = 2 << 10

// noteSize is about what a note takes in each channel, beyond its value.
const noteSize = 256

// eventTime is how far a producer has come in an exchange with Watermarks.
type eventTime struct {
	latest int64 // the furthest watermark that it has given, or the least int64
	unsent bool  // the channels have yet to hear of latest; the flush timer is then running
	idle   bool  // that is the last that they have heard; implies !unsent
}

func newEventTime(wanted bool) *eventTime {
	if !wanted {
		return nil
	}
	return &eventTime{latest: math.MinInt64}
}

func (e *eventTime) isUnsent() bool { return e != nil && e.unsent }

// Mark implements [Sink].
func (s *Shuffle) Mark(ctx context.Context, payload []byte) error {
	if err := s.checkMarker(payload); err != nil { // before any wait
		return err
	}
	return s.Send(ctx, arrowblock.NewMarker(framing.NoColumns, payload))
}

func (s *Shuffle) checkMarker(payload []byte) error {
	switch {
	case !s.markers:
		return errors.New("this exchange carries no markers: set Exchange.Markers")
	case len(payload) > MaxMarkerSize:
		return fmt.Errorf("%w: a marker of %d bytes is over the limit of %d", weir.ErrTooLarge, len(payload), MaxMarkerSize)
	default:
		return nil
	}
}

// Idle implements [Sink].
func (s *Shuffle) Idle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.catchUp()
	s.becomeIdle()
}

// sendWithoutRows is trySend for a marker, a watermark, an idle block or an empty one. Whichever
// channel was chosen, they are for all.
func (s *Shuffle) sendWithoutRows(block arrowblock.Block) error {
	payload, isMarker := block.Marker()
	time, isWatermark := block.Watermark()
	switch {
	case isMarker:
		if err := s.checkMarker(payload); err != nil {
			return err
		}
		s.flush()
		s.putNote(framing.Note{Kind: framing.Marker, Value: string(payload)}, s.outlets)
	case s.order != nil:
		further, err := s.order.promise(block)
		if !further {
			return err
		}
		s.flush()
		if isWatermark {
			return nil // one of time takes no memory
		}
	case isWatermark && s.eventTime != nil:
		if time > s.eventTime.latest {
			s.eventTime.latest, s.eventTime.unsent = time, true
		}
		s.endIdleness()
	case block.Idle():
		s.becomeIdle()
		return nil
	default:
		return nil
	}
	s.askForRoom(noteSize)
	return nil
}

// becomeIdle need not ask for room: only a send, which does, can make it add a note again.
func (s *Shuffle) becomeIdle() {
	if s.state == weir.Running && s.eventTime != nil && !s.eventTime.idle {
		s.flush()
		s.eventTime.idle = true
		s.putNote(framing.Note{Kind: framing.Idle}, s.outlets)
	}
}

// endIdleness comes before all that a producer sends. Every reader hears of it at once, also
// those that will get none of the rows.
func (s *Shuffle) endIdleness() {
	if s.eventTime != nil && s.eventTime.idle {
		s.eventTime.idle = false
		s.putEventTime()
	}
}

// putEventTime is for when no row waits in an outlet.
func (s *Shuffle) putEventTime() {
	s.eventTime.unsent = false
	s.putNote(framing.Note{Kind: framing.Watermark, Value: strconv.FormatInt(s.eventTime.latest, 10)}, s.outlets)
}

// putNote is for when no row waits in those outlets. Their channels share the note, and its charge.
func (s *Shuffle) putNote(note framing.Note, outlets []outlet) {
	holders := 0
	for _, o := range outlets {
		holders += o.noteHolders()
	}
	if holders > 0 {
		shareNote(note, s.memory.Account.Charge(int64(len(note.Value)+holders*noteSize), holders), outlets)
	}
}

func shareNote(note framing.Note, charge budget.Charge, outlets []outlet) {
	block := note.Block()
	for _, o := range outlets {
		if o.noteHolders() > 0 {
			o.putNote(block, charge)
		}
	}
}

// WithAttributes gives a sink a few texts, such as a trace context, that its readers find in
// sources.Source.Origin. The exchange must have Attributes. Keys and values are UTF-8, and up
// to 2 KiB together.
func WithAttributes(attributes map[string]string) Option {
	return func(o *options) { o.Attributes = attributes }
}

// attributesNote returns the first item of every channel, or the zero Note if there are no attributes.
func attributesNote(attributes map[string]string, allowed bool) (framing.Note, error) {
	size := 0
	for key, value := range attributes {
		if !utf8.ValidString(key) || !utf8.ValidString(value) {
			return framing.Note{}, fmt.Errorf("the attribute %q is not UTF-8 text", key)
		}
		size += len(key) + len(value)
	}
	switch {
	case len(attributes) == 0:
		return framing.Note{}, nil
	case !allowed:
		return framing.Note{}, errors.New("this exchange carries no attributes: set Exchange.Attributes")
	case size > maxAttributes:
		return framing.Note{}, fmt.Errorf("%w: attributes of %d bytes are over the limit of %d", weir.ErrTooLarge, size, maxAttributes)
	}
	text, err := json.Marshal(attributes)
	return framing.Note{Kind: framing.Attributes, Value: string(text)}, err
}
