package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/weir/weir/sources"
)

// routes are all behind the token.
func (g *gateway) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /exchanges", g.acting((*gateway).listExchanges))
	mux.Handle("GET /exchanges/{$}", g.acting((*gateway).listExchanges))
	mux.Handle("GET /exchanges/{name}", g.acting((*gateway).describeExchange))
	mux.HandleFunc("PUT /exchanges/{name}", g.servePut)
	mux.HandleFunc("GET /exchanges/{name}/partitions/{partition}", g.servePartition)
	mux.Handle("PUT /exchanges/{name}/readers/{reader}", g.acting((*gateway).saveCursor))
	mux.Handle("DELETE /exchanges/{name}/readers/{reader}", g.acting((*gateway).deleteReader))
	g.addStatus(mux)
	return mux
}

// acting serves an action. A cursor is the request's body.
func (g *gateway) acting(do func(*gateway, context.Context, order) ([]byte, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequest))
		if err != nil {
			refuse(w, fmt.Errorf("%w: reading its body of up to %d KiB: %w", errBadRequest, maxRequest>>10, err))
			return
		}
		result, err := do(g, r.Context(), order{r.PathValue("name"), r.PathValue("reader"), sources.Cursor(strings.TrimSpace(string(body)))})
		answer(w, result, err)
	}
}

// answer sends JSON, nothing, or an error.
func answer(w http.ResponseWriter, result []byte, err error) {
	switch {
	case err != nil:
		refuse(w, err)
	case result == nil:
		w.WriteHeader(http.StatusNoContent)
	default:
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-store")
		_, _ = w.Write(append(result, '\n')) // fails only if the client has gone
	}
}

func refuse(w http.ResponseWriter, err error) {
	if errors.Is(err, errBusy) {
		w.Header().Set("Retry-After", "5")
		w.Header().Set("Connection", "close") // an idle one holds memory too
	}
	_, status := classify(err)
	http.Error(w, "weir: "+err.Error(), status)
}
