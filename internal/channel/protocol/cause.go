package protocol

import (
	"context"
	"errors"
	"strings"

	"github.com/weir/weir"
)

// A cause is an error in the form in which it crosses the wire.
type cause struct {
	kinds uint64 // bit i says that it is sentinels[i]
	text  string
	code  code
}

// A code is the [weir.CodeError] of a cause. Its detail is the end of the cause's text, since
// a node of the first release would not pass over a further text.
type code struct {
	present          bool
	value, detailLen uint64 // value has the bits of an int64
}

// The order is part of the protocol: add only at the end.
var sentinels = []error{
	context.Canceled, context.DeadlineExceeded,
	weir.ErrClosed, weir.ErrAborted, weir.ErrTruncated, weir.ErrUnconfirmed,
	weir.ErrOpenTimeout, weir.ErrPeerLost, weir.ErrDeliveryTimeout, weir.ErrCorrupt,
	weir.ErrMismatch, weir.ErrSchema, weir.ErrDuplicate, weir.ErrTooLarge, weir.ErrLeak,
	weir.ErrNotFound, weir.ErrSuperseded, weir.ErrStoreFull, weir.ErrUnsorted, weir.ErrTrimmed,
}

// maxCause lets a report fit the smallest frame. A detail may take half of it.
const maxCause, maxDetail = 2 << 10, 1 << 10

// abortedBy returns the ending that carries err to the other end, its text cut to maxCause.
func abortedBy(err error) ending {
	c := cause{text: err.Error()}
	var detail string
	if coded, ok := errors.AsType[*weir.CodeError](err); ok {
		if !strings.HasSuffix(c.text, coded.Detail) {
			c.text += ": " + coded.Detail
		}
		c.text, detail = strings.TrimSuffix(c.text, coded.Detail), coded.Detail[:min(len(coded.Detail), maxDetail)]
		c.code = code{true, uint64(coded.Code), uint64(len(detail))}
	}
	room := maxCause - len(detail)
	if over := len(c.text) - room; over > 0 { // the root of an error is at its end
		c.text = strings.ToValidUTF8(c.text[:room/2]+" ... "+c.text[room/2+over+5:], "")
	}
	c.text += detail
	for i, sentinel := range sentinels {
		if errors.Is(err, sentinel) {
			c.kinds |= 1 << i
		}
	}
	return ending{outcomeAborted, c}
}

func (c cause) Error() string { return c.text }

func (c cause) Unwrap() []error {
	var kinds []error
	for i, sentinel := range sentinels {
		if c.kinds&(1<<i) != 0 {
			kinds = append(kinds, sentinel)
		}
	}
	if c.code.present {
		kinds = append(kinds, &weir.CodeError{Code: int(c.code.value), Detail: c.text[len(c.text)-int(c.code.detailLen):]})
	}
	return kinds
}
