package gateway

import (
	"cmp"
	"errors"
	"net/http"
	"strconv"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/internal/columnar/arrowipc"
	"github.com/weir/weir/internal/files"
	"github.com/weir/weir/sources"
)

const (
	// cursorKey has, in the metadata of a batch, the cursor after it, and cursorTrailer that after the last.
	cursorKey, cursorTrailer = "weir.cursor", "Weir-Cursor"
	// parquetShare is how many tables share the memory that one Parquet file would take for its row groups.
	parquetShare = 8
)

var contentTypes = map[files.Format]string{
	files.ArrowStream: "application/vnd.apache.arrow.stream",
	files.ArrowFile:   "application/vnd.apache.arrow.file",
	files.Parquet:     "application/vnd.apache.parquet",
	files.CSV:         "text/csv; charset=utf-8",
}

// A partitionResponse is the answer to a request for rows.
type partitionResponse struct {
	http.ResponseWriter
	format  files.Format
	writers files.Writers
	begun   bool // its status has gone
}

func (p *partitionResponse) Write(b []byte) (int, error) {
	p.begun = true
	return p.ResponseWriter.Write(b)
}

func (p *partitionResponse) flush() error {
	p.begun = true
	return http.NewResponseController(p.ResponseWriter).Flush()
}

func (p *partitionResponse) parse(r *http.Request) (wanted request, err error) {
	wanted.Name = r.PathValue("name")
	if wanted.Partition, err = strconv.Atoi(r.PathValue("partition")); err != nil || wanted.Partition < 0 {
		return wanted, badRequest(errors.New("a partition is a number, from 0"))
	}
	flags := wanted.flags()
	flags.Var(&p.format, "format", "")
	flags.BoolVar(&p.writers.CSV.Raw, "raw-csv", false, "")
	for name, values := range r.URL.Query() {
		if flags.Lookup(name) == nil { // such as one that only defeats a cache
			continue
		} else if err := setOption(flags, name, values[0], values[0] != ""); err != nil {
			return wanted, err
		}
	}
	if wanted.Live && r.Method == http.MethodHead {
		return wanted, badRequest(errors.New("a live exchange can be read only once, so it takes no HEAD"))
	}
	return wanted, nil
}

func (g *gateway) servePartition(w http.ResponseWriter, r *http.Request) {
	response := &partitionResponse{ResponseWriter: w, format: files.ArrowStream}
	wanted, err := response.parse(r)
	if err == nil {
		err = g.serveDownload(r.Context(), wanted, func(d *download) error { return response.send(r, d) })
	}
	if err != nil && response.begun {
		// All that is left is to break the connection. An Arrow stream is then broken too,
		// for a reader at the far end of a pipe.
		panic(http.ErrAbortHandler)
	} else if err != nil {
		refuse(w, err)
	}
}

func (p *partitionResponse) send(r *http.Request, d *download) error {
	p.Header().Set("Content-Type", contentTypes[p.format])
	p.Header().Set("X-Content-Type-Options", "nosniff") // or a browser might run a CSV file's text
	if r.Method == http.MethodHead {
		return nil
	}
	var table files.Writer
	var stream *arrowipc.PipeWriter
	var err error
	if p.format == files.ArrowStream {
		stream, err = arrowipc.NewPipeWriter(p, d.Schema, d.cursorSize)
		table = stream
	} else {
		table, err = p.writers.New(p.format, p, d.Schema, parquetShare)
	}
	if err != nil {
		return badRequest(err) // the format cannot hold a column
	} else if err := p.flush(); err != nil {
		return err
	}
	err = d.each(r.Context(), func(rec arrow.Record, cursor sources.Cursor) (err error) {
		if stream != nil && cursor != "" {
			err = stream.WriteWith(rec, cursorKey, string(cursor))
		} else {
			err = table.Write(rec)
		}
		return cmp.Or(err, p.flush())
	})
	if err != nil {
		return err
	}
	if cursor := d.cursor(); cursor != "" && len(cursor) <= maxTrailer {
		p.Header().Set(http.TrailerPrefix+cursorTrailer, string(cursor))
	}
	return table.Close()
}

// maxTrailer is what every client takes. Go's fails the whole response for a trailer beyond 4 KiB.
const maxTrailer = 4000
