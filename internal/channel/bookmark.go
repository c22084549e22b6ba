package channel

import "encoding/json"

// A Bookmark is how far a stored channel has been read. A cursor is a list of them, as JSON.
type Bookmark struct {
	// Exchange is the token of its name, which tells the bookmarks of several exchanges in
	// one cursor apart. One without it may be of any.
	Exchange   string `json:"exchange,omitempty"`
	Generation string `json:"generation,omitempty"` // of the exchange
	Producer   int    `json:"producer"`
	Partition  int    `json:"partition"`
	// Segment is set in a continuous exchange, once the reader has a place in it. Attempt then
	// is the ID of that segment, if any of it has been read, and the totals span all segments.
	Segment  uint64 `json:"segment,omitempty"`
	Attempt  string `json:"attempt,omitempty"`
	Position string `json:"position,omitempty"` // in the store's own terms
	Frames   uint64 `json:"frames,omitempty"`
	Rows     uint64 `json:"rows,omitempty"`
	Bytes    uint64 `json:"bytes,omitempty"`
	// Skip is how many of the next rows have been read already: by a merge, or before a backup.
	Skip int64 `json:"skip,omitempty"`
	// Missed is how many unread rows had been trimmed before that backup.
	Missed uint64 `json:"missed,omitempty"`
}

// Begun reports whether any of the attempt has been read.
func (m Bookmark) Begun() bool { return m.Frames > 0 || m.Skip > 0 }

// Cursor returns the text of some bookmarks, which for none is empty.
func Cursor(bookmarks []Bookmark) string {
	if len(bookmarks) == 0 {
		return ""
	}
	text, _ := json.Marshal(bookmarks) // strings and numbers cannot fail
	return string(text)
}
