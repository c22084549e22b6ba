package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/spf13/pflag"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/transfer/sending"
	"github.com/weir/weir/sinks"
)

// An upload is one run of a producer, by a client of Flight or HTTP.
type upload struct {
	sending.Producer
	name string
	wait time.Duration // for the readers of a live exchange

	ex   broker.Exchange
	sink *sinks.Shuffle
}

// flags returns the options that a producer may give.
func (u *upload) flags() *pflag.FlagSet {
	flags := newFlags()
	u.ViaGateway = true
	u.Register(flags)
	flags.DurationVar(&u.wait, "wait", 0, "")
	return flags
}

// serveUpload opens the sink of an upload, and has produce bring it to its end. It reports whether that counted.
func (g *gateway) serveUpload(ctx context.Context, u *upload, schema *arrow.Schema, produce func() error) (counted bool, err error) {
	if u.wait < 0 || u.wait > 0 && !u.Live {
		return false, badRequest(errors.New("wait is a time, and only a live producer waits"))
	}
	if err = u.Check(); err == nil {
		u.ex, err = u.Exchange(u.name, schema)
	}
	if err != nil {
		return false, badRequest(err)
	}
	node := g.node
	if u.Live {
		if node, err = g.liveOpener(u.wait)(ctx, u.NodeName(u.name), 1); err != nil {
			return false, err
		}
		defer func() { err = errors.Join(err, node.Close()) }()
	}
	if u.sink, err = u.Open(ctx, node, u.ex, schema); err != nil {
		return false, err
	}
	ended := produce()
	u.sink.Abort(causeFor(ctx, ended))
	return ended == nil, u.Explain(ctx, node, u.name, ended)
}

// send goes on past an error that is harmless, so that the client can finish as usual.
func (u *upload) send(ctx context.Context, rec arrow.Record) error {
	if err := u.Send(ctx, u.ex, u.sink, rec); !u.Harmless(err) {
		return err
	}
	return nil
}

// A confirmation tells a client what became of its rows.
type confirmation struct {
	Stored bool  `json:"stored"`
	Rows   int64 `json:"rows"`
	// Position is set in a continuous exchange.
	Position *string  `json:"position,omitempty"`
	Notices  []string `json:"notices,omitempty"`
}

func (u *upload) confirmation(counted bool) confirmation {
	if !counted {
		return confirmation{}
	}
	return confirmation{Stored: !u.Live, Rows: sending.Rows(u.ex.Route, u.sink), Notices: u.Notices}
}

func (c confirmation) encode() []byte {
	text, _ := json.Marshal(c) // strings and numbers cannot fail
	return text
}
