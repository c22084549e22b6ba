package stored

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/channel/wire"
	"github.com/weir/weir/plugins"
)

// A savedCursor is a named reader's place in one partition of a continuous exchange. Each has a cell,
// so that the workers of one reader do not contend.
type savedCursor struct {
	Reader    string    `json:"reader"`
	Partition int       `json:"partition"`
	Saved     time.Time `json:"saved"`
	// Bookmarks is ordered by producer. They name no exchange or generation.
	Bookmarks []channel.Bookmark `json:"bookmarks"`
}

const readerCells = "reader"

func readerPrefix(reader string) string { return readerCells + "." + wire.Token(reader) }

// parseSavedCursor returns one with no Bookmarks for an empty cell.
func parseSavedCursor(cell plugins.Cell, x Exchange) (s savedCursor, err error) {
	if len(cell.Value) == 0 {
		return s, nil
	}
	isStray := func(m channel.Bookmark) bool { return m.Partition != s.Partition || !x.has(m) }
	if json.Unmarshal(cell.Value, &s) != nil || slices.ContainsFunc(s.Bookmarks, isStray) {
		return savedCursor{}, fmt.Errorf("%w: the cell %q cannot be read", weir.ErrCorrupt, cell.Key)
	}
	return s, nil
}

// has reports whether a bookmark is of one of the exchange's channels.
func (d Definition) has(m channel.Bookmark) bool {
	return m.Producer >= 0 && m.Producer < d.Producers && m.Partition >= 0 && m.Partition < d.Partitions
}

// withContinuous runs a call on the continuous exchange with a name.
func withContinuous[T any](ctx context.Context, c *Client, name string, call func(context.Context, Exchange) (T, error)) (T, error) {
	return whileOpen(ctx, c, func(ctx context.Context) (none T, err error) {
		x, err := c.find(ctx, name)
		switch {
		case err != nil:
			return none, err
		case !x.Continuous:
			return none, fmt.Errorf("%w: it is not continuous, and so has no named readers", weir.ErrMismatch)
		case c.cells == nil:
			return none, errNoCells
		}
		return call(ctx, x)
	})
}

// LoadCursor returns a named reader's bookmarks in a partition. If it has none, it returns one at the oldest row.
func (c *Client) LoadCursor(ctx context.Context, name, reader string, partition int) ([]channel.Bookmark, error) {
	return withContinuous(ctx, c, name, func(ctx context.Context, x Exchange) ([]channel.Bookmark, error) {
		oldest := channel.Bookmark{Partition: partition}
		if !x.has(oldest) {
			return nil, fmt.Errorf("there is no partition %d; they run from 0 to %d", partition, x.Partitions-1)
		}
		cell, err := c.load(ctx, x, logName(readerPrefix(reader), partition))
		if err != nil {
			return nil, err
		}
		saved, err := parseSavedCursor(cell, x)
		if err != nil {
			return nil, err
		} else if saved.Bookmarks == nil {
			saved.Bookmarks = []channel.Bookmark{oldest}
		}
		for i := range saved.Bookmarks {
			saved.Bookmarks[i].Exchange, saved.Bookmarks[i].Generation = x.Volume.Name, x.Volume.Generation
		}
		return saved.Bookmarks, nil
	})
}

// SaveCursor moves a named reader to those of the bookmarks that are the exchange's.
func (c *Client) SaveCursor(ctx context.Context, name, reader string, bookmarks []channel.Bookmark) error {
	_, err := withContinuous(ctx, c, name, func(ctx context.Context, x Exchange) (none struct{}, err error) {
		byPartition := map[int][]channel.Bookmark{}
		for _, m := range bookmarks {
			switch {
			case m.Exchange != x.Volume.Name:
			case m.Generation != "" && m.Generation != x.Volume.Generation:
				return none, errGone
			case x.has(m):
				m.Exchange, m.Generation = "", ""
				byPartition[m.Partition] = append(byPartition[m.Partition], m)
			}
		}
		partitions := slices.Collect(maps.Keys(byPartition))
		if len(partitions) == 0 {
			return none, fmt.Errorf("%w: the cursor is not one of this exchange", weir.ErrMismatch)
		}
		return none, sideBySide(ctx, len(partitions), func(ctx context.Context, i int) error {
			return c.saveBookmarks(ctx, x, reader, byPartition[partitions[i]])
		})
	})
	return err
}

// saveBookmarks saves some of one partition, and keeps those of its other producers.
func (c *Client) saveBookmarks(ctx context.Context, x Exchange, reader string, bookmarks []channel.Bookmark) error {
	partition := bookmarks[0].Partition
	return c.update(ctx, x, logName(readerPrefix(reader), partition), func(cell plugins.Cell) []byte {
		before, _ := parseSavedCursor(cell, x) // one that is damaged is replaced
		all := slices.Concat(bookmarks, before.Bookmarks)
		slices.SortStableFunc(all, func(a, b channel.Bookmark) int { return cmp.Compare(a.Producer, b.Producer) })
		all = slices.CompactFunc(all, func(a, b channel.Bookmark) bool { return a.Producer == b.Producer })
		if slices.Equal(all, before.Bookmarks) {
			return cell.Value
		}
		return encode(savedCursor{reader, partition, time.Now().UTC(), all})
	})
}

// DeleteReader removes all cursors of a named reader. It reports whether there were any.
func (c *Client) DeleteReader(ctx context.Context, name, reader string) (bool, error) {
	return withContinuous(ctx, c, name, func(ctx context.Context, x Exchange) (bool, error) {
		keys, err := c.keys(ctx, x, readerPrefix(reader))
		if err != nil {
			return false, err
		}
		return len(keys) > 0, sideBySide(ctx, len(keys), func(ctx context.Context, i int) error {
			return c.update(ctx, x, keys[i], func(plugins.Cell) []byte { return nil })
		})
	})
}

// savedCursors returns those of all named readers, by name and partition. It leaves out any that is damaged.
func (c *Client) savedCursors(ctx context.Context, x Exchange) ([]savedCursor, error) {
	keys, err := c.keys(ctx, x, readerCells)
	if err != nil {
		return nil, err
	}
	all := make([]savedCursor, len(keys))
	err = sideBySide(ctx, len(keys), func(ctx context.Context, i int) error {
		cell, err := c.load(ctx, x, keys[i])
		all[i], _ = parseSavedCursor(cell, x)
		return err
	})
	all = slices.DeleteFunc(all, func(s savedCursor) bool { return len(s.Bookmarks) == 0 })
	slices.SortFunc(all, func(a, b savedCursor) int {
		return cmp.Or(cmp.Compare(a.Reader, b.Reader), cmp.Compare(a.Partition, b.Partition))
	})
	return all, err
}
