package stored

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/channel/wire"
	"github.com/weir/weir/plugins"
)

// progress is how far one channel has been fetched.
type progress struct {
	at        channel.Bookmark
	partial   channel.Delivery
	committed bool   // its attempt has
	total     totals // of that commit
	until     uint64 // the rows at which it ends at the latest
	done      bool
	// lastFrame is the position of the last frame that was taken, or where reading began. at.Position is
	// beyond it after entries that were passed over. rereads counts the returns to it.
	lastFrame string
	rereads   int

	// While following: the position in the status log, and the attempt's last beat.
	status  string
	beat    beat
	heardAt time.Time
}

// run fetches until every channel is complete, or one fails.
func (r *Reader) run(ctx context.Context) {
	x, schema, err := r.find(ctx)
	if err != nil {
		r.stop(err)
		return
	}
	if x.Continuous {
		err = newTail(r, x).run(ctx, schema)
	} else {
		r.deliverSchema(schema)
		err = r.fetchAll(ctx, x)
	}
	if errors.Is(err, weir.ErrNotFound) {
		err = errGone
	}
	if err != nil {
		r.stop(err)
	}
}

// find waits for the exchange to exist, and puts each channel at its bookmark.
func (r *Reader) find(ctx context.Context) (_ Exchange, schema []byte, _ error) {
	c := r.client
	for start, wait := time.Now(), longer(0); ; wait = longer(wait) {
		x, schema, err := c.findShared(ctx, r.want.Name)
		switch {
		case err != nil && !errors.Is(err, weir.ErrNotFound):
			return x, nil, err
		case !r.reading.From.fits(wire.Token(r.want.Name), x.Volume.Generation):
			return x, nil, errGone
		case schema != nil:
			return x, schema, r.begin(x)
		case time.Since(start) > c.timeouts.Open:
			return x, nil, fmt.Errorf("%w: %w after %s", weir.ErrOpenTimeout, weir.ErrNotFound, c.timeouts.Open)
		}
		if err := sleep(ctx, wait); err != nil {
			return x, nil, err
		}
	}
}

func (r *Reader) begin(x Exchange) error {
	if err := x.agrees(r.want); err != nil {
		return err
	}
	for _, in := range r.logReaders {
		bookmark, ok := r.reading.From.bookmarkOf(place{in.at.Exchange, in.at.Producer, in.at.Partition}, x.Volume.Generation)
		if !ok {
			return errGone
		}
		in.startAt(bookmark)
	}
	return nil
}

func (r *Reader) deliverSchema(schema []byte) {
	first, size := r.logReaders[0], int64(len(schema))
	first.deliver([]fetched{{channel.Delivery{Parts: [][]byte{schema}, Size: size}, first.at}}, size, false)
}

func (r *Reader) fetchAll(ctx context.Context, x Exchange) (err error) {
	r.commits = r.client.ledgerOf(x, r.logReaders[0].at.Partition)
	defer func() {
		if errors.Is(err, weir.ErrCorrupt) {
			r.commits.distrust()
		}
	}()
	var polledAt time.Time
	left, wait := slices.Clone(r.logReaders), time.Duration(0)
	for len(left) > 0 {
		if wait > 0 || time.Since(polledAt) > tickEvery {
			polledAt = time.Now()
			if err := r.poll(ctx, x, left); err != nil {
				return err
			}
		}
		moved := false
		for _, in := range left {
			more, err := in.step(ctx, x)
			if err != nil {
				return r.blame(in, err)
			}
			moved = moved || more
		}
		left = slices.DeleteFunc(left, func(in *logReader) bool { return in.done })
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
func (r *Reader) blame(in *logReader, err error) error {
	id := weir.ChannelID{Query: r.want.Query, Exchange: r.want.ID, Producer: in.at.Producer, Partition: in.at.Partition}
	return &weir.ChannelError{Channel: id, Err: err}
}

// step fetches one batch, and reports whether that brought the channel further.
func (in *logReader) step(ctx context.Context, x Exchange) (bool, error) {
	r := in.r
	if !in.committed && (!r.reading.Follow || in.at.Attempt == "") {
		return false, nil
	}
	if !in.hasAll() {
		log := logName(logPrefix(dataLogs, in.at.Producer, in.at.Attempt), in.at.Partition)
		if found, err := in.fetch(ctx, x, r.commits.reading, log); err != nil {
			return false, err
		} else if !found {
			return false, in.missing(ctx, x)
		}
	}
	in.done = in.hasAll()
	if in.done {
		if err := in.checkTotals(); err != nil {
			return false, err
		}
		in.deliver(nil, 0, true)
	}
	return true, nil
}

// fetch delivers the next batch of a log. It reports false if the log has nothing more.
func (in *logReader) fetch(ctx context.Context, x Exchange, turns *line, log string) (bool, error) {
	reserved, err := in.r.reserve(ctx)
	if err != nil {
		return false, err
	}
	size := reserved
	if in.committed && in.total.bytes > in.at.Bytes { // what follows may be rows of a later commit
		size = min(size, int64(in.total.bytes-in.at.Bytes))
	}
	var entries []plugins.Entry
	err = turns.do(ctx, func() (err error) {
		entries, err = in.r.client.read(ctx, x, log, in.at.Position, int(size))
		return err
	})
	if err != nil {
		return false, err
	}
	blocks, kept := in.accept(entries)
	in.deliver(blocks, kept-reserved, false)
	return len(entries) > 0 || in.reread(x), nil
}

// checkTotals compares all that was fetched with the commit.
func (in *logReader) checkTotals() error {
	got, want := totals{in.at.Frames, in.at.Rows, in.at.Bytes}, in.total
	if got != want || in.partial.Size > 0 {
		return fmt.Errorf("%w: %d rows in %d bytes were committed, and %d in %d are stored", weir.ErrCorrupt, want.rows, want.bytes, got.rows, got.bytes)
	}
	return nil
}

func (in *logReader) hasAll() bool {
	return in.committed && in.at.Frames >= in.total.frames || in.at.Rows >= in.until
}

// maxRereads leaves a chance of 1 in 20,000 that one bad replica of three answers every time.
const maxRereads = 8

// reread goes back to the last frame if the next may have been missed. Any replica may answer a read,
// and one of nats-server 2.10 or 2.11 can lack a message that the others have.
func (in *logReader) reread(x Exchange) bool {
	suspect := in.committed || in.at.Position != in.lastFrame
	if !suspect || x.Volume.Replicas < 2 || in.rereads == maxRereads {
		return false
	}
	in.at.Position = in.lastFrame
	in.rereads++
	return true
}

// missing explains a log that has nothing more. The commit came after every
// frame, so with a commit that means loss.
func (in *logReader) missing(ctx context.Context, x Exchange) error {
	if !in.committed {
		return nil
	}
	if err := in.r.client.stillThere(ctx, x); err != nil {
		return err
	}
	return fmt.Errorf("%w: frame %d is missing from the store or damaged, so only %d of %d rows can be read",
		weir.ErrCorrupt, in.at.Frames, in.at.Rows, in.total.rows)
}

// accept takes the frames that come next in sequence, and passes over repeats. It returns
// the blocks that they complete, and how many more bytes the channel now holds.
func (in *logReader) accept(entries []plugins.Entry) (blocks []fetched, kept int64) {
	for _, entry := range entries {
		if in.hasAll() {
			break
		}
		in.at.Position = entry.Position
		var rows uint64
		if !isFrame(entry.Frame, in.at.Frames) || !wire.Scan(entry.Frame, "Rows", &rows) {
			continue
		}
		size := int64(len(entry.Payload))
		in.lastFrame, in.rereads, kept = entry.Position, 0, kept+size
		in.at.Frames, in.at.Rows, in.at.Bytes = in.at.Frames+1, in.at.Rows+rows, in.at.Bytes+uint64(size)
		in.partial.Parts, in.partial.Size = append(in.partial.Parts, entry.Payload), in.partial.Size+size
		if wire.Get(entry.Frame, "Kind") != wire.KindBlock {
			continue
		}
		block := in.partial
		block.Rows, in.partial = int64(rows), channel.Delivery{}
		if in.at.Skip > block.Rows {
			in.at.Skip, kept = in.at.Skip-block.Rows, kept-block.Size
			continue
		}
		block.Skip, in.at.Skip = in.at.Skip, 0
		blocks = append(blocks, fetched{block, in.at})
	}
	return blocks, kept
}
