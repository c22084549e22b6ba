package protocol

import (
	"encoding/binary"

	"github.com/weir/weir/internal/channel/wire"
)

// A report is the whole state of one end of a channel. The other end keeps the highest of each
// position and the latest watermark, so reports may be lost, repeated and reordered.
type report struct {
	channel     string
	fromSink    bool
	fingerprint uint64
	// The nonce of this end, and of the other or zero while that is unknown.
	self, peer uint64
	// attached is clear while a receiving node holds frames for a source that
	// does not exist yet.
	attached bool

	// From a sink, as positions: how far it would like credit, how far it needs
	// credit for its next block, and how much credit it has given back.
	want, need, returned uint64
	watermark            watermark
	// From a source: the first sequence not received, the position up to which it
	// has reserved memory, and the frame size that it prefers. refused says that
	// it had no room for a first window.
	acked, credit, frameSize uint64
	refused                  bool

	ending
	// final marks a report made by link.reply, such as the confirmation of an ending. It gets no reply.
	final bool
}

// A watermark travels in reports, so that it needs no credit, and only the latest counts.
type watermark struct {
	number uint64 // from 1; zero if there has been none
	before uint64 // the sequence of the first frame after it
	time   uint64 // the bits of an int64
}

// An ending is how an end stopped.
type ending struct {
	outcome outcome
	cause   cause
}

type outcome uint64

const (
	live          outcome = iota
	outcomeDone           // the reader took everything
	outcomeClosed         // the reader wants no more
	outcomeAborted
	outcomeGone // the end gave its peer up, or is not known at all
)

// On the wire a report is its flags, a count and that many numbers, as unsigned varints, then
// the channel and the cause's text, each after its length. A later release may add flags and numbers.

func (r *report) flags() [5]*bool {
	return [...]*bool{&r.fromSink, &r.attached, &r.refused, &r.final, &r.cause.code.present}
}

// numbers returns them all, and how many of them are on the wire. That depends on the flags.
func (r *report) numbers() (all [16]*uint64, n int) {
	all = [...]*uint64{
		&r.fingerprint, &r.self, &r.peer, &r.want, &r.need, &r.returned,
		&r.acked, &r.credit, &r.frameSize, (*uint64)(&r.outcome), &r.cause.kinds,
		&r.watermark.number, &r.watermark.before, &r.watermark.time,
		&r.cause.code.value, &r.cause.code.detailLen,
	}
	if r.cause.code.present {
		return all, len(all)
	}
	return all, len(all) - 2
}

func (r *report) appendTo(b []byte) []byte {
	var flags uint64
	for i, flag := range r.flags() {
		if *flag {
			flags |= 1 << i
		}
	}
	numbers, count := r.numbers()
	b = append(binary.AppendUvarint(b, flags), byte(count))
	for _, n := range numbers[:count] {
		b = binary.AppendUvarint(b, *n)
	}
	for _, text := range [...]string{r.channel, r.cause.text} {
		b = append(binary.AppendUvarint(b, uint64(len(text))), text...)
	}
	return b
}

func parseReports(b []byte) ([]report, error) {
	ok := true
	number := func() uint64 {
		value, n := binary.Uvarint(b)
		ok = ok && n > 0
		b = b[max(n, 0):]
		return value
	}
	text := func() string {
		n := number()
		ok = ok && n <= uint64(len(b))
		if !ok {
			return ""
		}
		s := string(b[:n])
		b = b[n:]
		return s
	}
	var reports []report
	for len(b) > 0 {
		var r report
		flags := number()
		for i, flag := range r.flags() {
			*flag = flags&(1<<i) != 0
		}
		count := number()
		numbers, known := r.numbers()
		for _, n := range numbers[:known] {
			*n, count = number(), count-1
		}
		for ; ok && count > 0; count-- {
			number()
		}
		r.channel, r.cause.text = text(), text()
		if !ok || !r.valid() {
			return nil, errMalformed
		}
		reports = append(reports, r)
	}
	return reports, nil
}

// valid keeps positions far from overflow, and replies within a frame.
func (r *report) valid() bool {
	return max(r.want, r.credit) < 1<<62 && max(r.need, r.returned) <= r.want &&
		r.outcome <= outcomeGone && len(r.channel) <= 4*wire.MaxToken && len(r.cause.text) <= maxCause &&
		r.cause.code.detailLen <= uint64(len(r.cause.text))
}
