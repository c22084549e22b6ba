package embedded

import (
	"context"
	"log/slog"
	"time"
)

// watchPeers logs the loss and the return of the cluster's other servers. NATS tells
// only of single connections, by their ports.
func (s *Server) watchPeers(ctx context.Context) {
	known := peers{}
	for ticks := time.Tick(500 * time.Millisecond); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		routes, err := s.current.Load().Routez(nil)
		if err != nil {
			continue
		}
		connected := map[string]bool{}
		for _, route := range routes.Routes {
			connected[route.RemoteName] = true
		}
		known.update(connected, s.log)
	}
}

// peers has, by name, the servers that have ever been connected.
type peers map[string]peer

type peer struct {
	seen   bool // at the last look
	joined bool // has been seen twice in a row
	lost   bool // and has been missed twice in a row since
}

// update believes what two looks in a row have found, since a route shows for a
// moment even if its password is then refused.
func (p peers) update(connected map[string]bool, log *slog.Logger) {
	for name := range connected {
		p[name] = p[name]
	}
	for name, was := range p {
		now := was
		now.seen = connected[name]
		switch {
		case now.seen && was.seen:
			now.joined, now.lost = true, false
		case !now.seen && !was.seen:
			now.lost = was.joined
		}
		if now.lost && !was.lost {
			log.Warn("a server of the cluster is lost", "server", name)
		} else if was.lost && !now.lost {
			log.Info("a server of the cluster is back", "server", name)
		}
		p[name] = now
	}
}
