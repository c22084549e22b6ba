package gateway

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/weir/weir/broker/gateway/internal/flightpb"
	"github.com/weir/weir/internal/columnar/arrowipc"
	"github.com/weir/weir/internal/memory/recycle"
)

// The numbers of FlightData's fields.
const headerField, metadataField, bodyField protowire.Number = 2, 3, 1000

// sendPart returns once a message has left this process. gRPC's own Send returns when
// it is queued, which would let a download give up its turn and keep its memory.
func sendPart(stream flightpb.GetStream, part arrowipc.Part, metadata string) error {
	head := protowire.AppendBytes(protowire.AppendTag(nil, headerField, protowire.BytesType), part.Header)
	if metadata != "" {
		head = protowire.AppendString(protowire.AppendTag(head, metadataField, protowire.BytesType), metadata)
	}
	head = protowire.AppendVarint(protowire.AppendTag(head, bodyField, protowire.BytesType), uint64(len(part.Body)))
	written := make(receipt)
	if mem.IsBelowBufferPoolingThreshold(cap(part.Body)) {
		close(written) // gRPC does not give back so small a buffer
	}
	if err := stream.SendMsg(mem.BufferSlice{mem.SliceBuffer(head), mem.NewBuffer(&part.Body, written)}); err != nil {
		return err
	}
	select {
	case <-written:
		return nil
	case <-stream.Context().Done():
		return stream.Context().Err()
	}
}

// A receipt poses as the pool of one body from [arrowipc.Encoder.Parts], and is closed when gRPC is done with that.
type receipt chan struct{}

func (r receipt) Get(length int) *[]byte { return new(make([]byte, length)) }

func (r receipt) Put(body *[]byte) {
	recycle.Allocator{}.Free(*body)
	close(r)
}

// passEncoded lets sendPart give gRPC bytes in place of a message.
func passEncoded() grpc.ServerOption {
	return grpc.ForceServerCodecV2(passingCodec{encoding.GetCodecV2("proto")})
}

type passingCodec struct{ encoding.CodecV2 }

func (c passingCodec) Marshal(v any) (mem.BufferSlice, error) {
	if encoded, ok := v.(mem.BufferSlice); ok {
		return encoded, nil
	}
	return c.CodecV2.Marshal(v)
}
