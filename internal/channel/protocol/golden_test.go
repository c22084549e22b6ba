package protocol

import (
	"context"
	"encoding/hex"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel/wire"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
)

// The expected bytes follow docs/protocol.md. They are version 1, and never change.

var (
	everyField = report{
		channel: "q.x.0.1", attached: true, refused: true, fingerprint: 1, self: 2, peer: 3, want: 6, need: 5, returned: 4,
		acked: 7, credit: 8, frameSize: 300, ending: ending{outcomeAborted, cause{kinds: 9, text: "no"}}, watermark: watermark{10, 11, 12},
	}
	everyNumber, bothTexts = "0102030605040708ac0203090a0b0c", "07712e782e302e31" + "026e6f"
)

func TestAReportKeepsItsBytes(t *testing.T) {
	if got := hex.EncodeToString(everyField.appendTo(nil)); got != "060e"+everyNumber+bothTexts {
		t.Errorf("it is written as %s", got)
	}
	for name, text := range map[string]string{
		"as it is":                          "060e" + everyNumber + bothTexts,
		"with a later flag and two numbers": "4610" + everyNumber + "ff017f" + bothTexts,
	} {
		got, err := parseReports(testkit.Must(hex.DecodeString(text + text)))
		if err != nil || !reflect.DeepEqual(got, []report{everyField, everyField}) {
			t.Errorf("%s, it is read as %+v, %v", name, got, err)
		}
	}
}

func TestErrorsKeepTheirBits(t *testing.T) {
	for err, bit := range map[error]int{
		context.Canceled: 0, context.DeadlineExceeded: 1, weir.ErrClosed: 2, weir.ErrAborted: 3, weir.ErrTruncated: 4,
		weir.ErrUnconfirmed: 5, weir.ErrOpenTimeout: 6, weir.ErrPeerLost: 7, weir.ErrDeliveryTimeout: 8, weir.ErrCorrupt: 9,
		weir.ErrMismatch: 10, weir.ErrSchema: 11, weir.ErrDuplicate: 12, weir.ErrTooLarge: 13, weir.ErrLeak: 14,
		weir.ErrNotFound: 15, weir.ErrSuperseded: 16, weir.ErrStoreFull: 17, weir.ErrUnsorted: 18,
	} {
		if got := abortedBy(err).cause.kinds; got != 1<<bit {
			t.Errorf("%q is %b, want bit %d", err, got, bit)
		}
	}
}

func TestADataFrameKeepsItsHeaders(t *testing.T) {
	payload := []byte("rows")
	sent := packet{
		version: 1, from: "a", fromIncarnation: 1, toIncarnation: 2, more: 1,
		report:  report{channel: "q.x.0.1", fromSink: true, attached: true, fingerprint: 3, self: 4, peer: 5, want: 9, need: 8, returned: 7},
		segment: segment{seq: 10, kind: wire.KindBlock, position: 6, rows: 11, last: true, totalRows: 12, totalBytes: 13, size: 4, payload: payload},
	}
	frame := plugins.Frame{Channel: "q.x.0.1", Payload: payload}
	for _, h := range [][2]string{
		{"Version", "1"}, {"From", "a"}, {"Kind", "block"}, {"Seq", "10"}, {"Rows", "11"},
		{"State", "1 2 3 4 5 6 9 8 7 1"}, {"End", "12 13"}, {"Checksum", "7923180620875569426"},
	} {
		wire.Add(&frame, h[0], h[1])
	}
	summed := sent
	summed.segment.sum = wire.Sum(payload)
	if got := summed.frame(); !reflect.DeepEqual(got, frame) {
		t.Errorf("it is written as %v", got)
	}

	later := frame
	later.Headers = slices.Clone(frame.Headers[:7]) // all but the checksum
	later.Headers[5].Value += " 99"
	wire.Add(&later, "Unheard-Of", "text")
	wire.Seal(&later)
	for _, f := range []plugins.Frame{frame, later} {
		if got, err := parse(f); err != nil || !reflect.DeepEqual(got, sent) {
			t.Errorf("%v is read as %+v, %v", f.Headers, got, err)
		}
	}
}

func TestACodeKeepsItsBytes(t *testing.T) {
	coded := report{ending: abortedBy(fmt.Errorf("x: %w", &weir.CodeError{Code: 5, Detail: "no"}))}
	want := "1010" + "000000000000000000" + "03" + "00000000" + "0502" + "00" + "0d" + hex.EncodeToString([]byte("x: code 5: no"))
	if got := hex.EncodeToString(coded.appendTo(nil)); got != want {
		t.Errorf("it is written as %s", got)
	}
}
