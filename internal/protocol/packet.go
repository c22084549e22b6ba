package protocol

import (
	"errors"

	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/internal/arrowipc"
	"github.com/weir/weir/internal/recycle"
	"github.com/weir/weir/internal/wire"
	"github.com/weir/weir/plugins"
)

const version = 1

// A packet is a frame, parsed.
type packet struct {
	version uint64
	from    string
	// The sender's incarnation, and the receiver's if the sender knows it.
	fromRun, toRun uint64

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

// A segment is what a data frame adds to its channel.
type segment struct {
	seq  uint64
	kind string
	// position is where it ends, in the terms of credit: after all of the
	// channel's payloads so far, and all credit that was given back.
	position uint64
	// Those of a block with its last fragment, and the channel's with wire.KindEnd.
	rows, bytes uint64
	size        int
	// The payload of a frame on its way out may be in pieces instead.
	payload []byte
	pieces  arrowipc.Pieces
	recycle func() // of a payload that came in
	sum     uint32 // of a payload on its way out
}

type number struct {
	name  string
	value *uint64
}

// numbers lists the headers that hold a number.
func (p *packet) numbers() []number {
	all := []number{
		{"Version", &p.version}, {"From-Run", &p.fromRun}, {"To-Run", &p.toRun},
		{"Seq", &p.segment.seq}, {"Position", &p.segment.position}, {"Rows", &p.segment.rows}, {"Bytes", &p.segment.bytes},
		{"Fingerprint", &p.report.fingerprint}, {"Sink", &p.report.self}, {"Source", &p.report.peer},
		{"Want", &p.report.want}, {"Need", &p.report.need}, {"Returned", &p.report.returned}, {"More", &p.more},
	}
	if p.control {
		return all[:3]
	}
	return all
}

// A Batch is frames on their way to a transport.
type Batch struct {
	Frames  []plugins.Frame
	packets []packet
}

// Release is called once the transport no longer needs the frames.
func (b Batch) Release() {
	for i := range b.packets {
		if buffer := b.packets[i].buffer; buffer != nil {
			buffer.Release()
		}
		if s := b.packets[i].segment; s.pieces != nil {
			recycle.Allocator{}.Free(s.payload)
		}
	}
}

func seal(packets []packet) Batch {
	b := Batch{packets: packets}
	for i := range packets {
		p := &packets[i]
		if s := &p.segment; s.pieces != nil {
			s.payload = s.pieces.Append(recycle.Allocator{}.Allocate(s.size)[:0])
			s.sum = wire.Sum(s.payload)
		}
		f := plugins.Frame{Control: p.control, Payload: p.segment.payload, Headers: make([]plugins.Header, 0, 16)}
		wire.Add(&f, "From", p.from)
		if !p.control {
			f.Channel = p.report.channel
			wire.Add(&f, "Kind", p.segment.kind)
		}
		for _, n := range p.numbers() {
			wire.AddNumber(&f, n.name, *n.value)
		}
		wire.SealSummed(&f, p.segment.sum)
		b.Frames = append(b.Frames, f)
	}
	return b
}

var errMalformed = errors.New("malformed frame")

func parse(f plugins.Frame) (p packet, err error) {
	p.control, p.from = f.Control, wire.Get(f, "From")
	if !wire.Intact(f) || !wire.IsToken(p.from) || f.Control != (f.Channel == "") {
		return p, errMalformed
	}
	for _, n := range p.numbers() {
		if *n.value, err = wire.Number(f, n.name); err != nil {
			return p, err
		}
		if p.version != version {
			return p, nil // the rest may mean something else
		}
	}
	if p.control {
		p.reports, err = parseReports(f.Payload)
		return p, err
	}
	p.report.channel, p.report.fromSink, p.report.attached = f.Channel, true, true
	s := &p.segment
	s.kind, s.payload, s.size, s.recycle = wire.Get(f, "Kind"), f.Payload, len(f.Payload), f.Recycle
	known := s.kind == wire.KindBlock || s.kind == wire.KindPart || s.kind == wire.KindEnd
	if !known || (s.kind == wire.KindEnd) != (len(s.payload) == 0) || !p.report.valid() {
		return p, errMalformed
	}
	return p, nil
}
