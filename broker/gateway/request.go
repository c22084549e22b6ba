package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/apache/arrow/go/v15/arrow"
	"google.golang.org/grpc/codes"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/sources"
)

// A request names a partition. As JSON it is a Flight ticket.
type request struct {
	Name      string `json:"name"`
	Partition int    `json:"partition"`
	Follow    bool   `json:"follow,omitempty"`
	// Start keeps the tickets of one exchange from reading another of that name.
	Start sources.Cursor `json:"start,omitempty"`
	// Unreadable marks the ticket of an exchange that could not be described. If that has
	// recovered since, its first partition must not pass for all of it.
	Unreadable bool `json:"unreadable,omitempty"`
}

var (
	errIncomplete = errors.New("incomplete")
	errBadRequest = errors.New("bad request")
)

// open returns a partition's source, which the caller closes.
func (g *gateway) open(ctx context.Context, r request) (*sources.Source, *arrow.Schema, error) {
	info, err := g.node.Lookup(ctx, r.Name)
	if err != nil {
		return nil, nil, err
	}
	options := []broker.SourceOption{broker.From(cmp.Or(r.Start, info.Start))}
	switch n := len(info.Exchange.Consumers); {
	case r.Unreadable:
		return nil, nil, fmt.Errorf("%w: exchange %q could not be read when it was listed; ask for it again with GetFlightInfo", errBadRequest, r.Name)
	case r.Partition < 0 || r.Partition >= n:
		return nil, nil, fmt.Errorf("%w: exchange %q has no partition %d; they run from 0 to %d", errBadRequest, r.Name, r.Partition, n-1)
	case r.Follow:
		options = append(options, broker.Follow())
	case info.Exchange.Open:
		return nil, nil, fmt.Errorf("exchange %q is %w: it is open, and has not been sealed; try later", r.Name, errIncomplete)
	case len(info.Pending) > 0:
		return nil, nil, fmt.Errorf("exchange %q is %w: producer %d has not committed; try later, or ask to follow it", r.Name, errIncomplete, info.Pending[0])
	}
	source, err := g.node.Source(info.Exchange, r.Partition, options...)
	return source, info.Schema, err
}

// classify returns the gRPC code and the HTTP status of an error.
func classify(err error) (codes.Code, int) {
	for _, class := range []struct {
		err    error
		code   codes.Code
		status int
	}{
		{weir.ErrNotFound, codes.NotFound, http.StatusNotFound},
		{errBadRequest, codes.InvalidArgument, http.StatusBadRequest},
		{errIncomplete, codes.FailedPrecondition, http.StatusConflict},
		{weir.ErrMismatch, codes.FailedPrecondition, http.StatusConflict},
		{weir.ErrSchema, codes.FailedPrecondition, http.StatusConflict},
		{weir.ErrSuperseded, codes.AlreadyExists, http.StatusConflict},
		{weir.ErrStoreFull, codes.ResourceExhausted, http.StatusInsufficientStorage},
		{errBusy, codes.ResourceExhausted, http.StatusServiceUnavailable},
		{errStalled, codes.DeadlineExceeded, http.StatusRequestTimeout},
		{weir.ErrCorrupt, codes.DataLoss, http.StatusInternalServerError},
		{weir.ErrDeliveryTimeout, codes.Unavailable, http.StatusServiceUnavailable},
		{errors.ErrUnsupported, codes.Unimplemented, http.StatusNotImplemented},
	} {
		if errors.Is(err, class.err) {
			return class.code, class.status
		}
	}
	return codes.Aborted, http.StatusInternalServerError
}
