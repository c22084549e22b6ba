package gateway

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/weir/weir/plugins"
)

// probeFor is how long the store has to answer.
const probeFor = 2 * time.Second

// health has the form of nats-server's /healthz, so that one client reads both.
type health struct {
	Status string `json:"status"`
	Error  string `json:"error,omitempty"`
	servers
}

// servers is a store's status as JSON, which leaves out what is not known.
type servers struct {
	Servers int      `json:"servers,omitempty"`
	Up      int      `json:"servers_up,omitempty"`
	Missing []string `json:"missing_servers,omitempty"`
}

func serversOf(status plugins.StoreStatus) servers {
	return servers{Servers: status.Servers, Up: max(0, status.Servers-len(status.Missing)), Missing: status.Missing}
}

func (g *gateway) serveHealth(w http.ResponseWriter, _ *http.Request) {
	// Anybody may ask, so those who ask at once share one question to the store.
	shared, _, _ := g.probing.Do("", func() (any, error) { return g.probe(), nil })
	answer := shared.(health)
	w.Header().Set("Content-Type", "application/json")
	if answer.Status != "ok" {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_ = json.NewEncoder(w).Encode(answer) // fails only if the client has gone
}

func (g *gateway) probe() health {
	if g.Ready != nil {
		if err := g.Ready(); err != nil {
			return health{Status: "unavailable", Error: err.Error()}
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), probeFor)
	defer cancel()
	status, err := g.node.StoreStatus(ctx)
	if err != nil {
		g.Logger.Warn("the health check did not reach the store", "error", err)
		return health{Status: "unavailable", Error: "the gateway does not reach its store"}
	}
	return health{Status: "ok", servers: serversOf(status)}
}
