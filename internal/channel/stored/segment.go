package stored

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel/wire"
	"github.com/weir/weir/plugins"
)

// In a continuous exchange, a producer's rows lie in a series of segments, each with a log for every
// partition. A segment takes many commits, and is trimmed as a whole. Two cells bound the series:
//
//	floor              head
//	  3  |  4   5   6   7     4 to 6 have ended, and each has a log that says where
//
// The head says what is committed, and which run of the producer may write. Every write swaps it,
// so a commit is atomic over all partitions, and a run that takes the head shuts out the one before.
// That one may go on writing for a moment, or have left rows that it never committed. So its segment
// ends there, and the new run writes to logs of its own.

// A segment is described as of its last commit.
type segment struct {
	Number uint64 `json:"segment"` // from 1
	// ID is in the names of its logs. A segment with no rows may be begun again with another.
	ID string `json:"id,omitempty"`
	// Size is its committed bytes, and First and Last are when it gained some.
	Size  uint64    `json:"size,omitempty"`
	First time.Time `json:"first,omitzero"`
	Last  time.Time `json:"last,omitzero"`
	// These have, by partition, the totals of this segment and all before it.
	Frames []uint64 `json:"frames"`
	Rows   []uint64 `json:"rows"`
	Bytes  []uint64 `json:"bytes"`
}

// A head is a producer's present state.
type head struct {
	segment
	// Serial counts its values.
	Serial uint64 `json:"serial"`
	// Run may write. It is empty once that has stopped with nothing uncommitted, so that the
	// next can go on in the same segment.
	Run string `json:"run,omitempty"`
	// Timeout is well over the time between two of that run's beats.
	Timeout time.Duration `json:"timeout_ns,omitempty"`
	// Position and Committed are of the last commit.
	Position  string    `json:"position,omitempty"`
	Committed time.Time `json:"committed,omitzero"`

	version string // of its cell
}

const headCells = "head"

func headKey(producer int) string  { return fmt.Sprint(headCells, ".", producer) }
func floorKey(producer int) string { return fmt.Sprint("floor.", producer) }

// rowsPrefix covers a segment's rows under all its IDs, and endPrefix the log that says where it ended.
func rowsPrefix(producer int, number uint64) string {
	return fmt.Sprint("rows.", producer, ".", number)
}
func endPrefix(producer int, number uint64) string { return fmt.Sprint("end.", producer, ".", number) }

// logs is what the names of the segment's logs begin with.
func (s segment) logs(producer int) string { return rowsPrefix(producer, s.Number) + "." + s.ID }

func (s segment) totalsOf(partition int) totals {
	return totals{s.Frames[partition], s.Rows[partition], s.Bytes[partition]}
}

// allBytes returns the size of this segment and all before it.
func (s segment) allBytes() (sum uint64) {
	for _, n := range s.Bytes {
		sum += n
	}
	return sum
}

func (s segment) isValid(partitions int) bool {
	return len(s.Frames) == partitions && len(s.Rows) == partitions && len(s.Bytes) == partitions && (wire.IsToken(s.ID) || s.Size == 0)
}

// emptySegment has nothing in it, and nothing before it.
func emptySegment(number uint64, partitions int) segment {
	none := make([]uint64, partitions)
	return segment{Number: number, Frames: none, Rows: none, Bytes: none}
}

// roll begins an empty segment. It returns what the swap must append, to say where the last one ended.
func (h *head) roll(producer int) (frames []plugins.Frame) {
	if h.Size > 0 {
		end := plugins.Frame{Channel: logName(endPrefix(producer, h.Number), 0), Payload: encode(h.segment)}
		wire.Seal(&end)
		frames = append(frames, end)
		h.Number++
	}
	h.segment = segment{Number: h.Number, ID: newID(), Frames: h.Frames, Rows: h.Rows, Bytes: h.Bytes}
	return frames
}

// commit adds to the totals of each channel.
func (h *head) commit(position string, added []totals) {
	h.Position, h.Committed = position, time.Now().UTC()
	h.Frames, h.Rows, h.Bytes = slices.Clone(h.Frames), slices.Clone(h.Rows), slices.Clone(h.Bytes)
	before := h.Size
	for p, t := range added {
		h.Frames[p], h.Rows[p], h.Bytes[p] = h.Frames[p]+t.frames, h.Rows[p]+t.rows, h.Bytes[p]+t.bytes
		h.Size += t.bytes
	}
	if h.Size > before {
		h.Last = h.Committed
	}
	if before == 0 {
		h.First = h.Last
	}
}

func parseHead(cell plugins.Cell, partitions int) (head, error) {
	h := head{version: cell.Version}
	if len(cell.Value) == 0 {
		h.segment = emptySegment(1, partitions)
	} else if json.Unmarshal(cell.Value, &h) != nil || h.Number == 0 || !h.isValid(partitions) {
		return h, fmt.Errorf("%w: the cell %q cannot be read", weir.ErrCorrupt, cell.Key)
	}
	return h, nil
}

// A floor is a producer's last segment that has been trimmed, or the number 0 if none has.
type floor struct {
	segment
	version string // of its cell
}

// swapHead is swap for a head that was loaded and then changed.
func (c *Client) swapHead(ctx context.Context, x Exchange, producer int, next head, frames []plugins.Frame) (head, outcome, error) {
	next.Serial++
	cell, result, err := c.swap(ctx, x, plugins.Cell{Key: headKey(producer), Value: encode(next), Version: next.version}, frames)
	if result == swapped || err != nil {
		next.version = cell.Version
		return next, result, err
	}
	now, err := parseHead(cell, x.Partitions)
	return now, result, err
}

func (c *Client) loadHead(ctx context.Context, x Exchange, producer int) (head, error) {
	cell, err := c.load(ctx, x, headKey(producer))
	if err != nil {
		return head{}, err
	}
	return parseHead(cell, x.Partitions)
}

// A series is the segments that a producer has: those after floor, up to head.
type series struct {
	floor floor
	head  head
}

// loadSeries asks for the floor first, so that it is never past the head.
func (c *Client) loadSeries(ctx context.Context, x Exchange, producer int) (s series, err error) {
	cell, err := c.load(ctx, x, floorKey(producer))
	if err != nil {
		return s, err
	}
	s.floor.version = cell.Version
	if len(cell.Value) == 0 {
		s.floor.segment = emptySegment(0, x.Partitions)
	} else if json.Unmarshal(cell.Value, &s.floor.segment) != nil || !s.floor.isValid(x.Partitions) {
		return s, fmt.Errorf("%w: the cell %q cannot be read", weir.ErrCorrupt, cell.Key)
	}
	s.head, err = c.loadHead(ctx, x, producer)
	return s, err
}

// loadAllSeries returns that of each producer.
func (c *Client) loadAllSeries(ctx context.Context, x Exchange) ([]series, error) {
	all := make([]series, x.Producers)
	return all, sideBySide(ctx, len(all), func(ctx context.Context, producer int) (err error) {
		all[producer], err = c.loadSeries(ctx, x, producer)
		return err
	})
}

// ended returns a segment before the head, or false if the store does not say where that ended.
//
// A swap that failed may have left an end too. Its writer had seen no more commits than there were
// in the end, so the largest is the true one.
func (c *Client) ended(ctx context.Context, x Exchange, producer int, number uint64) (largest segment, found bool, err error) {
	for after := ""; ; {
		entries, err := c.read(ctx, x, logName(endPrefix(producer, number), 0), after, runBytes)
		if len(entries) == 0 {
			return largest, found, err
		}
		for _, entry := range entries {
			var s segment
			after = entry.Position
			if wire.Intact(entry.Frame) && json.Unmarshal(entry.Payload, &s) == nil && s.isValid(x.Partitions) && s.Size > largest.Size {
				largest, found = s, true
			}
		}
	}
}
