package plugins_test

import (
	"errors"
	"io"
	"reflect"
	"testing"

	"github.com/weir/weir/plugins"
)

func TestAFrameSurvivesItsBinaryForm(t *testing.T) {
	want := plugins.Frame{Control: true, Channel: "q.x.0.1", Headers: []plugins.Header{{"Seq", "7"}, {"Kind", ""}}, Payload: []byte("rows")}
	b, err := want.AppendBinary(nil)
	var got plugins.Frame
	if err := errors.Join(err, got.UnmarshalBinary(b)); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v", got, err)
	}
	head := len(b) - len(want.Payload)
	if len(b) != want.Size() || head%8 != 0 {
		t.Errorf("%d bytes, with the payload at %d; Size says %d", len(b), head, want.Size())
	}
	for n := range head {
		if got.UnmarshalBinary(b[:n]) == nil {
			t.Errorf("%d bytes passed for a frame", n)
		}
	}
}

func TestAPermanentErrorIsStillItself(t *testing.T) {
	err := plugins.Permanent(io.ErrClosedPipe)
	if !errors.Is(err, plugins.ErrPermanent) || !errors.Is(err, io.ErrClosedPipe) || err.Error() != io.ErrClosedPipe.Error() {
		t.Errorf("got %v", err)
	}
}
