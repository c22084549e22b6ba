package gateway

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/weir/weir/internal/columnar/arrowipc"
)

// routes are all behind the token.
func (g *gateway) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /exchanges/{name}/partitions/{partition}", g.servePartition)
	g.addStatus(mux)
	return mux
}

func parseRequest(r *http.Request) (request, error) {
	partition, err := strconv.Atoi(r.PathValue("partition"))
	if err != nil {
		return request{}, fmt.Errorf("%w: a partition is a number, from 0", errBadRequest)
	}
	follow := r.URL.Query().Has("follow")
	if value := r.URL.Query().Get("follow"); value != "" {
		if follow, err = strconv.ParseBool(value); err != nil {
			return request{}, fmt.Errorf("%w: follow is true or false", errBadRequest)
		}
	}
	return request{Name: r.PathValue("name"), Partition: partition, Follow: follow}, nil
}

func (g *gateway) servePartition(w http.ResponseWriter, r *http.Request) {
	refuse := func(err error) {
		if errors.Is(err, errBusy) {
			w.Header().Set("Retry-After", "5")
			w.Header().Set("Connection", "close") // an idle one holds memory too
		}
		_, status := classify(err)
		http.Error(w, "weir: "+err.Error(), status)
	}
	wanted, err := parseRequest(r)
	if err == nil {
		err = g.downloads.take(r.Context())
	}
	if err != nil {
		refuse(err)
		return
	}
	defer g.downloads.leave()
	source, schema, err := g.open(r.Context(), wanted)
	if err != nil {
		refuse(err)
		return
	}
	defer source.Close()
	w.Header().Set("Content-Type", "application/vnd.apache.arrow.stream")
	if r.Method == http.MethodHead {
		return
	}

	// Once the status has gone, all that is left is to break the connection. The
	// stream is then broken too, for a reader at the far end of a pipe.
	flusher := http.NewResponseController(w)
	send := func(err error) {
		if err != nil || flusher.Flush() != nil {
			panic(http.ErrAbortHandler)
		}
	}
	stream, err := arrowipc.NewPipeWriter(w, schema)
	send(err)
	for block, err := range source.All(r.Context()) {
		if block.Len() > 0 {
			err = stream.Write(block.Record())
		}
		send(err)
	}
	send(stream.Close())
}
