package gateway

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/gateway/internal/flightpb"
	"github.com/weir/weir/internal/columnar/arrowipc"
	"github.com/weir/weir/internal/transfer/sending"
	"github.com/weir/weir/sinks"
)

// A client that dies of an exception closes its stream as cleanly as one that has
// finished, so the end of a stream cannot stand for a commit.
const commitWord = "commit"

var errNoCommit = fmt.Errorf(`%w: nothing was stored, as the stream ended with no commit; after the last batch, call writer.write_metadata(b"commit")`, errBadRequest)

// DoPut is one attempt of one producer.
func (s *flightService) DoPut(stream flightpb.PutStream) error {
	arrived(stream.Context())
	if err := s.uploads.take(stream.Context()); err != nil {
		return statusOf(err)
	}
	defer s.uploads.leave()
	return statusOf(s.put(stream))
}

// An upload is the messages of one DoPut.
type upload struct {
	receiver
	decoder arrowipc.Decoder
}

func (u *upload) next() (*flightpb.FlightData, error) {
	m, err := u.receive()
	if errors.Is(err, io.EOF) {
		return nil, errNoCommit
	}
	return m, err
}

func partOf(m *flightpb.FlightData) arrowipc.Part {
	return arrowipc.Part{Header: m.GetDataHeader(), Body: m.GetDataBody()}
}

func (s *flightService) put(stream flightpb.PutStream) error {
	u, flags := &upload{receiver: receiver{gateway: s.gateway, stream: stream}}, newFlags()
	defer u.release()
	var producer sending.Producer
	producer.Register(flags)
	m, err := u.next()
	if err != nil {
		return err
	}
	name, err := parseDescriptor(m.GetFlightDescriptor(), flags)
	if err != nil {
		return err
	}
	if len(m.GetDataHeader()) == 0 { // some clients send the descriptor alone
		if m, err = u.next(); err != nil {
			return err
		}
	}
	var ex broker.Exchange
	schema, err := u.decoder.Begin(partOf(m))
	if err == nil {
		err = producer.Check()
	}
	if err == nil {
		ex, err = producer.Exchange(name, schema)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errBadRequest, err)
	}

	sink, err := producer.Open(stream.Context(), s.node, ex, schema)
	if err != nil {
		return err
	}
	err = u.into(ex, sink, func(err error) bool {
		_, err = producer.Outcome(name, err)
		return err == nil
	})
	sink.Abort(err)
	stored, err := producer.Outcome(name, err)
	if err != nil {
		return err
	}
	return u.confirm(stored, sending.Rows(ex.Route, sink))
}

// into sends rows up to the commit, and finishes the sink. It reads on past an
// error that is harmless, so that the client can finish as usual.
func (u *upload) into(ex broker.Exchange, sink sinks.Sink, harmless func(error) bool) error {
	ctx := u.stream.Context()
	for {
		m, err := u.next()
		if err != nil {
			return err
		}
		if len(m.GetDataHeader()) > 0 {
			rec, err := u.decoder.Part(partOf(m))
			if err != nil {
				return fmt.Errorf("%w: %w", errBadRequest, err)
			}
			if rec != nil {
				if err := sending.Send(ctx, ex, sink, rec); !harmless(err) {
					return err
				}
			}
		}
		if string(m.GetAppMetadata()) == commitWord {
			return sink.Finish(ctx)
		}
	}
}

// confirm tells the client what was stored, and waits for it to close the stream.
func (u *upload) confirm(stored bool, rows int64) error {
	result := struct {
		Stored bool  `json:"stored"`
		Rows   int64 `json:"rows"`
	}{Stored: stored}
	if stored {
		result.Rows = rows
	}
	metadata, _ := json.Marshal(result) // cannot fail
	if err := u.stream.Send(&flightpb.PutResult{AppMetadata: metadata}); err != nil {
		return err
	}
	_, err := u.receive()
	if !errors.Is(err, io.EOF) && !errors.Is(err, errStalled) { // the rows count, however late it leaves
		return errors.Join(err, fmt.Errorf("%w: what came after the commit was not stored", errBadRequest))
	}
	return nil
}
