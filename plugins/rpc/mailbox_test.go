package rpc

import (
	"testing"

	"github.com/weir/weir/plugins"
)

func TestAFullMailboxDropsFramesUntilItIsEmptied(t *testing.T) {
	m, frame := newMailbox(), plugins.Frame{Payload: make([]byte, 1<<20-8)}
	for range 2 {
		for range 100 {
			m.put(frame)
		}
		taken := 0
		for len(m.frames) > 0 {
			batch := m.take(t.Context())
			if taken += len(batch); len(batch) != 2 {
				t.Fatalf("a batch has %d frames of 1 MiB", len(batch))
			}
		}
		if taken != 64 {
			t.Errorf("it held %d frames of 1 MiB", taken)
		}
	}
}
