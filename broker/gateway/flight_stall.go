package gateway

import (
	"context"
	"errors"
	"net"
	"time"

	"google.golang.org/grpc/peer"
)

var errStalled = errors.New("the client sent nothing for too long")

// A call is the gateway's hold on one Flight call, kept in its context.
type call struct {
	// interrupt ends a read that waits for the client.
	interrupt context.CancelCauseFunc
	// arrival interrupts a call whose request does not come.
	arrival *time.Timer
}

type callKey struct{}

// beginCall returns the context of a new call. It is for a tap, since gRPC's reads watch
// the context that the tap returned and no later one.
func (g *gateway) beginCall(ctx context.Context) context.Context {
	ctx, interrupt := context.WithCancelCause(ctx)
	return context.WithValue(ctx, callKey{}, call{interrupt, time.AfterFunc(g.stall, func() { interrupt(errStalled) })})
}

func callOf(ctx context.Context) call { return ctx.Value(callKey{}).(call) }

// arrived is the first step of every handler, which from then on times its own waits.
func arrived(ctx context.Context) { callOf(ctx).arrival.Stop() }

// orDrop runs send, and closes the client's connection if that takes too long. Ending
// the call would free nothing: its status would wait behind the data that is not read.
func (g *gateway) orDrop(ctx context.Context, send func() error) error {
	defer time.AfterFunc(g.stall, func() {
		client := clientOf(ctx)
		g.logStall(client.String())
		_ = client.conn.Close()
	}).Stop()
	return send()
}

// A closableListener lets a call close its connection, of which gRPC shows it only
// the addresses.
type closableListener struct{ net.Listener }

type closableConn struct{ net.Conn }

type closableAddr struct {
	net.Addr
	conn net.Conn
}

// clientOf returns the far end of a call's connection.
func clientOf(ctx context.Context) closableAddr {
	client, _ := peer.FromContext(ctx)
	return client.Addr.(closableAddr)
}

func (l closableListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return closableConn{conn}, nil
}

func (c closableConn) RemoteAddr() net.Addr { return closableAddr{c.Conn.RemoteAddr(), c.Conn} }
