package protocol

import (
	"errors"

	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/internal/channel/wire"
	"github.com/weir/weir/internal/columnar/arrowipc"
	"github.com/weir/weir/internal/memory/recycle"
	"github.com/weir/weir/plugins"
)

const version = 1

// A packet is a frame, parsed.
type packet struct {
	version uint64
	from    string // the sending node's token
	// The sender's incarnation, and the receiver's, or zero if the sender does not know it.
	fromIncarnation, toIncarnation uint64

	control bool
	// more, in a data frame, is 1 if another is about to follow it.
	more    uint64
	reports []report // of a control frame that came in
	// A data frame has a segment, and its sink's report rides along. A control
	// frame on its way out has only a payload.
	report  report
	segment segment
	buffer  *memory.Buffer // retained for a payload on its way out
}

// A segment is what a data frame adds to its channel: a block, a fragment of one, or the end.
type segment struct {
	seq  uint64
	kind string // wire.KindBlock, KindNote, KindPart or KindEnd
	// position is where it ends, in the terms of credit: after all of the
	// channel's payloads so far, and all credit that was given back.
	position uint64
	rows     uint64 // of a block, with its last fragment
	// last ends the channel, which has had so many rows and bytes in all.
	last                  bool
	totalRows, totalBytes uint64
	size                  int // of the payload
	// An outgoing frame may have pieces instead of a payload. They are joined each time it is sent.
	payload []byte
	pieces  arrowipc.Pieces
	recycle func() // gives an incoming payload back to the transport; may be nil
	sum     uint64 // the wire.Sum of an outgoing payload
}

// Outgoing is frames on their way to a transport.
type Outgoing struct {
	Frames  []plugins.Frame
	packets []packet
}

// Release is called once the transport no longer needs the frames.
func (b Outgoing) Release() {
	for i := range b.packets {
		if buffer := b.packets[i].buffer; buffer != nil {
			buffer.Release()
		}
		if s := b.packets[i].segment; s.pieces != nil {
			recycle.Allocator{}.Free(s.payload)
		}
	}
}

// encodePackets turns packets into frames. It copies and hashes, so it runs outside the lock.
func encodePackets(packets []packet) Outgoing {
	b := Outgoing{make([]plugins.Frame, len(packets)), packets}
	for i := range packets {
		p := &packets[i]
		s := &p.segment
		if s.pieces != nil {
			s.payload = s.pieces.Append(recycle.Allocator{}.Allocate(s.size)[:0])
		}
		if s.pieces != nil || p.control || s.kind == wire.KindEnd {
			s.sum = wire.Sum(s.payload)
		}
		b.Frames[i] = p.frame()
	}
	return b
}

func (p *packet) frame() plugins.Frame {
	s := &p.segment
	f := plugins.Frame{Control: p.control, Payload: s.payload, Headers: make([]plugins.Header, 0, 9)}
	wire.AddNumber(&f, "Version", p.version)
	wire.Add(&f, "From", p.from)
	if p.control {
		wire.AddNumber(&f, "State", p.fromIncarnation, p.toIncarnation)
	} else {
		r := &p.report
		f.Channel = r.channel
		wire.Add(&f, "Kind", s.kind)
		wire.AddNumber(&f, "Seq", s.seq)
		wire.AddNumber(&f, "Rows", s.rows)
		wire.AddNumber(&f, "State", p.fromIncarnation, p.toIncarnation, r.fingerprint, r.self, r.peer, s.position, r.want, r.need, r.returned, p.more)
	}
	if s.last {
		wire.AddNumber(&f, "End", s.totalRows, s.totalBytes)
	}
	wire.SealSummed(&f, s.sum)
	return f
}

var errMalformed = errors.New("malformed frame")

// parse checks and decodes a frame. Of one in another version it reads only the sender and version.
func parse(f plugins.Frame) (p packet, err error) {
	p.control, p.from = f.Control, wire.Get(f, "From")
	if !wire.Intact(f) || !wire.IsToken(p.from) || f.Control != (f.Channel == "") || !wire.Scan(f, "Version", &p.version) {
		return p, errMalformed
	}
	if p.version != version {
		return p, nil // the rest may mean something else
	}
	if p.control {
		if !wire.Scan(f, "State", &p.fromIncarnation, &p.toIncarnation) {
			return p, errMalformed
		}
		p.reports, err = parseReports(f.Payload)
		return p, err
	}
	r, s := &p.report, &p.segment
	r.channel, r.fromSink, r.attached = f.Channel, true, true
	s.kind, s.payload, s.size, s.recycle = wire.Get(f, "Kind"), f.Payload, len(f.Payload), f.Recycle
	s.last = wire.Scan(f, "End", &s.totalRows, &s.totalBytes)
	whole := wire.Scan(f, "Seq", &s.seq) && wire.Scan(f, "Rows", &s.rows) &&
		wire.Scan(f, "State", &p.fromIncarnation, &p.toIncarnation, &r.fingerprint, &r.self, &r.peer, &s.position, &r.want, &r.need, &r.returned, &p.more)
	if !whole || !s.valid() || !r.valid() {
		return p, errMalformed
	}
	return p, nil
}

func (s *segment) valid() bool {
	switch s.kind {
	case wire.KindBlock, wire.KindNote:
		return s.size > 0
	case wire.KindPart:
		return s.size > 0 && !s.last
	default:
		return s.kind == wire.KindEnd && s.size == 0 && s.last
	}
}
