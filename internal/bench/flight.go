package bench

import (
	"context"
	"encoding/json"
	"errors"
	"net"

	"github.com/apache/arrow/go/v15/arrow/flight"
	"github.com/apache/arrow/go/v15/arrow/ipc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// Flight is faster with these than with gRPC's defaults.
const flightWindow, flightBuffer = 16 << 20, 256 << 10

type flightReceiver struct{ flight.BaseFlightServer }

func (*flightReceiver) DoPut(stream flight.FlightService_DoPutServer) error {
	reader, err := flight.NewRecordReader(stream)
	if err != nil {
		return err
	}
	defer reader.Release()
	var got Tally
	for reader.Next() {
		got.add(reader.Record())
	}
	text, err := json.Marshal(got)
	return errors.Join(err, reader.Err(), stream.Send(&flight.PutResult{AppMetadata: text}))
}

// ServeFlight starts an Arrow Flight server, and returns its address.
func (r *Receiver) ServeFlight(_ bool, address *string) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server := grpc.NewServer(grpc.StaticStreamWindowSize(flightWindow), grpc.StaticConnWindowSize(flightWindow), grpc.ReadBufferSize(flightBuffer))
	flight.RegisterFlightServiceServer(server, new(flightReceiver))
	go func() { _ = server.Serve(listener) }() // the client hears of any failure
	r.later(func() error {
		server.Stop()
		return nil
	})
	*address = listener.Addr().String()
	return nil
}

func besideFlight(via string, of shape) func(*session) (Result, error) {
	return func(s *session) (Result, error) {
		weir, err := s.oneChannel(via, of)
		if err != nil {
			return Result{}, err
		}
		address, err := call[string](s, "ServeFlight", true)
		if err != nil {
			return Result{}, err
		}
		client, err := flight.NewClientWithMiddleware(address, nil, nil,
			grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(), grpc.WithWriteBufferSize(flightBuffer))
		if err != nil {
			return Result{}, err
		}
		s.later(client.Close)
		blocks := of.deck()
		return s.race("MB/s", blocks.megabytes(), weir, timed(func(n int) error { return put(s.ctx, client, blocks, n) }))
	}
}

func put(ctx context.Context, client flight.Client, blocks deck, n int) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := client.DoPut(ctx)
	if err != nil {
		return err
	}
	writer := flight.NewRecordWriter(stream, ipc.WithSchema(blocks[0].Schema()))
	for i := range n {
		if err := writer.Write(blocks.at(i).Record()); err != nil {
			return err
		}
	}
	if err := errors.Join(writer.Close(), stream.CloseSend()); err != nil {
		return err
	}
	var got Tally
	result, err := stream.Recv()
	if err == nil {
		err = json.Unmarshal(result.AppMetadata, &got)
	}
	if err != nil {
		return err
	}
	return blocks.verify(got, n)
}
