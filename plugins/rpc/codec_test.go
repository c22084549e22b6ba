package rpc

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
	pb "github.com/weir/weir/plugins/rpc/internal/channelv1"
)

func TestABatchIsTheGeneratedMessageOnTheWire(t *testing.T) {
	frames := []plugins.Frame{{Channel: "q.x.0.0", Payload: bytes.Repeat([]byte{7}, 5000)}, {Control: true}}
	want := &pb.Outgoing{Node: "n", Control: true, Frames: testkit.Must(encodeFrames(frames))}
	var got pb.Outgoing
	testkit.Check(t, proto.Unmarshal(testkit.Must(newCodec().Marshal(outgoing(&pb.Outgoing{Node: "n", Control: true}, frames))).Materialize(), &got))
	if !proto.Equal(&got, want) {
		t.Errorf("the generated code reads %v", &got)
	}

	// A later version may add fields.
	wire := protowire.AppendFixed64(protowire.AppendTag(testkit.Must(proto.Marshal(want)), 9, protowire.Fixed64Type), 1)
	var head pb.Outgoing
	b := outgoing(&head, nil)
	testkit.Check(t, newCodec().Unmarshal(mem.BufferSlice{mem.SliceBuffer(wire[:100]), mem.SliceBuffer(wire[100:])}, b))
	if head.GetNode() != "n" || !head.GetControl() || len(b.frames) != 2 || !bytes.Equal(b.frames[0].Payload, frames[0].Payload) {
		t.Errorf("it reads %v and %d frames", &head, len(b.frames))
	}
	for n := range wire {
		cut := outgoing(new(pb.Outgoing), nil)
		if ours, theirs := newCodec().Unmarshal(mem.BufferSlice{mem.SliceBuffer(wire[:n])}, cut), proto.Unmarshal(wire[:n], &got); (ours == nil) != (theirs == nil) {
			t.Fatalf("cut at %d, it says %v and the generated code %v", n, ours, theirs)
		}
	}
}

// BenchmarkCodecAgainstGenerated sends a batch through both codecs in turn, from frames to gRPC's
// buffers and back. Its "speedup" is the generated code's time over that of the batch codec.
func BenchmarkCodecAgainstGenerated(b *testing.B) {
	for _, size := range []int{4 << 10, 128 << 10} {
		b.Run(fmt.Sprintf("%dKiB", size>>10), func(b *testing.B) {
			frames := slices.Repeat([]plugins.Frame{{Channel: "q.x.0.0", Payload: make([]byte, size)}}, 8)
			c := newCodec()
			roundTrip := func(in, out any) {
				data := testkit.Must(c.Marshal(in))
				testkit.Check(b, c.Unmarshal(data, out))
				data.Free()
			}
			var byHand, generated time.Duration
			for b.Loop() {
				start := time.Now()
				got := outgoing(new(pb.Outgoing), nil)
				roundTrip(outgoing(&pb.Outgoing{Node: "n"}, frames), got)
				for _, f := range got.frames {
					f.Recycle()
				}
				byHand += time.Since(start)

				start = time.Now()
				var message pb.Outgoing
				roundTrip(&pb.Outgoing{Node: "n", Frames: testkit.Must(encodeFrames(frames))}, &message)
				testkit.Must(decodeFrames(message.GetFrames()))
				generated += time.Since(start)
			}
			b.ReportMetric(float64(generated)/float64(byHand), "speedup")
		})
	}
}
