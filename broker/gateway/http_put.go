package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/files"
)

// An httpPut is one run of a producer, whose rows are the body of a request. They count if all of that arrives.
type httpPut struct {
	upload
	body files.Flags
	// In a continuous exchange: the position of its commit and, unless nil, the one that must come before it.
	position string
	after    *string
}

func (p *httpPut) parse(r *http.Request) error {
	p.name = r.PathValue("name")
	flags := p.flags()
	p.body.Register(flags)
	flags.StringVar(&p.position, "position", "", "")
	after := flags.String("after", "", "")
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return badRequest(err)
	}
	for name, values := range query {
		for _, value := range values {
			if err := setOption(flags, name, value, value != ""); err != nil {
				return err
			}
		}
	}
	if flags.Changed("after") {
		p.after = after
	}
	if !p.Continuous && (p.after != nil || flags.Changed("position")) {
		return badRequest(errors.New("position and after go with continuous"))
	}
	if err := p.body.Resolve(); err != nil {
		return p.blame(err)
	}
	p.body.Options.Prompt = p.Live
	return nil
}

func (g *gateway) servePut(w http.ResponseWriter, r *http.Request) {
	result, err := g.put(w, r)
	answer(w, result, err)
}

func (g *gateway) put(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	var p httpPut
	if err := p.parse(r); err != nil {
		return nil, err
	}
	if err := g.uploads.take(r.Context()); err != nil {
		return nil, err
	}
	defer g.uploads.leave()
	body := &timedBody{body: r.Body, control: http.NewResponseController(w), limit: g.stall}
	defer body.close()
	table, err := files.OpenReader(r.Context(), "the request's body", body, maxSpooled, p.body.Options)
	if err != nil {
		return nil, p.blame(err)
	}
	defer table.Close()
	counted, err := g.serveUpload(r.Context(), &p.upload, table.Schema(), func() error { return p.produce(r.Context(), table) })
	if err != nil {
		return nil, err
	}
	result := p.confirmation(counted)
	for _, notice := range table.Notices() {
		result.Notices = append(result.Notices, p.Spell(notice))
	}
	if p.Continuous {
		result.Position = &p.position
	}
	return result.encode(), nil
}

// maxSpooled is the most of a Parquet or Arrow file that is put on the gateway's disk, to be read from its end.
const maxSpooled = 1 << 30

// blame is for an error of reading the body.
func (p *httpPut) blame(err error) error {
	if errors.Is(err, errStalled) || errors.Is(err, weir.ErrTooLarge) {
		return err
	}
	return badRequest(errors.New(p.Spell(err.Error())))
}

func (p *httpPut) produce(ctx context.Context, table *files.Table) error {
	if p.after != nil {
		if last, err := p.sink.Position(ctx); err != nil {
			return err
		} else if last != *p.after {
			return fmt.Errorf("nothing was stored: %w: its last commit has %q", errMoved, last)
		}
	}
	var unsent error
	err := table.Inputs[0].Each(func(rec arrow.Record) error {
		unsent = p.send(ctx, rec)
		return unsent
	})
	switch {
	case unsent != nil:
		return unsent
	case err != nil:
		return p.blame(err)
	case p.Continuous:
		if err := p.sink.Commit(ctx, p.position); err != nil {
			return err
		}
	}
	return p.sink.Finish(ctx)
}
