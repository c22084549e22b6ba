package gateway

import (
	"context"
	"embed"
	"encoding/json"
	"io/fs"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir/broker/monitor"
)

//go:embed page
var page embed.FS

// answerWithin is how long a request waits for new figures. After that it gets the old ones, with their age.
const answerWithin = 2 * time.Second

// A statusPage serves the page, and the numbers that it asks for.
type statusPage struct {
	lookout *lookout
	catalog catalog
}

// figures is all that the page shows.
type figures struct {
	monitor.Report
	listing
	// Number is that of the report, for the next request to give as "seen". Age is -1 before the first.
	Number int64         `json:"number"`
	Age    time.Duration `json:"age_ns"`
	// SurveyError says why there is no later one.
	SurveyError string `json:"survey_error,omitempty"`
	// Chosen is the place in Exchanges of the one in detail, or -1. Only that has its channels.
	Chosen int           `json:"chosen"`
	Detail *storedDetail `json:"detail,omitempty"`
}

func (g *gateway) addStatus(mux *http.ServeMux) {
	s := &statusPage{lookout: g.lookout, catalog: catalog{node: g.node}}
	mux.Handle("GET /metrics", g.metricsHandler(s))
	mux.HandleFunc("GET /status.json", s.serveNumbers)
	files, _ := fs.Sub(page, "page") // the name is valid
	mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; img-src data:; frame-ancestors 'none'")
		http.FileServerFS(files).ServeHTTP(w, r)
	})
}

// serveNumbers answers once it has a report that the page has not seen. The query may choose an
// exchange, and its kind: "live" or "stored". Without that the first is chosen.
func (s *statusPage) serveNumbers(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	seen, _ := strconv.ParseInt(query.Get("seen"), 10, 64) // 0 for none
	waiting, cancel := context.WithTimeout(r.Context(), answerWithin)
	defer cancel()
	latest := s.lookout.after(waiting, seen)

	n := figures{Report: latest.report, listing: s.catalog.prompt(), Number: latest.number, Age: -1}
	if latest.err != nil {
		n.SurveyError = latest.err.Error()
	}
	name, kind := query.Get("exchange"), query.Get("kind")
	n.Chosen = slices.IndexFunc(n.Exchanges, func(x monitor.Exchange) bool {
		return name == "" || x.Name() == name && (kind == "" || x.Stored == (kind == "stored"))
	})
	var chosen monitor.Exchange
	n.Exchanges = slices.Clone(n.Exchanges)
	for i, x := range n.Exchanges {
		if i == n.Chosen {
			chosen, name = x, x.Name()
		} else {
			n.Exchanges[i].Channels, n.Exchanges[i].Tasks = nil, nil
		}
	}
	if chosen.Stored || n.Chosen < 0 && name != "" && kind != "live" {
		if info, ok := s.catalog.lookup(r.Context(), n.listing, name); ok {
			n.Detail = detailOf(info, chosen.Tasks)
		}
	}
	if !latest.at.IsZero() {
		n.Age = time.Since(latest.at)
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	_ = json.NewEncoder(w).Encode(n) // fails only if the client has gone
}
