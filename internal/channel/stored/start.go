package stored

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/channel/wire"
)

// AnyPartition is in the bookmark of a cursor that is at the beginning of them all.
const AnyPartition = -1

// A Start is a cursor, read. It may cover several exchanges and partitions, and be shared
// by their readers. The zero Start is the beginning.
type Start struct {
	bookmarks map[place][]channel.Bookmark
	// generations has those of each exchange that the cursor had begun to read.
	generations map[string][]string
	partitions  map[place]bool // with no producer
}

// A place is a channel. Its exchange is empty where the cursor does not name it.
type place struct {
	exchange            string
	producer, partition int
}

// ParseCursor returns the bookmarks of a cursor, which may come from anywhere.
func ParseCursor(text string) (bookmarks []channel.Bookmark, err error) {
	isWrong := func(m channel.Bookmark) bool { return m.Attempt != "" && !wire.IsToken(m.Attempt) || m.Skip < 0 }
	if json.Unmarshal([]byte(text), &bookmarks) != nil || slices.ContainsFunc(bookmarks, isWrong) {
		return nil, fmt.Errorf("%w: that is not a cursor", weir.ErrCorrupt)
	}
	return bookmarks, nil
}

// NewStart indexes the bookmarks of a cursor.
func NewStart(bookmarks []channel.Bookmark) Start {
	s := Start{map[place][]channel.Bookmark{}, map[string][]string{}, map[place]bool{}}
	for _, m := range bookmarks {
		at := place{m.Exchange, m.Producer, m.Partition}
		s.bookmarks[at] = append(s.bookmarks[at], m)
		s.partitions[place{exchange: m.Exchange, partition: m.Partition}] = true
		if m.Generation != "" && !slices.Contains(s.generations[m.Exchange], m.Generation) {
			s.generations[m.Exchange] = append(s.generations[m.Exchange], m.Generation)
		}
	}
	return s
}

// Covers reports whether the cursor can be one of a partition of the exchange with a name.
func (s Start) Covers(name string, partition int) bool {
	return s.partitions[place{exchange: wire.Token(name), partition: partition}] ||
		s.partitions[place{partition: partition}] || s.partitions[place{partition: AnyPartition}]
}

// Of returns the bookmarks that may be those of a partition of the exchange with a name. If there
// are none it returns one at the beginning, so that a cursor made of them covers the partition.
func (s Start) Of(name string, partition int) (bookmarks []channel.Bookmark) {
	token := wire.Token(name)
	for at, found := range s.bookmarks {
		if (at.exchange == token || at.exchange == "") && (at.partition == partition || at.partition == AnyPartition) {
			bookmarks = append(bookmarks, found...)
		}
	}
	if bookmarks == nil {
		return []channel.Bookmark{{Exchange: token, Partition: partition}}
	}
	return bookmarks
}

// fits reports whether the cursor can go on in a generation of an exchange. Given no
// generation, it reports whether the cursor can wait for the exchange to be created.
func (s Start) fits(exchange, generation string) bool {
	if begun, named := s.generations[exchange]; named {
		return len(begun) == 1 && begun[0] == generation
	}
	begun := s.generations[""] // which may be those of several exchanges
	return len(begun) == 0 || slices.Contains(begun, generation)
}

// bookmarkOf returns where a channel starts, and false if that is only known for other generations.
// The generation is empty until the exchange has been found.
func (s Start) bookmarkOf(at place, generation string) (channel.Bookmark, bool) {
	unnamed, onlyOthers := place{producer: at.producer, partition: at.partition}, false
	for _, m := range slices.Concat(s.bookmarks[at], s.bookmarks[unnamed]) {
		if generation == "" || m.Generation == generation {
			m.Exchange = at.exchange
			return m, true
		}
		onlyOthers = onlyOthers || m.Generation != ""
	}
	return channel.Bookmark{Exchange: at.exchange, Generation: generation, Producer: at.producer, Partition: at.partition}, !onlyOthers
}
