package tcp

import (
	"context"
	"net"
	"os"
	"strconv"
)

// A directory is one node's way of finding the others, and of being found.
type directory interface {
	// join takes the node's name, and listens where others will look for it.
	join(ctx context.Context) (net.Listener, error)
	// find returns a node's host:port.
	find(ctx context.Context, node string) (string, error)
	// leave frees the name.
	leave() error
}

func listen(ctx context.Context, address string) (net.Listener, error) {
	return new(net.ListenConfig).Listen(ctx, "tcp", address)
}

// advertise returns the address at which others can reach a listener on bind. It
// keeps a host's name, which is what its certificate is likely to hold.
func advertise(bind string, listener net.Listener) (string, error) {
	host, _, err := net.SplitHostPort(bind)
	if net.ParseIP(host).IsUnspecified() {
		host, err = os.Hostname()
	}
	return net.JoinHostPort(host, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)), err
}
