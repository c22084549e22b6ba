package sources

import (
	"github.com/weir/weir/internal/channel"
)

// A Cursor is a place in a stored exchange. It is text, which any process may
// keep and later give to broker.From. The empty Cursor is the beginning.
type Cursor string

// Cursor returns the place after the last block that the Source has returned. It
// also works once the Source has ended. Live channels have no place in it.
func (s *Source) Cursor() Cursor {
	var bookmarks []channel.Bookmark
	nested{s}.bookmarks(&bookmarks)
	return Cursor(channel.Cursor(bookmarks))
}
