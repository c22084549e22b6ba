package arrow18_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/weir/weir/arrowblock/arrow18"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/gateway"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
)

// This test program stands for an engine that links v18's Flight and the gateway, and has a
// channel.proto of its own. If Weir registered either name, it would panic before any test.
func init() {
	own := testkit.Must(protodesc.NewFile(&descriptorpb.FileDescriptorProto{Name: new("channel.proto"), Package: new("engine")}, nil))
	testkit.Must(0, protoregistry.GlobalFiles.RegisterFile(own))
}

func TestWeirsProtobufNamesAreItsOwn(t *testing.T) {
	found := 0
	protoregistry.GlobalFiles.RangeFiles(func(file protoreflect.FileDescriptor) bool {
		if strings.Contains(file.Options().(*descriptorpb.FileOptions).GetGoPackage(), "/weir/") {
			found++
			if !strings.HasPrefix(file.Path(), "weir/") || !strings.HasPrefix(string(file.Package()), "weir.") {
				t.Errorf("Weir registers %s, of the package %s", file.Path(), file.Package())
			}
		}
		return true
	})
	if found < 2 {
		t.Errorf("found %d of Weir's files", found)
	}
}

// An engine serves partition 0 of a stored exchange over its own Flight.
type engine struct {
	flight.BaseFlightServer
	node *broker.Node
}

func (e *engine) DoGet(ticket *flight.Ticket, stream flight.FlightService_DoGetServer) error {
	info, err := e.node.Lookup(stream.Context(), string(ticket.Ticket))
	if err != nil {
		return err
	}
	source, err := e.node.Source(info.Exchange, 0)
	if err != nil {
		return err
	}
	defer source.Close()
	reader, err := arrow18.NewRecordReader(stream.Context(), source)
	if err != nil {
		return err
	}
	defer reader.Release()
	writer := flight.NewRecordWriter(stream, ipc.WithSchema(reader.Schema()))
	for err == nil && reader.Next() {
		err = writer.Write(reader.RecordBatch())
	}
	return errors.Join(err, reader.Err(), writer.Close())
}

func listen() net.Listener { return testkit.Must(net.Listen("tcp", "127.0.0.1:0")) }

func dial(r *rig.Rig, listener net.Listener) flight.Client {
	client := testkit.Must(flight.NewClientWithMiddleware(listener.Addr().String(), nil, nil,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy()))
	r.Cleanup(func() { r.Check(client.Close()) })
	return client
}

func wantStream(r *rig.Rig, reader array.RecordReader, want arrow.RecordBatch) {
	r.Helper()
	defer reader.Release()
	wantSchema(r, reader.Schema(), want.Schema())
	var rows []string
	for reader.Next() {
		rows = append(rows, rowsOf(reader.RecordBatch())...)
	}
	r.Check(reader.Err())
	wantRows(r, rows, rowsOf(want))
}

func TestAProgramServesItsOwnFlightAndEmbedsTheGateway(t *testing.T) {
	r := rig.OnNATS(t, broker.Config{})
	config, own, server := gateway.Config{Flight: listen(), HTTP: listen()}, listen(), grpc.NewServer(grpc.WaitForHandlers(true))
	flight.RegisterFlightServiceServer(server, &engine{node: r.From})
	ctx, stop := context.WithCancel(r.Ctx)
	served := make(chan error, 2)
	go func() { served <- gateway.Serve(ctx, r.From, config) }()
	go func() { served <- server.Serve(own) }()
	r.Cleanup(func() {
		stop()
		server.Stop()
		r.Check(errors.Join(<-served, <-served))
	})

	batch, client := prices(allocator(t)), dial(r, config.Flight)
	defer batch.Release()
	put := testkit.Must(client.DoPut(ctx))
	writer := flight.NewRecordWriter(put, ipc.WithSchema(batch.Schema()))
	writer.SetFlightDescriptor(&flight.FlightDescriptor{Type: flight.DescriptorPATH, Path: []string{"prices", "by=d64", "partitions=1"}})
	r.Check(errors.Join(writer.WriteWithAppMetadata(batch, []byte("commit")), writer.Close(), put.CloseSend()))
	if result := testkit.Must(put.Recv()).AppMetadata; string(result) != `{"stored":true,"rows":10}` {
		t.Errorf("the gateway answered %s", result)
	}

	info := testkit.Must(testkit.Must(client.ListFlights(ctx, &flight.Criteria{Expression: []byte("ignored")})).Recv())
	if info.FlightDescriptor.Type != flight.DescriptorPATH || info.TotalRecords != 10 || info.TotalBytes <= 0 {
		t.Errorf("the gateway listed %v", info)
	}
	wantSchema(t, testkit.Must(flight.DeserializeSchema(testkit.Must(client.GetSchema(ctx, info.FlightDescriptor)).Schema, nil)), batch.Schema())
	wantStream(r, testkit.Must(flight.NewRecordReader(testkit.Must(client.DoGet(ctx, info.Endpoint[0].Ticket)))), batch)
	wantStream(r, testkit.Must(flight.NewRecordReader(testkit.Must(dial(r, own).DoGet(ctx, &flight.Ticket{Ticket: []byte("prices")})))), batch)

	response, err := http.Get("http://" + config.HTTP.Addr().String() + "/exchanges/prices/partitions/0")
	r.Check(err)
	defer func() { r.Check(response.Body.Close()) }()
	wantStream(r, testkit.Must(ipc.NewReader(bytes.NewReader(testkit.Must(io.ReadAll(response.Body))))), batch)

	if _, err := testkit.Must(client.Handshake(ctx)).Recv(); !errors.Is(err, io.EOF) {
		t.Errorf("a handshake gave %v", err)
	}
	if _, err := testkit.Must(client.DoExchange(ctx)).Recv(); status.Code(err) != codes.Unimplemented {
		t.Errorf("a call that the gateway lacks gave %v", err)
	}
}
