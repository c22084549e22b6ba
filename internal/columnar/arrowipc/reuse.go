package arrowipc

import (
	"slices"

	"github.com/weir/weir/internal/columnar/layout"
	"github.com/weir/weir/internal/memory/recycle"
)

// A reuse says how the memory of a stream can be given back once its batches are released.
//
// Go programs keep the strings that they read from Arrow arrays, so text must lie in memory that
// only the collector frees. Where text is the lesser part of a batch, copying it there costs
// less than leaving the whole stream to the collector.
type reuse struct {
	possible bool  // every column has numbers, text or bytes
	texts    []int // which of a batch's buffers hold the text and bytes
}

func planReuse(shapes []shape) (r reuse) {
	buffers := 0
	for _, s := range shapes {
		switch {
		case layout.ReadByCopy(s.dtype):
			buffers += 2
		case s.kind == layout.Binary && !layout.IsExtension(s.dtype):
			buffers += 3
			r.texts = append(r.texts, buffers-1)
		default:
			return reuse{}
		}
	}
	r.possible = true
	return r
}

// prepare reports whether the body of a batch can be given back, and if so makes room for its text.
func (r reuse) prepare(l *loader) bool {
	if len(r.texts) == 0 {
		return true
	}
	room, most := 0, l.body.Len()/2
	for _, i := range r.texts {
		length := layout.Int(slices.Clip(l.buffers), 8, 2*i+1)
		room += padded(length)
		if length < 0 || length > most || room > most || l.compression != nil {
			return false
		}
	}
	l.texts = recycle.Fresh(room)
	return true
}

func (l *loader) copyText(content []byte) []byte {
	own := l.texts[:copy(l.texts, content):len(content)]
	l.texts = l.texts[padded(len(own)):]
	return own
}
