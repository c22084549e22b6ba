package sources

import (
	"bytes"
	"fmt"

	"github.com/weir/weir"
)

// An alignment holds a Source's inputs at a marker until all have reached it.
//
// It buffers nothing. An input that has given the marker is simply not read, so its later rows
// stay in its channel, within the budget, and in the end its producer waits. That cannot stop the
// others: a producer puts a marker on all its channels at once, and a remote channel that is
// not being read gets no memory that another needs.
type alignment struct {
	payload []byte   // of the marker, while paused is not empty
	paused  []*input // those that have given it; none of them has ended
}

// arrive pauses an input that has given a marker, or returns an error if that is another one.
func (a *alignment) arrive(in *input, payload []byte) error {
	if len(a.paused) > 0 && !bytes.Equal(payload, a.payload) {
		return fmt.Errorf("%w: this producer's next marker is %.64q, and another's is %.64q", weir.ErrMismatch, payload, a.payload)
	}
	a.payload, a.paused, in.paused = payload, append(a.paused, in), true
	return nil
}

// isComplete reports whether the marker has come from each of so many inputs that have not ended.
func (a *alignment) isComplete(open int) bool { return len(a.paused) > 0 && len(a.paused) == open }

// resume lets the inputs be read again, and returns them.
func (a *alignment) resume() (inputs []*input) {
	inputs, a.paused = a.paused, nil
	for _, in := range inputs {
		in.paused = false
	}
	return inputs
}
