package channeltest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/channel/wire"
	"github.com/weir/weir/plugins"
)

// A shelf is an open store, and the volume that its methods act on. They fail the trial on an error, and
// do nothing once that is over.
type shelf struct {
	*trial
	store  plugins.Store
	close  func() error
	volume plugins.Volume
}

func onVolume(run func(*shelf)) func(*trial) {
	return func(t *trial) {
		s := (&shelf{trial: t}).elsewhere()
		if t.isOver() {
			return
		}
		t.closing(s.empty)
		if s = s.create(t.prefix+"v", "first"); !t.isOver() {
			run(s)
		}
	}
}

// elsewhere returns the same volume in a store that is opened separately: for a plugin, in another process.
func (s *shelf) elsewhere() *shelf {
	ctx, cancel := context.WithCancel(s.ctx) // which bounds only the call
	defer cancel()
	store, err := s.driver.OpenStore(ctx, s.options(s.prefix+"store"))
	if errors.Is(err, errors.ErrUnsupported) {
		s.skip("the channel type has no store")
	} else if s.wantNoError("called OpenStore", err) {
		closeOnce := sync.OnceValue(store.Close)
		s.closing(closeOnce)
		return &shelf{s.trial, store, closeOnce, s.volume}
	}
	return &shelf{trial: s.trial, close: func() error { return nil }}
}

// on returns the same store with another volume.
func (s *shelf) on(v plugins.Volume) *shelf { return &shelf{s.trial, s.store, s.close, v} }

// rivals returns shelves for a race: two on each of several stores.
func (s *shelf) rivals() []*shelf {
	all := []*shelf{s, nil, nil}
	together(len(all)-1, func(i int) { all[i+1] = s.elsewhere() })
	return slices.Repeat(all, 2)
}

// empty deletes the volumes of the trial, even if that is over.
func (s *shelf) empty() error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.ctx), 6*s.Patience)
	defer cancel()
	// A faulty List may leave some out, so it is asked until it has none.
	for range 10 {
		volumes, err := s.store.List(ctx)
		volumes = slices.DeleteFunc(volumes, func(v plugins.Volume) bool { return !strings.HasPrefix(v.Name, s.prefix) })
		if err != nil || len(volumes) == 0 {
			return err
		}
		var deleting errgroup.Group
		deleting.SetLimit(8)
		for _, v := range volumes {
			deleting.Go(func() error { return s.store.Delete(ctx, v) })
		}
		if err := deleting.Wait(); err != nil && !errors.Is(err, plugins.ErrNotFound) {
			return err
		}
	}
	return errors.New("volumes that were deleted are still listed")
}

// attempt repeats a call as the core would, while it fails in passing.
func attempt[T any](s *shelf, call func() (T, error)) (result T, err error) {
	if s.isOver() {
		return result, s.ctx.Err()
	}
	s.until(func() bool {
		result, err = call()
		return err == nil || errors.Is(err, plugins.ErrPermanent) || errors.Is(err, plugins.ErrNotFound) || errors.Is(err, plugins.ErrStoreFull)
	})
	return result, err
}

// attemptTo is attempt for a call with no result.
func (s *shelf) attemptTo(call func() error) error {
	_, err := attempt(s, func() (struct{}, error) { return struct{}{}, call() })
	return err
}

// succeed is attempt for a call that must.
func succeed[T any](s *shelf, did string, call func() (T, error)) T {
	result, err := attempt(s, call)
	s.wantNoError(did, err)
	return result
}

// labelOf is that of a volume which create has made.
func labelOf(mark string) string { return `{"é 😀 \\ ' %": "` + mark + `"}` }

// create returns a shelf for the volume that then has a name. mark is the generation that it proposes, and is in its label.
func (s *shelf) create(name, mark string) *shelf {
	v := plugins.Volume{Name: name, Generation: mark, Label: labelOf(mark)}
	return s.on(succeed(s, "called Create for "+name, func() (plugins.Volume, error) { return s.store.Create(s.ctx, v) }))
}

func (s *shelf) find(name string) (plugins.Volume, error) {
	return attempt(s, func() (plugins.Volume, error) { return s.store.Find(s.ctx, name) })
}

func (s *shelf) list() []plugins.Volume {
	return succeed(s, "called List", func() ([]plugins.Volume, error) { return s.store.List(s.ctx) })
}

// isVolume reports whether v is the shelf's.
func (s *shelf) isVolume(v plugins.Volume) bool {
	return v.Name == s.volume.Name && v.Generation == s.volume.Generation && v.Label == s.volume.Label
}

// wantFound checks that the store has the shelf's volume, after what was done.
func (s *shelf) wantFound(did string) {
	found, err := s.find(s.volume.Name)
	s.want(err == nil && s.isVolume(found), did+", and called Find for "+s.volume.Name, fmt.Sprintf("the generation %s, with its label", s.volume.Generation), "%+.200v, and the error %v", found, err)
}

func (s *shelf) delete() {
	s.wantNoError("called Delete", s.attemptTo(func() error { return s.store.Delete(s.ctx, s.volume) }))
}

func (s *shelf) drop(prefix string) {
	s.wantNoError("called Drop for "+prefix, s.attemptTo(func() error { return s.store.Drop(s.ctx, s.volume, prefix) }))
}

// logFrames returns new frames for a log.
func logFrames(log string, n, payload int) []plugins.Frame {
	frames := newFrames(log, false, n, payload)
	for i := range frames {
		frames[i].Channel = log
	}
	return frames
}

// append returns the frames.
func (s *shelf) append(frames ...plugins.Frame) []plugins.Frame {
	did := fmt.Sprintf("appended %d frames, the first of %d bytes to the log %s", len(frames), frames[0].Size(), frames[0].Channel)
	s.wantNoError(did, s.attemptTo(func() error { return s.store.Append(s.ctx, s.volume, frames) }))
	return frames
}

// read returns the rest of a log, in reads that each stop at maxBytes.
func (s *shelf) read(log, after string, maxBytes int) (all []plugins.Entry) {
	did := fmt.Sprintf("read the log %s, %d bytes at a time", log, maxBytes)
	for seen := map[string]bool{after: true}; ; {
		entries := succeed(s, did, func() ([]plugins.Entry, error) { return s.store.Read(s.ctx, s.volume, log, after, maxBytes) })
		if len(entries) == 0 {
			return all
		}
		size := 0
		for i, entry := range entries {
			s.want(i == 0 || size < max(maxBytes, 1), did, "that each Read stops with the entry that reaches maxBytes", "one went on after %d bytes", size)
			size += len(entry.Payload)
		}
		all, after = append(all, entries...), entries[len(entries)-1].Position
		s.want(!seen[after], did, "that each Read goes on after its position", "the position %q came again", after)
		seen[after] = true
	}
}

// wantLog checks that a log has frames after a position, in order, among whatever repeats. With
// no frames it must have nothing there. It returns what was read.
func (s *shelf) wantLog(did, log, after string, frames []plugins.Frame) []plugins.Entry {
	entries := s.read(log, after, 64<<10)
	s.wantFrames(did+", and read the log "+log, entries, frames)
	return entries
}

func (s *shelf) wantFrames(did string, entries []plugins.Entry, frames []plugins.Frame) {
	s.want(len(frames) > 0 || len(entries) == 0, did, "nothing", "%d entries", len(entries))
	var got []plugins.Frame
	next := 0
	for _, entry := range entries {
		if got = append(got, entry.Frame); next < len(frames) && same(entry.Frame, frames[next]) {
			next++
		} else if to := wire.Get(entry.Frame, "To"); len(frames) > 0 {
			s.want(to == "" || to == frames[0].Channel, did, "only its own frames", "one that was appended to %s", to)
		}
	}
	if next < len(frames) {
		how := cmp.Or(howChanged(frames[next], got, "Append"), fmt.Sprintf("it is missing or out of order, among %d entries", len(got)))
		s.want(false, did, fmt.Sprintf("its %d frames, in order", len(frames)), "not frame %d: %s", next, how)
	}
}

func (s *shelf) get(key string) []byte {
	return succeed(s, "called Get for "+key, func() ([]byte, error) { return s.store.Get(s.ctx, s.volume, key) })
}

func (s *shelf) claim(key, value string) string {
	return string(succeed(s, "called Claim for "+key, func() ([]byte, error) { return s.store.Claim(s.ctx, s.volume, key, []byte(value)) }))
}

// wantRecord wants a key to have a value or, for "", none.
func (s *shelf) wantRecord(did, key, value string) {
	got := s.get(key)
	expected := "nil"
	if value != "" {
		expected = fmt.Sprintf("%d bytes: %.40q", len(value), value)
	}
	s.want(string(got) == value && (value != "" || got == nil), did+", and called Get for "+key, expected, "%d bytes: %.40q", len(got), got)
}

// race has all rivals make a call at once, and returns their one answer.
func (s *shelf) race(rivals []*shelf, method string, call func(rival *shelf, name string) string) string {
	answers := make([]string, len(rivals))
	together(len(rivals), func(i int) { answers[i] = call(rivals[i], fmt.Sprint("rival", i)) })
	s.want(len(slices.Compact(slices.Clone(answers))) == 1, fmt.Sprintf("made %d calls of %s at once, on stores that were opened separately", len(rivals), method),
		"one winner, which all are told of", "different winners: %q", answers)
	return answers[0]
}
