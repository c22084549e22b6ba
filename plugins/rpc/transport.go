package rpc

import (
	"context"
	"errors"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/plugins"
	pb "github.com/weir/weir/plugins/rpc/internal/channelv1"
)

// idleStreams is how many streams a process keeps between calls to Send.
const idleStreams = 8

// A transport is the host's side of a plugin's transport.
type transport struct{ *supervisor }

// A sendStream serves one Send at a time. So nothing queues behind a congested
// node, and control frames never share a stream with data in flight.
type sendStream struct {
	pb.Transport_SendClient
	cancel context.CancelFunc
}

func (t transport) Send(ctx context.Context, node string, frames []plugins.Frame) error {
	return t.do(ctx, func(ctx context.Context, proc *process) (err error) {
		var stream sendStream
		var streaming context.Context // set for a new stream, which may outlast this call
		select {
		case stream = <-proc.idle:
		default:
			streaming, stream.cancel = context.WithCancel(context.Background())
		}
		keep := context.AfterFunc(ctx, stream.cancel)
		if streaming != nil {
			stream.Transport_SendClient, err = proc.transport.Send(streaming)
		}
		for err == nil && len(frames) > 0 {
			n := batchLen(frames)
			err = stream.send(node, frames[:n])
			frames = frames[n:]
		}
		if keep() && err == nil {
			select {
			case proc.idle <- stream:
				return nil
			default:
			}
		}
		stream.cancel()
		return err
	})
}

func (s sendStream) send(node string, frames []plugins.Frame) error {
	// After io.EOF, Recv has the reason.
	err := s.SendMsg(outgoing(&pb.Outgoing{Node: node, Control: frames[0].Control}, frames))
	if err == nil || errors.Is(err, io.EOF) {
		_, err = outcome(s.Recv())
	}
	return err
}

func (t transport) Receive(ctx context.Context, deliver func(plugins.Frame)) error {
	return t.do(ctx, func(ctx context.Context, proc *process) error {
		group, ctx := errgroup.WithContext(ctx)
		for _, control := range []bool{true, false} {
			group.Go(func() error { return receive(ctx, proc, control, deliver) })
		}
		return group.Wait()
	})
}

func receive(ctx context.Context, proc *process, control bool, deliver func(plugins.Frame)) error {
	stream, err := proc.transport.Receive(ctx, &pb.Inbox{Control: control})
	for err == nil {
		head := new(pb.Incoming)
		b := incoming(head, nil)
		_, err = outcome(head, stream.RecvMsg(b))
		for _, f := range b.frames {
			deliver(f)
		}
	}
	return err
}
