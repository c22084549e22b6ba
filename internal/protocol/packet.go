package protocol

import (
	"errors"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/plugins"
)

const (
	version = 1
	// maxHead bounds a frame's size, less its payload.
	maxHead = 768
)

// A packet is a frame, parsed.
type packet struct {
	version uint64
	from    string
	// The sender's incarnation, and the receiver's if the sender knows it.
	fromRun, toRun uint64

	control bool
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
	// Those of a block with its last fragment, and the channel's with kindEnd.
	rows, bytes uint64
	payload     []byte
}

const (
	kindBlock = "block" // a whole block, or its last fragment
	kindPart  = "part"  // a fragment with more to come
	kindEnd   = "end"
)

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
		{"Want", &p.report.want}, {"Need", &p.report.need}, {"Returned", &p.report.returned},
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
	}
}

func seal(packets []packet) Batch {
	b := Batch{packets: packets}
	for i := range packets {
		p := &packets[i]
		f := plugins.Frame{Control: p.control, Payload: p.segment.payload, Headers: make([]plugins.Header, 0, 16)}
		add := func(name, value string) { f.Headers = append(f.Headers, plugins.Header{Name: name, Value: value}) }
		add("From", p.from)
		if !p.control {
			f.Channel = p.report.channel
			add("Kind", p.segment.kind)
		}
		for _, n := range p.numbers() {
			add(n.name, strconv.FormatUint(*n.value, 10))
		}
		add("Checksum", checksum(f))
		b.Frames = append(b.Frames, f)
	}
	return b
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksum covers the channel, all other headers in the order of their names,
// and the payload. It is the same in every version, so that a node can tell
// another version from damage.
func checksum(f plugins.Frame) string {
	head := append(make([]byte, 0, maxHead), f.Channel...)
	headers := slices.Clone(f.Headers)
	slices.SortFunc(headers, func(a, b plugins.Header) int { return strings.Compare(a.Name, b.Name) })
	for _, h := range headers {
		if h.Name != "Checksum" {
			head = append(append(append(append(head, '\n'), h.Name...), ':'), h.Value...)
		}
	}
	sum := crc32.Checksum(append(head, '\n'), castagnoli)
	return strconv.FormatUint(uint64(crc32.Update(sum, castagnoli, f.Payload)), 10)
}

var errMalformed = errors.New("malformed frame")

func parse(f plugins.Frame) (p packet, err error) {
	header := func(name string) string {
		for _, h := range f.Headers {
			if h.Name == name {
				return h.Value
			}
		}
		return ""
	}
	p.control, p.from = f.Control, header("From")
	if header("Checksum") != checksum(f) || !isToken(p.from) || f.Control != (f.Channel == "") {
		return p, errMalformed
	}
	for _, n := range p.numbers() {
		if *n.value, err = strconv.ParseUint(header(n.name), 10, 64); err != nil {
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
	s.kind, s.payload = header("Kind"), f.Payload
	known := s.kind == kindBlock || s.kind == kindPart || s.kind == kindEnd
	if !known || (s.kind == kindEnd) != (len(s.payload) == 0) || !p.report.valid() {
		return p, errMalformed
	}
	return p, nil
}
