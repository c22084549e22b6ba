package embedded

import (
	"context"
	"time"
)

// watchPeers logs the loss and the return of the cluster's other servers. NATS tells
// only of single connections, by their ports.
func (s *Server) watchPeers(ctx context.Context) {
	lost := map[string]bool{} // has every server that was ever connected
	for ticks := time.Tick(250 * time.Millisecond); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		connected := s.current.Load().peers()
		for name := range connected {
			if wasLost, known := lost[name]; wasLost {
				s.log.Info("a server of the cluster is back", "server", name)
			} else if !known {
				s.log.Info("a server of the cluster is connected", "server", name)
			}
			lost[name] = false
		}
		for name := range lost {
			if !lost[name] && !connected[name] {
				s.log.Warn("a server of the cluster is lost", "server", name)
				lost[name] = true
			}
		}
	}
}

// peers returns the names of the servers that this one has a working route to.
func (i *instance) peers() map[string]bool {
	names := map[string]bool{}
	routes, err := i.Routez(nil)
	if err != nil {
		return names
	}
	for _, route := range routes.Routes {
		// A route is listed before its password is accepted, and has subscriptions only after.
		if route.NumSubs > 0 {
			names[route.RemoteName] = true
		}
	}
	return names
}
