package stored

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/wire"
	"github.com/weir/weir/plugins"
)

// progress is how far one channel has been fetched.
type progress struct {
	at       channel.Mark
	partial  channel.Delivery
	commit   *Commit // nil until there is one
	polledAt time.Time
	done     bool

	// While following: the position in the status log, and the attempt's last beat.
	status  string
	beat    beat
	heardAt time.Time
}

// run fetches until every channel is complete, or one fails.
func (r *Reader) run(ctx context.Context) {
	x, err := r.find(ctx)
	if err == nil {
		if err = r.fetchAll(ctx, x); errors.Is(err, weir.ErrNotFound) {
			err = errGone
		}
	}
	if err != nil {
		r.stop(err)
	}
}

// find waits for the exchange to exist, and delivers its schema.
func (r *Reader) find(ctx context.Context) (Exchange, error) {
	c := r.client
	for start, wait := time.Now(), longer(0); ; wait = longer(wait) {
		var schema []byte
		x, err := c.Find(ctx, r.want.Name)
		if err == nil {
			schema, err = c.Schema(ctx, x)
		}
		replaced := func(m channel.Mark) bool { return m.Generation != "" && m.Generation != x.Volume.Generation }
		switch {
		case err != nil && !errors.Is(err, weir.ErrNotFound):
			return x, err
		case slices.ContainsFunc(r.reading.From, replaced):
			return x, errGone
		case schema != nil:
			return x, r.begin(x, schema)
		case time.Since(start) > c.timeouts.Open:
			return x, fmt.Errorf("%w: %w after %s", weir.ErrOpenTimeout, weir.ErrNotFound, c.timeouts.Open)
		}
		if err := sleep(ctx, wait); err != nil {
			return x, err
		}
	}
}

func (r *Reader) begin(x Exchange, schema []byte) error {
	if err := x.agrees(r.want); err != nil {
		return err
	}
	for _, in := range r.inlets {
		in.at.Generation = x.Volume.Generation
	}
	first, size := r.inlets[0], int64(len(schema))
	first.deliver([]fetched{{channel.Delivery{Parts: [][]byte{schema}, Size: size}, first.at}}, size, false)
	return nil
}

func (r *Reader) fetchAll(ctx context.Context, x Exchange) error {
	left, wait := slices.Clone(r.inlets), time.Duration(0)
	for len(left) > 0 {
		moved := false
		for _, in := range left {
			more, err := in.step(ctx, x, wait > 0)
			if err != nil {
				return r.blame(in, err)
			}
			moved = moved || more
		}
		left = slices.DeleteFunc(left, func(in *inlet) bool { return in.done })
		if moved {
			wait = 0
			continue
		}
		wait = longer(wait)
		if err := errors.Join(r.client.rest(ctx, len(left), wait), r.client.stillThere(ctx, x)); err != nil {
			return err
		}
	}
	return nil
}

// blame names the channel at fault, since all of them will fail.
func (r *Reader) blame(in *inlet, err error) error {
	id := weir.ChannelID{Query: r.want.Query, Exchange: r.want.ID, Producer: in.at.Producer, Partition: in.at.Partition}
	return &weir.ChannelError{Channel: id, Err: err}
}

// step fetches one batch, and reports whether that brought the channel further.
func (in *inlet) step(ctx context.Context, x Exchange, idle bool) (bool, error) {
	r := in.r
	if in.commit == nil && (idle || time.Since(in.polledAt) > tickEvery) {
		if err := in.poll(ctx, x); err != nil {
			return false, err
		}
	}
	if in.commit == nil && (!r.reading.Follow || in.at.Attempt == "") {
		return false, nil
	}
	var blocks []fetched
	var correction int64 // what was fetched, less what was reserved for it
	if !in.hasAll() {
		reserved, err := r.reserve(ctx)
		if err != nil {
			return false, err
		}
		entries, err := r.client.read(ctx, x, dataLog(in.at.Producer, in.at.Attempt, in.at.Partition), in.at.Position, int(reserved))
		if err != nil {
			return false, err
		}
		before := in.at.Bytes
		blocks = in.accept(entries)
		correction = int64(in.at.Bytes-before) - reserved
		if len(entries) == 0 {
			in.deliver(nil, correction, false)
			return false, in.missing(ctx, x)
		}
	}
	if in.done = in.hasAll(); in.done {
		if err := in.checkTotals(); err != nil {
			return false, err
		}
	}
	in.deliver(blocks, correction, in.done)
	return true, nil
}

// checkTotals compares all that was fetched with the commit.
func (in *inlet) checkTotals() error {
	at, c, p := in.at, in.commit, in.at.Partition
	if at.Frames != c.Frames[p] || at.Rows != c.Rows[p] || at.Bytes != c.Bytes[p] || in.partial.Size > 0 {
		return fmt.Errorf("%w: %d rows in %d bytes were committed, and %d in %d are stored", weir.ErrCorrupt, c.Rows[p], c.Bytes[p], at.Rows, at.Bytes)
	}
	return nil
}

func (in *inlet) hasAll() bool {
	return in.commit != nil && in.at.Frames >= in.commit.Frames[in.at.Partition]
}

// missing explains a log that has nothing more. The commit came after every
// frame, so with a commit that means loss.
func (in *inlet) missing(ctx context.Context, x Exchange) error {
	if in.commit == nil {
		return nil
	}
	if err := in.r.client.stillThere(ctx, x); err != nil {
		return err
	}
	p := in.at.Partition
	return fmt.Errorf("%w: frame %d is missing from the store or damaged, so only %d of %d rows can be read",
		weir.ErrCorrupt, in.at.Frames, in.at.Rows, in.commit.Rows[p])
}

// accept takes the frames that come next in sequence, and passes over repeats.
func (in *inlet) accept(entries []plugins.Entry) (blocks []fetched) {
	for _, entry := range entries {
		in.at.Position = entry.Position
		var seq, rows uint64
		if !wire.Scan(entry.Frame, "Seq", &seq) || !wire.Scan(entry.Frame, "Rows", &rows) || seq != in.at.Frames || !wire.Intact(entry.Frame) {
			continue
		}
		size := len(entry.Payload)
		in.at.Frames, in.at.Rows, in.at.Bytes = seq+1, in.at.Rows+rows, in.at.Bytes+uint64(size)
		in.partial.Parts, in.partial.Size = append(in.partial.Parts, entry.Payload), in.partial.Size+int64(size)
		if wire.Get(entry.Frame, "Kind") == wire.KindBlock {
			in.partial.Rows, in.partial.Skip, in.at.Skip = int64(rows), in.at.Skip, 0
			blocks, in.partial = append(blocks, fetched{in.partial, in.at}), channel.Delivery{}
		}
	}
	return blocks
}

// poll looks for the producer's commit and, when following, for how its attempt is doing.
func (in *inlet) poll(ctx context.Context, x Exchange) (err error) {
	c := in.r.client
	in.polledAt = time.Now()
	// Beats first: an attempt that gave up because another committed is then seen
	// together with that commit.
	if in.r.reading.Follow {
		if in.status, err = c.beats(ctx, x, in.at.Producer, in.status, in.hear); err != nil {
			return err
		}
	}
	if in.commit, err = c.Commit(ctx, x, in.at.Producer); err != nil {
		return err
	}
	switch {
	case in.commit != nil && in.commit.Attempt != in.at.Attempt && in.at.Begun():
		return fmt.Errorf("the rows read so far do not count: %w", weir.ErrSuperseded)
	case in.commit != nil:
		in.switchTo(in.commit.Attempt)
	case in.beat.Failure != "":
		return fmt.Errorf("%w: the producer gave up: %s", weir.ErrAborted, in.beat.Failure)
	case in.beat.Timeout > 0 && in.polledAt.Sub(in.heardAt) > in.beat.Timeout:
		return fmt.Errorf("%w: the producer was silent for %s", weir.ErrPeerLost, in.beat.Timeout)
	}
	return nil
}

// hear follows the attempt that was last alive, until it has read from one.
func (in *inlet) hear(b beat) {
	if !in.at.Begun() && (b.Failure == "" || in.at.Attempt == "") {
		in.switchTo(b.Attempt)
	}
	if b.Attempt == in.at.Attempt {
		in.beat, in.heardAt = b, time.Now()
	}
}

func (in *inlet) switchTo(attempt string) {
	if attempt != in.at.Attempt {
		in.at.Attempt, in.at.Position = attempt, ""
	}
}
