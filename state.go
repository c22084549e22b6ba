package weir

import (
	"fmt"
	"slices"
	"strconv"
)

// State is how far a sink, a source or a channel has come. It only moves
// forward, and the first terminal state is final.
type State uint8

const (
	// Running takes and delivers blocks.
	Running State = iota
	// Flushing has had its last block, and waits for readers to take the rest.
	Flushing
	// Finished means that every reader took all that it wanted.
	Finished
	// Unconfirmed means that every row reached its node, but a node was lost
	// before it said that its reader had finished. See [ErrUnconfirmed].
	Unconfirmed
	// Aborted was stopped on this side: by Abort, or by closing a sink early.
	Aborted
	// Failed was stopped by the other end, or by what lies between. It is also the state of
	// each channel of a source that was aborted.
	Failed
)

var stateNames = [...]string{"running", "flushing", "finished", "unconfirmed", "aborted", "failed"}

// Terminal reports whether s is final.
func (s State) Terminal() bool { return s >= Finished }

func (s State) String() string {
	if int(s) < len(stateNames) {
		return stateNames[s]
	}
	return "state(" + strconv.Itoa(int(s)) + ")"
}

// MarshalText makes a State read as its name in JSON.
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText is the reverse of MarshalText.
func (s *State) UnmarshalText(name []byte) error {
	i := slices.Index(stateNames[:], string(name))
	if i < 0 {
		return fmt.Errorf("there is no state %q", name)
	}
	*s = State(i)
	return nil
}
