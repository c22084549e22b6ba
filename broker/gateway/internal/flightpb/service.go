// Package flightpb is the gateway's side of the Arrow Flight protocol.
//
// Arrow's own Flight packages each register Flight.proto with the protobuf runtime, and a
// program that links two of them panics as it starts. This package registers names of its
// own, so a program that embeds the gateway may link Flight of any version.
package flightpb

//go:generate protoc --proto_path=weir/flight/v1=. --go_out=. --go_opt=module=github.com/weir/weir/broker/gateway/internal/flightpb weir/flight/v1/flight.proto

import (
	"context"

	"google.golang.org/grpc"
)

type (
	// ListStream is the stream of ListFlights.
	ListStream = grpc.ServerStreamingServer[FlightInfo]
	// GetStream is the stream of DoGet.
	GetStream = grpc.ServerStreamingServer[FlightData]
	// PutStream is the stream of DoPut.
	PutStream = grpc.BidiStreamingServer[FlightData, PutResult]
	// ActionStream is the stream of DoAction.
	ActionStream = grpc.ServerStreamingServer[Result]
	// ActionTypeStream is the stream of ListActions.
	ActionTypeStream = grpc.ServerStreamingServer[ActionType]
)

// A Service has the calls of Flight that the gateway serves. gRPC answers UNIMPLEMENTED to others.
type Service interface {
	ListFlights(*Criteria, ListStream) error
	GetFlightInfo(context.Context, *FlightDescriptor) (*FlightInfo, error)
	GetSchema(context.Context, *FlightDescriptor) (*SchemaResult, error)
	DoGet(*Ticket, GetStream) error
	DoPut(PutStream) error
	DoAction(*Action, ActionStream) error
	ListActions(*Empty, ActionTypeStream) error
	// Handshake has only the headers of its call to go by.
	Handshake(context.Context) error
}

// Register serves s under Flight's name. The server must have no unary interceptor, as none is called.
func Register(server *grpc.Server, s Service) {
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: "arrow.flight.protocol.FlightService",
		Methods:     []grpc.MethodDesc{unary("GetFlightInfo", s.GetFlightInfo), unary("GetSchema", s.GetSchema)},
		Streams: []grpc.StreamDesc{
			download("ListFlights", s.ListFlights),
			download("DoGet", s.DoGet),
			bothWays("DoPut", s.DoPut),
			download("DoAction", s.DoAction),
			download("ListActions", s.ListActions),
			bothWays("Handshake", func(stream PutStream) error { return s.Handshake(stream.Context()) }),
		},
	}, nil)
}

func unary[In, Out any](name string, serve func(context.Context, *In) (*Out, error)) grpc.MethodDesc {
	return grpc.MethodDesc{MethodName: name, Handler: func(_ any, ctx context.Context, receive func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		request := new(In)
		if err := receive(request); err != nil {
			return nil, err
		}
		return serve(ctx, request)
	}}
}

func download[In, Out any](name string, serve func(*In, grpc.ServerStreamingServer[Out]) error) grpc.StreamDesc {
	return grpc.StreamDesc{StreamName: name, ServerStreams: true, Handler: func(_ any, stream grpc.ServerStream) error {
		request := new(In)
		if err := stream.RecvMsg(request); err != nil {
			return err
		}
		return serve(request, &grpc.GenericServerStream[In, Out]{ServerStream: stream})
	}}
}

func bothWays[In, Out any](name string, serve func(grpc.BidiStreamingServer[In, Out]) error) grpc.StreamDesc {
	return grpc.StreamDesc{StreamName: name, ServerStreams: true, ClientStreams: true, Handler: func(_ any, stream grpc.ServerStream) error {
		return serve(&grpc.GenericServerStream[In, Out]{ServerStream: stream})
	}}
}
