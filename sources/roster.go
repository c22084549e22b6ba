package sources

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/channel/wiring"
)

// A roster is the producers of an open exchange, as one Source knows them. The Source's lock guards it.
//
// While some have yet to join, the roster counts as one open input, so the Source does not end.
type roster struct {
	s      *Source
	wiring wiring.Source

	joined  big.Int // has the bit of each producer's number
	count   int     // of those bits
	missing int     // no lower number is still to join
	total   int     // how many there are in all, or -1 until the seal; no bit is set from there on
	// ended sums up the channels that have been taken out of the Source's inputs, by their type. It is never empty.
	ended []weir.ChannelStats
	// timer runs while the Source has nothing to wait for but producers that the seal has promised.
	timer *time.Timer
}

func newRoster(s *Source, w wiring.Source) *roster {
	s.open++
	return &roster{s: s, wiring: w, total: -1, ended: []weir.ChannelStats{{ChannelID: w.Open.Partition, Type: w.Open.Kind, State: weir.Finished, Matched: true}}}
}

// Join implements [wiring.Roster].
func (r *roster) Join(peer string, connect wiring.Connect, producers ...int) {
	s := r.s
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, producer := range producers {
		id := r.wiring.Open.Partition
		id.Producer = producer
		in := newInput(r.wiring, id, peer, connect)
		switch {
		case r.joined.Bit(producer) == 1:
			in.stop(fmt.Errorf("producer %d is %w; give each its own number", producer, weir.ErrDuplicate))
		case r.total >= 0 && producer >= r.total:
			err := r.errBeyond(producer)
			in.stop(err)
			_ = s.fail(err) // its rows would be missing
		case s.state.Terminal():
			in.stop(r.cause())
		default:
			r.joined.SetBit(&r.joined, producer, 1)
			r.count++
			s.add(in)
			r.review()
		}
	}
}

// Seal implements [wiring.Roster].
func (r *roster) Seal(total int) (err error) {
	s := r.s
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.state.Terminal():
		return r.cause()
	case r.total == total:
	case r.total >= 0:
		return s.fail(fmt.Errorf("%w: the exchange was sealed with %d producers, and again with %d", weir.ErrMismatch, r.total, total))
	case r.joined.BitLen() > total:
		r.total = total
		return s.fail(r.errBeyond(r.joined.BitLen() - 1))
	default:
		r.total = total
		r.review()
	}
	return nil
}

// Fail implements [wiring.Roster].
func (r *roster) Fail(err error) {
	r.s.mu.Lock()
	defer r.s.mu.Unlock()
	_ = r.s.fail(err)
}

func (r *roster) errBeyond(producer int) error {
	return fmt.Errorf("%w: there is a producer %d, and the exchange was sealed with %d, numbered from 0", weir.ErrMismatch, producer, r.total)
}

// cause is what a producer hears that comes after the Source has ended: nil if it ended normally.
func (r *roster) cause() error {
	if r.s.state == weir.Finished {
		return nil
	}
	return r.s.err
}

func (r *roster) isComplete() bool { return r.count == r.total }

// review follows each join, and the seal. It completes the roster at most once, as neither counts after that.
func (r *roster) review() {
	if r.isComplete() {
		r.s.open--
		r.s.turns.wake()
	}
	r.resetTimer()
}

func (r *roster) resetTimer() {
	if r.timer != nil {
		r.timer.Stop()
		r.timer = nil
	}
	if r.total < 0 || r.isComplete() || r.s.open > 1 || r.s.state.Terminal() {
		return
	}
	for r.joined.Bit(r.missing) == 1 {
		r.missing++
	}
	timeout := r.wiring.Open.Timeout
	err := fmt.Errorf("%w: the exchange was sealed with %d producers, and producer %d did not join within %s", weir.ErrOpenTimeout, r.total, r.missing, timeout)
	r.timer = time.AfterFunc(timeout, func() { r.Fail(err) })
}

// retire forgets an input that has ended, and keeps only its numbers. A stored one stays for its place in a cursor.
func (r *roster) retire(in *input) {
	defer r.resetTimer()
	if r.wiring.Open.Stored {
		return
	}
	var stats weir.Stats
	in.stats(&stats)
	own := stats.Channels[0]
	i := slices.IndexFunc(r.ended, func(sum weir.ChannelStats) bool { return sum.Type == own.Type })
	if i < 0 {
		i, r.ended = len(r.ended), append(r.ended, weir.ChannelStats{ChannelID: r.wiring.Open.Partition, Type: own.Type, State: weir.Finished, Matched: true})
	}
	sum := &r.ended[i]
	sum.Ended, sum.Rows, sum.Bytes = sum.Ended+1, sum.Rows+own.Rows, sum.Bytes+own.Bytes

	inputs := r.s.inputs
	last := inputs[len(inputs)-1]
	inputs[in.index], last.index = last, in.index
	r.s.inputs = slices.Delete(inputs, len(inputs)-1, len(inputs))
}

// bookmarks returns where a stored Source was told to start, until it has channels that know better.
func (r *roster) bookmarks() []channel.Bookmark {
	if r.count > 0 {
		return nil
	}
	return r.wiring.Open.Start
}

// blame says what a Source with no running producer waits for.
func (r *roster) blame(err error) error {
	if r.total < 0 {
		return fmt.Errorf("the exchange is not sealed: %w", err)
	}
	return fmt.Errorf("%d of %d producers have joined: %w", r.count, r.total, err)
}

var errNoSchema = errors.New("a source with no producers has no schema")
