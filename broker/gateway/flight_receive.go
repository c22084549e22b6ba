package gateway

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/weir/weir/broker/gateway/internal/flightpb"
	"github.com/weir/weir/sinks"
)

const (
	// pieceSize is how much of a message is read at a time, and the size of one that an
	// upload's turn covers.
	pieceSize = 1 << 20
	// idleStalls is for how many stall timeouts an upload may have nothing to send, as
	// long as nobody waits for its turn. Its own source may be slow.
	idleStalls = 60
)

// A rawStream is gRPC's stream below its messages. Recv would take up to 1 GiB into
// memory, twice, before telling the size. grpc.ServerTransportStream does not promise
// these methods, so a version without them falls back on Recv and its limit of 4 MiB.
type rawStream interface {
	ReadMessageHeader(header []byte) error
	Read(n int) (mem.BufferSlice, error)
}

// A receiver reads the messages of one DoPut within the gateway's limits.
type receiver struct {
	*gateway
	stream flightpb.PutStream
	held   int64 // of bigMessages, for the last message
}

// release says that the last message is no longer needed.
func (r *receiver) release() {
	r.bigMessages.Release(r.held)
	r.held = 0
}

// receive releases the last message, and returns the next, or io.EOF.
func (r *receiver) receive() (m *flightpb.FlightData, err error) {
	r.release()
	raw, ok := grpc.ServerTransportStreamFromContext(r.stream.Context()).(rawStream)
	if !ok {
		err = r.await(idleStalls*r.stall, func() (err error) {
			m, err = r.stream.Recv()
			return err
		})
		return m, err
	}
	var header [5]byte // whether it is compressed, and its size
	if err := r.await(idleStalls*r.stall, func() error { return raw.ReadMessageHeader(header[:]) }); err != nil {
		return nil, err
	}
	size := int64(binary.BigEndian.Uint32(header[1:]))
	switch {
	case size > sinks.MaxBlockSize:
		return nil, status.Errorf(codes.ResourceExhausted, "a message is over the limit (%d vs. %d bytes); write smaller batches", size, sinks.MaxBlockSize)
	case size > pieceSize:
		// One that is bigger than the whole allowance goes alone.
		share := min(size, r.bigLimit)
		if err := r.bigMessages.Acquire(r.stream.Context(), share); err != nil {
			return nil, err
		}
		r.held = share
	}
	encoded, err := r.read(raw, int(size))
	if err == nil && header[0] != 0 {
		encoded, err = r.decompress(encoded)
	}
	if err != nil {
		return nil, err
	}
	return unmarshalData(encoded)
}

func (r *receiver) read(raw rawStream, size int) ([]byte, error) {
	// The body comes last, and Arrow pads it. With the end aligned it needs no copy.
	padding := -size & 7
	encoded := make([]byte, padding+size)[padding:]
	for piece := range slices.Chunk(encoded, pieceSize) {
		err := r.await(r.stall, func() error {
			data, err := raw.Read(len(piece))
			data.CopyTo(piece)
			data.Free()
			return err
		})
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, fmt.Errorf("%w: a message is cut off", errBadRequest)
		} else if err != nil {
			return nil, err
		}
	}
	return encoded, nil
}

// decompress undoes gRPC's compression, which a client may use if the program that
// runs the gateway has registered it.
func (r *receiver) decompress(compressed []byte) ([]byte, error) {
	var compressor encoding.Compressor
	if named, ok := grpc.ServerTransportStreamFromContext(r.stream.Context()).(interface{ RecvCompress() string }); ok {
		compressor = encoding.GetCompressor(named.RecvCompress())
	}
	if compressor == nil {
		return nil, fmt.Errorf("%w: a message is compressed in an unknown way", errBadRequest)
	}
	plain, err := compressor.Decompress(bytes.NewReader(compressed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(plain, sinks.MaxBlockSize)) // one that is cut off here does not parse
}

// await runs read, and ends the call if that takes as long as limit, or a stall timeout
// while others wait for a turn.
func (r *receiver) await(limit time.Duration, read func() error) error {
	ctx, began, done := r.stream.Context(), time.Now(), make(chan struct{})
	defer close(done)
	defer time.AfterFunc(r.stall, func() {
		for time.Since(began) < limit && !r.uploads.wanted() {
			select {
			case <-done:
				return
			case <-time.After(r.stall / 10):
			}
		}
		r.logStall(clientOf(ctx).String())
		callOf(ctx).interrupt(errStalled)
	}).Stop()
	err := read()
	if errors.Is(context.Cause(ctx), errStalled) {
		return fmt.Errorf(`%w (%s); to keep an upload open, call writer.write_metadata(b"wait") now and then`, errStalled, time.Since(began).Round(time.Second))
	}
	return err
}

// unmarshalData is proto.Unmarshal without a copy of the body.
func unmarshalData(encoded []byte) (*flightpb.FlightData, error) {
	m := new(flightpb.FlightData)
	for len(encoded) > 0 {
		field, kind, size := protowire.ConsumeField(encoded)
		err := protowire.ParseError(size)
		if err == nil && field == bodyField && kind == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(encoded)
			m.DataBody, _ = protowire.ConsumeBytes(encoded[tag:])
		} else if err == nil {
			err = proto.UnmarshalOptions{Merge: true}.Unmarshal(encoded[:size], m)
		}
		if err != nil {
			return nil, fmt.Errorf("%w: a message is not FlightData: %w", errBadRequest, err)
		}
		encoded = encoded[size:]
	}
	return m, nil
}
