package rpc

import (
	"context"
	"slices"
	"sync"

	"github.com/weir/weir/plugins"
)

// mailboxBytes bounds a mailbox. Frames beyond it are dropped, and the core sends
// them again: to wait would hold up control frames that the driver has yet to deliver.
const mailboxBytes = 64 << 20

// A mailbox holds frames that a driver has delivered and the host has not taken.
type mailbox struct {
	filled chan struct{} // holds a token if there may be frames

	mu     sync.Mutex
	frames []plugins.Frame
	bytes  int
}

func newMailbox() *mailbox { return &mailbox{filled: make(chan struct{}, 1)} }

func (m *mailbox) put(f plugins.Frame) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.bytes+f.Size() <= mailboxBytes {
		m.frames, m.bytes = append(m.frames, f), m.bytes+f.Size()
		m.signal()
	}
}

func (m *mailbox) signal() {
	select {
	case m.filled <- struct{}{}:
	default:
	}
}

// take waits for a batch. It returns nil once ctx ends.
func (m *mailbox) take(ctx context.Context) []plugins.Frame {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-m.filled:
			if batch := m.pop(); len(batch) > 0 {
				return batch
			}
		}
	}
	return nil
}

func (m *mailbox) pop() []plugins.Frame {
	m.mu.Lock()
	defer m.mu.Unlock()
	n := batchLen(m.frames)
	batch := slices.Clone(m.frames[:n])
	clear(m.frames[:n])
	if m.frames = m.frames[n:]; len(m.frames) > 0 {
		m.signal()
	}
	for _, f := range batch {
		m.bytes -= f.Size()
	}
	return batch
}
