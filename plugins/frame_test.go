package plugins_test

import (
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"

	"github.com/weir/weir/plugins"
)

func TestAFrameSurvivesItsBinaryForm(t *testing.T) {
	want := plugins.Frame{Control: true, Channel: "q.x.0.1", Headers: []plugins.Header{{"Seq", "7"}, {"Kind", ""}}, Payload: []byte("rows")}
	b, err := want.AppendBinary(nil)
	got, parseErr := plugins.ParseFrame(b)
	if err := errors.Join(err, parseErr); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v", got, err)
	}
	head := len(b) - len(want.Payload)
	if len(b) != want.Size() || head%8 != 0 {
		t.Errorf("%d bytes, with the payload at %d; Size says %d", len(b), head, want.Size())
	}
	for n := range head {
		if _, err := plugins.ParseFrame(b[:n]); err == nil {
			t.Errorf("%d bytes passed for a frame", n)
		}
	}
}

// Plugins, TCP peers and stored data of other releases depend on these bytes.
func TestTheBinaryFormIsFixed(t *testing.T) {
	for _, c := range []struct {
		frame plugins.Frame
		form  string
	}{
		{
			plugins.Frame{Control: true, Payload: []byte{}},
			"\x01\x00" + "\x00\x00" + "\x00\x00" + "\x00\x00",
		},
		{
			plugins.Frame{Channel: "q.x.0.1", Headers: []plugins.Header{{"Seq", "7"}, {"Kind", ""}}, Payload: []byte("rows")},
			"\x00\x00" + "\x02\x00" + "\x07\x00q.x.0.1" + "\x03\x00Seq" + "\x01\x007" + "\x04\x00Kind" + "\x00\x00" + "\x00\x00\x00" + "rows",
		},
		{ // a length of two bytes, and no padding
			plugins.Frame{Channel: strings.Repeat("c", 258), Payload: []byte("rows")},
			"\x00\x00" + "\x00\x00" + "\x02\x01" + strings.Repeat("c", 258) + "rows",
		},
	} {
		// Padding counts from the start of the frame, not of the buffer.
		if b, err := c.frame.AppendBinary([]byte("abc")); err != nil || string(b) != "abc"+c.form {
			t.Errorf("%+v is written as %q, %v", c.frame, b, err)
		}
		if got, err := plugins.ParseFrame([]byte(c.form)); err != nil || !reflect.DeepEqual(got, c.frame) {
			t.Errorf("%q is read as %+v, %v", c.form, got, err)
		}
	}
}

func TestAPermanentErrorIsStillItself(t *testing.T) {
	err := plugins.Permanent(io.ErrClosedPipe)
	if !errors.Is(err, plugins.ErrPermanent) || !errors.Is(err, io.ErrClosedPipe) || err.Error() != io.ErrClosedPipe.Error() {
		t.Errorf("got %v", err)
	}
}

func TestNoErrorIsNotMadePermanent(t *testing.T) {
	if err := plugins.Permanent(nil); err != nil {
		t.Errorf("got %#v", err)
	}
}
