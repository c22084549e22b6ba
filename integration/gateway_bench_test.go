//go:build linux

package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/arrow/go/v15/arrow/flight"
	"github.com/apache/arrow/go/v15/arrow/ipc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/weir/weir/internal/testkit"
)

const rowsInAMiB = miB / 32 // of numbers

// A crowd is clients of one gateway, which leave when ctx ends.
type crowd struct {
	addresses
	ctx     context.Context
	clients sync.WaitGroup
}

// put uploads batches on a connection of its own. It gives up quietly if it is refused.
func (c *crowd) put(name string, batches, rows int, commit bool) {
	client := testkit.Must(flight.NewClientWithMiddleware(strings.TrimPrefix(c.Flight, "grpc://"), nil, nil,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy()))
	defer func() { _ = client.Close() }()
	stream, err := client.DoPut(c.ctx)
	if err != nil {
		return
	}
	block := numbers(rows)
	writer := flight.NewRecordWriter(stream, ipc.WithSchema(block.Schema()))
	writer.SetFlightDescriptor(&flight.FlightDescriptor{Type: flight.DescriptorPATH, Path: []string{name}})
	for range batches {
		_ = writer.Write(block.Record())
	}
	if commit {
		_ = stream.Send(&flight.FlightData{AppMetadata: []byte("commit")})
	}
	_, _ = stream.Recv()
}

// BenchmarkGatewayPeakMemory reports the peak resident memory of weir serve --max-memory
// 128MiB, after 15 s of each crowd.
func BenchmarkGatewayPeakMemory(b *testing.B) {
	uploads := func(clients, batches, rows int, commit bool) func(*crowd) {
		return func(c *crowd) {
			for i := range clients {
				c.clients.Go(func() { c.put(strconv.Itoa(i), batches, rows, commit) })
			}
		}
	}
	for name, gather := range map[string]func(*crowd){
		"100 idle uploads":     uploads(100, 4, rowsInAMiB, false),
		"8 messages of 48 MiB": uploads(8, 1, 48*rowsInAMiB, true),
		"1500 stalled over HTTP": func(c *crowd) {
			c.put("x", 64, rowsInAMiB, true)
			for range 1500 {
				conn := testkit.Must(net.Dial("tcp", strings.TrimPrefix(c.HTTP, "http://")))
				testkit.Must(fmt.Fprint(conn, "GET /exchanges/x/partitions/0 HTTP/1.1\r\nHost: weir\r\n\r\n"))
				context.AfterFunc(c.ctx, func() { _ = conn.Close() })
			}
		},
	} {
		b.Run(name, func(b *testing.B) {
			var peak float64
			for b.Loop() {
				peak = max(peak, peakUnder(b, gather))
			}
			b.ReportMetric(peak, "peak-MiB")
			b.ReportMetric(0, "ns/op")
		})
	}
}

func peakUnder(b *testing.B, gather func(*crowd)) float64 {
	b.Helper()
	ctx, cancel := context.WithCancel(b.Context())
	c := &crowd{ctx: ctx}
	server := exec.CommandContext(ctx, testkit.Must(binary()),
		words("serve --json --data data --max-memory 128MiB --listen 127.0.0.1:0 --flight 127.0.0.1:0 --http 127.0.0.1:0")...)
	server.Dir, server.Env = b.TempDir(), []string{}
	out := testkit.Must(server.StdoutPipe())
	testkit.Check(b, server.Start())
	defer func() {
		cancel()
		c.clients.Wait()
		_ = server.Wait()
	}()
	testkit.Check(b, json.NewDecoder(out).Decode(&c.addresses))
	gather(c)
	time.Sleep(15 * time.Second)
	// Unlike getrusage, this leaves out what the parent had when it forked.
	status := testkit.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", server.Process.Pid)))
	return testkit.Must(strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)) / kiB
}
