package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/weir/weir/broker/gateway/internal/flightpb"
	"github.com/weir/weir/internal/transfer/describing"
	"github.com/weir/weir/sources"
)

// An order is the body of a Flight action. HTTP has the same in its paths.
type order struct {
	Name   string         `json:"name"`
	Reader string         `json:"reader"`
	Cursor sources.Cursor `json:"cursor"`
}

// An action returns JSON, or nothing.
type action struct {
	name, description string
	do                func(*gateway, context.Context, order) ([]byte, error)
}

var actions = []action{
	{"describe", `{"name": NAME} gives what 'weir info --json' does, with each producer's position and each reader's lag`, (*gateway).describeExchange},
	{"save-cursor", `{"name": NAME, "reader": READER, "cursor": CURSOR} moves a named reader`, (*gateway).saveCursor},
	{"delete-reader", `{"name": NAME, "reader": READER} forgets a named reader`, (*gateway).deleteReader},
}

func (g *gateway) describeExchange(ctx context.Context, o order) ([]byte, error) {
	info, err := g.node.Lookup(ctx, o.Name)
	if err != nil {
		return nil, err
	}
	return json.Marshal(describing.New(info))
}

func (g *gateway) listExchanges(ctx context.Context, _ order) ([]byte, error) {
	all, err := g.node.List(ctx)
	if err != nil {
		return nil, err
	}
	reports := []describing.Report{}
	for _, info := range all {
		reports = append(reports, describing.New(info))
	}
	return json.Marshal(reports)
}

var errNameReader = badRequest(errors.New("name the reader"))

func (g *gateway) saveCursor(ctx context.Context, o order) ([]byte, error) {
	if o.Reader == "" {
		return nil, errNameReader
	} else if err := checkCursor(o.Cursor); err != nil {
		return nil, err
	}
	return nil, g.node.SaveCursor(ctx, o.Name, o.Reader, o.Cursor)
}

func (g *gateway) deleteReader(ctx context.Context, o order) ([]byte, error) {
	if o.Reader == "" {
		return nil, errNameReader
	}
	found, err := g.node.DeleteReader(ctx, o.Name, o.Reader)
	if err == nil && !found {
		err = fmt.Errorf("exchange %q has %w as %q", o.Name, errNoReader, o.Reader)
	}
	return nil, err
}

func (s *flightService) ListActions(_ *flightpb.Empty, stream flightpb.ActionTypeStream) error {
	arrived(stream.Context())
	for _, a := range actions {
		if err := stream.Send(&flightpb.ActionType{Type: a.name, Description: a.description}); err != nil {
			return err
		}
	}
	return nil
}

func (s *flightService) DoAction(wanted *flightpb.Action, stream flightpb.ActionStream) error {
	arrived(stream.Context())
	result, err := s.act(stream.Context(), wanted)
	if err == nil && result != nil {
		err = s.orDrop(stream.Context(), func() error { return stream.Send(&flightpb.Result{Body: result}) })
	}
	return statusOf(err)
}

func (s *flightService) act(ctx context.Context, wanted *flightpb.Action) ([]byte, error) {
	var names []string
	for _, a := range actions {
		if names = append(names, a.name); a.name != wanted.GetType() {
			continue
		}
		var o order
		if json.Unmarshal(wanted.GetBody(), &o) != nil || o.Name == "" {
			return nil, fmt.Errorf("%w: the body of %s is JSON: %s", errBadRequest, a.name, a.description)
		}
		return a.do(s.gateway, ctx, o)
	}
	return nil, fmt.Errorf("%w: there is no action %.64q; choose from %s", errors.ErrUnsupported, wanted.GetType(), strings.Join(names, ", "))
}
