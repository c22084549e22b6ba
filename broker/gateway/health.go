package gateway

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/weir/weir"
)

// probeFor is how long the store has to answer.
const probeFor = 2 * time.Second

// health has the form of nats-server's /healthz, so that one client reads both.
type health struct {
	Status string `json:"status"`
	Error  string `json:"error,omitempty"`
}

func (g *gateway) serveHealth(w http.ResponseWriter, _ *http.Request) {
	// Anybody may ask, so those who ask at once share one question to the store.
	_, err, _ := g.probing.Do("", func() (any, error) { return nil, g.probe() })
	answer := health{Status: "ok"}
	w.Header().Set("Content-Type", "application/json")
	if err != nil {
		answer = health{Status: "unavailable", Error: err.Error()}
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_ = json.NewEncoder(w).Encode(answer) // fails only if the client has gone
}

// probe asks for an exchange that is not there, which only a working store can tell.
func (g *gateway) probe() error {
	if g.Ready != nil {
		if err := g.Ready(); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), probeFor)
	defer cancel()
	if _, err := g.node.Lookup(ctx, rand.Text()); !errors.Is(err, weir.ErrNotFound) {
		g.Logger.Warn("the health check did not reach the store", "error", err)
		return errors.New("the gateway does not reach its store")
	}
	return nil
}
