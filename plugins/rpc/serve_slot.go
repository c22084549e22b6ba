package rpc

import (
	"errors"
	"sync"

	pb "github.com/weir/weir/plugins/rpc/internal/channelv1"
)

// An opened is a transport or a store.
type opened interface {
	MaxFrame() int
	Close() error
}

// A slot holds what a driver has opened. A call that the host has given up on may
// still be running, so it is here that Close is made to come last, and once.
type slot[T opened] struct {
	mu    sync.RWMutex
	value T
	open  bool
}

func (s *slot[T]) fill(open func() (T, error)) *pb.Opened {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open {
		return &pb.Opened{Failure: encodeError(errors.New("it is already open"))}
	}
	value, err := open()
	if err != nil {
		return &pb.Opened{Failure: encodeError(err)}
	}
	s.value, s.open = value, true
	return &pb.Opened{MaxFrame: int64(value.MaxFrame())}
}

func (s *slot[T]) use(call func(T) error) *pb.Failure {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if !s.open {
		return encodeError(errors.New("it is not open"))
	}
	return encodeError(call(s.value))
}

func (s *slot[T]) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.open {
		return nil
	}
	s.open = false
	return s.value.Close()
}
