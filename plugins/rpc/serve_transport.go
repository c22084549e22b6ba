package rpc

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/weir/weir/plugins"
	pb "github.com/weir/weir/plugins/rpc/internal/channelv1"
)

// A transportServer is the plugin's side of a transport.
type transportServer struct {
	pb.UnimplementedTransportServer
	slot          *slot[plugins.Transport]
	control, data *mailbox

	// A call that the host has cancelled may still be running when its next comes.
	// The driver is promised that they do not overlap.
	receiving sync.Mutex
	sending   sync.Map // lane to a channel, which is closed when its Send returns
}

type lane struct {
	node    string
	control bool
}

func newTransportServer(s *slot[plugins.Transport]) *transportServer {
	return &transportServer{slot: s, control: newMailbox(), data: newMailbox()}
}

func (s *transportServer) Send(stream pb.Transport_SendServer) error {
	for {
		head := new(pb.Outgoing)
		b := outgoing(head, nil)
		err := stream.RecvMsg(b)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		failure := s.slot.use(func(t plugins.Transport) error { return s.send(stream.Context(), t, head, b.frames) })
		for _, f := range b.frames {
			f.Recycle()
		}
		if err := stream.Send(&pb.Result{Failure: failure}); err != nil {
			return err
		}
	}
}

func (s *transportServer) send(ctx context.Context, t plugins.Transport, head *pb.Outgoing, frames []plugins.Frame) error {
	frames = slices.Clone(frames)
	for i := range frames {
		frames[i].Recycle = nil // not the driver's to pass on
	}
	key, done := lane{head.GetNode(), head.GetControl()}, make(chan struct{})
	for {
		earlier, busy := s.sending.LoadOrStore(key, done)
		if !busy {
			break
		}
		select {
		case <-earlier.(chan struct{}):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	defer close(done)
	defer s.sending.Delete(key)
	return t.Send(ctx, key.node, frames)
}

// Receive serves one of the host's two streams. The driver's one Receive runs for
// as long as the data stream does, and fills the mailboxes of both.
func (s *transportServer) Receive(inbox *pb.Inbox, stream pb.Transport_ReceiveServer) error {
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	if inbox.GetControl() {
		return forward(ctx, s.control, stream)
	}
	failure := make(chan *pb.Failure, 1)
	go func() {
		defer cancel()
		s.receiving.Lock()
		defer s.receiving.Unlock()
		failure <- s.slot.use(func(t plugins.Transport) error { return t.Receive(ctx, s.deliver) })
	}()
	if err := forward(ctx, s.data, stream); err != nil {
		return err
	}
	return stream.Send(&pb.Incoming{Failure: <-failure})
}

func (s *transportServer) deliver(f plugins.Frame) {
	if f.Control {
		s.control.put(f)
	} else {
		s.data.put(f)
	}
}

// forward sends a mailbox's frames to the host until ctx ends.
func forward(ctx context.Context, m *mailbox, stream pb.Transport_ReceiveServer) error {
	for frames := m.take(ctx); frames != nil; frames = m.take(ctx) {
		if err := stream.SendMsg(incoming(new(pb.Incoming), frames)); err != nil {
			return err
		}
	}
	return nil
}
