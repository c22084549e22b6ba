package gateway

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/flight"
	"github.com/apache/arrow/go/v15/arrow/ipc"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/embedded"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
)

// A rig is a gateway on loopback, with a server of its own.
type rig struct {
	*testing.T
	config Config

	mu  sync.Mutex
	log bytes.Buffer
}

// newRig starts one. wrap, unless nil, stands between the node and its store.
func newRig(t *testing.T, config Config, wrap func(plugins.Store) plugins.Store) *rig {
	t.Helper()
	server := testkit.Must(embedded.Start(t.Context(), embedded.Config{Dir: t.TempDir()}))
	t.Cleanup(func() { testkit.Check(t, server.Close()) })
	drivers := server.Drivers()
	if wrap != nil {
		drivers["nats"] = wrappingDriver{drivers["nats"].(plugins.StoreDriver), wrap}
	}
	node := testkit.Must(broker.Open(t.Context(), broker.Config{URL: server.URL(), Drivers: drivers, SendMemory: 8 << 20, QueryShare: 1}))
	r := &rig{T: t}
	config.Flight, config.HTTP = testkit.Must(net.Listen("tcp", "127.0.0.1:0")), smallBuffers{testkit.Must(net.Listen("tcp", "127.0.0.1:0"))}
	config.Logger = slog.New(slog.NewTextHandler(r, nil))
	r.config = config
	served := make(chan error)
	go func() { served <- Serve(t.Context(), node, config) }()
	t.Cleanup(func() {
		testkit.Check(t, <-served)
		testkit.Check(t, node.Close())
	})
	return r
}

type wrappingDriver struct {
	plugins.StoreDriver
	wrap func(plugins.Store) plugins.Store
}

func (d wrappingDriver) OpenStore(ctx context.Context, options plugins.Options) (plugins.Store, error) {
	store, err := d.StoreDriver.OpenStore(ctx, options)
	if err != nil {
		return nil, err
	}
	return d.wrap(store), nil
}

// smallBuffers keeps the kernel from taking a whole partition off the gateway's hands.
type smallBuffers struct{ net.Listener }

func (l smallBuffers) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return conn, conn.(*net.TCPConn).SetWriteBuffer(128 << 10)
}

func (r *rig) Write(b []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(b)
}

func (r *rig) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func (r *rig) until(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("never %s; the log is %s", what, r.logged())
		}
	}
}

func (r *rig) untilMetric(line string) {
	r.Helper()
	r.until(line, func() bool {
		_, metrics := r.get("/metrics")
		return strings.Contains(metrics, line+"\n")
	})
}

// open returns the body of a response unread.
func (r *rig) open(path string) (status int, body io.ReadCloser) {
	request := testkit.Must(http.NewRequestWithContext(r.Context(), http.MethodGet, "http://"+r.config.HTTP.Addr().String()+path, nil))
	response := testkit.Must((&http.Transport{DisableKeepAlives: true}).RoundTrip(request)) //nolint:bodyclose // it ends with the test
	return response.StatusCode, response.Body
}

func (r *rig) get(path string) (status int, body string) {
	status, unread := r.open(path)
	return status, string(testkit.Must(io.ReadAll(unread)))
}

func (r *rig) dial() flight.Client { return flight.NewClientFromConn(r.connect(), nil) }

// connect opens a Flight connection, which takes in little that is not read.
func (r *rig) connect() *grpc.ClientConn {
	conn := testkit.Must(grpc.NewClient(r.config.Flight.Addr().String(),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(), grpc.WithStaticStreamWindowSize(64<<10)))
	r.Cleanup(func() { _ = conn.Close() })
	return conn
}

func pathTo(path ...string) *flight.FlightDescriptor {
	return &flight.FlightDescriptor{Type: flight.DescriptorPATH, Path: path}
}

var numbersSchema = arrow.NewSchema([]arrow.Field{{Name: "n", Type: arrow.PrimitiveTypes.Int64}}, nil)

const rowsPerMiB = 1 << 17

// numbers returns rows that count from 0.
func numbers(rows int) arrow.Record {
	b := array.NewRecordBuilder(memory.DefaultAllocator, numbersSchema)
	for n := range rows {
		b.Field(0).(*array.Int64Builder).Append(int64(n))
	}
	return b.NewRecord()
}

// begin starts an upload with one batch.
func (r *rig) begin(name string, rows int, options ...grpc.CallOption) flight.FlightService_DoPutClient {
	r.Helper()
	stream := testkit.Must(r.dial().DoPut(r.Context(), options...))
	writer := flight.NewRecordWriter(stream, ipc.WithSchema(numbersSchema))
	writer.SetFlightDescriptor(pathTo(name))
	testkit.Check(r, writer.Write(numbers(rows)))
	return stream
}

func (r *rig) commit(stream flight.FlightService_DoPutClient) {
	r.Helper()
	testkit.Check(r, stream.Send(&flight.FlightData{AppMetadata: []byte(commitWord)}))
	testkit.Check(r, stream.CloseSend())
	_, err := stream.Recv()
	testkit.Check(r, err)
}

func (r *rig) doGet(name string) flight.FlightService_DoGetClient {
	client := r.dial()
	info := testkit.Must(client.GetFlightInfo(r.Context(), pathTo(name)))
	return testkit.Must(client.DoGet(r.Context(), info.GetEndpoint()[0].GetTicket()))
}

// wantNumbers reads to the end, and wants what numbers made.
func (r *rig) wantNumbers(reader array.RecordReader, rows int) {
	r.Helper()
	next := 0
	for reader.Next() {
		for _, n := range reader.Record().Column(0).(*array.Int64).Int64Values() {
			if n != int64(next) {
				r.Fatalf("row %d is %d", next, n)
			}
			next++
		}
	}
	if reader.Err() != nil || next != rows {
		r.Fatalf("%d of %d rows: %v", next, rows, reader.Err())
	}
}
