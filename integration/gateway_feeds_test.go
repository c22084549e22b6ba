//go:build unix && !race

package integration

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/apache/arrow/go/v15/arrow/ipc"

	"github.com/weir/weir/internal/testkit"
)

func TestContinuousExchangesThroughTheGateway(t *testing.T) {
	t.Parallel()
	sh := clientShell(t)
	server := sh.serveData()
	sh.spawn(sh.script("flight_feeds.py", server.Flight, server.HTTP)).exits(0)
}

func TestFlightClientsMixWithTheCommandsInALiveExchange(t *testing.T) {
	t.Parallel()
	sh := clientShell(t)
	server := sh.serveData()
	client := func(args string) *process {
		return sh.spawn(sh.script("flight_live.py", append([]string{server.Flight}, words(args)...)...))
	}
	readers := []*process{client("recv mixed partition=0"), sh.start(words("recv mixed --live --partition 1 --format csv")...)}
	first := client("send mixed route=broadcast partitions=2 producers=2")
	second := sh.start(words("send mixed --live --route broadcast --partitions 2 --producers 2 --producer 1")...)
	first.feed("71\n")
	second.feed("n\n72\n")
	for _, reader := range readers {
		reader.says("71")
		reader.says("72")
	}
	testkit.Check(t, cmp.Or(first.stdin.Close(), second.stdin.Close()))
	first.exits(0, `{"stored":false,"rows":1}`)
	for _, p := range append(readers, second) {
		p.exits(0)
	}
	if stored := sh.listed(); len(stored) > 0 {
		t.Errorf("it stored %v", stored)
	}

	// A reader that stops holds its producer back. One that is killed fails it, and so the other way round.
	reader, producer := client("recv slow"), client("send slow")
	producer.feed("1\n")
	reader.says("got 1")
	testkit.Check(t, reader.Process.Signal(syscall.SIGSTOP))
	producer.feed("flood\n")
	producer.says("sent 1\n")
	for sent := ""; sent != producer.stdout.String(); time.Sleep(500 * time.Millisecond) {
		sent = producer.stdout.String()
	}
	if strings.Contains(producer.stdout.String(), "sent 100\n") {
		t.Error("100 MiB went to a reader that had stopped")
	}
	reader.kill()
	producer.exits(1, "went away")

	producer, reader = client("send cut"), sh.start(words("recv cut --live --format csv")...)
	producer.feed("71\n")
	reader.says("71")
	producer.kill()
	reader.exits(1, "went away")
}

func TestTheTokenIsAlsoAPasswordAndOnlyNamedOriginsAreAllowed(t *testing.T) {
	t.Parallel()
	const token, origin = "0123456789abcdefg", "https://app.example.com"
	sh := clientShell(t)
	sh.write("token", token)
	sh.fails(2, words("serve --data data --cors-origin app.example.com"), "--cors-origin")
	server := sh.serveData("--token-file", "token", "--cors-origin", origin)
	sh.spawn(sh.other(python, "-c", `
import sys
from pyarrow import flight
client = flight.connect(sys.argv[1])
header = client.authenticate_basic_token("anybody", sys.argv[2])
assert list(client.list_flights(options=flight.FlightCallOptions(headers=[header]))) == []
client.authenticate_basic_token("anybody", "wrong")`, server.Flight, token)).exits(1, "FlightUnauthenticatedError", "line 7")

	for from, want := range map[string]string{origin: origin, "https://other.example.com": ""} {
		for _, method := range []string{http.MethodOptions, http.MethodGet} {
			request := testkit.Must(http.NewRequestWithContext(t.Context(), method, server.HTTP+"/exchanges", nil))
			request.Close, request.Header = true, http.Header{"Origin": {from}}
			if method == http.MethodOptions {
				request.Header.Set("Access-Control-Request-Method", http.MethodPut)
				request.Header.Set("Access-Control-Request-Headers", "authorization")
			} else {
				request.SetBasicAuth("", token)
			}
			response, err := http.DefaultClient.Do(request)
			testkit.Check(t, err)
			testkit.Check(t, response.Body.Close())
			if got := response.Header.Get("Access-Control-Allow-Origin"); got != want || response.StatusCode >= 300 {
				t.Errorf("%s from %s gives %s, and allows %q", method, from, response.Status, got)
			}
		}
	}
}

func TestAPutThatIsCutOffStoresNothing(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	server := sh.serveData()
	conn := testkit.Must(net.Dial("tcp", strings.TrimPrefix(server.HTTP, "http://")))
	defer func() { testkit.Check(t, conn.Close()) }()
	testkit.Must(io.WriteString(conn, "PUT /exchanges/x HTTP/1.1\r\nHost: weir\r\nContent-Length: 100\r\n\r\nn\n1\n2\n"))
	testkit.Check(t, conn.(*net.TCPConn).CloseWrite())
	if answer := string(testkit.Must(io.ReadAll(conn))); !strings.HasPrefix(answer, "HTTP/1.1 400") || len(sh.listed()) > 0 {
		t.Errorf("it answers %q, and lists %v", answer, sh.listed())
	}
}

func TestAPutTakesTheOptionsOfCSV(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	server := sh.serveData()
	put := func(query string) (int, string) {
		body := strings.NewReader("a report\nzip|price\n1234|1,5\n")
		response, err := http.DefaultClient.Do(testkit.Must(http.NewRequestWithContext(t.Context(), http.MethodPut, server.HTTP+"/exchanges/x?"+query, body)))
		testkit.Check(t, err)
		defer func() { testkit.Check(t, response.Body.Close()) }()
		return response.StatusCode, string(testkit.Must(io.ReadAll(response.Body)))
	}
	if status, answer := put("type=zip=postcode"); status != http.StatusBadRequest || !strings.Contains(answer, "'type' as COLUMN=TYPE") {
		t.Errorf("an unknown type gives %d: %s", status, answer)
	}
	if status, answer := put("skip-rows=1&delimiter=|&decimal-comma&type=zip=text&partitions=1"); status != http.StatusOK {
		t.Fatalf("it answers %d: %s", status, answer)
	}
	_, body := sh.ask(http.MethodGet, server.HTTP+"/exchanges/x/partitions/0", nil)
	table := testkit.Must(ipc.NewReader(bytes.NewReader(body)))
	if !table.Next() || fmt.Sprint(table.Record().Columns()) != `[["1234"] [1.5]]` {
		t.Errorf("it has stored %v", table.Record())
	}
}
