package rpc

import (
	"encoding/binary"
	"errors"
	"io"

	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/weir/weir/internal/memory/recycle"
	"github.com/weir/weir/plugins"
	pb "github.com/weir/weir/plugins/rpc/internal/channelv1"
)

// A batch is a pb.Outgoing or pb.Incoming with its frames kept apart. On the wire it is
// that message. Going through the generated code would copy each frame twice more.
// BenchmarkCodecAgainstGenerated measures the gain.
type batch struct {
	head   proto.Message
	field  protowire.Number // of the frames
	frames []plugins.Frame
	// owned says that gRPC may keep the payloads, as it does after SendMsg has returned.
	owned bool
}

// The numbers of the field "frames" in channel.proto.
const outgoingFrames, incomingFrames = 3, 2

func outgoing(head *pb.Outgoing, frames []plugins.Frame) *batch {
	return &batch{head: head, field: outgoingFrames, frames: frames}
}

func incoming(head *pb.Incoming, frames []plugins.Frame) *batch {
	return &batch{head: head, field: incomingFrames, frames: frames, owned: true}
}

// A codec is gRPC's own for all but batches.
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{encoding.GetCodecV2(grpcproto.Name)} }

// pool gives gRPC buffers that need no zeroing.
type pool struct{}

func (pool) Get(size int) *[]byte { return new(recycle.Allocator{}.Allocate(size)) }
func (pool) Put(b *[]byte)        { recycle.Allocator{}.Free(*b) }

// onPut is the pool of a buffer that something else owns.
type onPut func()

func (onPut) Get(size int) *[]byte { return new(make([]byte, size)) }
func (f onPut) Put(*[]byte)        { f() }

// Marshal leaves out a frame that has no binary form. It was damaged on its way, and counts as lost.
func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	b, ok := v.(*batch)
	if !ok {
		return c.CodecV2.Marshal(v)
	}
	head, err := proto.Marshal(b.head)
	if err != nil {
		return nil, err
	}
	out := mem.BufferSlice{mem.SliceBuffer(head)}
	for _, f := range b.frames {
		// All that comes before the payload is one buffer, and the payload another.
		start := protowire.AppendVarint(protowire.AppendTag(nil, b.field, protowire.BytesType), uint64(f.Size()))
		payload := f.Payload
		f.Payload = nil
		start, err := f.AppendBinary(start)
		switch {
		case err != nil:
			continue
		case !b.owned:
			out = append(out, mem.SliceBuffer(start), mem.Copy(payload, pool{}))
		case f.Recycle != nil:
			out = append(out, mem.SliceBuffer(start), mem.NewBuffer(&payload, onPut(f.Recycle)))
		default:
			out = append(out, mem.SliceBuffer(start), mem.SliceBuffer(payload))
		}
	}
	return out, nil
}

var errMalformed = errors.New("a batch is malformed")

// Unmarshal leaves out a frame that is cut off.
func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	b, ok := v.(*batch)
	if !ok {
		return c.CodecV2.Unmarshal(data, v)
	}
	r := data.Reader()
	defer func() { _ = r.Close() }()
	var others []byte // the fields of head
	for r.Remaining() > 0 {
		tag, size, err := readField(r, &others, b.field)
		if err != nil || size > uint64(r.Remaining()) {
			return errMalformed
		}
		content := recycle.Allocator{}.Allocate(int(size))
		if _, err := io.ReadFull(r, content); err != nil {
			return err
		}
		if tag != protowire.EncodeTag(b.field, protowire.BytesType) {
			others = append(others, content...)
		} else if f, err := plugins.ParseFrame(content); err == nil {
			f.Recycle = recycle.Once(content)
			b.frames = append(b.frames, f)
		}
	}
	return proto.Unmarshal(others, b.head)
}

// readField reads a field's tag and any varint after it, and returns how many bytes of the
// field are left. Unless it is a frame, what it has read is added to others.
func readField(r io.ByteReader, others *[]byte, frames protowire.Number) (tag, left uint64, err error) {
	if tag, err = binary.ReadUvarint(r); err != nil {
		return 0, 0, err
	}
	read := protowire.AppendVarint(nil, tag)
	switch _, kind := protowire.DecodeTag(tag); kind {
	case protowire.Fixed32Type:
		left = 4
	case protowire.Fixed64Type:
		left = 8
	default:
		left, err = binary.ReadUvarint(r)
		read = protowire.AppendVarint(read, left)
		if kind != protowire.BytesType {
			left = 0
		}
	}
	if tag != protowire.EncodeTag(frames, protowire.BytesType) {
		*others = append(*others, read...)
	}
	return tag, left, err
}
