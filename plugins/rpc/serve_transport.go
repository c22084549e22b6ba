package rpc

import (
	"context"
	"errors"
	"io"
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
		batch, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		failure := s.slot.use(func(t plugins.Transport) error { return s.send(stream.Context(), t, batch) })
		if err := stream.Send(&pb.Result{Failure: failure}); err != nil {
			return err
		}
	}
}

func (s *transportServer) send(ctx context.Context, t plugins.Transport, batch *pb.Outgoing) error {
	frames, err := decodeFrames(batch.GetFrames())
	if err != nil {
		return err
	}
	key, done := lane{batch.GetNode(), batch.GetControl()}, make(chan struct{})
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
		var batch pb.Incoming
		for _, f := range frames {
			// One that cannot be encoded was damaged on its way, and counts as lost.
			if b, err := encodeFrame(f); err == nil {
				batch.Frames = append(batch.Frames, b)
			}
		}
		if err := stream.Send(&batch); err != nil {
			return err
		}
	}
	return nil
}
