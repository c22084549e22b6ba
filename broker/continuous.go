package broker

import (
	"context"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/channel/stored"
	"github.com/weir/weir/sources"
)

// A Commit is the last that a producer has made in a continuous exchange.
type Commit struct {
	// Position is the producer's own. A run that is under way may change it at any moment, so
	// a producer that starts again asks [sinks.Shuffle.Position] instead.
	Position string
	// Time is zero if it has made none.
	Time time.Time
	// Rows has all that it has ever committed to each partition, also those trimmed since.
	Rows []int64
	// Running says that a run has begun and not ended in good order. It may have been killed.
	Running bool
}

// A NamedReader is a cursor that a continuous exchange keeps, for one partition.
type NamedReader struct {
	Name      string
	Partition int
	// Saved is when it last moved.
	Saved time.Time
	// Rows has, for each producer, how many of the Rows of its Commit lie before the cursor.
	Rows []int64
	// Lag is how many rows it has yet to read, and Missed how many more were trimmed before it did.
	Lag, Missed int64
}

// End returns where a partition of a continuous exchange ends as of this Info, for [Until]. If there is no
// such partition it is empty, which Until refuses.
func (info Info) End(partition int) (end []int64) {
	for _, commit := range info.Commits {
		if partition < 0 || partition >= len(commit.Rows) {
			return []int64{}
		}
		end = append(end, commit.Rows[partition])
	}
	return end
}

// maxReaderName leaves room for the cursor in the smallest cell.
const maxReaderName = 256

// withReader runs a call on the store that Lookup uses, for a named reader of an exchange.
func (n *Node) withReader(name, reader string, call func(*stored.Client) error) error {
	store, err := n.store("")
	if reader == "" || len(reader) > maxReaderName || !utf8.ValidString(reader) {
		err = fmt.Errorf("the name of a reader is UTF-8 text of 1 to %d bytes", maxReaderName)
	} else if err == nil {
		err = call(store)
	}
	return Exchange{ID: name}.wrap(err)
}

// LoadCursor returns where a named reader is in one partition of the continuous exchange with a
// name, for [From]. One that has saved nothing there is at the oldest row.
//
// Like [Node.Lookup], the calls for named readers use the first of the node's channel types that has a store.
func (n *Node) LoadCursor(ctx context.Context, name, reader string, partition int) (cursor sources.Cursor, err error) {
	err = n.withReader(name, reader, func(store *stored.Client) error {
		bookmarks, err := store.LoadCursor(ctx, name, reader, partition)
		cursor = sources.Cursor(channel.Cursor(bookmarks))
		return err
	})
	return cursor, err
}

// SaveCursor keeps a source's cursor in a continuous exchange, under a reader's name. It moves that
// reader in the cursor's partitions, forwards or back, and leaves it where it is in others.
//
// Save it once the rows before it are dealt with. A reader that dies in between gets them again.
// To get each row exactly once, keep the cursor with the results instead, in one transaction.
func (n *Node) SaveCursor(ctx context.Context, name, reader string, cursor sources.Cursor) error {
	return n.withReader(name, reader, func(store *stored.Client) error {
		bookmarks, err := stored.ParseCursor(string(cursor))
		if err != nil {
			return err
		}
		return store.SaveCursor(ctx, name, reader, bookmarks)
	})
}

// DeleteReader forgets a named reader, and reports whether the exchange had one of that name.
func (n *Node) DeleteReader(ctx context.Context, name, reader string) (found bool, err error) {
	err = n.withReader(name, reader, func(store *stored.Client) (err error) {
		found, err = store.DeleteReader(ctx, name, reader)
		return err
	})
	return found, err
}
