package census

import "github.com/gammazero/deque"

// A journal keeps the latest endings, up to a size. It is not safe for concurrent use.
type journal struct {
	limit, size int // in bytes
	entries     map[endingID]Ending
	order       deque.Deque[endingID] // oldest first; it may have some that were removed
}

type endingID struct {
	run    string
	serial int64
}

func (e Ending) id() endingID { return endingID{e.Run, e.Serial} }

// entrySize is that of an Ending, and of its places in maps that are partly empty.
const entrySize = 600

func (e Ending) size() int {
	return entrySize + e.textSize()
}

func (e Ending) textSize() int {
	return len(e.Query) + len(e.Exchange) + len(e.Node) + len(e.Run) + len(e.Role) + len(e.Cause)
}

// put adds an ending, unless a later version of it is there.
func (j *journal) put(e Ending) {
	if j.entries == nil {
		j.entries = map[endingID]Ending{}
	}
	if old, ok := j.entries[e.id()]; !ok {
		j.order.PushBack(e.id())
	} else if old.Ended.After(e.Ended) {
		return
	}
	j.remove(e.id())
	j.entries[e.id()], j.size = e, j.size+e.size()

	for j.size > j.limit || j.order.Len()*entrySize > j.limit {
		j.remove(j.order.PopFront())
	}
}

func (j *journal) remove(id endingID) {
	if e, ok := j.entries[id]; ok {
		delete(j.entries, id)
		j.size -= e.size()
	}
}
