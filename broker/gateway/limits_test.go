package gateway

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow/go/v15/arrow/flight"
	"github.com/apache/arrow/go/v15/arrow/ipc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/status"

	"github.com/weir/weir/internal/testkit"
)

const (
	// shortStall is long enough for a client that does read, on a busy machine.
	shortStall = 2 * time.Second
	firstOfX   = "/exchanges/x/partitions/0"
)

func (r *rig) untilDropped() {
	r.Helper()
	r.until("dropped the client", func() bool { return strings.Contains(r.logged(), "stalled was dropped") })
}

func TestPastTheLimitClientsWaitAndThenAreRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{MaxDownloads: 1, MaxUploads: 1}, nil)
	producer := r.begin("x", 3)
	r.until("began", func() bool {
		_, err := r.dial().GetFlightInfo(t.Context(), pathTo("x"))
		return err == nil
	})
	_, follower := r.open(firstOfX + "?follow")
	var downloads []flight.FlightService_DoGetClient
	var uploads []flight.FlightService_DoPutClient
	for range waitersPerTurn {
		downloads, uploads = append(downloads, r.doGet("x")), append(uploads, testkit.Must(r.dial().DoPut(t.Context())))
	}
	r.untilMetric(`weir_gateway_transfers_waiting{kind="downloads"} 8`)
	r.untilMetric(`weir_gateway_transfers_waiting{kind="uploads"} 8`)

	if code, body := r.get(firstOfX); code != http.StatusServiceUnavailable || !strings.Contains(body, "1 downloads at once") {
		t.Errorf("HTTP gives %d: %s", code, body)
	}
	if _, err := r.doGet("x").Recv(); status.Code(err) != codes.ResourceExhausted {
		t.Errorf("DoGet gives %v", err)
	}
	if _, err := testkit.Must(r.dial().DoPut(t.Context())).Recv(); status.Code(err) != codes.ResourceExhausted {
		t.Errorf("DoPut gives %v", err)
	}
	if code, body := r.get("/healthz"); code != http.StatusOK {
		t.Errorf("a busy gateway is not healthy: %s", body)
	}

	for _, upload := range uploads {
		testkit.Check(t, upload.CloseSend())
	}
	r.commit(producer)
	r.wantNumbers(testkit.Must(ipc.NewReader(follower)), 3)
	for _, download := range downloads {
		r.wantNumbers(testkit.Must(flight.NewRecordReader(download)), 3)
	}
	r.untilMetric(`weir_gateway_transfers{kind="downloads"} 0`)
	r.untilMetric(`weir_gateway_transfers{kind="uploads"} 0`)
}

func TestAnHTTPClientThatStopsReadingIsDropped(t *testing.T) {
	testkit.Slow(t, "waits on the real clock")
	t.Parallel()
	r := newRig(t, Config{StallTimeout: shortStall}, nil)
	r.commit(r.begin("x", 8*rowsPerMiB))
	_, body := r.open(firstOfX)
	r.untilDropped()
	r.untilMetric(`weir_gateway_transfers{kind="downloads"} 0`)
	if n, err := io.Copy(io.Discard, body); err == nil {
		t.Errorf("the response ended well after %d bytes", n)
	}
}

// With one batch gRPC could queue the whole answer, and hold it for ever.
func TestAFlightClientThatStopsReadingIsDropped(t *testing.T) {
	testkit.Slow(t, "waits on the real clock")
	t.Parallel()
	r := newRig(t, Config{StallTimeout: shortStall}, nil)
	r.commit(r.begin("x", rowsPerMiB/4))
	reader := testkit.Must(flight.NewRecordReader(r.doGet("x")))
	r.untilDropped()
	r.untilMetric(`weir_gateway_transfers{kind="downloads"} 0`)
	if _, err := reader.Read(); status.Code(err) != codes.Unavailable {
		t.Errorf("the client reads %v", err)
	}
}

func TestAnIdleUploadAndItsFollowersStayUntilItsTurnIsWanted(t *testing.T) {
	testkit.Slow(t, "waits on the real clock")
	t.Parallel()
	r := newRig(t, Config{MaxUploads: 1, StallTimeout: shortStall}, nil)
	idle := r.begin("x", 3)
	var info *flight.FlightInfo
	r.until("began", func() bool {
		info, _ = r.dial().GetFlightInfo(t.Context(), pathTo("x", "follow"))
		return info != nil
	})
	_, body := r.open(firstOfX + "?follow")
	followers := []*ipc.Reader{
		testkit.Must(ipc.NewReader(body)),
		testkit.Must(flight.NewRecordReader(testkit.Must(r.dial().DoGet(t.Context(), info.GetEndpoint()[0].GetTicket())))).Reader,
	}
	time.Sleep(shortStall * 3 / 2)
	r.untilMetric(`weir_gateway_transfers{kind="downloads"} 2`)
	if r.logged() != "" {
		t.Errorf("the log is %s", r.logged())
	}

	r.commit(r.begin("y", 1))
	if _, err := idle.Recv(); status.Code(err) != codes.DeadlineExceeded || !strings.Contains(err.Error(), "write_metadata") {
		t.Errorf("the idle upload ends with %v", err)
	}
	for i, follower := range followers {
		if first, second := follower.Next(), follower.Next(); !first || second || follower.Err() == nil {
			t.Errorf("follower %d has a batch: %v, and another: %v, and ends with %v", i, first, second, follower.Err())
		}
	}
}

func TestACallWhoseRequestNeverComesIsEnded(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{StallTimeout: time.Millisecond}, nil)
	stream := testkit.Must(r.connect().NewStream(t.Context(), &grpc.StreamDesc{ServerStreams: true}, "/arrow.flight.protocol.FlightService/DoGet"))
	if err := stream.RecvMsg(new(flight.FlightData)); status.Code(err) != codes.Canceled {
		t.Errorf("it ends with %v", err)
	}
}

func TestOverHTTP2AResponseMayPauseButItsClientMayNot(t *testing.T) {
	testkit.Slow(t, "waits on the real clock")
	t.Parallel()
	g := &gateway{Config: Config{Logger: slog.New(slog.DiscardHandler)}, limits: limits{stall: shortStall}}
	ended := make(chan error, 1)
	server := httptest.NewUnstartedServer(g.dropStalled(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		err := http.NewResponseController(w).Flush()
		time.Sleep(shortStall * 5 / 4)
		for err == nil {
			_, err = w.Write(make([]byte, 64<<10))
		}
		ended <- err
	})))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	response, err := server.Client().Get(server.URL)
	testkit.Check(t, err)
	defer func() { _ = response.Body.Close() }()
	if _, err := response.Body.Read(make([]byte, 1)); err != nil || response.ProtoMajor != 2 {
		t.Errorf("after a pause, %s gives %v", response.Proto, err)
	}
	if err := <-ended; !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the response ended with %v", err)
	}
}

// The second message fills the allowance for big ones, which the first must have given back.
func TestMessagesOfAnySizeAreStored(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, nil)
	r.commit(r.begin("some", 2*rowsPerMiB+1))
	r.commit(r.begin("all", 9*rowsPerMiB))
	r.commit(r.begin("compressed", 1000, grpc.UseCompressor(gzip.Name)))
	for name, rows := range map[string]int{"some": 2*rowsPerMiB + 1, "all": 9 * rowsPerMiB, "compressed": 1000} {
		r.wantNumbers(testkit.Must(flight.NewRecordReader(r.doGet(name))), rows)
	}
}

// Each call declares a message as big as the allowance, and sends none of it.
func TestBigMessagesGoOneAtATimeAndAStalledOneIsDropped(t *testing.T) {
	testkit.Slow(t, "waits on the real clock")
	t.Parallel()
	r := newRig(t, Config{StallTimeout: shortStall / 4}, nil)
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	began, answers := time.Now(), make(chan string)
	for range 2 {
		rest, unsent := io.Pipe()
		defer func() { _ = unsent.Close() }()
		url := "http://" + r.config.Flight.Addr().String() + "/arrow.flight.protocol.FlightService/DoPut"
		request := testkit.Must(http.NewRequestWithContext(t.Context(), http.MethodPost, url, rest))
		request.Header.Set("Content-Type", "application/grpc")
		go func() { _, _ = io.WriteString(unsent, "\x00\x00\x80\x00\x00") }()
		go func() {
			answers <- testkit.Must(transport.RoundTrip(request)).Header.Get("Grpc-Message") //nolint:bodyclose // it ends with the test
		}()
	}
	for range 2 {
		if answer := <-answers; !strings.Contains(answer, errStalled.Error()) {
			t.Errorf("the answer is %q", answer)
		}
	}
	if took := time.Since(began); took < 2*r.config.StallTimeout {
		t.Errorf("both were read at once, and dropped after %s", took)
	}
}
