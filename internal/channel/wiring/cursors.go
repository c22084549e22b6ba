package wiring

import (
	"encoding/json"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/channel/wire"
)

// CursorAfter returns a cursor that lies so many rows further in one channel, for a reader that has
// used only the first of the next block's rows.
func CursorAfter(cursor string, id weir.ChannelID, rows int) string {
	var bookmarks []channel.Bookmark
	_ = json.Unmarshal([]byte(cursor), &bookmarks) // it comes from a source
	for i, m := range bookmarks {
		if m.Producer == id.Producer && m.Partition == id.Partition {
			bookmarks[i].Skip += int64(rows)
		}
	}
	return channel.Cursor(bookmarks)
}

// CursorAtRows returns the cursor that lies so many rows into each producer's channel of a
// continuous exchange. A negative number is of rows that were missed before its first.
func CursorAtRows(name string, partition int, rows []int64) string {
	var bookmarks []channel.Bookmark
	for producer, n := range rows {
		bookmarks = append(bookmarks, channel.Bookmark{
			Exchange: wire.Token(name), Producer: producer, Partition: partition, Segment: 1, Skip: max(n, 0), Missed: uint64(max(-n, 0)),
		})
	}
	return channel.Cursor(bookmarks)
}
