package gateway

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/weir/weir/broker/gateway/internal/flightpb"
	"github.com/weir/weir/internal/columnar/arrowipc"
)

// A client that dies of an exception closes its stream as cleanly as one that has
// finished, so the end of a stream cannot stand for a commit.
const commitWord = "commit"

// positionWord asks for the position of a continuous producer's last commit.
const positionWord = "position"

var (
	errNoCommit    = badRequest(errors.New(`nothing was stored, as the stream ended with no commit; after the last batch, call writer.write_metadata(b"commit")`))
	errNoEnd       = badRequest(errors.New(`the stream ended with no commit, so its readers have failed; after the last batch, call writer.write_metadata(b"commit")`))
	errUncommitted = badRequest(errors.New(`the rows after the last commit were not stored; commit them with writer.write_metadata(b"commit=POSITION")`))
)

// DoPut is one run of one producer.
func (s *flightService) DoPut(stream flightpb.PutStream) error {
	arrived(stream.Context())
	if err := s.uploads.take(stream.Context()); err != nil {
		return statusOf(err)
	}
	defer s.uploads.leave()
	p := &put{receiver: receiver{gateway: s.gateway, stream: stream}}
	defer p.release()
	return statusOf(p.serve())
}

// A put is the messages of one DoPut.
type put struct {
	receiver
	upload
	decoder arrowipc.Decoder
}

func partOf(m *flightpb.FlightData) arrowipc.Part {
	return arrowipc.Part{Header: m.GetDataHeader(), Body: m.GetDataBody()}
}

func (p *put) serve() error {
	m, err := p.receive()
	if err == nil {
		p.name, err = parseDescriptor(m.GetFlightDescriptor(), p.flags())
	}
	if err == nil && len(m.GetDataHeader()) == 0 { // some clients send the descriptor alone
		m, err = p.receive()
	}
	if errors.Is(err, io.EOF) {
		return errNoCommit
	} else if err != nil {
		return err
	}
	schema, err := p.decoder.Begin(partOf(m))
	if err != nil {
		return badRequest(err)
	}
	if p.Continuous {
		_, err := p.serveUpload(p.stream.Context(), &p.upload, schema, p.feed)
		return err
	}
	counted, err := p.serveUpload(p.stream.Context(), &p.upload, schema, p.sendAll)
	if err != nil {
		return err
	}
	return p.confirm(counted)
}

// next sends the rows of the next message, and returns how many those were, and its metadata.
func (p *put) next() (rows int64, metadata string, err error) {
	m, err := p.receive()
	if err != nil || len(m.GetDataHeader()) == 0 {
		return 0, string(m.GetAppMetadata()), err
	}
	rec, err := p.decoder.Part(partOf(m))
	if err != nil || rec == nil {
		return 0, string(m.GetAppMetadata()), badRequest(err)
	}
	return rec.NumRows(), string(m.GetAppMetadata()), p.send(p.stream.Context(), rec)
}

// sendAll sends rows up to the commit, and finishes the sink.
func (p *put) sendAll() error {
	for {
		switch _, metadata, err := p.next(); {
		case errors.Is(err, io.EOF) && p.Live:
			return errNoEnd
		case errors.Is(err, io.EOF):
			return errNoCommit
		case err != nil:
			return err
		case metadata == commitWord:
			return p.sink.Finish(p.stream.Context())
		}
	}
}

// confirm tells the client what was stored, and waits for it to close the stream.
func (p *put) confirm(counted bool) error {
	if err := p.stream.Send(&flightpb.PutResult{AppMetadata: p.confirmation(counted).encode()}); err != nil {
		return err
	}
	_, err := p.receive()
	if !errors.Is(err, io.EOF) && !errors.Is(err, errStalled) { // the rows count, however late it leaves
		return errors.Join(err, fmt.Errorf("%w: what came after the commit was not stored; to commit again and again, add the option continuous", errBadRequest))
	}
	return nil
}

// feed sends rows into a continuous exchange, and commits them whenever the client says, until that closes the stream.
func (p *put) feed() error {
	ctx := p.stream.Context()
	position, err := p.sink.Position(ctx)
	if err != nil {
		return err
	}
	answers, flush := p.answerer()
	defer flush()
	for sent, committed := int64(0), int64(0); ; {
		rows, metadata, err := p.next()
		sent += rows
		switch word, given, _ := strings.Cut(metadata, "="); {
		case errors.Is(err, io.EOF) && sent > committed:
			return errUncommitted
		case errors.Is(err, io.EOF):
			return p.sink.Finish(ctx)
		case err != nil:
			return err
		case word == commitWord && utf8.ValidString(given):
			if err := p.sink.Commit(ctx, given); err != nil {
				return err
			}
			position, committed = given, sent
		case strings.HasPrefix(metadata, commitWord):
			return fmt.Errorf(`%w: %.40q is no commit; write b"commit", or b"commit=" and a position in UTF-8`, errBadRequest, metadata)
		case metadata != positionWord:
			continue
		}
		answers(confirmation{Stored: true, Rows: committed, Position: &position, Notices: p.Notices}.encode())
	}
}

// answerer sends answers beside the reading. A client need not read them, so when too many wait,
// the oldest is dropped. flush waits for the rest to go.
func (p *put) answerer() (answer func([]byte), flush func()) {
	waiting, sent := make(chan []byte, 256), make(chan struct{})
	go func() {
		defer close(sent)
		for metadata := range waiting {
			_ = p.stream.Send(&flightpb.PutResult{AppMetadata: metadata}) // reading fails too
		}
	}()
	answer = func(metadata []byte) {
		if len(waiting) == cap(waiting) {
			select {
			case <-waiting:
			default:
			}
		}
		waiting <- metadata
	}
	return answer, func() {
		close(waiting)
		_ = p.orDrop(p.stream.Context(), func() error {
			<-sent
			return nil
		})
	}
}
