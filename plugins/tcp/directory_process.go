package tcp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/internal/mesh"
)

// inProcess maps node names to addresses. It is global because zero Drivers have
// nothing else in common.
var inProcess sync.Map

// process is the directory of the nodes in this process.
type process struct{ node, bind string }

func (p process) join(ctx context.Context) (net.Listener, error) {
	if _, taken := inProcess.Load(p.node); taken {
		return nil, plugins.ErrNameTaken // which says more than a port in use would
	}
	listener, err := listen(ctx, p.bind)
	if err != nil {
		return nil, err
	}
	address, err := advertise(p.bind, listener)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	if _, taken := inProcess.LoadOrStore(p.node, address); taken {
		return nil, errors.Join(plugins.ErrNameTaken, listener.Close())
	}
	return listener, nil
}

func (process) find(_ context.Context, node string) (string, error) {
	if address, ok := inProcess.Load(node); ok {
		return address.(string), nil
	}
	return "", fmt.Errorf("%w in this process, and the URL has no dir or nodes by which to find others", mesh.ErrAbsent)
}

func (p process) leave() error {
	inProcess.Delete(p.node)
	return nil
}
