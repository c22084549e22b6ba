package tcp

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/weir/weir/plugins"
)

// Tests of whole exchanges are outside the package, because broker imports it.

var PlainAndTLS = plainAndTLS

// Proxied is a driver that puts a proxy before each node that it opens.
type Proxied struct {
	T         *testing.T
	addresses book
	proxies   []*proxy
}

func (p *Proxied) Open(ctx context.Context, options plugins.Options) (plugins.Transport, error) {
	tr, err := Driver{Resolve: p.addresses.resolve}.Open(ctx, options)
	if err == nil {
		front := startProxy(p.T, tr.(transport).Addr().String())
		p.addresses.Store(options.Node, front.address)
		p.proxies = append(p.proxies, front)
	}
	return tr, err
}

// Cuts returns how many more connections the proxy of a node will cut.
func (p *Proxied) Cuts(node int) *atomic.Int64 { return &p.proxies[node].cuts }
