package gateway

import (
	"context"
	"embed"
	"encoding/json"
	"io/fs"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/monitor"
)

//go:embed page
var page embed.FS

// listEvery spares the store, which a listing asks about every exchange.
const listEvery = 5 * time.Second

// A statusPage serves the page, and the numbers that it asks for.
type statusPage struct {
	node    *broker.Node
	watcher *monitor.Watcher

	mu       sync.Mutex
	listing  listing
	listedAt time.Time
}

type listing struct {
	Stored []storedLine `json:"stored"`
	Error  string       `json:"stored_error,omitempty"`
	// StoreError says why the store does not work. It may still list what it has.
	StoreError string `json:"store_error,omitempty"`
	servers
}

type storedLine struct {
	Name       string `json:"name"`
	Producers  int    `json:"producers"`
	Pending    int    `json:"pending"`
	Partitions int    `json:"partitions"`
	Copies     int    `json:"copies"`
	Replicas   int    `json:"replicas"`
	Rows       int64  `json:"rows"`
	Bytes      int64  `json:"bytes"`
	Error      string `json:"error,omitempty"`
}

func (g *gateway) addStatus(mux *http.ServeMux) {
	s := &statusPage{node: g.node, watcher: monitor.NewWatcher(g.node, time.Second)}
	mux.Handle("GET /metrics", g.metricsHandler(s))
	mux.HandleFunc("GET /status.json", s.serveNumbers)
	files, _ := fs.Sub(page, "page") // the name is valid
	mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; img-src data:; frame-ancestors 'none'")
		http.FileServerFS(files).ServeHTTP(w, r)
	})
}

// serveNumbers answers once a second. Only one exchange comes with its channels:
// that in the query, or else the first.
func (s *statusPage) serveNumbers(w http.ResponseWriter, r *http.Request) {
	report, err := s.watcher.Next(r.Context())
	if err != nil {
		http.Error(w, "weir: "+err.Error(), http.StatusServiceUnavailable)
		return
	}
	report.Exchanges = slices.Clone(report.Exchanges)
	chosen := slices.IndexFunc(report.Exchanges, func(x monitor.Exchange) bool { return x.Name() == r.URL.Query().Get("exchange") })
	for i := range report.Exchanges {
		if i != max(chosen, 0) {
			report.Exchanges[i].Channels = nil
		}
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	_ = json.NewEncoder(w).Encode(struct { // fails only if the client has gone
		monitor.Report
		listing
	}{report, s.list(r.Context())})
}

func (s *statusPage) list(ctx context.Context) listing {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.listedAt) < listEvery {
		return s.listing
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), listEvery)
	defer cancel()
	status, err := s.node.StoreStatus(ctx)
	s.listing = listing{Stored: []storedLine{}, servers: serversOf(status)}
	if err != nil {
		s.listing.StoreError = err.Error()
	}
	all, err := s.node.List(ctx)
	s.listedAt = time.Now()
	if err != nil {
		s.listing.Error = err.Error()
	}
	for _, info := range all {
		ex := info.Exchange
		line := storedLine{
			Name: ex.Name(), Producers: len(ex.Producers), Pending: len(info.Pending), Partitions: len(ex.Consumers),
			Copies: info.Copies, Replicas: ex.Replicas, Rows: info.TotalRows(), Bytes: info.Bytes,
		}
		if info.Err != nil {
			line.Error = info.Err.Error()
		}
		s.listing.Stored = append(s.listing.Stored, line)
	}
	return s.listing
}
