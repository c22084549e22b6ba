package channel

// A Bookmark is how far a stored channel has been read. A cursor is a list of them, as JSON.
type Bookmark struct {
	// Exchange is the token of its name, which tells the bookmarks of several exchanges in
	// one cursor apart. One without it may be of any.
	Exchange   string `json:"exchange,omitempty"`
	Generation string `json:"generation,omitempty"` // of the exchange
	Producer   int    `json:"producer"`
	Partition  int    `json:"partition"`
	Attempt    string `json:"attempt,omitempty"`
	Position   string `json:"position,omitempty"` // in the store's own terms
	Frames     uint64 `json:"frames,omitempty"`
	Rows       uint64 `json:"rows,omitempty"`
	Bytes      uint64 `json:"bytes,omitempty"`
	// Skip is how many rows of the next block a merge has passed on.
	Skip int64 `json:"skip,omitempty"`
}

// Begun reports whether any of the attempt has been read.
func (m Bookmark) Begun() bool { return m.Frames > 0 || m.Skip > 0 }
