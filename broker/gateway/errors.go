package gateway

import (
	"errors"
	"fmt"
	"net/http"

	"google.golang.org/grpc/codes"

	"github.com/weir/weir"
)

var (
	errIncomplete = errors.New("incomplete")
	errBadRequest = errors.New("bad request")
	errNoReader   = errors.New("no such reader")
	errMoved      = errors.New("the producer is at another position")
)

// badRequest blames the client for an error, which may be nil.
func badRequest(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", errBadRequest, err)
}

// classify returns the gRPC code and the HTTP status of an error.
func classify(err error) (codes.Code, int) {
	for _, class := range []struct {
		err    error
		code   codes.Code
		status int
	}{
		{weir.ErrNotFound, codes.NotFound, http.StatusNotFound},
		{errNoReader, codes.NotFound, http.StatusNotFound},
		{errBadRequest, codes.InvalidArgument, http.StatusBadRequest},
		{errIncomplete, codes.FailedPrecondition, http.StatusConflict},
		{weir.ErrMismatch, codes.FailedPrecondition, http.StatusConflict},
		{weir.ErrSchema, codes.FailedPrecondition, http.StatusConflict},
		{weir.ErrSuperseded, codes.AlreadyExists, http.StatusConflict},
		{weir.ErrDuplicate, codes.AlreadyExists, http.StatusConflict},
		{errMoved, codes.FailedPrecondition, http.StatusPreconditionFailed},
		{weir.ErrTrimmed, codes.OutOfRange, http.StatusGone},
		{weir.ErrOpenTimeout, codes.DeadlineExceeded, http.StatusGatewayTimeout},
		{weir.ErrTooLarge, codes.InvalidArgument, http.StatusRequestEntityTooLarge},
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
