package receiving

import (
	"github.com/weir/weir/internal/channel/wiring"
	"github.com/weir/weir/sources"
)

// CursorWithin returns the place after the first rows of the block that a source has just returned.
// before is its cursor from ahead of that block.
func CursorWithin(source *sources.Source, before sources.Cursor, rows int) sources.Cursor {
	origin, _ := source.Origin() // which only a merge lacks
	return sources.Cursor(wiring.CursorAfter(string(before), origin.Channel, rows))
}
