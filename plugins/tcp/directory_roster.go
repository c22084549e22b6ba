package tcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/internal/mesh"
)

// A roster is a directory whose addresses are settled before the nodes open.
type roster struct {
	self       *mesh.Identity
	host, port string // if set, they replace those of the node's own address for listening
	resolve    func(ctx context.Context, node string) (string, error)
}

func (r roster) join(ctx context.Context) (net.Listener, error) {
	address, err := r.resolve(ctx, r.self.Name)
	if err != nil {
		return nil, fmt.Errorf("finding the address of this node, %q: %w", r.self.Name, err)
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	if r.self.HasTwin(ctx, mesh.Contact{Address: address, TLS: r.self.TLS}) {
		return nil, plugins.ErrNameTaken
	}
	return listen(ctx, net.JoinHostPort(cmp.Or(r.host, host), cmp.Or(r.port, port)))
}

func (r roster) find(ctx context.Context, node string) (string, error) { return r.resolve(ctx, node) }

func (roster) leave() error { return nil }

// A nodeList is a URL's addresses, by node.
type nodeList map[string]string

func parseNodes(value string) (nodeList, error) {
	list := nodeList{}
	for i, entry := range strings.Split(value, ",") {
		name, address, _ := strings.Cut(entry, "@")
		if host, port, err := net.SplitHostPort(address); err != nil || host == "" || port == "" || port == "0" || !mesh.IsName(name) {
			return nil, fmt.Errorf("entry %d is not name@host:port, with a name of letters, digits, - and _", i+1)
		}
		if list[name] != "" {
			return nil, fmt.Errorf("node %q is there twice", name)
		}
		list[name] = address
	}
	return list, nil
}

func (l nodeList) resolve(_ context.Context, node string) (string, error) {
	if address, ok := l[node]; ok {
		return address, nil
	}
	return "", errors.New("it is not among the URL's nodes")
}
