package rpc

import (
	"net"

	"google.golang.org/grpc/credentials"
)

// window is the flow-control window in both directions: room for a whole batch
// from the start, and fixed, which spares gRPC its probing.
const window = 2 * batchBytes

// socketBuffer takes a frame in few system calls.
const socketBuffer = 256 << 10

// widen lets a Unix socket hold a whole batch, as far as the system allows. By default
// the two processes would have to take turns within each frame.
func widen(conn net.Conn) net.Conn {
	if unix, ok := conn.(*net.UnixConn); ok {
		_ = unix.SetWriteBuffer(batchBytes)
	}
	return conn
}

// widening is the one way to a server's socket, as go-plugin owns the listener.
type widening struct {
	credentials.TransportCredentials
}

func (w widening) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return w.TransportCredentials.ServerHandshake(widen(conn))
}
