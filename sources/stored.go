package sources

import "github.com/weir/weir/internal/channel"

// stored is a channel that is read from a store. It has no watermarks, and has a place in a cursor.
type stored struct {
	decoded
	reader channel.StoredReader
}

func (s *stored) bookmarks(into *[]channel.Bookmark) { *into = append(*into, s.reader.Bookmark()) }
